/*
 * The routes that the configuration implies. Their metrics are high, so that the operator's and a
 * routing daemon's routes win, and they go with their interfaces when the daemon ends. The guards
 * behind those to the far networks stay, so that Linux's own traffic never falls to a default
 * route.
 */
#include "ctrl/host/own_routes.h"

#include <errno.h>
#include <linux/fib_rules.h>
#include <netinet/in.h>

#include "ctrl/host/host.h"
#include "ctrl/host/linux/steering.h"

#define METRIC_WAN 2000
#define METRIC_LAN 3000
#define METRIC_POLICY 4000
#define MAIN_TABLE_PRIORITY 1
#define REROUTE_PRIORITY 50
#define STEERING_PRIORITY 32000
#define STEERING_TABLE 5000

static uint32_t guard_metric(const struct own_routes *own)
{
	return METRIC_GUARD - 1 - own->instance;
}

/* Each port has one, and after those comes the one for what the firewall sends to the dataplane. */
static uint32_t steering_table(const struct own_routes *own, unsigned port)
{
	return STEERING_TABLE + 16 * own->instance + port;
}

static int change_route(struct own_routes *own, uint16_t type, const struct own_route *route)
{
	bool adds = type == RTM_NEWROUTE;
	struct rtmsg header = {
		.rtm_family = netlink_family(&route->prefix.address),
		.rtm_dst_len = route->prefix.length,
		.rtm_protocol = ROUTE_PROTOCOL,
		.rtm_scope = route->gateway.version || !route->interface ? RT_SCOPE_UNIVERSE
									 : RT_SCOPE_LINK,
		.rtm_type = route->interface ? RTN_UNICAST : RTN_UNREACHABLE,
		/* Clouds give a /32 address, and a gateway outside it. */
		.rtm_flags = adds && route->gateway.version ? RTNH_F_ONLINK : 0,
	};
	struct nlmsghdr *message =
		netlink_begin(&own->netlink, type, adds ? NLM_F_CREATE | NLM_F_REPLACE : 0, &header,
			      sizeof(header));

	netlink_put_address(message, RTA_DST, &route->prefix.address);
	mnl_attr_put_u32(message, RTA_TABLE, route->table);
	if (route->interface)
		mnl_attr_put_u32(message, RTA_OIF, route->interface);
	mnl_attr_put_u32(message, RTA_PRIORITY, route->metric);
	if (route->gateway.version)
		netlink_put_address(message, RTA_GATEWAY, &route->gateway);
	if (route->source.version)
		netlink_put_address(message, RTA_PREFSRC, &route->source);
	return netlink_ask(&own->netlink, NULL, NULL);
}

/* By what Linux tells routes apart by. */
static int compare_keys(const void *left, const void *right)
{
	const struct own_route *a = left, *b = right;

	return prefix_order(&a->prefix, &b->prefix) ?: ORDER(a->metric, b->metric) ?: ORDER(a->table, b->table);
}

static bool is_on_a_link(const struct config *config, const struct ip_prefix *prefix)
{
	for (const struct config_port *port = config->ports;
	     port < config->ports + config->port_count; port++)
		for (uint32_t i = 0; i < port->addresses.count; i++)
			if (port->addresses.items[i].length <= prefix->length &&
			    prefix_holds(&port->addresses.items[i], &prefix->address))
				return true;
	return false;
}

/* The longest of the file's own routes that leads the whole prefix to a router, or NULL. */
static const struct config_route *static_route_for(const struct config *config,
						   const struct ip_prefix *prefix)
{
	const struct config_route *best = NULL;
	unsigned longest = 0;

	for (const struct config_route *route = config->routes;
	     route < config->routes + config->route_count; route++)
		for (const struct ip_prefix *to = route->to.items;
		     to < route->to.items + route->to.count; to++)
			if (route->via.version && to->length > longest &&
			    to->length <= prefix->length && prefix_holds(to, &prefix->address)) {
				best = route;
				longest = to->length;
			}
	return best;
}

/* The twin that a static route leaves by, or 0 while no lease has brought its subnet. */
static uint32_t twin_for(const struct own_routes *own, const struct config *config,
			 const struct config_route *route)
{
	const struct config_port *port = config_route_port(config, route);

	return port ? own->twins[port - config->ports] : 0;
}

static bool has_every_lease(const struct config *config)
{
	for (unsigned i = 0; i < config->port_count; i++)
		if (config->ports[i].dhcp && !config->uplinks[i].lease.address.version)
			return false;
	return true;
}

static void add_static_routes(own_route_list *routes, struct own_routes *own,
			      const struct config *config)
{
	for (const struct config_route *route = config->routes;
	     route < config->routes + config->route_count; route++) {
		uint32_t interface =
			route->tunnel_name
				? if_nametoindex(config->tunnels[route->target].interface)
				: twin_for(own, config, route);

		if (!interface && route->via.version && has_every_lease(config))
			log_warning("%s:%u: via is on no port's subnet, so the route is left out; "
				    "correct it, or name its port",
				    CONFIG_PLACE(config, route->line));
		for (uint32_t i = 0; interface && i < route->to.count; i++) {
			struct own_route each = {route->to.items[i], RT_TABLE_MAIN, route->metric,
						 interface, route->via};

			/* Where a tunnel cannot have IPv6, that is guarded instead. */
			if (config->linux_ports && each.prefix.address.version == 6 &&
			    route->tunnel_name &&
			    !settings_has_ipv6(config->tunnels[route->target].interface))
				each.interface = 0;
			/* The machine's own default may have any metric, and halves beat it. */
			if (config->linux_ports && !each.prefix.length) {
				each.prefix.length = 1;
				*list_add(routes) = each;
				each.prefix.address.bits.bytes[0] = 0x80;
			}
			*list_add(routes) = each;
		}
	}
}

/* With role: both, a route is the LAN's if it lies within local_ts. So each of those needs one. */
static void add_one_arm_routes(own_route_list *routes, const struct own_routes *own,
			       const struct config *config, const struct config_port *port)
{
	for (const struct ip_prefix *lan = config->lan.items;
	     lan < config->lan.items + config->lan.count; lan++) {
		const struct config_route *wider = static_route_for(config, lan);
		struct own_route route = {*lan, RT_TABLE_MAIN, METRIC_LAN + PORTS_MAX,
					  own->twins[port - config->ports]};

		if (is_on_a_link(config, lan)) {
			if (config_port_near(config, &lan->address) == port)
				*list_add(routes) = route;
			continue;
		}
		route.gateway = wider ? wider->via : port->gateways[lan->address.version == 6];
		if (route.gateway.version &&
		    (!wider || twin_for(own, config, wider) == route.interface))
			*list_add(routes) = route;
	}
}

/* The WAN has the default route, so a LAN's router is given the local_ts that lie behind it. */
static void add_lan_routes(own_route_list *routes, const struct config *config,
			   struct own_route route)
{
	for (uint32_t i = 0; i < config->tunnel_count; i++) {
		const struct config_prefixes *prefixes = &config->tunnels[i].local_ts;

		for (uint32_t j = 0; j < prefixes->count; j++) {
			route.prefix = prefixes->items[j];
			if (route.prefix.address.version == route.gateway.version &&
			    !is_on_a_link(config, &route.prefix) &&
			    !static_route_for(config, &route.prefix))
				*list_add(routes) = route;
		}
	}
}

/* One of the gateway's addresses that the tunnel carries, or NULL. */
static const struct ip_address *source_for(const struct config *config,
					   const struct config_tunnel *tunnel, unsigned version)
{
	const struct ip_address *found = NULL;

	for (const struct config_port *port = config->ports;
	     port < config->ports + config->port_count; port++)
		for (uint32_t i = 0; i < port->addresses.count; i++) {
			const struct ip_address *address = &port->addresses.items[i].address;

			for (uint32_t j = 0; j < tunnel->local_ts.count; j++)
				if (address->version == version &&
				    prefix_holds(&tunnel->local_ts.items[j], address) &&
				    (!found || ip_address_equal(found, &tunnel->local)))
					found = address;
		}
	return found;
}

static bool has_own_routes(const struct config_tunnel *tunnel)
{
	return !tunnel->interface && tunnel->mode == MODE_TUNNEL;
}

/*
 * Where a tunnel is for everything, Linux's own packets start from the address that it carries. But
 * the name of its peer has to be resolved outside it.
 */
static struct ip_address default_source(const struct config *config, unsigned version)
{
	for (const struct config_tunnel *tunnel = config->tunnels;
	     tunnel < config->tunnels + config->tunnel_count; tunnel++)
		for (uint32_t i = 0;
		     has_own_routes(tunnel) && !tunnel->remote_name && i < tunnel->remote_ts.count;
		     i++) {
			const struct ip_prefix *prefix = &tunnel->remote_ts.items[i];
			const struct ip_address *source =
				!prefix->length && prefix->address.version == version
					? source_for(config, tunnel, version)
					: NULL;

			if (source)
				return *source;
		}
	return (struct ip_address){};
}

static void add_gateway_routes(own_route_list *routes, const struct own_routes *own,
			       const struct config *config, unsigned port, unsigned version)
{
	bool is_wan = config->ports[port].role != CONFIG_ROLE_LAN;
	struct own_route route = {.prefix.address.version = version,
				  .table = steering_table(own, port),
				  .metric = (is_wan ? METRIC_WAN : METRIC_LAN) + port,
				  .interface = own->twins[port],
				  .gateway = config->ports[port].gateways[version == 6]};

	if (!route.interface || !route.gateway.version)
		return;
	if (is_wan) {
		*list_add(routes) = route;
		route.source = default_source(config, version);
	}
	route.table = RT_TABLE_MAIN;
	*list_add(routes) = route;
	if (!is_wan)
		add_lan_routes(routes, config, route);
}

static void add_policy_routes(own_route_list *routes, const struct own_routes *own,
			      const struct config *config, const struct config_tunnel *tunnel)
{
	static const struct ip_address no_source;
	struct ip_prefix peer = prefix_of_host(&tunnel->remote);

	for (uint32_t i = 0; i < tunnel->remote_ts.count; i++) {
		const struct ip_prefix *prefix = &tunnel->remote_ts.items[i];
		const struct ip_address *source =
			source_for(config, tunnel, prefix->address.version);

		/* Linux has a way to the peer itself, on which the policy applies just the same. */
		if (!prefix_order(prefix, &peer))
			continue;
		/* Where local_ts holds it, this route keeps it from being taken for the LAN. */
		if (!source && prefix->length && config->lan.count)
			source = &no_source;
		if (!source)
			continue;
		*list_add(routes) = (struct own_route){*prefix, RT_TABLE_MAIN, METRIC_POLICY,
						       own->policy_link, .source = *source};
		if (prefix->length)
			*list_add(routes) =
				(struct own_route){*prefix, RT_TABLE_MAIN, guard_metric(own)};
	}
}

/* The subnet's route goes with a tunnel's interface. The dataplane heeds guards of this metric. */
static void add_subnet_guards(own_route_list *routes, const struct config_prefixes *addresses)
{
	for (const struct ip_prefix *own = addresses->items;
	     own < addresses->items + addresses->count; own++) {
		struct ip_prefix subnet = prefix_around(&own->address, own->length);
		bool is_link_local =
			own->address.version == 6 &&
			IN6_IS_ADDR_LINKLOCAL((const struct in6_addr *)&own->address.bits);

		if (own->length < ip_address_bits(own->address.version) && !is_link_local)
			*list_add(routes) = (struct own_route){subnet, RT_TABLE_MAIN, METRIC_GUARD};
	}
}

static own_route_list wanted_routes(struct own_routes *own, const struct config *config,
				    own_route_list routes)
{
	uint32_t kept = 0;

	for (unsigned version = 4; version <= 6; version += 2) {
		for (unsigned i = 0; i < config->port_count; i++)
			add_gateway_routes(&routes, own, config, i, version);
		if (ports_have_version(config, version))
			*list_add(&routes) = (struct own_route){{.address.version = version},
								steering_table(own, PORTS_MAX),
								METRIC_POLICY,
								own->policy_link};
	}
	for (uint32_t i = 0; i < config->tunnel_count; i++)
		if (has_own_routes(&config->tunnels[i]))
			add_policy_routes(&routes, own, config, &config->tunnels[i]);
		else
			add_subnet_guards(&routes, &config->tunnels[i].interface_addresses);
	add_static_routes(&routes, own, own->static_routes_of ?: config);
	if (config_one_arm(config))
		add_one_arm_routes(&routes, own, config, config_one_arm(config));
	list_sort(&routes, compare_keys);
	for (uint32_t i = 0; i < routes.count; i++)
		if (!kept || compare_keys(&routes.items[kept - 1], &routes.items[i]))
			routes.items[kept++] = routes.items[i];
	routes.count = kept;
	return routes;
}

static const struct own_route *find(const own_route_list *routes, const struct own_route *route)
{
	return routes->count
		       ? bsearch(route, routes->items, routes->count, sizeof(*route), compare_keys)
		       : NULL;
}

static void read_guard(const struct nlmsghdr *message, void *context)
{
	const struct rtmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *table[RTA_MAX + 1] = {};
	struct own_routes *own = context;

	netlink_index_message(message, sizeof(*header), table, RTA_MAX);
	struct own_route route = {
		{netlink_address(table[RTA_DST]), header->rtm_dst_len},
		netlink_number(table[RTA_TABLE]),
		netlink_number(table[RTA_PRIORITY]),
		header->rtm_type == RTN_UNICAST ? netlink_number(table[RTA_OIF]) : 0,
		netlink_address(table[RTA_GATEWAY]),
	};

	route.prefix.address.version = header->rtm_family == AF_INET ? 4 : 6;
	if (header->rtm_protocol == ROUTE_PROTOCOL &&
	    (route.metric == guard_metric(own) ||
	     (!own->instance && route.table >= TABLE_MARKED && route.metric != METRIC_GUARD)))
		*list_add(&own->list) = route;
}

void own_routes_adopt(struct own_routes *own)
{
	netlink_dump(&own->netlink, RTM_GETROUTE, sizeof(struct rtmsg), read_guard, own);
	list_sort(&own->list, compare_keys);
}

/* One that Linux refuses is listed all the same, so that the next call removes it or fails again.
 */
bool own_routes_apply(struct own_routes *own, const struct config *config, own_route_list more,
		      bool again, char error[CONFIG_ERROR_MAX])
{
	own_route_list old = own->list;
	char text[IP_ADDRESS_TEXT_MAX];
	bool done = true;

	own->list = wanted_routes(own, config, more);
	for (struct own_route *route = own->list.items; route < own->list.items + own->list.count;
	     route++) {
		const struct own_route *had = find(&old, route);

		if (!again && had && !had->refused && had->interface == route->interface &&
		    ip_address_equal(&had->gateway, &route->gateway) &&
		    ip_address_equal(&had->source, &route->source))
			continue;
		int fault = change_route(own, RTM_NEWROUTE, route);

		route->refused = fault;
		/* A kernel without IPv6 needs no guard for it. */
		if (fault && fault != ENETDOWN && (route->interface || fault != EOPNOTSUPP))
			done = fail(error, "Linux refuses the route to %s/%u: %s",
				    ip_address_format(&route->prefix.address, text),
				    route->prefix.length, strerror(fault));
	}
	for (uint32_t i = 0; i < old.count; i++)
		if (!find(&own->list, &old.items[i]))
			change_route(own, RTM_DELROUTE, &old.items[i]);
	free(old.items);
	return done;
}

/* It is for a source, or else for a mark of the firewall's. Main's default route does not count. */
static void change_rule(struct own_routes *own, bool adds, unsigned version,
			const struct ip_address *source, uint32_t table)
{
	struct fib_rule_hdr header = {.family = version == 4 ? AF_INET : AF_INET6,
				      .src_len = source ? ip_address_bits(version) : 0,
				      .action = FR_ACT_TO_TBL};
	struct nlmsghdr *message =
		netlink_begin(&own->netlink, adds ? RTM_NEWRULE : RTM_DELRULE,
			      adds ? NLM_F_CREATE | NLM_F_EXCL : 0, &header, sizeof(header));
	bool is_main = table == RT_TABLE_MAIN;

	if (source) {
		netlink_put_address(message, FRA_SRC, source);
		mnl_attr_put_u32(message, FRA_PRIORITY, STEERING_PRIORITY + !is_main);
	} else {
		mnl_attr_put_u32(message, FRA_FWMARK,
				 (is_main ? MAIN_TABLE_MARK : REROUTE_MARK) + own->instance);
		mnl_attr_put_u32(message, FRA_PRIORITY,
				 is_main ? MAIN_TABLE_PRIORITY : REROUTE_PRIORITY);
	}
	mnl_attr_put_u32(message, FRA_TABLE, table);
	mnl_attr_put_u8(message, FRA_PROTOCOL, ROUTE_PROTOCOL);
	if (is_main && !source) /* nor do the routes by the machine's other interfaces */
		mnl_attr_put_u32(message, FRA_SUPPRESS_IFGROUP, 0);
	if (is_main)
		mnl_attr_put_u32(message, FRA_SUPPRESS_PREFIXLEN, 0);
	int fault = netlink_ask(&own->netlink, NULL, NULL);

	if (adds && fault && fault != EEXIST)
		log_warning("Linux refuses a routing rule (%s), so its own packets may be dropped",
			    strerror(fault));
}

static void change_source_rules(struct own_routes *own, bool adds, const struct own_rule *rule)
{
	change_rule(own, adds, rule->source.version, &rule->source, RT_TABLE_MAIN);
	change_rule(own, adds, rule->source.version, &rule->source,
		    steering_table(own, rule->port));
}

/* What Linux sends from a WAN address, such as IKE, takes that port's gateway and no other default.
 */
void own_routes_change_rules(struct own_routes *own, const struct config *config, bool adds)
{
	typeof(own->rules) old = own->rules;

	own->rules = (typeof(old)){};
	for (unsigned version = 4; version <= 6; version += 2)
		if (ports_have_version(config, version)) {
			change_rule(own, adds, version, NULL, steering_table(own, PORTS_MAX));
			/* It stays as long as the guards of routed tunnels do. */
			if (adds || !config_has_routed_tunnels(config))
				change_rule(own, adds, version, NULL, RT_TABLE_MAIN);
		}
	for (unsigned i = 0; adds && i < config->port_count; i++) {
		const struct config_port *port = &config->ports[i];

		for (uint32_t j = 0; port->role != CONFIG_ROLE_LAN && j < port->addresses.count;
		     j++)
			if (port->gateways[port->addresses.items[j].address.version == 6].version)
				*list_add(&own->rules) =
					(struct own_rule){port->addresses.items[j].address, i};
	}
	for (uint32_t i = 0; i < old.count; i++)
		if (i >= own->rules.count || own->rules.items[i].port != old.items[i].port ||
		    !ip_address_equal(&own->rules.items[i].source, &old.items[i].source))
			change_source_rules(own, false, &old.items[i]);
	for (uint32_t i = 0; i < own->rules.count; i++)
		change_source_rules(own, true, &own->rules.items[i]);
	free(old.items);
}

bool own_routes_made_rule(const struct nlmsghdr *message)
{
	const struct nlattr *table[FRA_MAX + 1] = {};

	netlink_index_message(message, sizeof(struct fib_rule_hdr), table, FRA_MAX);
	return table[FRA_PROTOCOL] && mnl_attr_get_u8(table[FRA_PROTOCOL]) == ROUTE_PROTOCOL;
}
