/* A batch on its way in. Nothing here has a side effect: TX may yet refuse any packet. */
#include "dataplane/net/icmp.h"
#include "dataplane/worker/passes.h"

struct view {
	const struct worker *worker;
	const struct port_table *ports;
	const struct policy *policy;
	const struct fib *fib;
	struct trace *trace;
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

/* RFC 4301 6.2: an ICMP error belongs to the SA of the packet that it is about. */
COLD static bool is_error_about_own_packet(const struct ipsec_packet *packet)
{
	unsigned version = ip_version(packet->data);
	struct ip_layout layout;
	struct quotation quoted;

	if (!ip_find_payload(packet->data, packet->length, &layout))
		return false;
	const uint8_t *icmp = icmp_message(packet->data, packet->length, layout);

	return icmp && icmp_read_quotation(version, icmp, packet->data + packet->length, &quoted) &&
	       ip_bits_equal(quoted.flow.local, ip_destination(packet->data, version)) &&
	       sa_selects(packet->sa, &quoted.flow);
}

ALWAYS_INLINE enum drop_reason
check_policy(const struct view *view, const struct ipsec_packet *packet, const struct flow *flow)
{
	if (RARELY(!sa_selects(packet->sa, flow)) && !is_error_about_own_packet(packet))
		return DROP_SELECTOR_MISMATCH;
	if (!view->policy->has_discard_rule)
		return DROP_NONE;
	const struct policy_rule *rule = policy_lookup(view->policy, flow);

	return rule->action == POLICY_DISCARD && !policy_is_default(view->policy, rule)
		       ? DROP_POLICY_DISCARD
		       : DROP_NONE;
}

/*
 * Spoke to spoke. A tunnel to "anywhere" covers the LAN as well, so it only takes what the routes
 * send to the WAN.
 */
ALWAYS_INLINE bool is_for_another_tunnel(const struct view *view, const struct sa *sa,
					 const struct flow *flow)
{
	if (!view->policy->has_several_tunnels)
		return false;
	struct flow onward = flow_mirror(flow);
	const struct policy_rule *rule = policy_lookup(view->policy, &onward);

	return rule->action == POLICY_PROTECT && rule->tunnel != sa->tunnel &&
	       rule->selector.remote_length;
}

/* Only the outbound policy may send a decrypted packet anywhere but to the LAN or the host. */
ALWAYS_INLINE enum exit choose_exit(const struct view *view, const struct sa *sa,
				    const struct flow *flow, const struct next_hop *hop)
{
	if (view->fib &&
	    (hop->kind == HOP_HOST || !address_is_routable(flow->local, flow->version)))
		return EXIT_HOST;
	if (!hop_faces(view->ports, hop, PORT_LAN) || is_for_another_tunnel(view, sa, flow))
		return EXIT_HAIRPIN;
	return EXIT_SEND;
}

ALWAYS_INLINE enum drop_reason deliver(const struct view *view, struct rte_mbuf *mbuf,
				       const struct ipsec_packet *packet, struct metadata *meta,
				       const struct flow *flow)
{
	struct trace_record *record = trace_record_of(view->trace, mbuf);
	enum drop_reason reason = check_policy(view, packet, flow);

	if (record)
		record->flow = *flow;
	if (RARELY(reason))
		return reason;
	const struct next_hop *hop = meta->hop = forward_next_hop(
		view->ports, view->fib, PORT_LAN, flow->version, flow->remote, flow->local);
	enum exit exit = choose_exit(view, packet->sa, flow, hop);
	bool is_hop = packet->sa->mode == MODE_TUNNEL;

	if (RARELY(may_be_tcp_syn(packet->data)))
		worker_clamp_mss(view->worker, packet);
	if (RARELY(exit == EXIT_HOST || exit == EXIT_HAIRPIN)) {
		leave_to_tx(mbuf, packet, meta, exit);
		return DROP_NONE;
	}
	if (RARELY(view->fib && !address_is_routable(flow->remote, flow->version)))
		return DROP_NOT_FOR_US;
	enum forwarding forwarding = forward_check(packet->data, packet->length, hop, hop->mtu,
						   is_hop ? 0 : FORWARD_KEEP_TTL);

	if (RARELY(forwarding > FORWARD_RESOLVE))
		return (enum drop_reason)forwarding;
	if (is_hop)
		ip_decrement_ttl(packet->data);
	if (RARELY(forwarding != FORWARD_SEND))
		leave_to_tx(mbuf, packet, meta, EXIT_FORWARD);
	else
		link_frame_ip(mbuf, packet->data, packet->length, hop);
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

	return deliver(view, mbuf, packet, meta, &flow);
}

void worker_inbound(struct worker *worker, struct batch *batch)
{
	const struct tables tables = tables_read(worker->plan.tables);
	const struct view view = {worker, worker->plan.ports, tables.policy, tables.fib,
				  tables.trace};
	const bool short_path = !worker->plan.general_paths;

	worker_prefetch(worker, batch);
	for (unsigned i = 0, count = batch->count; i < count; i++)
		if (batch->packets[i].flags & PACKET_IN_UDP)
			note_source(&batch->packets[i], &batch->sources[i]);
	ipsec_unprotect(worker->transformer, batch->packets, batch->count);
	for (unsigned i = 0, count = batch->count; i < count; i++) {
		struct ipsec_packet *packet = &batch->packets[i];
		struct metadata *meta = &batch->metadata[i];
		struct flow flow;

		if (RARELY(!packet->sa))
			finish_clear(batch->mbufs[i], packet, meta);
		else if (RARELY(packet->verdict))
			continue;
		else if (short_path &&
			 ip_read_plain(packet->data, packet->length, 4, true, INBOUND, &flow))
			packet->verdict = deliver(&view, batch->mbufs[i], packet, meta, &flow);
		else
			packet->verdict = deliver_any(&view, batch->mbufs[i], packet, meta);
	}
}
