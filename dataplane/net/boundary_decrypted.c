/* The part of the boundary that says what a tunnel may bring. */
#include "dataplane/net/boundary.h"

/* Of two that have a source, the one with the longer prefix wins, and equals are backups. */
bool boundary_tunnel_may_bring(const struct boundary *boundary, const struct tunnel *tunnel,
			       struct flow flow, const struct next_hop *back)
{
	const struct tables *tables = boundary->tables;
	const struct policy_rule *first = policy_first_claim(tables->policy, &flow, NULL);
	const struct policy_rule *own = !first || first->tunnel == tunnel
						? first
						: policy_first_claim(tables->policy, &flow, tunnel);
	int mine = own ? own->selector.remote_length : 0;
	int others = first && first != own ? first->selector.remote_length : 0;

	if (!back)
		return mine >= others;
	if (back->kind == HOP_HOST)
		return flow.version == 6 && !address_is_routable(flow.remote, 6);
	if (back->elsewhere || hop_faces(boundary->ports, back, PORT_LAN))
		return mine >= RTE_MAX(others, back->prefix_length);
	if (back->kind != HOP_TUNNEL || (own && own->action == POLICY_PROTECT))
		return mine >= others;
	const struct tunnel *routed = tables_find_tunnel(tables, back->tunnel);

	/* A standby stands in for routed tunnels, and not for one that the policy names. */
	if (routed == tunnel ||
	    ((!others || first->action != POLICY_PROTECT) &&
	     fib_tunnel_is_feasible(tables->fib, flow.version, flow.remote, tunnel->id)))
		return RTE_MAX(mine, back->prefix_length) >= others;
	/* Two routed tunnels that both name a network may both bring it. */
	return mine >= others &&
	       (mine >= back->prefix_length ||
		(own && routed && policy_first_claim(tables->policy, &flow, routed)));
}

/* RFC 4301 6.2: an error may come from any router, but must be about its SA's traffic. */
enum drop_reason boundary_check_icmp(const struct boundary *boundary, const struct sa *sa,
				     const uint8_t *ip, uint32_t length, struct flow flow)
{
	const struct fib *fib = boundary->tables->fib;
	struct quotation quotation;
	struct ip_layout layout;

	if (!ip_find_payload(ip, length, &layout))
		return DROP_MALFORMED;
	const uint8_t *icmp = icmp_message(ip, length, layout);

	if (!icmp || !icmp_is_error(flow.version, icmp))
		return boundary_check_flow(boundary, sa, &flow);
	if (!icmp_read_error(icmp, ip, length, &quotation) ||
	    (fib && fib_lookup(fib, flow.version, flow.local, flow.remote)->kind == HOP_HOST))
		return DROP_SELECTOR_MISMATCH;
	return boundary_check_flow(boundary, sa, &quotation.flow);
}
