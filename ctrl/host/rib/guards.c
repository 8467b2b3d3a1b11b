/*
 * A withdrawn route must not release its traffic into the clear. So a prefix that is routed into a
 * tunnel gets a guard: an unreachable route of the worst metric, which stays in Linux when the
 * route, the interface or the daemon has gone. A prefix whose next wider route leads into a tunnel
 * has none, and falls to that route.
 */
#include <errno.h>

#include "ctrl/host/rib/rib.h"

struct review {
	struct ip_prefix within, done;
};

static int tell_linux(struct host *host, bool adds, uint32_t table, const struct ip_prefix *prefix,
		      uint32_t metric)
{
	struct rtmsg header = {.rtm_family = netlink_family(&prefix->address),
			       .rtm_dst_len = prefix->length,
			       .rtm_protocol = ROUTE_PROTOCOL,
			       .rtm_type = RTN_UNREACHABLE};
	struct nlmsghdr *message =
		netlink_begin(&host->netlink, adds ? RTM_NEWROUTE : RTM_DELROUTE,
			      adds ? NLM_F_CREATE | NLM_F_APPEND : 0, &header, sizeof(header));

	netlink_put_address(message, RTA_DST, &prefix->address);
	mnl_attr_put_u32(message, RTA_TABLE, table);
	mnl_attr_put_u32(message, RTA_PRIORITY, metric);
	return netlink_ask(&host->netlink, NULL, NULL);
}

/* The copy changes at once, since the route's withdrawal may be announced before the guard is. */
static void change(struct rib *rib, bool adds, const struct ip_prefix *prefix, uint32_t metric)
{
	static int last_fault;
	struct path guard = {
		.metric = metric, .route = ROUTE_GUARD, .weight = 1, .kind = PATH_GUARD};
	struct linux_route route = {*prefix, guard, {&guard, 1}};
	int fault = tell_linux(rib->host, adds, RT_TABLE_MAIN, prefix, metric);
	char text[IP_ADDRESS_TEXT_MAX];

	if (adds && fault && fault != EEXIST && fault != last_fault) {
		last_fault = fault;
		log_warning("Linux refuses the guard route for %s/%u: %s",
			    ip_address_format(&prefix->address, text), prefix->length,
			    strerror(fault));
	}
	if (adds)
		rib_add(rib, &route, PLACE_LAST);
	else
		rib_remove(rib, &route);
}

static bool is_enclosed(const struct rib *rib, const struct ip_address *address,
			unsigned shorter_than)
{
	const struct destination *wider =
		prefix_tree_match(&rib->destinations, address, shorter_than);

	return wider && wider->choice->encloses;
}

bool guards_enclose(const struct rib *rib, const struct ip_prefix *prefix)
{
	return is_enclosed(rib, &prefix->address, prefix->length + 1);
}

/*
 * With `ports: linux`, Linux passes over the route of a tunnel that is down. If the prefix has a
 * worse route in clear, an unreachable one must come first. The firewall holds a default route.
 */
static void review_backstop(struct rib *rib, struct destination *destination)
{
	const path_list *paths = &destination->paths;
	uint32_t behind = 0, i = 0;

	while (i < paths->count && paths->items[i].tunnel)
		i++;
	if (i && i < paths->count && paths->items[i].kind == PATH_FORWARD &&
	    paths->items[i].metric > paths->items[i - 1].metric)
		behind = paths->items[i].metric;
	if (behind == destination->backstop)
		return;
	if (behind)
		tell_linux(rib->host, true, RT_TABLE_MAIN, &destination->prefix, behind - 1);
	if (destination->backstop)
		tell_linux(rib->host, false, RT_TABLE_MAIN, &destination->prefix,
			   destination->backstop - 1);
	destination->backstop = behind;
}

void guards_review(struct rib *rib, const struct ip_prefix *prefix)
{
	struct destination *destination = prefix_tree_find(&rib->destinations, prefix);
	const struct path *guard = NULL;

	if (!destination || !destination->paths.count)
		return;
	if (host_is_linux(rib->host) && prefix->length)
		review_backstop(rib, destination);
	for (uint32_t i = 0; i < destination->paths.count && !guard; i++)
		if (destination->paths.items[i].kind == PATH_GUARD)
			guard = &destination->paths.items[i];

	const struct choice *choice = destination->choice;
	uint32_t metric = !prefix->length && choice->tunnel_metric < METRIC_DEFAULT_GUARD
				  ? METRIC_DEFAULT_GUARD
				  : METRIC_GUARD;

	if (!guard && !choice->tunnelled)
		return;
	if (!is_enclosed(rib, &prefix->address, prefix->length)) {
		if (choice->tunnelled && (!guard || guard->metric > metric))
			change(rib, true, prefix, metric);
	} else if (guard && !rib->resync.doubt) {
		/* A route that the copy lacked might lie between the two, and lead into the clear.
		 */
		change(rib, false, prefix, guard->metric);
	}
}

bool guards_take_table(struct rib *rib, const struct linux_route *route)
{
	const struct link *link = link_find(rib->host, route->paths.items[0].interface);
	uint32_t table = route->table;

	/* Linux follows its rules itself, and without a guard would go on to the next table. */
	if (host_is_linux(rib->host) && !(link && link->kind == LINK_POLICY))
		tell_linux(rib->host, true, table, &route->prefix, METRIC_GUARD);
	if (rib->bypasses && rib->warned_table != table) {
		rib->warned_table = table;
		log_warning("routing table %u leads into a tunnel, but the gateway follows no "
			    "routing rules: "
			    "it drops that traffic unless the main table routes it",
			    table);
	}
	return rib->bypasses;
}

static const struct destination *next_in(const struct rib *rib, const struct review *review)
{
	const struct destination *next = prefix_tree_next(&rib->destinations, &review->done);

	return next && prefix_holds(&review->within, &next->prefix.address) ? next : NULL;
}

void guards_review_within(struct rib *rib, const struct ip_prefix *prefix)
{
	struct review start = {*prefix, *prefix};

	if (!next_in(rib, &start))
		return;
	struct review *review =
		prefix_tree_find(&rib->unreviewed, prefix) ?: must(malloc(sizeof(*review)));

	*review = start;
	prefix_tree_set(&rib->unreviewed, prefix, review);
}

bool guards_step(struct rib *rib)
{
	struct review *review = prefix_tree_next(&rib->unreviewed, &(struct ip_prefix){});

	if (!review)
		return false;
	const struct destination *next = next_in(rib, review);

	if (next) {
		review->done = next->prefix;
		guards_review(rib, &review->done);
	} else {
		prefix_tree_set(&rib->unreviewed, &review->within, NULL);
		free(review);
	}
	return true;
}
