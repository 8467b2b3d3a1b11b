/* Which of the machine's interfaces face the WAN, and what lies behind each. */
#include "ctrl/host/linux/private.h"

#include <linux/if_addr.h>

struct main_route {
	struct own_route own;
	enum {
		IN_CLEAR,
		INTO_TUNNEL,
		GUARD,
		OTHER_TABLE, /* a default there, as a second uplink has */
	} way;
};

struct reading {
	struct survey survey;
	uint32_t policy_link;
	LIST_OF(struct main_route) routes;
	LIST_OF(struct ip_address) peers; /* sorted */
};

static int compare_numbers(const void *a, const void *b)
{
	return ORDER(*(const uint32_t *)a, *(const uint32_t *)b);
}

static int compare_addresses(const void *a, const void *b)
{
	return address_order(a, b);
}

static void read_link(const struct nlmsghdr *message, void *context)
{
	const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *table[IFLA_MAX + 1] = {};

	netlink_index_message(message, sizeof(*header), table, IFLA_MAX);
	if (netlink_number(table[IFLA_GROUP]) == firewall_group(0, SIDE_TUNNEL) &&
	    strcmp(mnl_attr_get_str(table[IFLA_IFNAME]), POLICY_LINK_NAME) != 0)
		*list_add(&((struct reading *)context)->survey.tunnels) = header->ifi_index;
}

static void read_address(const struct nlmsghdr *message, void *context)
{
	const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *table[IFA_MAX + 1] = {};

	netlink_index_message(message, sizeof(*header), table, IFA_MAX);
	if (header->ifa_scope == RT_SCOPE_UNIVERSE && !(header->ifa_flags & IFA_F_TENTATIVE))
		*list_add(&((struct reading *)context)->survey.addresses) =
			netlink_address(table[IFA_LOCAL] ?: table[IFA_ADDRESS]);
}

/* A routing daemon's may be a million, and change all the time. Only its defaults count. */
static bool counts(const struct rtmsg *header)
{
	unsigned protocol = header->rtm_protocol;

	if (header->rtm_flags & RTM_F_CLONED ||
	    (header->rtm_family != AF_INET && header->rtm_family != AF_INET6))
		return false;
	if (header->rtm_table != RT_TABLE_MAIN)
		return header->rtm_dst_len <= 1 && protocol != ROUTE_PROTOCOL;
	return header->rtm_dst_len <= 1 ||
	       (header->rtm_type == RTN_UNICAST &&
		(protocol <= RTPROT_STATIC || protocol == RTPROT_RA || protocol == RTPROT_DHCP ||
		 protocol == ROUTE_PROTOCOL));
}

bool steering_depends_on(const struct nlmsghdr *message)
{
	const struct rtmsg *header = netlink_header(message, sizeof(*header));

	if (message->nlmsg_type == RTM_NEWROUTE || message->nlmsg_type == RTM_DELROUTE)
		return header && counts(header);
	return message->nlmsg_type == RTM_NEWADDR || message->nlmsg_type == RTM_DELADDR ||
	       message->nlmsg_type == RTM_NEWLINK;
}

static void add_path(struct reading *reading, struct main_route route, uint32_t interface,
		     const struct nlattr *const *table)
{
	route.own.interface = interface;
	route.own.gateway = netlink_address(table[RTA_GATEWAY]);
	bool is_tunnel = reading->survey.tunnels.count &&
			 bsearch(&interface, reading->survey.tunnels.items,
				 reading->survey.tunnels.count, sizeof(interface), compare_numbers);

	if (interface == reading->policy_link || (is_tunnel && route.way == OTHER_TABLE))
		return;
	if (is_tunnel)
		route.way = INTO_TUNNEL;
	*list_add(&reading->routes) = route;
}

static void read_route(const struct nlmsghdr *message, void *context)
{
	const struct rtmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *table[RTA_MAX + 1] = {};
	bool guards = header->rtm_protocol == ROUTE_PROTOCOL && header->rtm_type == RTN_UNREACHABLE;

	if (!counts(header) || (header->rtm_type != RTN_UNICAST && !guards))
		return;
	netlink_index_message(message, sizeof(*header), table, RTA_MAX);
	struct main_route route = {{{netlink_address(table[RTA_DST]), header->rtm_dst_len},
				    TABLE_OUTER,
				    netlink_number(table[RTA_PRIORITY]),
				    .source = netlink_address(table[RTA_PREFSRC])},
				   guards				? GUARD
				   : header->rtm_table == RT_TABLE_MAIN ? IN_CLEAR
									: OTHER_TABLE};

	route.own.prefix.address.version = header->rtm_family == AF_INET ? 4 : 6;
	if (!table[RTA_MULTIPATH]) {
		add_path(context, route, netlink_number(table[RTA_OIF]), table);
		return;
	}
	const struct rtnexthop *hop = mnl_attr_get_payload(table[RTA_MULTIPATH]);

	for (int left = mnl_attr_get_payload_len(table[RTA_MULTIPATH]); RTNH_OK(hop, left);
	     left -= RTNH_ALIGN(hop->rtnh_len), hop = RTNH_NEXT(hop)) {
		const struct nlattr *inner[RTA_MAX + 1] = {};

		netlink_index(RTNH_DATA(hop), hop->rtnh_len - sizeof(*hop), inner, RTA_MAX);
		add_path(context, route, hop->rtnh_ifindex, inner);
	}
}

static bool holds_a_peer(const struct reading *reading, const struct ip_prefix *prefix)
{
	uint32_t first = 0, end = reading->peers.count;

	while (first < end) {
		uint32_t middle = (first + end) / 2;

		if (address_order(&reading->peers.items[middle], &prefix->address) < 0)
			first = middle + 1;
		else
			end = middle;
	}
	return first < reading->peers.count && prefix_holds(prefix, &reading->peers.items[first]);
}

/* Names, since a PPP link comes back with a new index. One that has been an uplink stays one. */
static bool is_uplink(struct firewall *firewall, uint32_t interface, bool becomes_one)
{
	struct interface_name name = {};

	if (!if_indextoname(interface, name.text))
		return true;
	for (uint32_t i = 0; i < firewall->uplinks.count; i++)
		if (!strcmp(firewall->uplinks.items[i].text, name.text))
			return true;
	if (!becomes_one)
		return false;
	log_info("%s is an uplink: only a local_ts that has a route there counts as the LAN",
		 name.text);
	*list_add(&firewall->uplinks) = name;
	return true;
}

/* A default route's guard comes after many a default in clear, so the firewall stands in for it. */
static bool tunnels_all(const struct reading *reading, unsigned version)
{
	uint64_t metrics[] = {
		[IN_CLEAR] = UINT64_MAX, [INTO_TUNNEL] = UINT64_MAX, [GUARD] = UINT64_MAX};

	for (uint32_t i = 0; i < reading->routes.count; i++) {
		const struct main_route *route = &reading->routes.items[i];

		if (route->own.prefix.address.version == version && !route->own.prefix.length &&
		    route->way != OTHER_TABLE)
			metrics[route->way] = RTE_MIN(metrics[route->way], route->own.metric);
	}
	return metrics[INTO_TUNNEL] == UINT64_MAX ? metrics[GUARD] <= METRIC_DEFAULT_GUARD
						  : metrics[INTO_TUNNEL] <= metrics[IN_CLEAR];
}

static void sort_out(struct reading *reading, struct firewall *firewall)
{
	struct survey *survey = &reading->survey;
	const struct main_route *routes = reading->routes.items,
				*end = routes + reading->routes.count;
	bool would_loop[2] = {};

	for (const struct main_route *route = routes; route < end; route++)
		if (route->way == INTO_TUNNEL || route->way == GUARD)
			would_loop[route->own.prefix.address.version == 6] |=
				route->own.prefix.length <= 1 ||
				holds_a_peer(reading, &route->own.prefix);
		else if (route->own.prefix.length <= 1 || holds_a_peer(reading, &route->own.prefix))
			is_uplink(firewall, route->own.interface, true);
	for (const struct main_route *route = routes; route < end; route++) {
		const struct ip_prefix *prefix = &route->own.prefix;

		if (route->way != IN_CLEAR || prefix_is_on_one_link(prefix))
			continue;
		if (would_loop[prefix->address.version == 6])
			*list_add(&survey->outer_routes) = route->own;
		if (prefix->length > 1) {
			prefix_list *list = is_uplink(firewall, route->own.interface, false)
						    ? &survey->beside
						    : &survey->inside;

			*list_add(list) = *prefix;
		}
	}
	survey->tunnels_all[0] = tunnels_all(reading, 4);
	survey->tunnels_all[1] = tunnels_all(reading, 6);
}

struct survey survey_take(struct netlink *netlink, struct firewall *firewall,
			  const struct config *config)
{
	struct reading reading = {.policy_link = if_nametoindex(POLICY_LINK_NAME) ?: UINT32_MAX};

	for (uint32_t i = 0; i < config->tunnel_count; i++)
		*list_add(&reading.peers) = config->tunnels[i].remote;
	list_sort(&reading.peers, compare_addresses);
	netlink_dump(netlink, RTM_GETLINK, sizeof(struct ifinfomsg), read_link, &reading);
	list_sort(&reading.survey.tunnels, compare_numbers);
	netlink_dump(netlink, RTM_GETADDR, sizeof(struct ifaddrmsg), read_address, &reading);
	netlink_dump(netlink, RTM_GETROUTE, sizeof(struct rtmsg), read_route, &reading);
	sort_out(&reading, firewall);
	free(reading.routes.items);
	free(reading.peers.items);
	return reading.survey;
}

void survey_free(struct survey *survey)
{
	free(survey->tunnels.items);
	free(survey->addresses.items);
	free(survey->beside.items);
	free(survey->inside.items);
	free(survey->outer_routes.items);
}
