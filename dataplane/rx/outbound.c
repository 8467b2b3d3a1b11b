/* The outbound policy (RFC 4301 5.1), for packets from the LAN, the host and other tunnels. */
#include "dataplane/net/icmp.h"
#include "dataplane/rx/state.h"

static const struct next_hop *hop_towards(const struct rx *rx, enum port_role side,
					  const struct flow *flow)
{
	return forward_next_hop(rx->ports, rx->tables.fib, side, flow->version, flow->local,
				flow->remote);
}

static const struct policy_rule *look_up(struct rx *rx, const struct arrival *arrival,
					 const struct flow *flow)
{
	const struct policy_rule *rule = policy_lookup(rx->tables.policy, flow);

	rx_trace_note(rx, arrival->mbuf, OUTBOUND, flow, rule, NULL);
	return rule;
}

/*
 * RFC 4301 6.2: an ICMP error that no rule covers goes back through the tunnel of the packet that
 * it quotes. Takes the packet only if it is such an error.
 */
static bool protect_error(struct rx *rx, struct arrival *arrival, const struct parsed *parsed,
			  const struct policy_rule *own_rule)
{
	const uint8_t *icmp = icmp_message(parsed->ip, parsed->length, parsed->layout);
	struct quotation quoted;

	if (!icmp || !policy_is_default(rx->tables.policy, own_rule) ||
	    !icmp_read_quotation(parsed->flow.version, icmp, parsed->ip + parsed->length,
				 &quoted) ||
	    !ip_bits_equal(quoted.flow.local, parsed->flow.remote))
		return false;
	struct parsed as_reply = *parsed;

	as_reply.flow = flow_mirror(&quoted.flow);
	const struct policy_rule *rule = policy_lookup(rx->tables.policy, &as_reply.flow);

	if (rule->action != POLICY_PROTECT)
		return false;
	rx_trace_note(rx, arrival->mbuf, OUTBOUND, &parsed->flow, rule, NULL);
	rx_protect(rx, arrival, &as_reply, rule->tunnel);
	return true;
}

static void into_named_tunnel(struct rx *rx, struct arrival *arrival, const struct parsed *parsed)
{
	struct tunnel *tunnel = tables_find_tunnel(&rx->tables, arrival->tunnel);
	const struct policy_rule *rule = look_up(rx, arrival, &parsed->flow);

	if (arrival->origin == ORIGIN_INTERFACE && rule->action == POLICY_DISCARD &&
	    !policy_is_default(rx->tables.policy, rule))
		rx_drop(rx, arrival, DROP_POLICY_DISCARD);
	else if (!tunnel)
		rx_drop(rx, arrival, DROP_NO_SA);
	else
		rx_protect(rx, arrival, parsed, tunnel);
}

/* An ICMP error quotes a packet from the LAN, so it must not take a route out to the WAN. */
static void reply_in_clear(struct rx *rx, struct arrival *arrival, const struct parsed *parsed)
{
	const struct port *port = rx->ports->items[arrival->port];
	const struct next_hop *hop = port->addressed || port->role == PORT_WAN
					     ? hop_towards(rx, port->role, &parsed->flow)
					     : &rx->ports->port_hops[arrival->port];

	arrival->flags |= ARRIVAL_SCHEDULED;
	if (hop_faces(rx->ports, hop, port->role))
		rx_forward_clear(rx, arrival, parsed, hop);
	else
		rx_drop(rx, arrival, DROP_NO_ROUTE);
}

static bool comes_from_gateway(const struct rx *rx, const struct flow *flow)
{
	struct flow back = flow_mirror(flow);

	return hop_towards(rx, PORT_LAN, &back)->kind == HOP_HOST;
}

/* Linux sends a datagram's fragments together and in order, so the first vouches for the rest. */
static bool is_own_ike(struct rx *rx, const struct parsed *parsed)
{
	bool ike = is_ike(rx, &parsed->flow);

	if (!parsed->layout.fragment)
		return ike;
	struct datagram_key key = datagram_key(parsed->ip, 0);
	bool same = datagram_key_equal(&key, &rx->fragmented_ike);

	if (parsed->layout.later_fragment)
		return same;
	/* Ids come round again, so another datagram's first fragment ends the favour. */
	if (ike)
		rx->fragmented_ike = key;
	else if (same)
		rx->fragmented_ike.version = 0;
	return ike;
}

static void send_for_host(struct rx *rx, struct arrival *arrival, const struct parsed *parsed)
{
	if (arrival->origin == ORIGIN_TWIN)
		rx_send_host_frame(rx, arrival, parsed);
	else
		rx_forward_clear(rx, arrival, parsed, hop_towards(rx, PORT_WAN, &parsed->flow));
}

static void from_host(struct rx *rx, struct arrival *arrival, const struct parsed *parsed)
{
	const struct flow *flow = &parsed->flow;
	const uint8_t *icmp = icmp_message(parsed->ip, parsed->length, parsed->layout);

	if (is_own_ike(rx, parsed) || (icmp && icmp_is_link_control(flow->version, icmp))) {
		arrival->flags |= ARRIVAL_SCHEDULED;
		send_for_host(rx, arrival, parsed);
		return;
	}
	const struct policy_rule *rule = look_up(rx, arrival, flow);

	if (protect_error(rx, arrival, parsed, rule))
		return;
	if (rule->action == POLICY_PROTECT)
		rx_protect(rx, arrival, parsed, rule->tunnel);
	else if (host_is_allowed(rx, rule, flow) ||
		 (icmp && icmp_is_error(flow->version, icmp) && comes_from_gateway(rx, flow)))
		send_for_host(rx, arrival, parsed);
	else
		rx_drop(rx, arrival, discard_reason(rx->tables.policy, rule));
}

static void in_transit(struct rx *rx, struct arrival *arrival, const struct parsed *parsed,
		       const struct next_hop *hop)
{
	const struct policy_rule *rule = look_up(rx, arrival, &parsed->flow);
	struct tunnel *tunnel = rx_choose_tunnel(rx, rule, hop);
	bool decrypted = arrival->origin == ORIGIN_DECRYPTED;

	if (!tunnel && protect_error(rx, arrival, parsed, rule))
		return;
	if (tunnel)
		rx_protect(rx, arrival, parsed, tunnel);
	else if (rule->action == POLICY_BYPASS)
		rx_forward_clear(rx, arrival, parsed, hop);
	else if (rule->action == POLICY_HOST && hop->kind != HOP_TUNNEL &&
		 rx->ports->items[arrival->port]->addressed)
		slow_path_punt(&rx->slow, arrival, decrypted ? HOST_DECRYPTED : HOST_LAN);
	else if (decrypted && hop->kind == HOP_NONE)
		rx_drop(rx, arrival, DROP_NO_ROUTE);
	else
		rx_drop(rx, arrival, discard_reason(rx->tables.policy, rule));
}

static void from_port_or_tunnel(struct rx *rx, struct arrival *arrival, const struct parsed *parsed)
{
	const struct flow *flow = &parsed->flow;
	const struct next_hop *hop = hop_towards(rx, PORT_WAN, flow);

	if (arrival->origin == ORIGIN_PORT && rx->ports->items[arrival->port]->addressed) {
		if (hop->kind == HOP_HOST || !address_is_routable(flow->remote, flow->version)) {
			slow_path_punt(&rx->slow, arrival, HOST_LAN);
			return;
		}
		if (!may_be_forwarded(arrival, parsed)) {
			rx_drop(rx, arrival, DROP_NOT_FOR_US);
			return;
		}
	}
	in_transit(rx, arrival, parsed, hop);
}

void rx_outbound(struct rx *rx, struct arrival *arrival, const struct parsed *parsed)
{
	if (arrival->origin == ORIGIN_PORT || arrival->origin == ORIGIN_DECRYPTED)
		from_port_or_tunnel(rx, arrival, parsed);
	else if (arrival->tunnel != NO_TUNNEL)
		into_named_tunnel(rx, arrival, parsed);
	else if (arrival->origin == ORIGIN_REPLY)
		reply_in_clear(rx, arrival, parsed);
	else if (rx->ports->items[arrival->port]->role == PORT_WAN)
		from_host(rx, arrival, parsed);
	else
		rx_send_host_frame(rx, arrival, parsed);
}
