/*
 * The routes that the configuration implies. Their metrics are high, so that the operator's and a
 * routing daemon's routes win, and they go with their interfaces when the daemon ends.
 */
#include "ctrl/host/host.h"

#include <errno.h>
#include <linux/fib_rules.h>

#define METRIC_WAN 2000
#define METRIC_LAN 3000
#define METRIC_POLICY 4000
#define STEERING_PRIORITY 32000
#define STEERING_TABLE 5000

static int change_route(struct host *host, uint16_t type, uint32_t table,
			const struct own_route *route)
{
	bool adds = type == RTM_NEWROUTE;
	struct rtmsg header = {
		.rtm_family = netlink_family(&route->prefix.address),
		.rtm_dst_len = route->prefix.length,
		.rtm_protocol = ROUTE_PROTOCOL,
		.rtm_scope = route->gateway.version ? RT_SCOPE_UNIVERSE : RT_SCOPE_LINK,
		.rtm_type = RTN_UNICAST,
		/* Clouds give a /32 address, and a gateway outside it. */
		.rtm_flags = adds && route->gateway.version ? RTNH_F_ONLINK : 0,
	};
	struct nlmsghdr *message =
		netlink_begin(&host->netlink, type, adds ? NLM_F_CREATE | NLM_F_REPLACE : 0,
			      &header, sizeof(header));

	netlink_put_address(message, RTA_DST, &route->prefix.address);
	mnl_attr_put_u32(message, RTA_TABLE, table);
	mnl_attr_put_u32(message, RTA_OIF, route->interface);
	mnl_attr_put_u32(message, RTA_PRIORITY, route->metric);
	if (route->gateway.version)
		netlink_put_address(message, RTA_GATEWAY, &route->gateway);
	if (route->source.version)
		netlink_put_address(message, RTA_PREFSRC, &route->source);
	return netlink_ask(&host->netlink, NULL, NULL);
}

/* By what Linux tells routes apart by. */
static int compare_keys(const void *left, const void *right)
{
	const struct own_route *a = left, *b = right;

	return prefix_order(&a->prefix, &b->prefix) ?: ORDER(a->metric, b->metric);
}

static struct own_route default_route(const struct host *host, unsigned port, unsigned version)
{
	const struct config_port *config = &host->gateway->config->ports[port];

	return (struct own_route){
		.prefix.address.version = version,
		.metric = (config->role == CONFIG_ROLE_WAN ? METRIC_WAN : METRIC_LAN) + port,
		.interface = host->twins[port]->index,
		.gateway = config->gateways[version == 6]};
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

/* The WAN has the default route, so a LAN's router is given the local_ts that lie behind it. */
static void add_lan_routes(own_route_list *routes, const struct config *config,
			   struct own_route route)
{
	for (uint32_t i = 0; i < config->tunnel_count; i++) {
		const struct config_prefixes *prefixes = &config->tunnels[i].local_ts;

		for (uint32_t j = 0; j < prefixes->count; j++) {
			route.prefix = prefixes->items[j];
			if (route.prefix.address.version == route.gateway.version &&
			    !is_on_a_link(config, &route.prefix))
				*list_add(routes) = route;
		}
	}
}

static void add_gateway_routes(own_route_list *routes, const struct host *host, unsigned port)
{
	for (unsigned version = 4; version <= 6; version += 2) {
		struct own_route route = default_route(host, port, version);

		if (!route.gateway.version)
			continue;
		*list_add(routes) = route;
		if (host->gateway->config->ports[port].role == CONFIG_ROLE_LAN)
			add_lan_routes(routes, host->gateway->config, route);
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

static void add_policy_routes(own_route_list *routes, const struct host *host,
			      const struct config_tunnel *tunnel)
{
	struct ip_prefix peer = prefix_of_host(&tunnel->remote);

	for (uint32_t i = 0; i < tunnel->remote_ts.count; i++) {
		const struct ip_prefix *prefix = &tunnel->remote_ts.items[i];
		const struct ip_address *source =
			source_for(host->gateway->config, tunnel, prefix->address.version);

		/* Linux has a way to the peer itself, on which the policy applies just the same. */
		if (source && prefix_order(prefix, &peer))
			*list_add(routes) =
				(struct own_route){.prefix = *prefix,
						   .metric = METRIC_POLICY,
						   .interface = host->policy_link->index,
						   .source = *source};
	}
}

static own_route_list wanted_routes(const struct host *host)
{
	const struct config *config = host->gateway->config;
	own_route_list routes = {};
	uint32_t kept = 0;

	for (unsigned i = 0; i < config->port_count; i++)
		if (host->twins[i])
			add_gateway_routes(&routes, host, i);
	for (uint32_t i = 0; host->policy_link && i < config->tunnel_count; i++)
		if (!config->tunnels[i].interface && config->tunnels[i].mode == MODE_TUNNEL)
			add_policy_routes(&routes, host, &config->tunnels[i]);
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

bool own_routes_apply(struct host *host, bool again, char error[CONFIG_ERROR_MAX])
{
	own_route_list old = host->own_routes;
	char text[IP_ADDRESS_TEXT_MAX];
	bool done = true;

	host->own_routes = wanted_routes(host);
	for (uint32_t i = 0; i < host->own_routes.count; i++) {
		const struct own_route *route = &host->own_routes.items[i],
				       *had = find(&old, route);

		if (!again && had && ip_address_equal(&had->source, &route->source))
			continue;

		int fault = change_route(host, RTM_NEWROUTE, RT_TABLE_MAIN, route);

		if (fault && fault != ENETDOWN)
			done = fail(error, "Linux refuses the route to %s/%u through %s: %s",
				    ip_address_format(&route->prefix.address, text),
				    route->prefix.length, link_find(host, route->interface)->name,
				    strerror(fault));
	}
	for (uint32_t i = 0; i < old.count; i++)
		if (!find(&host->own_routes, &old.items[i]))
			change_route(host, RTM_DELROUTE, RT_TABLE_MAIN, &old.items[i]);
	free(old.items);
	return done;
}

/* The first rule takes any route of the main table but a default one; the second, the gateway. */
static void change_rules(struct host *host, bool adds, const struct ip_address *source,
			 uint32_t table)
{
	struct fib_rule_hdr header = {.family = netlink_family(source),
				      .src_len = ip_address_bits(source->version),
				      .action = FR_ACT_TO_TBL};

	for (unsigned second = 0; second < 2; second++) {
		struct nlmsghdr *message = netlink_begin(
			&host->netlink, adds ? RTM_NEWRULE : RTM_DELRULE,
			adds ? NLM_F_CREATE | NLM_F_EXCL : 0, &header, sizeof(header));

		netlink_put_address(message, FRA_SRC, source);
		mnl_attr_put_u32(message, FRA_PRIORITY, STEERING_PRIORITY + second);
		mnl_attr_put_u32(message, FRA_TABLE, second ? table : RT_TABLE_MAIN);
		if (!second)
			mnl_attr_put_u32(message, FRA_SUPPRESS_PREFIXLEN, 0);

		int fault = netlink_ask(&host->netlink, NULL, NULL);

		if (adds && fault && fault != EEXIST)
			log_warning(
				"Linux refuses a routing rule (%s), so IKE may leave by another "
				"interface's default route",
				strerror(fault));
	}
}

void own_routes_steer(struct host *host, unsigned version, bool on)
{
	const struct config *config = host->gateway->config;

	if (host->steered[version == 6] == on)
		return;
	host->steered[version == 6] = on;
	for (unsigned i = 0; i < config->port_count; i++) {
		const struct config_port *port = &config->ports[i];

		if (!host->twins[i] || port->role != CONFIG_ROLE_WAN ||
		    !port->gateways[version == 6].version)
			continue;

		struct own_route route = default_route(host, i, version);

		change_route(host, on ? RTM_NEWROUTE : RTM_DELROUTE, STEERING_TABLE + i, &route);
		for (uint32_t j = 0; j < port->addresses.count; j++)
			if (port->addresses.items[j].address.version == version)
				change_rules(host, on, &port->addresses.items[j].address,
					     STEERING_TABLE + i);
	}
}
