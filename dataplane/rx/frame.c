/* The general path's start: from a frame to a checked IP packet, and on as the boundary says. */
#include "dataplane/net/ethernet.h"
#include "dataplane/rx/state.h"

#define VLAN_ID_MASK 0x0fff

/* Leaves the buffer at the frame's payload, with an untagged header before it. */
static enum drop_reason strip_link_header(struct rte_mbuf *mbuf, const struct port *filter,
					  uint16_t *type)
{
	uint8_t *frame = buffer_data(mbuf);
	unsigned header = RTE_ETHER_HDR_LEN, tags = 0, vlan = 0;

	for (;; header += RTE_VLAN_HLEN, tags++) {
		if (mbuf->pkt_len < header)
			return DROP_TRUNCATED;
		if (tags)
			vlan = get16(frame + header - 4) & VLAN_ID_MASK;
		*type = get16(frame + header - 2);
		if (!link_is_vlan_tag(*type))
			break;
	}
	bool group = frame[0] & RTE_ETHER_GROUP_ADDR;

	if (filter && (tags > 1 || vlan != filter->vlan ||
		       (!group && memcmp(frame, filter->mac, RTE_ETHER_ADDR_LEN) != 0)))
		return DROP_NOT_FOR_US;
	memmove(frame + header - RTE_ETHER_HDR_LEN, frame, LINK_MACS);
	buffer_set(mbuf, frame + header, mbuf->pkt_len - header);
	return DROP_NONE;
}

static void take_not_ip(struct rx *rx, struct arrival *arrival, const struct port *port,
			uint16_t type)
{
	arrival->flags |= ARRIVAL_NOT_IP;
	if (type != RTE_ETHER_TYPE_ARP || !port->addressed || arrival->mbuf->pkt_len > port->mtu)
		rx_drop(rx, arrival, DROP_NOT_IP);
	else if (arrival->origin == ORIGIN_TWIN)
		rx_take_packet(rx, arrival);
	else
		slow_path_punt(&rx->slow, arrival,
			       port->role == PORT_WAN ? HOST_NEIGHBOURS : HOST_LAN);
}

void rx_take_frame(struct rx *rx, struct arrival *arrival)
{
	const struct port *port = rx->ports->items[arrival->port];
	bool filtered = port->addressed && arrival->origin == ORIGIN_PORT;
	uint16_t type;

	struct rte_mbuf *whole = buffer_make_whole(rx->slow.buffers, arrival->mbuf);

	if (!whole) {
		rx_drop(rx, arrival, DROP_NO_BUFFER);
		return;
	}
	if (whole != arrival->mbuf) {
		trace_carry(whole, arrival->mbuf);
		rte_pktmbuf_free(arrival->mbuf);
		arrival->mbuf = whole;
	}
	enum drop_reason reason = strip_link_header(arrival->mbuf, filtered ? port : NULL, &type);

	arrival->flags |= ARRIVAL_FRAMED;
	if (reason)
		rx_drop(rx, arrival, reason);
	else if (type != RTE_ETHER_TYPE_IPV4 && type != RTE_ETHER_TYPE_IPV6)
		take_not_ip(rx, arrival, port, type);
	else if (arrival->mbuf->pkt_len &&
		 ip_version(buffer_data(arrival->mbuf)) != (type == RTE_ETHER_TYPE_IPV4 ? 4 : 6))
		rx_drop(rx, arrival, DROP_MALFORMED);
	else
		rx_take_packet(rx, arrival);
}

/* Where ports choose among a route's hops, a fragment that went without them would split a flow. */
static bool waits_for_ports(struct rx *rx, const struct arrival *arrival,
			    const struct parsed *parsed, const struct policy_rule *rule,
			    struct verdict verdict)
{
	const struct flow *flow = &parsed->flow;
	const struct fib *fib = rx->tables.fib;

	if (!parsed->layout.later_fragment)
		hold_queue_hurry(&rx->held, AWAITS_FIRST_FRAGMENT, rx->slow.now);
	if (flow->ports < FLOW_PORTS_HIDDEN || rule->action == POLICY_PROTECT ||
	    (verdict.to != ZONE_CLEAR && verdict.to != ZONE_TUNNEL))
		return false;
	const struct next_hop *hop =
		verdict.to == ZONE_CLEAR
			? verdict.hop
			: forward_flow_hop(rx->ports, fib, PORT_WAN, flow, OUTBOUND);

	return fib_hashed_ports(fib, hop, flow->version) &&
	       rx_hold(rx, arrival, AWAITS_FIRST_FRAGMENT);
}

static void dispatch(struct rx *rx, struct arrival *arrival, struct parsed *parsed)
{
	const struct policy_rule *rule;
	struct verdict verdict = boundary_judge(&rx->boundary, arrival, parsed, &rule);

	rx_trace_note(rx, arrival->mbuf, OUTBOUND, NULL, rule,
		      verdict.to == ZONE_TUNNEL ? verdict.tunnel : NULL);
	if (RARELY(parsed->layout.fragment) && waits_for_ports(rx, arrival, parsed, rule, verdict))
		return;
	if (verdict.skips_qos)
		arrival->flags |= ARRIVAL_SCHEDULED;
	switch (verdict.to) {
	case ZONE_TUNNEL:
		rx_protect(rx, arrival, parsed, verdict.tunnel);
		break;
	case ZONE_CLEAR:
		rx_forward_clear(rx, arrival, parsed, verdict.hop);
		break;
	case ZONE_LINK:
		rx_note_nat_peer(rx, parsed);
		rx_send_host_frame(rx, arrival, parsed);
		break;
	case ZONE_LINUX:
		slow_path_punt(&rx->slow, arrival, verdict.allowance);
		break;
	default:
		rx_refuse(rx, arrival, verdict.reason, &parsed->flow, rule->tunnel, 0);
	}
}

void rx_take_routed(struct rx *rx, unsigned port, struct rte_mbuf **packets, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		struct arrival arrival =
			arrival_from(ORIGIN_INTERFACE, port, packets[i], rx->slow.now);

		arrival.tunnel = *buffer_tunnel(packets[i]);
		arrival.flags = ARRIVAL_KEEP_TTL;
		if (RARELY(rx->tables.trace))
			rx_trace_start(rx, &arrival, false);
		rx_take_packet(rx, &arrival);
	}
}

void rx_take_packet(struct rx *rx, struct arrival *arrival)
{
	enum direction direction = rx_direction(rx, arrival);
	struct parsed parsed = {.ip = buffer_data(arrival->mbuf)};
	bool again = arrival->epoch;

	arrival->sa = NULL;
	arrival->epoch = rx->tables.epoch;
	arrival->flags &= ~(ARRIVAL_SEND_FRAME | ARRIVAL_MAY_FRAGMENT | ARRIVAL_IN_UDP);
	if (arrival->flags & ARRIVAL_NOT_IP) {
		arrival->flags |= ARRIVAL_SCHEDULED;
		rx_send_host_frame(rx, arrival, &parsed);
		return;
	}
	enum drop_reason reason = ip_check(parsed.ip, arrival->mbuf->pkt_len, &parsed.length);

	if (!reason &&
	    !ip_read_flow(parsed.ip, parsed.length, direction, &parsed.flow, &parsed.layout))
		reason = DROP_MALFORMED;
	if (reason) {
		rx_drop(rx, arrival, reason);
		return;
	}
	/* The IP length counts, not the frame's, which may have padding or an FCS. */
	buffer_set(arrival->mbuf, parsed.ip, parsed.length);
	rx_trace_note(rx, arrival->mbuf, direction, &parsed.flow, NULL, NULL);
	if (parsed.layout.fragment)
		fragment_ports_share(&rx->lanes[direction].fragment_ports, &parsed,
				     (arrival->tunnel * 8 + arrival->origin) * PORTS_MAX +
					     arrival->port,
				     again, rx->slow.now);
	if (arrival->origin == ORIGIN_TWIN)
		rx_choose_side(rx, arrival, &parsed.flow);
	if (direction == OUTBOUND || !rx_take_ipsec(rx, arrival, &parsed))
		dispatch(rx, arrival, &parsed);
}
