/* A batch on its way in. Nothing here has a side effect: TX may yet refuse any packet. */
#include "dataplane/net/boundary.h"
#include "dataplane/net/monitor_ping.h"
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

COLD static bool linux_can_answer(const struct view *view, const struct ipsec_packet *packet)
{
	struct ip_layout layout;
	struct flow flow;

	return ip_read_flow(packet->data, packet->length, INBOUND, &flow, &layout) &&
	       boundary_can_answer(&view->boundary, packet->data, packet->length, flow);
}

ALWAYS_INLINE enum drop_reason deliver(const struct view *view, struct rte_mbuf *mbuf,
				       const struct ipsec_packet *packet, struct metadata *meta,
				       unsigned version, enum zone zone)
{
	const struct next_hop *hop = meta->hop;
	bool is_hop = packet->sa->mode == MODE_TUNNEL;
	uint8_t *ip = packet->data;
	uint32_t length = packet->length;

	ASSUME(ip_version(ip) == version);
	if (RARELY(zone != ZONE_CLEAR)) {
		if (zone == ZONE_LINUX && !linux_can_answer(view, packet))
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
		link_frame(mbuf, ip, length, hop->macs, hop->vlan, link_type_of(version));
	return DROP_NONE;
}

/* Linux routes it, even into another tunnel, so that its firewall sees all. */
static enum drop_reason deliver_to_linux(const struct view *view, struct rte_mbuf *mbuf,
					 const struct ipsec_packet *packet, struct metadata *meta)
{
	meta->hop = &view->boundary.ports->role_hops[PORT_LAN];
	buffer_set(mbuf, packet->data, packet->length);
	*buffer_tunnel(mbuf) = packet->sa->tunnel->id;
	return DROP_NONE;
}

static enum drop_reason deliver_to_monitor(const struct view *view, struct rte_mbuf *mbuf,
					   const struct ipsec_packet *packet, struct metadata *meta)
{
	meta->hop = &view->boundary.ports->role_hops[PORT_LAN]; /* TX expects one */
	leave_to_tx(mbuf, packet, meta, EXIT_MONITOR);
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
	bool is_icmp = protocol_is_icmp(flow.protocol);

	if (is_icmp && monitor_ping_is_answer(&view->tables, packet->data, packet->length) &&
	    sa_selects(packet->sa, &flow))
		return deliver_to_monitor(view, mbuf, packet, meta);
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
	if (is_icmp && monitor_ping_wants_echo(&view->tables, packet->sa->tunnel, packet->data,
					       packet->length))
		return deliver_to_monitor(view, mbuf, packet, meta);
	if (may_be_tcp_syn(packet->data))
		worker_clamp_mss(view->worker, packet);
	if (view->boundary.ports->of_linux)
		return deliver_to_linux(view, mbuf, packet, meta);
	meta->hop =
		forward_flow_hop(view->boundary.ports, view->tables.fib, PORT_LAN, &flow, INBOUND);
	reason = deliver(view, mbuf, packet, meta, flow.version,
			 boundary_from_tunnel(&view->boundary, packet->sa, &flow, meta->hop));
	/* TX also chooses a fragment's hop, where ports have a say in that. */
	if (!reason && layout.fragment && meta->exit == EXIT_SEND &&
	    fib_hashed_ports(view->tables.fib, meta->hop, flow.version))
		leave_to_tx(mbuf, packet, meta, EXIT_FORWARD);
	return reason;
}

/* Packets come in trains. This is the last IPv4 flow of the batch that was sent to the LAN. */
struct train {
	uint64_t addresses, service;
	const struct sa *sa;
	const struct next_hop *hop;
};

/* The short path: a whole packet with no options, and neither ICMP nor a SYN. False for others. */
ALWAYS_INLINE bool deliver_plain(const struct view *view, struct train *last, struct rte_mbuf *mbuf,
				 struct ipsec_packet *packet, struct metadata *meta,
				 unsigned version)
{
	const uint8_t *ip = packet->data;
	enum zone zone = ZONE_CLEAR;
	struct flow flow;

	if (!ip_is_plain(ip, packet->length, version) || RARELY(may_be_tcp_syn(ip)))
		return false;
	struct train train = {get64(ip + IPV4_SOURCE),
			      (uint64_t)get32(ip + IPV4_HEADER) << 8 | ip[IPV4_PROTOCOL],
			      packet->sa};

	if (version == 4 && train.addresses == last->addresses && train.service == last->service &&
	    train.sa == last->sa) {
		meta->hop = last->hop;
	} else {
		flow_fill_plain(&flow, ip, version, INBOUND);
		enum drop_reason reason = boundary_check_decrypted(&view->boundary, packet->sa, ip,
								   packet->length, &flow);

		if (RARELY(reason)) {
			packet->verdict = reason;
			return true;
		}
		train.hop = meta->hop =
			forward_next_hop(view->boundary.ports, view->tables.fib, PORT_LAN, version,
					 flow.remote, flow.local);
		/* Keeping the ports at hand for that would cost every other packet too. */
		if (RARELY(fib_hashed_ports(view->tables.fib, train.hop, version)))
			return false;
		zone = boundary_from_tunnel(&view->boundary, packet->sa, &flow, train.hop);
		if (version == 4 && zone == ZONE_CLEAR)
			*last = train;
	}
	packet->verdict = deliver(view, mbuf, packet, meta, version, zone);
	return true;
}

/* A function of its own, so that IPv4 has the registers to itself. */
__attribute__((noinline)) static bool deliver_plain6(const struct view *view, struct rte_mbuf *mbuf,
						     struct ipsec_packet *packet,
						     struct metadata *meta)
{
	return deliver_plain(view, NULL, mbuf, packet, meta, 6);
}

/* Before decryption, for what fails it, and again after. */
COLD static void note_flows(struct trace *trace, const struct batch *batch, bool decrypted)
{
	for (unsigned i = 0; i < batch->count; i++) {
		struct trace_record *record = trace_record_of(trace, batch->mbufs[i]);
		const struct ipsec_packet *packet = &batch->packets[i];
		struct ip_layout layout;
		struct flow flow;

		if (!record || !packet->sa || (decrypted && packet->verdict))
			continue;
		record->from_tunnel = packet->sa->tunnel->id;
		if (decrypted)
			trace_copy(record, TRACE_DECRYPTED, packet->data, packet->length,
				   packet->length, false);
		if (ip_read_flow(packet->data, packet->length, INBOUND, &flow, &layout)) {
			record->flow = flow;
			record->direction = INBOUND;
		}
	}
}

ALWAYS_INLINE void prepare(const struct worker *worker, struct batch *batch)
{
	struct trace *trace = shared_acquire(worker->plan.tables->trace);

	worker_prefetch(worker, batch);
	for (unsigned i = 0, count = batch->count; i < count; i++)
		if (batch->packets[i].flags & PACKET_IN_UDP)
			note_source(&batch->packets[i], &batch->sources[i]);
	if (RARELY(trace))
		note_flows(trace, batch, false);
}

ALWAYS_INLINE void deliver_all(const struct worker *worker, struct batch *batch)
{
	const struct view view = {
		worker, {worker->plan.ports, &view.tables}, tables_read(worker->plan.tables)};
	const bool short_path = !worker->plan.general_paths && !worker->plan.ports->of_linux;
	struct train train = {0};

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
		else if (!short_path || !(deliver_plain(&view, &train, mbuf, packet, meta, 4) ||
					  deliver_plain6(&view, mbuf, packet, meta)))
			packet->verdict = deliver_any(&view, mbuf, packet, meta);
	}
}

void worker_inbound(struct worker *worker, struct batch *batch)
{
	prepare(worker, batch);
	ipsec_unprotect(worker->transformer, batch->packets, batch->count);
	deliver_all(worker, batch);
}

void worker_inbound_begin(struct worker *worker, struct batch *batch, struct job_list *esp)
{
	prepare(worker, batch);
	ipsec_unprotect_begin(worker->transformer, batch->packets, batch->count, esp);
}

void worker_inbound_end(struct worker *worker, struct batch *batch, struct job_list *esp)
{
	ipsec_unprotect_end(worker->transformer, batch->packets, esp);
	deliver_all(worker, batch);
}
