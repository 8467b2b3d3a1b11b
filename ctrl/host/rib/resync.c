/*
 * Reads Linux's tables again, a little at a time. Linux drops routes without a word when an
 * address, a link or a next-hop object goes, and drops announcements when they come too fast.
 *
 * A dump adds what it shows. It skips routes, without saying so, when others go meanwhile. So a
 * route that such a disturbed dump lacks is removed only if a lookup in Linux shows it gone too,
 * and the dump is repeated, ever less often, until one is undisturbed.
 */
#include <errno.h>
#include <linux/neighbour.h>
#include <linux/nexthop.h>
#include <rte_random.h>
#include <search.h>

#include "ctrl/host/rib/rib.h"
#include "dataplane/core/clock.h"

/* So many disturbed dumps would all have to skip the same route. */
#define DOUBT_MAX 4
/* Times what a dump took, so a large table takes a quarter of a core. */
#define PAUSE_FACTOR 3
#define PATIENCE_MIN (10 * MILLISECOND)
#define PATIENCE_MAX (60 * SECOND)

struct withdrawal {
	struct ip_prefix prefix;
	uint32_t metric;
};

static int compare_withdrawals(const void *left, const void *right)
{
	const struct withdrawal *a = left, *b = right;

	return prefix_order(&a->prefix, &b->prefix) ?: ORDER(a->metric, b->metric);
}

/* What the dump says of it may be older than the announcement. */
static bool was_withdrawn(const struct rib *rib, const struct linux_route *route)
{
	return tfind(&(struct withdrawal){route->prefix, route->common.metric},
		     &rib->resync.withdrawn, compare_withdrawals);
}

void resync_note_removal(struct rib *rib, const struct linux_route *route)
{
	if (rib->resync.phase != RESYNC_ROUTES && rib->resync.phase != RESYNC_ENDING)
		return;
	rib->resync.disturbed = true;
	if (!route || was_withdrawn(rib, route))
		return;
	struct withdrawal *withdrawal = must(malloc(sizeof(*withdrawal)));

	*withdrawal = (struct withdrawal){route->prefix, route->common.metric};
	must(tsearch(withdrawal, &rib->resync.withdrawn, compare_withdrawals));
}

void resync_request(struct rib *rib)
{
	struct resync *resync = &rib->resync;

	resync->wanted = resync->disturbed = true;
	resync->patience = 0;
	resync->due = resync->rested;
}

void resync_after_loss(struct rib *rib)
{
	rib->resync.doubt = DOUBT_MAX;
	rib->resync.spoilt = true;
	resync_request(rib);
	choices_outdate_all(rib);
}

static void add_implied(struct rib *rib, struct ip_prefix prefix, struct path path)
{
	path.weight = 1;
	rib_add(rib, &(struct linux_route){prefix, path, {&path, 1}}, PLACE_AS_DUMPED);
}

/* What Linux knows without a route, and what it need not know. */
static void add_implied_routes(struct rib *rib)
{
	const struct config *config = rib->host->gateway->config;

	add_implied(rib, (struct ip_prefix){{.bits.v4 = UINT32_MAX, .version = 4}, 32},
		    (struct path){.route = ROUTE_IMPLIED, .kind = PATH_LOCAL});
	for (unsigned i = 0; i < config->port_count; i++) {
		if (!rib->host->twins[i] || !config->ports[i].has_peer_mac ||
		    config->ports[i].role == CONFIG_ROLE_LAN)
			continue;
		for (unsigned version = 4; version <= 6; version += 2)
			add_implied(rib, (struct ip_prefix){.address.version = version},
				    (struct path){.metric = UINT32_MAX,
						  .route = ROUTE_IMPLIED + i,
						  .interface = rib->host->twins[i]->index,
						  .kind = PATH_FORWARD});
	}
}

/* Linux holds one lock while it flushes routes and announces why. This request waits for it. */
static void wait_for_linux(struct host *host)
{
	netlink_begin(&host->netlink, RTM_GETLINK, 0, &(struct ifinfomsg){.ifi_index = 1},
		      sizeof(struct ifinfomsg));
	netlink_ask(&host->netlink, NULL, NULL);
}

static void read_dumped(const struct nlmsghdr *message, void *context)
{
	struct rib *rib = context;
	struct linux_route route;

	if (message->nlmsg_type == RTM_NEWNEXTHOP) {
		nexthops_check(rib, message);
	} else if (message->nlmsg_type == RTM_NEWNEIGH) {
		neighbours_check(rib, message);
	} else if (linux_route_read(&route, rib->host, message)) {
		if (!was_withdrawn(rib, &route))
			rib_add(rib, &route, PLACE_AS_DUMPED);
		free(route.paths.items);
	}
}

static void begin_phase(struct rib *rib, enum resync_phase phase)
{
	static const struct {
		uint16_t type, header_size;
	} dumps[] = {[RESYNC_NEXTHOPS] = {RTM_GETNEXTHOP, sizeof(struct nhmsg)},
		     [RESYNC_NEIGHBOURS] = {RTM_GETNEIGH, sizeof(struct ndmsg)},
		     [RESYNC_ROUTES] = {RTM_GETROUTE, sizeof(struct rtmsg)}};
	struct resync *resync = &rib->resync;

	resync->phase = phase;
	if (phase == RESYNC_ENDING) {
		wait_for_linux(rib->host);
		return;
	}
	netlink_begin(&resync->netlink, dumps[phase].type, NLM_F_DUMP, &(struct rtmsg){},
		      dumps[phase].header_size);
	if (netlink_send(&resync->netlink)) {
		resync->phase = RESYNC_ENDING;
		resync->disturbed = resync->spoilt = resync->wanted = true;
	}
}

static void start(struct rib *rib, uint64_t now)
{
	struct resync *resync = &rib->resync;

	resync->number++;
	resync->started = now;
	resync->awaited = resync->wanted;
	resync->wanted = resync->disturbed = resync->spoilt = false;
	wait_for_linux(rib->host);
	add_implied_routes(rib);
	begin_phase(rib, RESYNC_NEXTHOPS);
}

static void read_some(struct rib *rib)
{
	struct resync *resync = &rib->resync;
	int fault = netlink_receive(&resync->netlink, read_dumped, rib);

	if (fault == NETLINK_MORE)
		return;
	/* Next-hop objects came with Linux 5.3. */
	if (fault && fault != EOPNOTSUPP)
		resync->disturbed = true;
	if (fault && fault != EOPNOTSUPP && fault != EINTR)
		resync->spoilt = resync->wanted = true;
	begin_phase(rib, resync->phase + 1);
}

struct lookup {
	const struct host *host;
	const struct linux_route *route;
	bool found_worse;
};

static void read_lookup(const struct nlmsghdr *message, void *context)
{
	struct lookup *lookup = context;
	struct linux_route found;

	if (!linux_route_read(&found, lookup->host, message))
		return;
	lookup->found_worse =
		(ORDER(lookup->route->prefix.length, found.prefix.length)
			 ?: ORDER(found.common.metric, lookup->route->common.metric)) > 0;
	free(found.paths.items);
}

/* Whether Linux takes a worse route, or none. A longer prefix may hide it, hence a random address.
 */
static bool lookup_shows_gone(struct host *host, const struct linux_route *route)
{
	struct ip_address address = route->prefix.address;
	unsigned bits = ip_address_bits(address.version);
	struct rtmsg header = {.rtm_family = netlink_family(&address),
			       .rtm_dst_len = bits,
			       .rtm_flags =
				       RTM_F_FIB_MATCH | (bits == 32 ? RTM_F_LOOKUP_TABLE : 0)};
	struct nlmsghdr *message =
		netlink_begin(&host->netlink, RTM_GETROUTE, 0, &header, sizeof(header));
	struct lookup lookup = {host, route};
	bool forwards = route->common.kind == PATH_FORWARD;

	for (unsigned i = 0; i < 2; i++)
		address.bits.words[i] |= rte_rand() & ip_prefix_masks[bits].words[i] &
					 ~ip_prefix_masks[route->prefix.length].words[i];
	netlink_put_address(message, RTA_DST, &address);
	if (forwards && route->common.interface)
		mnl_attr_put_u32(message, RTA_OIF, route->common.interface);

	int fault = netlink_ask(&host->netlink, read_lookup, &lookup);

	return lookup.found_worse ||
	       (forwards && (fault == ENETUNREACH || fault == EHOSTUNREACH || fault == ENODEV));
}

/* False if it has no path, or no more, that Linux lacks. */
static bool remove_one_gone(struct rib *rib, const struct ip_prefix *prefix)
{
	const struct destination *destination = prefix_tree_find(&rib->destinations, prefix);

	for (uint32_t i = 0; destination && i < destination->paths.count; i++) {
		struct path path = destination->paths.items[i];
		struct linux_route route = {*prefix, path, {&path, 1}};

		if (path.seen != rib->resync.number &&
		    (!rib->resync.disturbed ||
		     (!was_withdrawn(rib, &route) && lookup_shows_gone(rib->host, &route)))) {
			rib_remove(rib, &route);
			return true;
		}
	}
	return false;
}

static void finish(struct rib *rib)
{
	struct resync *resync = &rib->resync;
	uint64_t now = clock_now();

	tdestroy(resync->withdrawn, free);
	resync->withdrawn = NULL;
	resync->phase = RESYNC_IDLE;
	resync->awaited = false;
	resync->rested = now + PAUSE_FACTOR * (now - resync->started);
	if (resync->wanted || resync->doubt) {
		resync->due = resync->rested;
	} else if (resync->disturbed) {
		resync->patience =
			RTE_MIN(RTE_MAX(2 * resync->patience, PATIENCE_MIN), PATIENCE_MAX);
		resync->due = resync->rested + resync->patience;
	} else {
		resync->due = NEVER;
	}
}

/* Wider prefixes come first, as the guards need. Routes go before the objects that they use. */
static void sweep_one(struct rib *rib)
{
	struct ip_prefix *swept = &rib->resync.swept;
	const struct destination *next = prefix_tree_next(&rib->destinations, swept);

	if (next) {
		*swept = next->prefix;
		guards_review(rib, swept);
		while (remove_one_gone(rib, swept))
			guards_review(rib, swept);
	} else if (!nexthops_sweep(rib) && !neighbours_sweep(rib)) {
		finish(rib);
	}
}

bool resync_step(struct rib *rib, uint64_t now)
{
	struct resync *resync = &rib->resync;

	if (resync->phase == RESYNC_IDLE) {
		if (now < resync->due)
			return false;
		start(rib, clock_now());
	} else if (resync->phase < RESYNC_ENDING) {
		read_some(rib);
	} else if (resync->phase == RESYNC_ENDING) {
		if (resync->doubt && !resync->spoilt)
			resync->doubt = resync->disturbed ? resync->doubt - 1 : 0;
		resync->swept = (struct ip_prefix){};
		resync->phase = RESYNC_SWEEP;
	} else {
		sweep_one(rib);
	}
	return true;
}

void resync_free(struct rib *rib)
{
	tdestroy(rib->resync.withdrawn, free);
	mnl_socket_close(rib->resync.netlink.socket);
}
