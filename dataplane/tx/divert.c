/* What TX does with a packet other than to send it as the worker left it. */
#include "dataplane/net/ethernet.h"
#include "dataplane/net/fragment.h"
#include "dataplane/tx/state.h"

static void send_in_pieces(struct tx *tx, struct tx_lane *lane, const struct arrival *arrival,
			   uint32_t mtu, struct sample sample)
{
	struct fragments fragments;
	enum drop_reason reason = fragment_packet(tx->pipeline->buffers, buffer_data(arrival->mbuf),
						  arrival->mbuf->pkt_len, mtu, &fragments);

	if (reason) {
		slow_path_drop(&tx->slow, arrival->mbuf, arrival->trace, reason);
		return;
	}
	rte_pktmbuf_free(arrival->mbuf);
	shared_add(tx->slow.generated, fragments.count - 1);
	slow_path_end_trace(&tx->slow, arrival->trace, TRACE_SENT, DROP_NONE, arrival->hop->port);
	for (unsigned i = 0; i < fragments.count; i++) {
		struct rte_mbuf *piece = fragments.pieces[i];

		/* The side that saw one packet counts its bytes once, with the first piece. */
		*(lane == &tx->lanes[OUTBOUND] ? &sample.protected_length : &sample.clear_length) =
			piece->pkt_len;
		link_frame_ip(piece, buffer_data(piece), piece->pkt_len, arrival->hop);
		tx_post(tx, lane, arrival->hop->port, piece, sample);
		sample.clear_length = sample.protected_length = 0;
	}
}

static void send_to_fit(struct tx *tx, struct tx_lane *lane, const struct arrival *arrival,
			uint32_t mtu, struct sample sample)
{
	struct rte_mbuf *mbuf = arrival->mbuf;

	if (mbuf->pkt_len > mtu) {
		send_in_pieces(tx, lane, arrival, mtu, sample);
		return;
	}
	slow_path_end_trace(&tx->slow, arrival->trace, TRACE_SENT, DROP_NONE, arrival->hop->port);
	link_frame_ip(mbuf, buffer_data(mbuf), mbuf->pkt_len, arrival->hop);
	tx_post(tx, lane, arrival->hop->port, mbuf, sample);
}

/* A decrypted packet, whose offset holds the length that it had on the WAN. */
static void send_or_wait(struct tx *tx, struct arrival *arrival)
{
	const uint8_t *ip = buffer_data(arrival->mbuf);
	uint32_t length = arrival->mbuf->pkt_len;
	unsigned version = ip_version(ip);
	const struct next_hop *hop = arrival->hop =
		pipeline_next_hop(tx->pipeline, tx->routes, PORT_LAN, version,
				  ip_source(ip, version), ip_destination(ip, version));
	enum drop_reason reason = DROP_NONE;

	if (!hop_is_port(hop) || tx->pipeline->ports[hop->port]->role != PORT_LAN)
		reason = DROP_NO_ROUTE;
	else if (length > hop->mtu && !ip_may_fragment(ip))
		reason = DROP_TOO_BIG;
	else if (hop->kind == HOP_READY)
		send_to_fit(tx, &tx->lanes[INBOUND], arrival, hop->mtu,
			    (struct sample){arrival->time, length, arrival->offset, NO_CLASS});
	else if (!hold_queue_admit(
			 &tx->waiting, arrival,
			 slow_path_resolve(&tx->slow, hop, version, ip_destination(ip, version)),
			 tx->slow.now))
		reason = DROP_NO_NEIGHBOUR;
	if (reason)
		slow_path_drop(&tx->slow, arrival->mbuf, arrival->trace, reason);
}

void tx_review_waiting(struct tx *tx)
{
	for (unsigned count = hold_queue_review(&tx->waiting, tx->slow.now); count; count--) {
		struct arrival arrival = arrival_queue_pop(&tx->waiting.queue);

		send_or_wait(tx, &arrival);
	}
	tx_flush(tx, &tx->lanes[INBOUND]);
}

static void drop(struct tx *tx, enum direction direction, const struct ipsec_packet *packet,
		 const struct arrival *arrival)
{
	enum drop_reason reason = packet->verdict;

	if (packet->sa && reason < TUNNEL_DROP_REASONS)
		shared_add(packet->sa->drops[reason], 1);
	if (direction == INBOUND && (reason == DROP_TTL_EXCEEDED || reason == DROP_TOO_BIG)) {
		buffer_set(arrival->mbuf, packet->data, packet->length);
		slow_path_reject(&tx->slow, arrival, reason, arrival->hop->mtu, packet->sa);
	} else {
		slow_path_drop(&tx->slow, arrival->mbuf, arrival->trace, reason);
	}
}

void tx_take_unusual(struct tx *tx, enum direction direction, struct batch *batch, unsigned index)
{
	const struct ipsec_packet *packet = &batch->packets[index];
	const struct metadata *meta = &batch->metadata[index];
	struct tx_lane *lane = &tx->lanes[direction];
	struct sample sample = sample_of(direction, packet, meta);
	struct arrival arrival = {
		.mbuf = batch->mbufs[index],
		.time = meta->arrival,
		.hop = meta->hop,
		.tunnel = packet->sa ? packet->sa->tunnel->id : NO_TUNNEL,
		.trace = meta->trace,
		.offset = packet->first_length,
		.origin = ORIGIN_DECRYPTED,
		.port = meta->in_port,
		.traffic_class = NO_CLASS,
		.dscp = DSCP_COPY,
	};

	if (packet->verdict) {
		drop(tx, direction, packet, &arrival);
	} else if (meta->exit == EXIT_SEND) {
		slow_path_end_trace(&tx->slow, arrival.trace, TRACE_SENT, DROP_NONE,
				    arrival.hop->port);
		tx_post(tx, lane, arrival.hop->port, arrival.mbuf, sample);
	} else if (meta->exit == EXIT_FRAGMENT) {
		uint32_t mtu =
			direction == OUTBOUND
				? pipeline_route_sa(tx->pipeline, tx->routes, packet->sa).outer_mtu
				: PORT_MTU_UNLIMITED;

		send_to_fit(tx, lane, &arrival, RTE_MIN(mtu, arrival.hop->mtu), sample);
	} else if (meta->exit == EXIT_RESOLVE) {
		send_or_wait(tx, &arrival);
	} else if (meta->exit == EXIT_HOST) {
		slow_path_punt(&tx->slow, &arrival, HOST_DECRYPTED);
	} else if (!pipeline_send_to_rx(tx->pipeline, &arrival)) {
		slow_path_drop(&tx->slow, arrival.mbuf, arrival.trace, DROP_QUEUE_FULL);
	}
}
