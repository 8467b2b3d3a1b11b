/* Packets from the WAN (RFC 4301 5.2): to their SA, to the host, or through the policy. */
#include "dataplane/net/icmp.h"
#include "dataplane/rx/state.h"

#define NAT_KEEPALIVE 0xff
#define NON_ESP_MARKER 4
#define AH_SPI_OFFSET 4

static bool is_ipsec(uint8_t protocol)
{
	return protocol == IPPROTO_ESP || protocol == IPPROTO_AH;
}

/* Takes the packet only if an SA does. */
static bool to_sa(struct rx *rx, struct arrival *arrival, const struct parsed *parsed)
{
	const struct flow *flow = &parsed->flow;
	bool ah = flow->protocol == IPPROTO_AH, in_udp = flow->protocol == IPPROTO_UDP;
	unsigned offset = parsed->layout.payload + (in_udp ? UDP_HEADER : 0);

	if (parsed->layout.fragment || !(in_udp || is_ipsec(flow->protocol)) ||
	    parsed->length < offset + ESP_HEADER)
		return false;
	uint32_t spi = get32(parsed->ip + offset + (ah ? AH_SPI_OFFSET : 0));
	struct sa *sa = sa_index_find(rx->tables.sas, spi, ah, flow->version, flow->local);

	if (!sa || (in_udp && !rx_sa_takes_udp(rx, sa, flow)))
		return false;
	arrival->sa = sa;
	arrival->hop = NULL;
	arrival->offset = offset;
	arrival->flags |= in_udp ? ARRIVAL_IN_UDP : 0;
	rx_commit(rx, &rx->lanes[INBOUND], arrival);
	return true;
}

/* RFC 3948 2: what else comes to the port of ESP in UDP. DROP_NONE for IKE. */
static enum drop_reason judge_udp(const struct parsed *parsed)
{
	const uint8_t *data = parsed->ip + parsed->layout.payload + UDP_HEADER;
	int length = (int)parsed->length - parsed->layout.payload - UDP_HEADER;

	if (length == 1 && data[0] == NAT_KEEPALIVE)
		return DROP_KEEPALIVE;
	if (length >= NON_ESP_MARKER && !get32(data))
		return DROP_NONE;
	return length < ESP_HEADER ? DROP_MALFORMED : DROP_UNKNOWN_SPI;
}

/* RFC 4301 8.2.1. The control thread judges it, as anyone can send one. */
static void report_path_mtu(struct rx *rx, const struct parsed *parsed, const uint8_t *icmp)
{
	unsigned version = parsed->flow.version;
	struct quotation quoted;

	if (!icmp_read_quotation(version, icmp, parsed->ip + parsed->length, &quoted))
		return;
	uint8_t protocol = quoted.flow.protocol;
	unsigned offset = protocol == IPPROTO_UDP  ? UDP_HEADER
			  : protocol == IPPROTO_AH ? AH_SPI_OFFSET
						   : 0;

	if ((protocol != IPPROTO_UDP && !is_ipsec(protocol)) || quoted.payload_length < offset + 4)
		return;
	slow_path_raise(&rx->slow, &(struct dataplane_event){
					   .kind = EVENT_PATH_MTU,
					   .spi = get32(quoted.payload + offset),
					   .mtu = icmp_reported_mtu(version, icmp),
					   .address = {quoted.flow.remote, version},
				   });
}

static enum drop_reason refusal(const struct rx *rx, const struct policy_rule *rule)
{
	return rule->action == POLICY_PROTECT ? DROP_UNPROTECTED
					      : discard_reason(rx->tables.policy, rule);
}

static void to_gateway(struct rx *rx, struct arrival *arrival, const struct parsed *parsed,
		       const struct policy_rule *rule, const uint8_t *icmp)
{
	const struct flow *flow = &parsed->flow;
	bool link_control = icmp && icmp_is_link_control(flow->version, icmp);

	if (is_ike(rx, flow))
		slow_path_punt(&rx->slow, arrival, HOST_IKE);
	/* RFC 6980 5. Linux could no longer tell that it came in fragments. */
	else if (link_control && arrival->flags & ARRIVAL_REASSEMBLED)
		rx_drop(rx, arrival, DROP_MALFORMED);
	else if (link_control)
		slow_path_punt(&rx->slow, arrival, HOST_NEIGHBOURS);
	else if ((icmp && icmp_reported_mtu(flow->version, icmp)) ||
		 host_is_allowed(rx, rule, flow))
		slow_path_punt(&rx->slow, arrival, HOST_WAN);
	else
		rx_drop(rx, arrival, refusal(rx, rule));
}

/* Cleartext from an address that is routed into a tunnel should have come out of one. */
static bool belongs_in_a_tunnel(const struct rx *rx, const struct flow *flow)
{
	return rx->tables.fib &&
	       fib_lookup(rx->tables.fib, flow->version, flow->local, flow->remote)->kind ==
		       HOP_TUNNEL;
}

static void in_transit(struct rx *rx, struct arrival *arrival, const struct parsed *parsed,
		       const struct policy_rule *rule, const struct next_hop *hop)
{
	bool addressed = rx->ports->items[arrival->port]->addressed;

	if (addressed && !may_be_forwarded(arrival, parsed))
		rx_drop(rx, arrival, DROP_NOT_FOR_US);
	else if (belongs_in_a_tunnel(rx, &parsed->flow))
		rx_drop(rx, arrival, DROP_UNPROTECTED);
	else if (rule->action == POLICY_BYPASS)
		rx_forward_clear(rx, arrival, parsed, hop);
	else if (rule->action == POLICY_HOST && addressed)
		slow_path_punt(&rx->slow, arrival, HOST_WAN);
	else
		rx_drop(rx, arrival, refusal(rx, rule));
}

void rx_inbound(struct rx *rx, struct arrival *arrival, const struct parsed *parsed)
{
	if (to_sa(rx, arrival, parsed))
		return;
	const struct flow *flow = &parsed->flow;
	const struct policy_rule *rule = policy_lookup(rx->tables.policy, flow);
	const struct next_hop *hop = forward_next_hop(rx->ports, rx->tables.fib, PORT_LAN,
						      flow->version, flow->remote, flow->local);
	const uint8_t *icmp = icmp_message(parsed->ip, parsed->length, parsed->layout);
	enum listening listening = listeners_find(rx->tables.listeners, flow);
	bool for_host = rx->ports->items[arrival->port]->addressed &&
			(hop->kind == HOP_HOST || !address_is_routable(flow->local, flow->version));
	/* Other gateways' IPsec passes only where the policy lets it. */
	bool our_ipsec =
		(is_ipsec(flow->protocol) || flow->ports == FLOW_PROTOCOL_HIDDEN) &&
		(listening || rule->action == POLICY_PROTECT || rule->action == POLICY_DISCARD);
	/* RFC 8200 4.5: only the first fragment's next header counts. */
	bool may_be_our_tail = listening && flow->version == 6 && parsed->layout.later_fragment &&
			       (rule->action != POLICY_BYPASS || rx_awaits(rx, arrival, parsed));

	if (parsed->layout.fragment &&
	    (for_host || our_ipsec || may_be_our_tail || listening == LISTENING_UDP)) {
		rx_reassemble(rx, arrival, parsed);
		return;
	}
	enum drop_reason reason = listening == LISTENING_UDP ? judge_udp(parsed) : DROP_NONE;

	if (our_ipsec)
		reason = parsed->length - parsed->layout.payload < ESP_HEADER ? DROP_MALFORMED
									      : DROP_UNKNOWN_SPI;
	if (reason) {
		rx_drop(rx, arrival, reason);
		return;
	}
	rx_trace_note(rx, arrival->mbuf, INBOUND, flow, rule, NULL);
	if (listening && icmp && icmp_reported_mtu(flow->version, icmp))
		report_path_mtu(rx, parsed, icmp);
	if (for_host)
		to_gateway(rx, arrival, parsed, rule, icmp);
	else
		in_transit(rx, arrival, parsed, rule, hop);
}
