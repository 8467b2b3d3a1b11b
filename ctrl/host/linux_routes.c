#include "ctrl/host/linux_routes.h"

#include <errno.h>
#include <linux/nexthop.h>

/* A next hop that routes share, as FRR installs them, or one member of a group of such. */
struct nexthop {
	uint32_t id, member;
	uint32_t interface;
	uint16_t weight;
	struct ip_address gateway;
};

struct reading {
	const struct host *host;
	struct linux_routes routes;
	LIST_OF(struct nexthop) nexthops; /* by id */
	uint32_t route_count;
};

static void read_nexthop(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *table[NHA_MAX + 1] = {};
	struct reading *reading = context;

	netlink_index_message(message, sizeof(struct nhmsg), table, NHA_MAX);

	uint32_t id = netlink_number(table[NHA_ID]);

	if (!table[NHA_GROUP]) {
		*list_add(&reading->nexthops) =
			(struct nexthop){.id = id,
					 .interface = table[NHA_ENCAP] || table[NHA_BLACKHOLE]
							      ? 0
							      : netlink_number(table[NHA_OIF]),
					 .gateway = netlink_address(table[NHA_GATEWAY])};
		return;
	}

	const struct nexthop_grp *members = mnl_attr_get_payload(table[NHA_GROUP]);

	for (size_t i = 0; i < mnl_attr_get_payload_len(table[NHA_GROUP]) / sizeof(*members); i++)
		*list_add(&reading->nexthops) = (struct nexthop){
			.id = id, .member = members[i].id, .weight = members[i].weight + 1};
}

static int compare_ids(const void *a, const void *b)
{
	return ORDER(((const struct nexthop *)a)->id, ((const struct nexthop *)b)->id);
}

/* The first with this id, or NULL. */
static const struct nexthop *find_nexthop(const struct reading *reading, uint32_t id)
{
	const struct nexthop *first = reading->nexthops.items;
	const struct nexthop *found =
		first ? bsearch(&(struct nexthop){.id = id}, first, reading->nexthops.count,
				sizeof(*first), compare_ids)
		      : NULL;

	while (found && found > first && found[-1].id == id)
		found--;
	return found;
}

static void keep(struct reading *reading, const struct path *path)
{
	reading->routes.has_length[path->prefix.address.version == 6][path->prefix.length] = true;
	*list_add(&reading->routes.paths) = *path;
}

/* Interface 0 stands for a way that the dataplane cannot take, such as MPLS. */
static void add_path(struct reading *reading, struct path path, uint32_t interface,
		     struct ip_address gateway)
{
	const struct link *link = link_find(reading->host, interface);

	if (link && link->kind == LINK_POLICY)
		return;
	if (!link && interface && !path.prefix.length)
		return;
	if (path.dead && (!link || link->kind != LINK_TUNNEL))
		return;
	path.interface = interface;
	path.gateway = gateway;
	keep(reading, &path);
}

static void add_shared_paths(struct reading *reading, struct path path, uint32_t id)
{
	const struct nexthop *entry = find_nexthop(reading, id);

	/* It is newer than our copy. Nothing may fall past it until the next reading. */
	if (!entry) {
		add_path(reading, path, 0, (struct ip_address){});
		return;
	}
	for (; entry < reading->nexthops.items + reading->nexthops.count && entry->id == id;
	     entry++) {
		const struct nexthop *hop =
			entry->member ? find_nexthop(reading, entry->member) : entry;

		path.weight = entry->member ? entry->weight : 1;
		if (hop)
			add_path(reading, path, hop->interface, hop->gateway);
	}
}

static void add_plain_path(struct reading *reading, struct path path, uint32_t interface,
			   const struct nlattr *const *table)
{
	add_path(reading, path, table[RTA_ENCAP] ? 0 : interface,
		 netlink_address(table[RTA_GATEWAY] ?: table[RTA_VIA]));
}

static void add_multiple_paths(struct reading *reading, struct path path, const struct nlattr *list)
{
	const struct rtnexthop *hop = mnl_attr_get_payload(list);
	int left = mnl_attr_get_payload_len(list);

	for (; left >= (int)sizeof(*hop) && RTNH_OK(hop, left);
	     left -= RTNH_ALIGN(hop->rtnh_len), hop = RTNH_NEXT(hop)) {
		const struct nlattr *table[RTA_MAX + 1] = {};

		netlink_index(RTNH_DATA(hop), hop->rtnh_len - sizeof(*hop), table, RTA_MAX);
		path.weight = hop->rtnh_hops + 1;
		path.dead = hop->rtnh_flags & RTNH_F_DEAD;
		add_plain_path(reading, path, hop->rtnh_ifindex, table);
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

static enum path_kind kind_of(unsigned type)
{
	if (type == RTN_LOCAL || type == RTN_BROADCAST || type == RTN_ANYCAST)
		return PATH_LOCAL;
	return type == RTN_UNICAST ? PATH_FORWARD : PATH_REJECT;
}

static bool is_mirrored(const struct rtmsg *header, const struct path *path)
{
	static const struct ip_prefix link_local = {{.bits.bytes = {0xfe, 0x80}, .version = 6}, 10};

	if (header->rtm_table != RT_TABLE_MAIN && header->rtm_table != RT_TABLE_LOCAL)
		return false;
	if (header->rtm_flags & RTM_F_CLONED || header->rtm_src_len || header->rtm_tos ||
	    header->rtm_type == RTN_MULTICAST)
		return false;
	if (path->kind == PATH_LOCAL)
		return ip_is_unicast(path->prefix.address.bits, path->prefix.address.version);
	return !prefix_holds(&link_local, &path->prefix.address);
}

static void read_route(const struct nlmsghdr *message, void *context)
{
	const struct rtmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *table[RTA_MAX + 1] = {};
	struct reading *reading = context;

	if (header->rtm_family != AF_INET && header->rtm_family != AF_INET6)
		return;
	netlink_index_message(message, sizeof(*header), table, RTA_MAX);

	struct path path = {.prefix = {netlink_address(table[RTA_DST]), header->rtm_dst_len},
			    .metric = netlink_number(table[RTA_PRIORITY]),
			    .route = reading->route_count++,
			    .mtu = mtu_of(table[RTA_METRICS]),
			    .weight = 1,
			    .connected = header->rtm_protocol == RTPROT_KERNEL,
			    .kind = kind_of(header->rtm_type)};

	path.prefix.address.version = header->rtm_family == AF_INET ? 4 : 6;
	if (!is_mirrored(header, &path))
		return;
	if (header->rtm_protocol == ROUTE_PROTOCOL && header->rtm_type == RTN_UNREACHABLE) {
		if (path.metric != METRIC_GUARD &&
		    (path.prefix.length || path.metric != METRIC_DEFAULT_GUARD))
			return;
		path.kind = PATH_GUARD;
	}
	if (path.kind == PATH_LOCAL)
		path.interface = netlink_number(table[RTA_OIF]);
	if (path.kind != PATH_FORWARD)
		keep(reading, &path);
	else if (table[RTA_NH_ID])
		add_shared_paths(reading, path, netlink_number(table[RTA_NH_ID]));
	else if (table[RTA_MULTIPATH])
		add_multiple_paths(reading, path, table[RTA_MULTIPATH]);
	else
		add_plain_path(reading, path, netlink_number(table[RTA_OIF]), table);
}

/* What Linux knows without a route, and what it need not know. */
static void add_implied_paths(struct reading *reading)
{
	const struct config *config = reading->host->gateway->config;

	keep(reading, &(struct path){.prefix = {{.bits.v4 = UINT32_MAX, .version = 4}, 32},
				     .route = reading->route_count++,
				     .weight = 1,
				     .kind = PATH_LOCAL});
	for (unsigned i = 0; i < config->port_count; i++) {
		if (!reading->host->twins[i] || !config->ports[i].has_peer_mac ||
		    config->ports[i].role != CONFIG_ROLE_WAN)
			continue;
		for (unsigned version = 4; version <= 6; version += 2)
			keep(reading, &(struct path){.prefix.address.version = version,
						     .metric = UINT32_MAX,
						     .route = reading->route_count++,
						     .interface = reading->host->twins[i]->index,
						     .weight = 1,
						     .kind = PATH_FORWARD});
	}
}

static int compare_prefixes(const void *a, const void *b)
{
	return prefix_order(&((const struct path *)a)->prefix, &((const struct path *)b)->prefix);
}

static int compare_paths(const void *left, const void *right)
{
	const struct path *a = left, *b = right;

	return compare_prefixes(a, b) ?: ORDER(a->kind != PATH_LOCAL, b->kind != PATH_LOCAL)
		?: ORDER(a->metric, b->metric) ?: ORDER(a->route, b->route);
}

static int dump(struct netlink *netlink, struct reading *reading)
{
	/*
	 * Linux announces a lost address or link before it flushes the routes, which it does not
	 * announce. This request waits for the lock that it holds meanwhile.
	 */
	netlink_begin(netlink, RTM_GETLINK, 0, &(struct ifinfomsg){.ifi_index = 1},
		      sizeof(struct ifinfomsg));
	netlink_ask(netlink, NULL, NULL);

	netlink_begin(netlink, RTM_GETNEXTHOP, NLM_F_DUMP, &(struct nhmsg){}, sizeof(struct nhmsg));

	int fault = netlink_ask(netlink, read_nexthop, reading);

	if (fault && fault != EOPNOTSUPP) /* before Linux 5.3 */
		return fault;
	list_sort(&reading->nexthops, compare_ids);
	netlink_begin(netlink, RTM_GETROUTE, NLM_F_DUMP, &(struct rtmsg){}, sizeof(struct rtmsg));
	return netlink_ask(netlink, read_route, reading);
}

int linux_routes_read(struct linux_routes *routes, struct host *host)
{
	struct reading reading = {.host = host};
	int fault = dump(&host->netlink, &reading);

	free(reading.nexthops.items);
	if (fault) {
		free(reading.routes.paths.items);
		return fault;
	}
	add_implied_paths(&reading);
	list_sort(&reading.routes.paths, compare_paths);
	free(routes->paths.items);
	*routes = reading.routes;
	return 0;
}

const struct path *linux_routes_match(const struct linux_routes *routes,
				      const struct ip_address *address, unsigned shorter_than)
{
	for (unsigned length = shorter_than; length-- > 0;) {
		if (!routes->has_length[address->version == 6][length])
			continue;

		struct path wanted = {.prefix = prefix_around(address, length)};
		const struct path *found =
			bsearch(&wanted, routes->paths.items, routes->paths.count, sizeof(wanted),
				compare_prefixes);

		while (found && found > routes->paths.items && !compare_prefixes(found - 1, found))
			found--;
		if (found)
			return found;
	}
	return NULL;
}
