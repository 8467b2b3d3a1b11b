/* A batch on its way in. Nothing here has a side effect: TX may yet refuse any packet. */
#include "dataplane/net/icmp.h"
#include "dataplane/worker/passes.h"

struct view {
	const struct pipeline *pipeline;
	const struct policy *policy;
	const struct fib *routes;
};

/* Before decryption, which may write over the outer headers. */
static void note_sighting(struct ipsec_packet *packet, struct sighting *sighting)
{
	const struct endpoints *ends = &shared_acquire(packet->sa->path)->ends;
	unsigned version = ip_version(packet->data);
	struct ip_address source = {ip_source(packet->data, version), version};
	uint16_t port = get16(packet->data + packet->offset - UDP_HEADER);

	if (RARELY(port != ends->remote_port || !ip_address_equal(&source, &ends->remote))) {
		*sighting = (struct sighting){source, port};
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
	if (view->routes &&
	    (hop->kind == HOP_HOST || !address_is_routable(flow->local, flow->version)))
		return EXIT_HOST;
	if (!hop_is_port(hop) || view->pipeline->ports[hop->port]->role == PORT_WAN ||
	    is_for_another_tunnel(view, sa, flow))
		return EXIT_HAIRPIN;
	return hop->kind == HOP_READY ? EXIT_SEND : EXIT_RESOLVE;
}

ALWAYS_INLINE enum drop_reason deliver(const struct view *view, struct rte_mbuf *mbuf,
				       const struct ipsec_packet *packet, struct metadata *meta,
				       const struct flow *flow)
{
	enum drop_reason reason = check_policy(view, packet, flow);

	if (RARELY(reason))
		return reason;
	const struct next_hop *hop = meta->hop = pipeline_next_hop(
		view->pipeline, view->routes, PORT_LAN, flow->version, flow->remote, flow->local);
	enum exit exit = choose_exit(view, packet->sa, flow, hop);
	bool is_hop = packet->sa->mode == MODE_TUNNEL;

	if (RARELY(may_be_tcp_syn(packet->data)))
		worker_clamp_mss(view->pipeline, packet);
	if (RARELY(exit == EXIT_HOST || exit == EXIT_HAIRPIN)) {
		leave_to_tx(mbuf, packet, meta, exit);
		return DROP_NONE;
	}
	if (RARELY(view->routes && !address_is_routable(flow->remote, flow->version)))
		return DROP_NOT_FOR_US;
	if (RARELY(is_hop && ip_ttl(packet->data) <= 1))
		return DROP_TTL_EXCEEDED;
	if (RARELY(packet->length > hop->mtu)) {
		if (!ip_may_fragment(packet->data))
			return DROP_TOO_BIG;
		exit = exit == EXIT_SEND ? EXIT_FRAGMENT : exit;
	}
	if (is_hop)
		ip_decrement_ttl(packet->data);
	if (RARELY(exit != EXIT_SEND))
		leave_to_tx(mbuf, packet, meta, exit);
	else
		link_frame_ip(mbuf, packet->data, packet->length, hop);
	return DROP_NONE;
}

__attribute__((noinline)) static enum drop_reason deliver_any(const struct view *view,
							      struct rte_mbuf *mbuf,
							      const struct ipsec_packet *packet,
							      struct metadata *meta)
{
	struct trace_record *record = pipeline_trace_record(view->pipeline, meta->trace);
	struct ip_layout layout;
	struct flow flow;

	if (!ip_read_flow(packet->data, packet->length, INBOUND, &flow, &layout))
		return DROP_MALFORMED;
	if (record)
		record->flow = flow;
	return deliver(view, mbuf, packet, meta, &flow);
}

/* The packet has passed ip_check() already. */
ALWAYS_INLINE bool read_plain_ipv4(const struct ipsec_packet *packet, struct flow *flow)
{
	const uint8_t *ip = packet->data;

	if (ip[0] != 0x45 || packet->length < IPV4_HEADER + 4 ||
	    get16(ip + IPV4_FRAGMENT) & (IPV4_MF | IPV4_OFFSET))
		return false;
	flow_fill(flow, ip, 4, INBOUND, ip[IPV4_PROTOCOL]);
	flow_fill_ports(flow, ip + IPV4_HEADER, INBOUND);
	return true;
}

void worker_inbound(struct worker *worker, struct batch *batch)
{
	const struct pipeline *pipeline = worker->pipeline;
	const struct view view = {pipeline, shared_acquire(pipeline->tables.policy),
				  shared_acquire(pipeline->tables.routes)};

	worker_prefetch(worker, batch);
	for (unsigned i = 0, count = batch->count; i < count; i++)
		if (batch->packets[i].flags & PACKET_IN_UDP)
			note_sighting(&batch->packets[i], &batch->sightings[i]);
	ipsec_unprotect(worker->transformer, batch->packets, batch->count);
	for (unsigned i = 0, count = batch->count; i < count; i++) {
		struct ipsec_packet *packet = &batch->packets[i];
		struct metadata *meta = &batch->metadata[i];
		struct flow flow;

		if (RARELY(!packet->sa))
			finish_clear(batch->mbufs[i], packet, meta);
		else if (RARELY(packet->verdict))
			continue;
		else if (!meta->trace && read_plain_ipv4(packet, &flow))
			packet->verdict = deliver(&view, batch->mbufs[i], packet, meta, &flow);
		else
			packet->verdict = deliver_any(&view, batch->mbufs[i], packet, meta);
	}
}
