#include "ctrl/host/rib/linux_routes.h"

#include <linux/nexthop.h>
#include <rte_jhash.h>

static void add_path(path_list *paths, const struct host *host, struct path path)
{
	const struct link *link = link_find(host, path.interface);

	path.tunnel = link && link->kind == LINK_TUNNEL;
	if (path.kind == PATH_RULED
		    ? path.tunnel
		    : !link || link->kind != LINK_POLICY || path.kind != PATH_FORWARD)
		*list_add(paths) = path;
}

uint32_t linux_nexthop_read(path_list *paths, const struct host *host,
			    const struct nlmsghdr *message)
{
	const struct nlattr *table[NHA_MAX + 1] = {};

	if (!netlink_header(message, sizeof(struct nhmsg)))
		return 0;
	netlink_index_message(message, sizeof(struct nhmsg), table, NHA_MAX);
	if (table[NHA_GROUP]) {
		const struct nexthop_grp *members = mnl_attr_get_payload(table[NHA_GROUP]);
		size_t count = mnl_attr_get_payload_len(table[NHA_GROUP]) / sizeof(*members);

		for (size_t i = 0; i < count; i++)
			*list_add(paths) = (struct path){.nexthop = members[i].id,
							 .weight = members[i].weight + 1};
	} else {
		bool is_plain = !table[NHA_ENCAP] && !table[NHA_BLACKHOLE];

		add_path(paths, host,
			 (struct path){.gateway = netlink_address(table[NHA_GATEWAY]),
				       .interface = is_plain ? netlink_number(table[NHA_OIF]) : 0,
				       .weight = 1,
				       .kind = PATH_FORWARD});
	}
	return netlink_number(table[NHA_ID]);
}

static void add_plain_path(struct linux_route *route, const struct host *host, struct path path,
			   const struct nlattr *const *table)
{
	if (table[RTA_ENCAP])
		path.interface = 0;
	path.gateway = netlink_address(table[RTA_GATEWAY] ?: table[RTA_VIA]);
	add_path(&route->paths, host, path);
}

static void add_multiple_paths(struct linux_route *route, const struct host *host,
			       const struct nlattr *list)
{
	const struct rtnexthop *hop = mnl_attr_get_payload(list);
	int left = mnl_attr_get_payload_len(list);

	for (; left >= (int)sizeof(*hop) && RTNH_OK(hop, left);
	     left -= RTNH_ALIGN(hop->rtnh_len), hop = RTNH_NEXT(hop)) {
		const struct nlattr *table[RTA_MAX + 1] = {};
		struct path path = route->common;

		netlink_index(RTNH_DATA(hop), hop->rtnh_len - sizeof(*hop), table, RTA_MAX);
		path.interface = hop->rtnh_ifindex;
		path.weight = hop->rtnh_hops + 1;
		path.dead = hop->rtnh_flags & RTNH_F_DEAD;
		add_plain_path(route, host, path, table);
	}
}

static uint32_t mtu_of(const struct nlattr *metrics)
{
	const struct nlattr *table[RTAX_MAX + 1] = {};

	if (metrics)
		netlink_index(mnl_attr_get_payload(metrics), mnl_attr_get_payload_len(metrics),
			      table, RTAX_MAX);
	return netlink_number(table[RTAX_MTU]);
}

/* A route's type follows its next-hop object, if that is a blackhole. */
static enum path_kind kind_of(unsigned type, bool has_nexthop)
{
	if (type == RTN_LOCAL || type == RTN_BROADCAST || type == RTN_ANYCAST)
		return PATH_LOCAL;
	return type == RTN_UNICAST || (type == RTN_BLACKHOLE && has_nexthop) ? PATH_FORWARD
									     : PATH_REJECT;
}

static bool is_mirrored(const struct rtmsg *header, const struct linux_route *route)
{
	static const struct ip_prefix link_local = {{.bits.bytes = {0xfe, 0x80}, .version = 6}, 10};
	const struct ip_address *address = &route->prefix.address;

	if (header->rtm_flags & RTM_F_CLONED || header->rtm_src_len || header->rtm_tos ||
	    header->rtm_type == RTN_MULTICAST)
		return false;
	if (route->common.kind == PATH_LOCAL)
		return ip_is_unicast(address->bits, address->version);
	return !prefix_holds(&link_local, address);
}

static uint32_t digest_attribute(const struct nlattr *attribute, uint32_t digest)
{
	for (unsigned i = 0; attribute && i < mnl_attr_get_payload_len(attribute); i++)
		digest = rte_jhash_1word(((const uint8_t *)mnl_attr_get_payload(attribute))[i],
					 digest);
	return digest;
}

/* A digest of what Linux compares to tell whether two routes of one metric are the same. */
static uint32_t identity_of(const struct linux_route *route, const struct rtmsg *header,
			    const struct nlattr *const *table)
{
	uint32_t digest = rte_jhash_2words(route->table, route->common.kind, 0);

	if (route->common.kind == PATH_GUARD)
		return ROUTE_GUARD;
	if (header->rtm_family == AF_INET) {
		digest = rte_jhash_3words(header->rtm_protocol, header->rtm_scope,
					  route->common.nexthop ? 0 : header->rtm_type, digest);
		digest = digest_attribute(table[RTA_METRICS],
					  digest_attribute(table[RTA_PREFSRC], digest));
	} else if (!route->common.nexthop &&
		   (table[RTA_MULTIPATH] ||
		    (table[RTA_GATEWAY] && header->rtm_protocol != RTPROT_RA))) {
		return ROUTE_JOINED;
	}
	for (uint32_t i = 0; i < route->paths.count; i++) {
		const struct path *path = &route->paths.items[i];

		digest = rte_jhash_3words(path->interface, path->nexthop, path->weight, digest);
		digest = rte_jhash(path->gateway.bits.bytes, sizeof(path->gateway.bits), digest);
	}
	return digest | 1u << 31;
}

bool linux_route_read(struct linux_route *route, const struct host *host,
		      const struct nlmsghdr *message)
{
	const struct rtmsg *header = netlink_header(message, sizeof(*header));
	const struct nlattr *table[RTA_MAX + 1] = {};

	if (!header || (header->rtm_family != AF_INET && header->rtm_family != AF_INET6))
		return false;
	netlink_index_message(message, sizeof(*header), table, RTA_MAX);

	struct ip_address address = netlink_address(table[RTA_DST]);
	struct path *common = &route->common;

	address.version = header->rtm_family == AF_INET ? 4 : 6;
	if (header->rtm_dst_len > ip_address_bits(address.version))
		return false;
	*route = (struct linux_route){prefix_around(&address, header->rtm_dst_len),
				      {.metric = netlink_number(table[RTA_PRIORITY]),
				       .mtu = mtu_of(table[RTA_METRICS]),
				       .weight = 1,
				       .kind = kind_of(header->rtm_type, table[RTA_NH_ID]),
				       .connected = header->rtm_protocol == RTPROT_KERNEL}};
	route->table = netlink_number(table[RTA_TABLE]) ?: header->rtm_table;
	if (route->table != RT_TABLE_MAIN && route->table != RT_TABLE_LOCAL) {
		if (header->rtm_type != RTN_UNICAST || common->connected)
			return false;
		common->kind = PATH_RULED;
	}
	if (!is_mirrored(header, route))
		return false;
	if (header->rtm_protocol == ROUTE_PROTOCOL && header->rtm_type == RTN_UNREACHABLE) {
		if (common->metric != METRIC_GUARD &&
		    (route->prefix.length || common->metric != METRIC_DEFAULT_GUARD))
			return false;
		common->kind = PATH_GUARD;
	}
	if (common->kind == PATH_FORWARD)
		common->nexthop = netlink_number(table[RTA_NH_ID]);
	if (common->kind == PATH_REJECT || common->kind == PATH_GUARD || common->nexthop) {
		*list_add(&route->paths) = *common;
	} else if (table[RTA_MULTIPATH]) {
		add_multiple_paths(route, host, table[RTA_MULTIPATH]);
	} else {
		common->interface = netlink_number(table[RTA_OIF]);
		add_plain_path(route, host, *common, table);
	}
	common->route = identity_of(route, header, table);
	for (uint32_t i = 0; i < route->paths.count; i++)
		route->paths.items[i].route = common->route;
	return route->paths.count || common->kind != PATH_RULED;
}

static int path_order(const struct path *a, const struct path *b)
{
	return ORDER(a->route, b->route) ?: ORDER(a->metric, b->metric)
		?: ORDER(a->interface, b->interface) ?: address_order(&a->gateway, &b->gateway)
		?: ORDER(a->nexthop, b->nexthop) ?: ORDER(a->mtu, b->mtu)
		?: ORDER(a->weight, b->weight) ?: ORDER(a->kind, b->kind)
		?: ORDER(a->dead, b->dead) ?: ORDER(a->connected, b->connected)
		?: ORDER(a->tunnel, b->tunnel);
}

int paths_order(const path_list *a, const path_list *b)
{
	int order = ORDER(a->count, b->count);

	for (uint32_t i = 0; i < a->count && !order; i++)
		order = path_order(&a->items[i], &b->items[i]);
	return order;
}
