/* What TX does with a packet other than to send it as the worker left it. */
#include "dataplane/net/boundary.h"
#include "dataplane/net/ethernet.h"
#include "dataplane/net/monitor_ping.h"
#include "dataplane/tx/state.h"

static void send_packet(struct tx *tx, struct tx_lane *lane, const struct next_hop *hop,
			struct rte_mbuf *mbuf, struct sample sample)
{
	struct port_queue *queue = &lane->queues[hop->port];

	if (!tx_make_room(tx, lane, queue, 1)) {
		slow_path_drop(&tx->slow, mbuf, DROP_TX_FULL);
		return;
	}
	link_frame_ip(mbuf, buffer_data(mbuf), mbuf->pkt_len, hop);
	queue->frames[queue->count++] = mbuf;
	lane->samples[lane->sample_count++] = sample;
	tx->unsent++;
}

static void send_fragments(struct tx *tx, struct tx_lane *lane, const struct arrival *arrival,
			   uint32_t mtu, struct sample sample)
{
	struct fragments fragments;

	slow_path_fragment(&tx->slow, arrival->mbuf, mtu, &fragments);
	for (unsigned i = 0; i < fragments.count; i++) {
		/* The side that saw one packet counts its bytes once, with the first piece. */
		*(lane == &tx->lanes[OUTBOUND] ? &sample.protected_length : &sample.clear_length) =
			fragments.pieces[i]->pkt_len;
		send_packet(tx, lane, arrival->hop, fragments.pieces[i], sample);
		sample.clear_length = sample.protected_length = 0;
	}
}

/* RX has let it be fragmented, but compression may have made it fit. */
static void forward_protected(struct tx *tx, const struct arrival *arrival, const struct sa *sa,
			      struct sample sample)
{
	uint32_t mtu =
		RTE_MIN(forward_route_sa(tx->ports, tx->fib, sa).outer_mtu, arrival->hop->mtu);

	if (arrival->mbuf->pkt_len > mtu)
		send_fragments(tx, &tx->lanes[OUTBOUND], arrival, mtu, sample);
	else
		send_packet(tx, &tx->lanes[OUTBOUND], arrival->hop, arrival->mbuf, sample);
}

/* The hop that its ports choose, or NULL if it now waits for the fragment that has them. */
COLD static const struct next_hop *spread(struct tx *tx, const struct arrival *arrival)
{
	struct parsed parsed = {buffer_data(arrival->mbuf), arrival->mbuf->pkt_len};

	ip_read_flow(parsed.ip, parsed.length, INBOUND, &parsed.flow, &parsed.layout);
	if (parsed.layout.fragment)
		fragment_ports_share(&tx->fragment_ports, &parsed, arrival->tunnel, true,
				     tx->slow.now);
	if (parsed.layout.fragment && !parsed.layout.later_fragment)
		hold_queue_hurry(&tx->held, AWAITS_FIRST_FRAGMENT, tx->slow.now);
	if (parsed.flow.ports >= FLOW_PORTS_HIDDEN &&
	    hold_queue_admit(&tx->held, arrival, AWAITS_FIRST_FRAGMENT, tx->slow.now))
		return NULL;
	return forward_flow_hop(tx->ports, tx->fib, PORT_LAN, &parsed.flow, INBOUND);
}

/* The worker has lowered its TTL. Its offset holds the length that it had on the WAN. */
static void forward_decrypted(struct tx *tx, struct arrival *arrival)
{
	const uint8_t *ip = buffer_data(arrival->mbuf);
	uint32_t length = arrival->mbuf->pkt_len;
	unsigned version = ip_version(ip);
	union ip_bits to = ip_destination(ip, version);
	const struct next_hop *hop =
		forward_next_hop(tx->ports, tx->fib, PORT_LAN, version, ip_source(ip, version), to);

	if (fib_hashed_ports(tx->fib, hop, version) && !(hop = spread(tx, arrival)))
		return;
	arrival->hop = hop;
	enum forwarding forwarding =
		hop_faces(tx->ports, hop, PORT_LAN)
			? forward_check(ip, length, hop, hop->mtu, FORWARD_KEEP_TTL)
			: FORWARD_NO_ROUTE;
	struct sample sample = {arrival->time, length, arrival->offset, NO_CLASS};

	if (forwarding < FORWARD_RESOLVE &&
	    hold_queue_keep_order(&tx->held, tx->fib, arrival, hop_neighbour_hash(hop, to),
				  tx->slow.now))
		return;
	if (forwarding == FORWARD_SEND)
		send_packet(tx, &tx->lanes[INBOUND], hop, arrival->mbuf, sample);
	else if (forwarding == FORWARD_FRAGMENT)
		send_fragments(tx, &tx->lanes[INBOUND], arrival, hop->mtu, sample);
	else if (forwarding != FORWARD_RESOLVE)
		slow_path_reject(&tx->slow, arrival, (enum drop_reason)forwarding, hop->mtu, NULL);
	else if (!hold_queue_admit(&tx->held, arrival,
				   slow_path_resolve(&tx->slow, hop, version, to), tx->slow.now))
		slow_path_drop(&tx->slow, arrival->mbuf, DROP_NO_NEIGHBOUR);
}

void tx_review_held(struct tx *tx)
{
	for (unsigned count = hold_queue_review(&tx->held, tx->fib, tx->slow.now); count; count--) {
		struct arrival arrival = arrival_queue_pop(&tx->held.queue);

		forward_decrypted(tx, &arrival);
	}
	tx_flush(tx, &tx->lanes[INBOUND]);
}

enum drop_reason tx_check_fragment(struct tx *tx, const struct ipsec_packet *packet)
{
	const struct tables tables = tables_read(tx->latest);
	struct parsed parsed = {packet->data, packet->length};

	ip_read_flow(parsed.ip, parsed.length, INBOUND, &parsed.flow, &parsed.layout);
	if (!fragment_ports_share(&tx->fragment_ports, &parsed, packet->sa->tunnel->id, false,
				  tx->slow.now)) {
		struct flow portless = parsed.flow;

		portless.ports = FLOW_PORTS_NONE;
		if (!sa_selects(packet->sa, &portless))
			return DROP_SELECTOR_MISMATCH;
	}
	return boundary_check_decrypted(&(struct boundary){tx->ports, &tables}, packet->sa,
					parsed.ip, parsed.length, &parsed.flow);
}

/* The flow is the clear packet's where that is what was refused, and otherwise the SA's ends. */
static void audit(struct tx *tx, const struct ipsec_packet *packet)
{
	const struct sa *sa = packet->sa;
	const struct endpoints *ends = &shared_acquire(sa->path)->ends;
	struct dataplane_event event = {.reason = packet->verdict,
					.tunnel = sa->tunnel->id,
					.spi = sa_outer_spi(sa),
					.sequence = packet->sequence,
					.direction = INBOUND};
	bool is_clear =
		event.reason == DROP_SELECTOR_MISMATCH || event.reason == DROP_POLICY_DISCARD;
	struct ip_layout layout;

	if (!is_clear || !ip_read_flow(packet->data, packet->length, INBOUND, &event.flow, &layout))
		event.flow = (struct flow){ends->local.bits, ends->remote.bits,
					   .version = ends->local.version,
					   .protocol = sa->ah.key ? IPPROTO_AH : IPPROTO_ESP};
	slow_path_audit(&tx->slow, event);
}

static void drop(struct tx *tx, enum direction direction, const struct ipsec_packet *packet,
		 const struct arrival *arrival)
{
	enum drop_reason reason = packet->verdict;

	if (packet->sa && reason < TUNNEL_DROP_REASONS)
		shared_add(packet->sa->drops[reason], 1);
	if (direction == INBOUND && packet->sa && slow_path_wants_audit(&tx->slow, reason))
		audit(tx, packet);
	if (direction == INBOUND && (reason == DROP_TTL_EXCEEDED || reason == DROP_TOO_BIG)) {
		buffer_set(arrival->mbuf, packet->data, packet->length);
		slow_path_reject(&tx->slow, arrival, reason, arrival->hop->mtu, packet->sa);
	} else {
		slow_path_drop(&tx->slow, arrival->mbuf, reason);
	}
}

static void take_monitor_ping(struct tx *tx, const struct arrival *ping, const struct sa *sa)
{
	enum drop_reason reason = monitor_ping_take(tx->latest, sa->tunnel, ping, tx->slow.now);
	struct arrival echo = arrival_from(ORIGIN_REPLY, ping->port, ping->mbuf, ping->time);

	echo.tunnel = ping->tunnel;
	echo.flags = ARRIVAL_KEEP_TTL | ARRIVAL_SCHEDULED;
	if (reason || !mailbox_send_to_rx(tx->slow.mailboxes, &echo))
		slow_path_drop(&tx->slow, ping->mbuf, reason ?: DROP_QUEUE_FULL);
}

void tx_divert(struct tx *tx, enum direction direction, struct batch *batch, unsigned index)
{
	const struct ipsec_packet *packet = &batch->packets[index];
	const struct metadata *meta = &batch->metadata[index];
	struct arrival arrival =
		arrival_from(ORIGIN_DECRYPTED, meta->in_port, batch->mbufs[index], meta->arrival);

	arrival.hop = meta->hop;
	arrival.tunnel = packet->sa ? packet->sa->tunnel->id : NO_TUNNEL;
	arrival.offset = packet->first_length;
	if (packet->verdict)
		drop(tx, direction, packet, &arrival);
	else if (meta->exit == EXIT_SEND) /* its port's queue is full */
		slow_path_drop(&tx->slow, arrival.mbuf, DROP_TX_FULL);
	else if (direction == OUTBOUND && packet->sa)
		forward_protected(tx, &arrival, packet->sa, sample_of(direction, packet, meta));
	else if (meta->exit == EXIT_FORWARD)
		forward_decrypted(tx, &arrival);
	else if (meta->exit == EXIT_HOST)
		slow_path_punt(&tx->slow, &arrival, HOST_DECRYPTED);
	else if (meta->exit == EXIT_MONITOR && packet->sa)
		take_monitor_ping(tx, &arrival, packet->sa);
	else
		tx->hairpins[tx->hairpin_count++] = arrival;
}

void tx_flush_hairpins(struct tx *tx)
{
	struct mailboxes *mailboxes = tx->slow.mailboxes;
	unsigned sent = rte_ring_sp_enqueue_burst_elem(
		mailboxes->hairpin, tx->hairpins, sizeof(struct arrival), tx->hairpin_count, NULL);

	while (tx->hairpin_count > sent)
		slow_path_drop(&tx->slow, tx->hairpins[--tx->hairpin_count].mbuf, DROP_QUEUE_FULL);
	tx->hairpin_count = 0;
	doorbell_ring(&mailboxes->rx_bell, 1);
}
