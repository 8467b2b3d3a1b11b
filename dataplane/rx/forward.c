/* The general path's end: waiting, cutting, queueing, and only then numbering. */

#include "dataplane/rx/state.h"

void rx_number(struct rx *rx, struct rx_lane *lane, const struct arrival *arrival)
{
	struct batch *batch = lane->open;
	struct sa *sa = arrival->sa;
	struct ipsec_packet *packet = &batch->packets[batch->count];

	packet_describe(packet, buffer_data(arrival->mbuf), arrival->mbuf->pkt_len, sa);
	if (lane == &rx->lanes[INBOUND]) {
		packet->sequence = 0;
		packet->offset = arrival->offset;
		packet->flags = arrival->flags & ARRIVAL_IN_UDP ? PACKET_IN_UDP : 0;
	} else if (sa) {
		enum drop_reason reason = sa_take_sequence(sa, packet->length, &packet->sequence);

		if (RARELY(reason)) {
			shared_add(sa->tunnel->drops[reason], 1);
			rx_refuse(rx, arrival, reason, &(struct flow){0}, sa->tunnel,
				  sa_outer_spi(sa));
			return;
		}
		packet->dscp = arrival->dscp;
		packet->flags = arrival->flags & ARRIVAL_MAY_FRAGMENT ? PACKET_MAY_FRAGMENT : 0;
	}
	unsigned slot = batch->count++;

	batch->classed |= arrival->traffic_class != NO_CLASS;

	batch->mbufs[slot] = arrival->mbuf;
	batch->metadata[slot] = (struct metadata){arrival->time, arrival->hop, arrival->port,
						  arrival->flags, arrival->traffic_class};
}

void rx_commit(struct rx *rx, struct rx_lane *lane, const struct arrival *arrival)
{
	if (arrival->sa && RARELY(arrival->sa->slow) && !rx->ports->items[arrival->port]->lossless)
		rx_defer(rx, lane, arrival);
	else if (rx_lane_room(lane))
		rx_number(rx, lane, arrival);
	else if (!arrival_queue_push(&lane->backlog, arrival))
		rx_drop(rx, arrival, DROP_QUEUE_FULL);
}

void rx_queue(struct rx *rx, struct arrival *arrival, const struct qos_facts *facts)
{
	arrival->carrier = facts->tunnel;
	enum drop_reason reason = qos_enqueue(rx->tables.qos, arrival, facts, rx->slow.now);

	if (reason)
		rx_drop(rx, arrival, reason);
}

/* Sends it on, through QoS where that applies. */
static void schedule(struct rx *rx, struct arrival *arrival, const struct parsed *parsed)
{
	enum direction direction = rx_direction(rx, arrival);

	if (rx->tables.qos && direction == OUTBOUND && !(arrival->flags & ARRIVAL_SCHEDULED) &&
	    rx->ports->items[arrival->hop->port]->role == PORT_WAN) {
		struct qos_facts facts =
			rx_qos_facts(arrival->sa, arrival->mbuf->pkt_len, &parsed->flow);

		facts.length = parsed->length;
		rx_queue(rx, arrival, &facts);
	} else {
		rx_commit(rx, &rx->lanes[direction], arrival);
	}
}

void rx_send_host_frame(struct rx *rx, struct arrival *arrival, const struct parsed *parsed)
{
	arrival->hop = &rx->ports->port_hops[arrival->port];
	arrival->flags |= ARRIVAL_SEND_FRAME;
	if (!(arrival->flags & ARRIVAL_FRAMED) || arrival->mbuf->pkt_len > arrival->hop->mtu)
		rx_drop(rx, arrival, DROP_TOO_BIG);
	else
		schedule(rx, arrival, parsed);
}

/* The pieces share the whole packet's decision, unless the epoch changes while they queue. */
static void send_fragments(struct rx *rx, struct arrival *arrival, const struct parsed *parsed,
			   uint32_t mtu)
{
	struct fragments fragments;

	slow_path_fragment(&rx->slow, arrival->mbuf, mtu, &fragments);
	arrival->flags &= ~ARRIVAL_FRAMED;
	for (unsigned i = 0; i < fragments.count; i++) {
		arrival->mbuf = fragments.pieces[i];
		schedule(rx, arrival, parsed);
	}
}

bool rx_hold(struct rx *rx, const struct arrival *arrival, uint64_t awaited)
{
	return rx->give_up_at == NEVER &&
	       hold_queue_admit(&rx->held, arrival, awaited, rx->slow.now);
}

static struct ip_address outer_destination(const struct arrival *arrival, const uint8_t *ip)
{
	return arrival->sa
		       ? shared_acquire(arrival->sa->path)->ends.remote
		       : (struct ip_address){ip_destination(ip, ip_version(ip)), ip_version(ip)};
}

static bool hold_for_order(struct rx *rx, const struct arrival *arrival, const uint8_t *ip)
{
	return RARELY(rx->held.queue.count) &&
	       hold_queue_keep_order(
		       &rx->held, rx->tables.fib, arrival,
		       hop_neighbour_hash(arrival->hop, outer_destination(arrival, ip).bits),
		       rx->slow.now);
}

static bool hold_for_neighbour(struct rx *rx, const struct arrival *arrival, const uint8_t *ip)
{
	struct ip_address to = outer_destination(arrival, ip);

	return rx_hold(rx, arrival,
		       slow_path_resolve(&rx->slow, arrival->hop, to.version, to.bits));
}

static void reject(struct rx *rx, const struct arrival *arrival, enum drop_reason reason,
		   uint32_t mtu)
{
	if (arrival->sa)
		shared_add(arrival->sa->tunnel->drops[reason], 1);
	slow_path_reject(&rx->slow, arrival, reason, mtu, arrival->sa);
}

/*
 * RFC 4301 8. Cutting the inner packet spares the peer reassembly. The outer one is cut only where
 * that is impossible: in transport mode, or for IPv6, whose senders never go below 1280 bytes.
 */
void rx_forward(struct rx *rx, struct arrival *arrival, const struct parsed *parsed,
		enum forwarding forwarding, uint32_t mtu)
{
	const struct sa *sa = arrival->sa;

	if (forwarding == FORWARD_FRAGMENT || forwarding == FORWARD_TOO_BIG)
		fate_note_mtu(arrival->mbuf, mtu, parsed->flow.protocol == IPPROTO_TCP);
	if (forwarding < FORWARD_RESOLVE && hold_for_order(rx, arrival, parsed->ip))
		return;
	if (forwarding == FORWARD_SEND) {
		schedule(rx, arrival, parsed);
	} else if (forwarding == FORWARD_RESOLVE) {
		if (!hold_for_neighbour(rx, arrival, parsed->ip))
			reject(rx, arrival, DROP_NO_NEIGHBOUR, 0);
	} else if (forwarding != FORWARD_FRAGMENT) {
		reject(rx, arrival, (enum drop_reason)forwarding,
		       sa && parsed->flow.version == 6 ? RTE_MAX(mtu, (uint32_t)IPV6_MIN_MTU)
						       : mtu);
	} else if (!sa || (sa->mode == MODE_TUNNEL && ip_may_fragment(parsed->ip))) {
		send_fragments(rx, arrival, parsed, mtu);
	} else if (sa_protected_length(sa, parsed->length) > IP_LENGTH_MAX) {
		reject(rx, arrival, DROP_TOO_BIG, mtu);
	} else {
		arrival->flags |= ARRIVAL_MAY_FRAGMENT;
		schedule(rx, arrival, parsed);
	}
}

void rx_forward_clear(struct rx *rx, struct arrival *arrival, const struct parsed *parsed,
		      const struct next_hop *hop)
{
	arrival->hop = hop;
	rx_forward(rx, arrival, parsed,
		   forward_check(parsed->ip, parsed->length, hop, hop->mtu,
				 rx_ttl_flag(NULL, arrival->flags)),
		   hop->mtu);
}

static struct datagram_key key_of(const struct arrival *arrival, const struct parsed *parsed)
{
	return datagram_key(parsed->ip, arrival->origin * PORTS_MAX + arrival->port);
}

bool rx_awaits(struct rx *rx, const struct arrival *arrival, const struct parsed *parsed)
{
	struct datagram_key key = key_of(arrival, parsed);

	return reassembly_awaits(&rx->reassembly, &key);
}

void rx_reassemble(struct rx *rx, struct arrival *arrival, const struct parsed *parsed)
{
	/* A fragment inside a fragment could go round for as long as it has headers. */
	if (arrival->flags & ARRIVAL_REASSEMBLED) {
		rx_drop(rx, arrival, DROP_MALFORMED);
		return;
	}
	struct datagram_key key = key_of(arrival, parsed);

	arrival->mbuf = reassembly_add(&rx->reassembly, &rx->slow, &key, arrival->mbuf);
	if (!arrival->mbuf)
		return;
	arrival->flags = (arrival->flags & ~ARRIVAL_FRAMED) | ARRIVAL_REASSEMBLED;
	rx_take_packet(rx, arrival);
}
