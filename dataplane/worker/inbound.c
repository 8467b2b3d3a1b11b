/* A batch on its way in. Nothing here has a side effect: TX may yet refuse any packet. */
#include "dataplane/net/boundary.h"
#include "dataplane/worker/passes.h"

struct view {
	const struct worker *worker;
	struct boundary boundary;
	struct tables tables;
};

/* Before decryption, which may write over the outer headers. */
static void note_source(struct ipsec_packet *packet, struct udp_source *source)
{
	const struct endpoints *ends = &shared_acquire(packet->sa->path)->ends;
	unsigned version = ip_version(packet->data);
	struct ip_address from = {ip_source(packet->data, version), version};
	uint16_t port = get16(packet->data + packet->offset - UDP_HEADER);

	if (RARELY(port != ends->remote_port || !ip_address_equal(&from, &ends->remote))) {
		*source = (struct udp_source){from, port};
		packet->flags |= PACKET_FROM_ELSEWHERE;
	}
}

/* For a packet that its SA may bring. It writes last, so that what it has read stays known. */
ALWAYS_INLINE enum drop_reason deliver(const struct view *view, struct rte_mbuf *mbuf,
				       const struct ipsec_packet *packet, struct metadata *meta,
				       const struct flow *flow)
{
	const struct next_hop *hop =
		forward_next_hop(view->boundary.ports, view->tables.fib, PORT_LAN, flow->version,
				 flow->remote, flow->local);
	enum zone zone = boundary_from_tunnel(&view->boundary, packet->sa, flow, hop);
	bool is_hop = packet->sa->mode == MODE_TUNNEL;
	uint8_t *ip = packet->data;
	uint32_t length = packet->length;

	ASSUME(ip_version(ip) == flow->version);
	meta->hop = hop;
	if (RARELY(zone != ZONE_CLEAR)) {
		if (zone == ZONE_LINUX &&
		    !boundary_can_answer(&view->boundary, packet->data, packet->length, *flow))
			return DROP_NO_ROUTE;
		leave_to_tx(mbuf, packet, meta, zone == ZONE_LINUX ? EXIT_HOST : EXIT_HAIRPIN);
		return zone == ZONE_NONE ? DROP_NOT_FOR_US : DROP_NONE;
	}
	enum forwarding forwarding =
		forward_check(ip, length, hop, hop->mtu, is_hop ? 0 : FORWARD_KEEP_TTL);

	if (RARELY(forwarding > FORWARD_RESOLVE))
		return (enum drop_reason)forwarding;
	if (is_hop)
		ip_decrement_ttl(ip);
	if (RARELY(forwarding != FORWARD_SEND))
		leave_to_tx(mbuf, packet, meta, EXIT_FORWARD);
	else
		link_frame(mbuf, ip, length, hop->macs, hop->vlan, link_type_of(flow->version));
	return DROP_NONE;
}

__attribute__((noinline)) static enum drop_reason deliver_any(const struct view *view,
							      struct rte_mbuf *mbuf,
							      const struct ipsec_packet *packet,
							      struct metadata *meta)
{
	struct ip_layout layout;
	struct flow flow;

	if (!ip_read_flow(packet->data, packet->length, INBOUND, &flow, &layout))
		return DROP_MALFORMED;
	if (layout.fragment) {
		struct flow portless = flow;

		/* Only TX sees the fragments in order, so it does the checks that need ports. */
		portless.ports = FLOW_PORTS_NONE;
		meta->checks_ports =
			view->tables.policy->names_services || !sa_selects(packet->sa, &portless);
	}
	enum drop_reason reason =
		meta->checks_ports ? DROP_NONE
				   : boundary_check_decrypted(&view->boundary, packet->sa,
							      packet->data, packet->length, &flow);

	if (reason)
		return reason;
	if (may_be_tcp_syn(packet->data))
		worker_clamp_mss(view->worker, packet);
	return deliver(view, mbuf, packet, meta, &flow);
}

/* The short path: a whole packet with no options, and neither ICMP nor a SYN. False for others. */
ALWAYS_INLINE bool deliver_plain(const struct view *view, struct rte_mbuf *mbuf,
				 struct ipsec_packet *packet, struct metadata *meta,
				 unsigned version)
{
	const uint8_t *ip = packet->data;
	struct flow flow;

	if (!ip_is_plain(ip, packet->length, version) || RARELY(may_be_tcp_syn(ip)))
		return false;
	flow_fill_plain(&flow, ip, version, INBOUND);
	packet->verdict =
		boundary_check_decrypted(&view->boundary, packet->sa, ip, packet->length, &flow)
			?: deliver(view, mbuf, packet, meta, &flow);
	return true;
}

/* A function of its own, so that IPv4 has the registers to itself. */
__attribute__((noinline)) static bool deliver_plain6(const struct view *view, struct rte_mbuf *mbuf,
						     struct ipsec_packet *packet,
						     struct metadata *meta)
{
	return deliver_plain(view, mbuf, packet, meta, 6);
}

/* Before decryption, for what fails it, and again after. */
COLD static void note_flows(struct trace *trace, const struct batch *batch, bool decrypted)
{
	for (unsigned i = 0; i < batch->count; i++) {
		struct trace_record *record = trace_record_of(trace, batch->mbufs[i]);
		const struct ipsec_packet *packet = &batch->packets[i];
		struct ip_layout layout;
		struct flow flow;

		if (record && packet->sa && !(decrypted && packet->verdict) &&
		    ip_read_flow(packet->data, packet->length, INBOUND, &flow, &layout)) {
			record->flow = flow;
			record->direction = INBOUND;
		}
	}
}

void worker_inbound(struct worker *worker, struct batch *batch)
{
	const struct view view = {
		worker, {worker->plan.ports, &view.tables}, tables_read(worker->plan.tables)};
	const bool short_path = !worker->plan.general_paths;

	worker_prefetch(worker, batch);
	for (unsigned i = 0, count = batch->count; i < count; i++)
		if (batch->packets[i].flags & PACKET_IN_UDP)
			note_source(&batch->packets[i], &batch->sources[i]);
	if (RARELY(view.tables.trace))
		note_flows(view.tables.trace, batch, false);
	ipsec_unprotect(worker->transformer, batch->packets, batch->count);
	if (RARELY(view.tables.trace))
		note_flows(view.tables.trace, batch, true);
	for (unsigned i = 0, count = batch->count; i < count; i++) {
		struct ipsec_packet *packet = &batch->packets[i];
		struct metadata *meta = &batch->metadata[i];
		struct rte_mbuf *mbuf = batch->mbufs[i];

		if (RARELY(!packet->sa))
			finish_clear(mbuf, packet, meta);
		else if (RARELY(packet->verdict))
			continue;
		else if (!short_path || !(deliver_plain(&view, mbuf, packet, meta, 4) ||
					  deliver_plain6(&view, mbuf, packet, meta)))
			packet->verdict = deliver_any(&view, mbuf, packet, meta);
	}
}
