/* The outbound policy (RFC 4301 5.1), for packets from the LAN, the host and other tunnels. */
#include "dataplane/net/icmp.h"
#include "dataplane/rx/state.h"

static const struct next_hop *hop_towards(const struct rx *rx, enum port_role side,
					  const struct flow *flow)
{
	return pipeline_next_hop(rx->pipeline, rx->tables.routes, side, flow->version, flow->local,
				 flow->remote);
}

static const struct policy_rule *look_up(struct rx *rx, const struct arrival *arrival,
					 const struct flow *flow)
{
	const struct policy_rule *rule = policy_lookup(rx->tables.policy, flow);

	rx_trace_note(rx, arrival, flow, rule, NULL);
	return rule;
}

/*
 * RFC 4301 6.2: an ICMP error that no rule covers goes back through the tunnel of the packet that
 * it quotes. Takes the packet only if it is such an error.
 */
static bool protect_error(struct rx *rx, struct arrival *arrival, const struct reading *reading,
			  const struct policy_rule *own_rule)
{
	const uint8_t *icmp = icmp_message(reading->ip, reading->length, reading->layout);
	struct quotation quoted;

	if (!icmp || !policy_is_default(rx->tables.policy, own_rule) ||
	    !icmp_read_quotation(reading->flow.version, icmp, reading->ip + reading->length,
				 &quoted) ||
	    !ip_bits_equal(quoted.flow.local, reading->flow.remote))
		return false;
	struct reading as_reply = *reading;

	as_reply.flow = flow_mirror(&quoted.flow);
	const struct policy_rule *rule = policy_lookup(rx->tables.policy, &as_reply.flow);

	if (rule->action != POLICY_PROTECT)
		return false;
	rx_trace_note(rx, arrival, &reading->flow, rule, NULL);
	rx_protect(rx, arrival, &as_reply, rule->tunnel);
	return true;
}

static void into_named_tunnel(struct rx *rx, struct arrival *arrival, const struct reading *reading)
{
	struct tunnel *tunnel = pipeline_find_tunnel(rx->pipeline, arrival->tunnel);
	const struct policy_rule *rule = look_up(rx, arrival, &reading->flow);

	if (arrival->origin == ORIGIN_INTERFACE && rule->action == POLICY_DISCARD &&
	    !policy_is_default(rx->tables.policy, rule))
		rx_drop(rx, arrival, DROP_POLICY_DISCARD);
	else if (!tunnel)
		rx_drop(rx, arrival, DROP_NO_SA);
	else
		rx_protect(rx, arrival, reading, tunnel);
}

/* An ICMP error quotes a packet from the LAN, so it must not take a route out to the WAN. */
static void reply_in_clear(struct rx *rx, struct arrival *arrival, const struct reading *reading)
{
	const struct port *port = rx->pipeline->ports[arrival->port];
	const struct next_hop *hop = port->addressed || port->role == PORT_WAN
					     ? hop_towards(rx, port->role, &reading->flow)
					     : &rx->pipeline->port_hops[arrival->port];

	arrival->flags |= ARRIVAL_SCHEDULED;
	if (hop_is_port(hop) && rx->pipeline->ports[hop->port]->role == port->role)
		rx_forward_clear(rx, arrival, reading, hop);
	else
		rx_drop(rx, arrival, DROP_NO_ROUTE);
}

static bool comes_from_gateway(const struct rx *rx, const struct flow *flow)
{
	struct flow back = flow_mirror(flow);

	return hop_towards(rx, PORT_LAN, &back)->kind == HOP_HOST;
}

/* Linux sends a datagram's fragments together and in order, so the first vouches for the rest. */
static bool is_own_ike(struct rx *rx, const struct reading *reading)
{
	bool ike = is_ike(rx, &reading->flow);

	if (!reading->layout.fragment)
		return ike;
	struct datagram_key key = datagram_key(reading->ip, 0);
	bool same = datagram_key_equal(&key, &rx->fragmented_ike);

	if (reading->layout.later_fragment)
		return same;
	/* Ids come round again, so another datagram's first fragment ends the favour. */
	if (ike)
		rx->fragmented_ike = key;
	else if (same)
		rx->fragmented_ike.version = 0;
	return ike;
}

static void send_for_host(struct rx *rx, struct arrival *arrival, const struct reading *reading)
{
	if (arrival->origin == ORIGIN_TWIN)
		rx_send_host_frame(rx, arrival, &reading->flow);
	else
		rx_forward_clear(rx, arrival, reading, hop_towards(rx, PORT_WAN, &reading->flow));
}

static void from_host(struct rx *rx, struct arrival *arrival, const struct reading *reading)
{
	const struct flow *flow = &reading->flow;
	const uint8_t *icmp = icmp_message(reading->ip, reading->length, reading->layout);

	if (is_own_ike(rx, reading) || (icmp && icmp_is_link_control(flow->version, icmp))) {
		arrival->flags |= ARRIVAL_SCHEDULED;
		send_for_host(rx, arrival, reading);
		return;
	}
	const struct policy_rule *rule = look_up(rx, arrival, flow);

	if (protect_error(rx, arrival, reading, rule))
		return;
	if (rule->action == POLICY_PROTECT)
		rx_protect(rx, arrival, reading, rule->tunnel);
	else if (host_is_allowed(rx, rule, flow) ||
		 (icmp && icmp_is_error(flow->version, icmp) && comes_from_gateway(rx, flow)))
		send_for_host(rx, arrival, reading);
	else
		rx_drop(rx, arrival, discard_reason(rx->tables.policy, rule));
}

static void in_transit(struct rx *rx, struct arrival *arrival, const struct reading *reading,
		       const struct next_hop *hop)
{
	const struct policy_rule *rule = look_up(rx, arrival, &reading->flow);
	struct tunnel *tunnel = rx_choose_tunnel(rx, rule, hop);
	bool decrypted = arrival->origin == ORIGIN_DECRYPTED;

	if (!tunnel && protect_error(rx, arrival, reading, rule))
		return;
	if (tunnel)
		rx_protect(rx, arrival, reading, tunnel);
	else if (rule->action == POLICY_BYPASS)
		rx_forward_clear(rx, arrival, reading, hop);
	else if (rule->action == POLICY_HOST && hop->kind != HOP_TUNNEL &&
		 rx->pipeline->ports[arrival->port]->addressed)
		slow_path_punt(&rx->slow, arrival, decrypted ? HOST_DECRYPTED : HOST_LAN);
	else if (decrypted && hop->kind == HOP_NONE)
		rx_drop(rx, arrival, DROP_NO_ROUTE);
	else
		rx_drop(rx, arrival, discard_reason(rx->tables.policy, rule));
}

static void from_port_or_tunnel(struct rx *rx, struct arrival *arrival,
				const struct reading *reading)
{
	const struct flow *flow = &reading->flow;
	const struct next_hop *hop = hop_towards(rx, PORT_WAN, flow);

	if (arrival->origin == ORIGIN_PORT && rx->pipeline->ports[arrival->port]->addressed) {
		if (hop->kind == HOP_HOST || !address_is_routable(flow->remote, flow->version)) {
			slow_path_punt(&rx->slow, arrival, HOST_LAN);
			return;
		}
		if (!may_be_forwarded(arrival, reading)) {
			rx_drop(rx, arrival, DROP_NOT_FOR_US);
			return;
		}
	}
	in_transit(rx, arrival, reading, hop);
}

void rx_outbound(struct rx *rx, struct arrival *arrival, const struct reading *reading)
{
	if (arrival->origin == ORIGIN_PORT || arrival->origin == ORIGIN_DECRYPTED)
		from_port_or_tunnel(rx, arrival, reading);
	else if (arrival->tunnel != NO_TUNNEL)
		into_named_tunnel(rx, arrival, reading);
	else if (arrival->origin == ORIGIN_REPLY)
		reply_in_clear(rx, arrival, reading);
	else if (rx->pipeline->ports[arrival->port]->role == PORT_WAN)
		from_host(rx, arrival, reading);
	else
		rx_send_host_frame(rx, arrival, &reading->flow);
}
