/* A packet that a tunnel must carry: finds its SA and its route, and makes it fit. */
#include "dataplane/rx/state.h"

#define ACQUIRE_INTERVAL (250 * MILLISECOND)

void rx_refresh_tunnel(struct rx *rx, struct tunnel *tunnel)
{
	const struct sa_list *usable = shared_acquire(tunnel->outbound);
	struct sa *sa = usable && usable->count ? usable->items[0] : NULL;

	tunnel->epoch = rx->epoch;
	tunnel->usable = usable;
	tunnel->sa = sa;
	tunnel->clear_max = 0;
	if (!sa || shared_load(sa->expired))
		return;
	struct sa_route route = pipeline_route_sa(rx->pipeline, rx->tables.routes, sa);

	tunnel->hop = route.hop;
	tunnel->narrowed = sa->negotiated;
	if (route.hop->kind == HOP_READY)
		tunnel->clear_max = route.inner_mtu;
}

static void drop(struct rx *rx, const struct arrival *arrival, struct tunnel *tunnel,
		 enum drop_reason reason)
{
	shared_add(tunnel->drops[reason], 1);
	rx_drop(rx, arrival, reason);
}

static void refuse(struct rx *rx, const struct arrival *arrival, enum drop_reason reason,
		   uint32_t mtu)
{
	shared_add(arrival->sa->tunnel->drops[reason], 1);
	slow_path_reject(&rx->slow, arrival, reason, mtu, arrival->sa);
}

/* An error of ours goes back through the tunnel whatever its source address (RFC 4301 6.2). */
static struct sa *choose_sa(const struct tunnel *tunnel, const struct arrival *arrival,
			    const struct flow *flow, bool *any_expired)
{
	for (uint32_t i = 0; tunnel->usable && i < tunnel->usable->count; i++) {
		struct sa *sa = tunnel->usable->items[i];

		if (sa->negotiated && arrival->origin != ORIGIN_REPLY && !sa_selects(sa, flow))
			continue;
		if (!shared_load(sa->expired))
			return sa;
		*any_expired = true;
	}
	return NULL;
}

static bool wait_for_sa(struct rx *rx, const struct arrival *arrival, const struct flow *flow,
			struct tunnel *tunnel)
{
	if (!shared_load(tunnel->settings.acquires))
		return false;
	if (rx->slow.now >= tunnel->next_acquire) {
		tunnel->next_acquire = rx->slow.now + ACQUIRE_INTERVAL;
		slow_path_raise(&rx->slow, &(struct dataplane_event){.kind = EVENT_ACQUIRE,
								     .tunnel = tunnel->id,
								     .flow = *flow});
	}
	return rx_wait(rx, arrival, tunnel->id);
}

/*
 * RFC 4301 8. Cutting the inner packet spares the peer reassembly. The outer one is cut only where
 * that is impossible: in transport mode, or for IPv6, whose senders never go below 1280 bytes.
 */
static void send_oversize(struct rx *rx, struct arrival *arrival, const struct reading *reading,
			  uint32_t mtu)
{
	bool may_fragment = ip_may_fragment(reading->ip);
	bool v6 = reading->flow.version == 6;

	if (may_fragment && arrival->sa->mode == MODE_TUNNEL) {
		rx_send_in_pieces(rx, arrival, reading, mtu);
	} else if (sa_protected_length(arrival->sa, reading->length) <= IP_LENGTH_MAX &&
		   (may_fragment || arrival->flags & ARRIVAL_REASSEMBLED ||
		    (v6 && reading->length <= IPV6_MIN_MTU))) {
		arrival->flags |= ARRIVAL_MAY_FRAGMENT;
		rx_send(rx, arrival, &reading->flow);
	} else {
		refuse(rx, arrival, DROP_TOO_BIG, v6 ? RTE_MAX(mtu, (uint32_t)IPV6_MIN_MTU) : mtu);
	}
}

/* In transport mode, options stay outside ESP, which changes how much padding it needs. */
static uint32_t mtu_for(const struct sa *sa, struct sa_route route, const struct reading *reading)
{
	if (sa->mode == MODE_TUNNEL)
		return route.inner_mtu;
	uint32_t options = ip_insertion_point(reading->ip).payload -
			   ip_base_header_length(reading->flow.version);
	uint32_t room = route.outer_mtu - RTE_MIN(options, route.outer_mtu);

	return RTE_MIN(route.inner_mtu, sa_largest_clear_length(sa, room) + options);
}

static void send_through(struct rx *rx, struct arrival *arrival, const struct reading *reading)
{
	struct sa *sa = arrival->sa;
	const struct ip_address *peer = &shared_acquire(sa->path)->ends.remote;
	struct sa_route route = pipeline_route_sa(rx->pipeline, rx->tables.routes, sa);
	uint32_t mtu = mtu_for(sa, route, reading);
	bool forwarded = sa->mode == MODE_TUNNEL && !(arrival->flags & ARRIVAL_KEEP_TTL);

	arrival->hop = route.hop;
	if (forwarded && ip_ttl(reading->ip) <= 1)
		refuse(rx, arrival, DROP_TTL_EXCEEDED, 0);
	else if (!hop_is_port(route.hop))
		drop(rx, arrival, sa->tunnel, DROP_NO_ROUTE);
	else if (route.hop->kind == HOP_UNRESOLVED) {
		if (!rx_wait_for_neighbour(rx, arrival, route.hop, peer->version, peer->bits))
			drop(rx, arrival, sa->tunnel, DROP_NO_NEIGHBOUR);
	} else if (reading->length > mtu)
		send_oversize(rx, arrival, reading, mtu);
	else
		rx_send(rx, arrival, &reading->flow);
}

void rx_protect(struct rx *rx, struct arrival *arrival, const struct reading *reading,
		struct tunnel *tunnel)
{
	bool any_expired = false;

	rx_trace_note(rx, arrival, NULL, NULL, tunnel);
	if (tunnel->epoch != rx->epoch)
		rx_refresh_tunnel(rx, tunnel);
	arrival->sa = choose_sa(tunnel, arrival, &reading->flow, &any_expired);
	if (!arrival->sa) {
		if (!wait_for_sa(rx, arrival, &reading->flow, tunnel))
			drop(rx, arrival, tunnel, any_expired ? DROP_SA_EXPIRED : DROP_NO_SA);
	} else if (arrival->sa->mode == MODE_TRANSPORT && reading->layout.fragment) {
		rx_reassemble(rx, arrival, reading); /* RFC 4303 3.3.4 */
	} else {
		send_through(rx, arrival, reading);
	}
}
