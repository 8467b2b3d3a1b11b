/* A packet that a tunnel must carry: finds its SA and its route, and makes it fit. */
#include "dataplane/rx/state.h"

#define ACQUIRE_INTERVAL (250 * MILLISECOND)

static void route_sa(const struct rx *rx, struct sa *sa)
{
	sa->route = forward_route_sa(rx->ports, rx->tables.fib, sa);
	sa->route_epoch = rx->tables.epoch;
}

/* RX can meet a new SA before it has seen the epoch, while earlier packets still wait for it. */
static bool is_awaited(const struct rx *rx, const struct sa *sa)
{
	return RARELY(!sa->route_epoch) && rx->held.shares[hold_share(sa->tunnel->id)];
}

/* An SA without a route has no MTU, so the short path leaves its packets. */
void rx_route_sa(const struct rx *rx, struct sa *sa)
{
	if (!is_awaited(rx, sa))
		route_sa(rx, sa);
}

/* RFC 4301 6.2: an error of ours takes the SA of a reply to its cause, whatever its own source. */
static struct sa *choose_sa(const struct tunnel *tunnel, const struct arrival *arrival,
			    const struct parsed *parsed)
{
	const uint8_t *error = arrival->origin == ORIGIN_REPLY
				       ? icmp_message(parsed->ip, parsed->length, parsed->layout)
				       : NULL;
	const struct flow *flow = &parsed->flow;
	struct quotation cause;

	if (error &&
	    icmp_read_quotation(flow->version, error, parsed->ip + parsed->length, &cause)) {
		cause.flow = flow_mirror(&cause.flow);
		if (cause.flow.ports == FLOW_PORTS_ICMP) /* a reply is of another type */
			cause.flow.ports = FLOW_PORTS_HIDDEN;
		flow = &cause.flow;
	}
	return sa_set_find(&tunnel->outbound, flow);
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
	return rx_hold(rx, arrival, tunnel->id);
}

/* In transport mode, options stay outside ESP, which changes how much padding it needs. */
static uint32_t mtu_for(const struct sa *sa, struct sa_route route, const struct parsed *parsed)
{
	if (sa->mode == MODE_TUNNEL)
		return route.inner_mtu;
	uint32_t options = ip_insertion_point(parsed->ip).payload -
			   ip_base_header_length(parsed->flow.version);
	uint32_t room = route.outer_mtu - RTE_MIN(options, route.outer_mtu);

	return RTE_MIN(route.inner_mtu, sa_largest_clear_length(sa, room) + options);
}

/* Sends those that wait first. If their review has begun, takes the packet for the next one. */
static bool keep_order(struct rx *rx, const struct arrival *arrival)
{
	const struct tunnel *tunnel = arrival->sa->tunnel;

	if (rx->reviewing && shared_load(tunnel->epoch) > rx->tables.epoch &&
	    rx_hold(rx, arrival, tunnel->id))
		return true;
	route_sa(rx, arrival->sa);
	if (!rx->reviewing)
		rx_review_held(rx);
	return false;
}

static void send_through(struct rx *rx, struct arrival *arrival, const struct parsed *parsed)
{
	struct sa *sa = arrival->sa;

	if (is_awaited(rx, sa) && keep_order(rx, arrival))
		return;
	struct sa_route route = rx_route_of(rx, sa->tunnel, sa);
	uint32_t mtu = mtu_for(sa, route, parsed);
	unsigned flags = rx_ttl_flag(sa, arrival->flags);

	/* Its source cannot be asked for anything smaller. */
	if (arrival->flags & ARRIVAL_REASSEMBLED ||
	    (parsed->flow.version == 6 && parsed->length <= IPV6_MIN_MTU))
		flags |= FORWARD_IGNORE_DF;
	arrival->hop = route.hop;
	rx_forward(rx, arrival, parsed,
		   forward_check(parsed->ip, parsed->length, route.hop, mtu, flags), mtu);
}

void rx_protect(struct rx *rx, struct arrival *arrival, const struct parsed *parsed,
		struct tunnel *tunnel)
{
	struct sa *sa = choose_sa(tunnel, arrival, parsed);

	arrival->sa = sa && !shared_load(sa->expired) ? sa : NULL;
	if (!arrival->sa) {
		enum drop_reason reason = sa ? DROP_SA_EXPIRED : DROP_NO_SA;

		if (wait_for_sa(rx, arrival, &parsed->flow, tunnel))
			return;
		shared_add(tunnel->drops[reason], 1);
		rx_refuse(rx, arrival, reason, &parsed->flow, tunnel, sa ? sa_outer_spi(sa) : 0);
	} else if (arrival->sa->mode == MODE_TRANSPORT && parsed->layout.fragment) {
		rx_reassemble(rx, arrival, parsed); /* RFC 4303 3.3.4 */
	} else {
		send_through(rx, arrival, parsed);
	}
}
