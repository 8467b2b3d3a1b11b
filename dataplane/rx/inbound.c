/* ESP and AH from the WAN (RFC 4301 5.2), and what comes with them. */
#include "dataplane/net/icmp.h"
#include "dataplane/rx/state.h"

#define NAT_KEEPALIVE 0xff
#define NON_ESP_MARKER 4
#define AH_SPI_OFFSET 4

static bool is_ipsec(uint8_t protocol)
{
	return protocol == IPPROTO_ESP || protocol == IPPROTO_AH;
}

static unsigned spi_offset(uint8_t protocol)
{
	return protocol == IPPROTO_UDP ? UDP_HEADER : protocol == IPPROTO_AH ? AH_SPI_OFFSET : 0;
}

/* Of a packet that is long enough. */
static uint32_t spi_of(const struct parsed *parsed)
{
	return get32(parsed->ip + parsed->layout.payload + spi_offset(parsed->flow.protocol));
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
	struct sa *sa =
		sa_index_find(rx->tables.sas, spi_of(parsed), ah, flow->version, flow->local);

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
	unsigned offset = spi_offset(protocol);

	if ((protocol != IPPROTO_UDP && !is_ipsec(protocol)) || quoted.payload_length < offset + 4)
		return;
	slow_path_raise(&rx->slow, &(struct dataplane_event){
					   .kind = EVENT_PATH_MTU,
					   .spi = get32(quoted.payload + offset),
					   .mtu = icmp_reported_mtu(version, icmp),
					   .address = {quoted.flow.remote, version},
				   });
}

static unsigned nat_peer_bit(const struct flow *flow)
{
	return (flow->remote.words[0] ^ flow->remote.words[1]) * 0x9e3779b97f4a7c15 >> 52;
}

/* Linux sends no ESP of its own, so this is a LAN host's, translated to the gateway's address. */
void rx_note_nat_peer(struct rx *rx, const struct parsed *parsed)
{
	const struct flow *flow = &parsed->flow;

	if (!parsed->layout.later_fragment &&
	    (is_ipsec(flow->protocol) ||
	     (listeners_find(rx->tables.listeners, flow) == LISTENING_UDP && judge_udp(parsed))))
		rx->nat_peers[nat_peer_bit(flow) / 64] |= 1ull << nat_peer_bit(flow) % 64;
}

static bool may_be_for_a_lan_host(const struct rx *rx, const struct flow *flow)
{
	const struct policy *policy = rx->tables.policy;

	return policy->rules[policy->count].action == POLICY_HOST &&
	       rx->nat_peers[nat_peer_bit(flow) / 64] >> nat_peer_bit(flow) % 64 & 1;
}

/* Other gateways' IPsec passes only where the policy lets it. */
static bool is_our_ipsec(const struct rx *rx, const struct flow *flow, enum listening listening)
{
	if (!is_ipsec(flow->protocol) && flow->ports != FLOW_PROTOCOL_HIDDEN)
		return false;
	enum policy_action action = policy_lookup(rx->tables.policy, flow)->action;

	return listening || action == POLICY_PROTECT || action == POLICY_DISCARD;
}

static bool is_for_linux(const struct rx *rx, const struct arrival *arrival,
			 const struct flow *flow)
{
	return rx->ports->items[arrival->port]->addressed &&
	       (!address_is_routable(flow->local, flow->version) ||
		forward_next_hop(rx->ports, rx->tables.fib, PORT_LAN, flow->version, flow->remote,
				 flow->local)
				->kind == HOP_HOST);
}

bool rx_take_ipsec(struct rx *rx, struct arrival *arrival, const struct parsed *parsed)
{
	if (to_sa(rx, arrival, parsed))
		return true;
	const struct flow *flow = &parsed->flow;
	const uint8_t *icmp = icmp_message(parsed->ip, parsed->length, parsed->layout);
	enum listening listening = listeners_find(rx->tables.listeners, flow);
	bool is_ours = is_our_ipsec(rx, flow, listening);
	/* RFC 8200 4.5: only the first fragment's next header counts. */
	bool may_be_our_tail = listening && flow->version == 6 && parsed->layout.later_fragment &&
			       (policy_lookup(rx->tables.policy, flow)->action != POLICY_BYPASS ||
				rx_awaits(rx, arrival, parsed));

	if (parsed->layout.fragment) {
		if (!is_ours && !may_be_our_tail && listening != LISTENING_UDP &&
		    !is_for_linux(rx, arrival, flow))
			return false;
		rx_reassemble(rx, arrival, parsed);
		return true;
	}
	enum drop_reason reason = listening == LISTENING_UDP ? judge_udp(parsed) : DROP_NONE;

	if (is_ours)
		reason = parsed->length - parsed->layout.payload < ESP_HEADER ? DROP_MALFORMED
									      : DROP_UNKNOWN_SPI;
	if (listening && icmp && icmp_reported_mtu(flow->version, icmp))
		report_path_mtu(rx, parsed, icmp);
	if (!reason || may_be_for_a_lan_host(rx, flow))
		return false;
	if (reason == DROP_UNKNOWN_SPI && listening)
		slow_path_raise(&rx->slow,
				&(struct dataplane_event){EVENT_UNKNOWN_SPI, .flow = *flow});
	rx_refuse(rx, arrival, reason, flow, NULL, reason == DROP_UNKNOWN_SPI ? spi_of(parsed) : 0);
	return true;
}
