/* The general path's end: waiting, cutting, queueing, and only then numbering. */
#include "dataplane/net/fragment.h"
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
			rx_drop(rx, arrival, reason);
			return;
		}
		packet->dscp = arrival->dscp;
		packet->flags = arrival->flags & ARRIVAL_MAY_FRAGMENT ? PACKET_MAY_FRAGMENT : 0;
	}
	unsigned slot = batch->count++;

	batch->classed |= arrival->traffic_class != NO_CLASS;
	batch->traced |= arrival->trace != NO_TRACE;
	batch->mbufs[slot] = arrival->mbuf;
	batch->metadata[slot] =
		(struct metadata){arrival->time, arrival->hop,	 arrival->trace,
				  arrival->port, arrival->flags, arrival->traffic_class};
}

void rx_commit(struct rx *rx, struct rx_lane *lane, const struct arrival *arrival)
{
	if (rx_lane_room(lane))
		rx_number(rx, lane, arrival);
	else if (!arrival_queue_push(&lane->backlog, arrival))
		rx_drop(rx, arrival, DROP_QUEUE_FULL);
}

void rx_queue(struct rx *rx, const struct arrival *arrival, const struct qos_facts *facts)
{
	struct qos *qos = rx->tables.qos;
	enum drop_reason reason = qos->ops->enqueue(qos, arrival, facts, rx->slow.now);

	if (reason)
		rx_drop(rx, arrival, reason);
}

void rx_send(struct rx *rx, struct arrival *arrival, const struct flow *flow)
{
	enum direction direction = rx_direction(rx, arrival);

	if (rx->tables.qos && direction == OUTBOUND && !(arrival->flags & ARRIVAL_SCHEDULED) &&
	    rx->pipeline->ports[arrival->hop->port]->role == PORT_WAN) {
		struct qos_facts facts = rx_qos_facts(arrival->sa, arrival->mbuf->pkt_len, flow);

		rx_queue(rx, arrival, &facts);
	} else {
		rx_commit(rx, &rx->lanes[direction], arrival);
	}
}

void rx_send_host_frame(struct rx *rx, struct arrival *arrival, const struct flow *flow)
{
	arrival->hop = &rx->pipeline->port_hops[arrival->port];
	arrival->flags |= ARRIVAL_SEND_FRAME;
	if (!(arrival->flags & ARRIVAL_FRAMED) || arrival->mbuf->pkt_len > arrival->hop->mtu)
		rx_drop(rx, arrival, DROP_TOO_BIG);
	else
		rx_send(rx, arrival, flow);
}

/* The pieces share the whole packet's decision, unless the epoch changes while they queue. */
void rx_send_in_pieces(struct rx *rx, struct arrival *arrival, const struct reading *reading,
		       uint32_t mtu)
{
	struct fragments fragments;
	enum drop_reason reason = fragment_packet(rx->pipeline->buffers, reading->ip,
						  reading->length, mtu, &fragments);

	if (reason) {
		rx_drop(rx, arrival, reason);
		return;
	}
	rte_pktmbuf_free(arrival->mbuf);
	shared_add(rx->slow.generated, fragments.count - 1);
	arrival->flags &= ~ARRIVAL_FRAMED;
	for (unsigned i = 0; i < fragments.count; i++) {
		arrival->mbuf = fragments.pieces[i];
		rx_send(rx, arrival, &reading->flow);
		arrival->trace = NO_TRACE;
	}
}

bool rx_wait(struct rx *rx, const struct arrival *arrival, uint64_t awaited)
{
	return rx->give_up_at == NEVER &&
	       hold_queue_admit(&rx->waiting, arrival, awaited, rx->slow.now);
}

bool rx_wait_for_neighbour(struct rx *rx, const struct arrival *arrival, const struct next_hop *hop,
			   unsigned version, union ip_bits destination)
{
	return rx_wait(rx, arrival, slow_path_resolve(&rx->slow, hop, version, destination));
}

void rx_forward_clear(struct rx *rx, struct arrival *arrival, const struct reading *reading,
		      const struct next_hop *hop)
{
	unsigned version = reading->flow.version;

	arrival->hop = hop;
	if (!hop_is_port(hop))
		rx_drop(rx, arrival, DROP_NO_ROUTE);
	else if (!(arrival->flags & ARRIVAL_KEEP_TTL) && ip_ttl(reading->ip) <= 1)
		slow_path_reject(&rx->slow, arrival, DROP_TTL_EXCEEDED, 0, NULL);
	else if (hop->kind == HOP_UNRESOLVED) {
		if (!rx_wait_for_neighbour(rx, arrival, hop, version,
					   ip_destination(reading->ip, version)))
			rx_drop(rx, arrival, DROP_NO_NEIGHBOUR);
	} else if (reading->length <= hop->mtu)
		rx_send(rx, arrival, &reading->flow);
	else if (ip_may_fragment(reading->ip))
		rx_send_in_pieces(rx, arrival, reading, hop->mtu);
	else
		slow_path_reject(&rx->slow, arrival, DROP_TOO_BIG, hop->mtu, NULL);
}

void rx_reassemble(struct rx *rx, struct arrival *arrival, const struct reading *reading)
{
	/* A fragment inside a fragment could go round for as long as it has headers. */
	if (arrival->flags & ARRIVAL_REASSEMBLED) {
		rx_drop(rx, arrival, DROP_MALFORMED);
		return;
	}
	struct datagram_key key =
		datagram_key(reading->ip, arrival->origin * PORTS_MAX + arrival->port);

	arrival->mbuf = reassembly_add(&rx->reassembly, &rx->slow, &key, arrival);
	if (!arrival->mbuf)
		return;
	arrival->flags = (arrival->flags & ~ARRIVAL_FRAMED) | ARRIVAL_REASSEMBLED;
	rx_take_packet(rx, arrival);
}
