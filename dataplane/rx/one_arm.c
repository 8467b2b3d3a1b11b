/* A port with role: both. A packet's side is the one that its host is routed to. */
#include "dataplane/rx/state.h"

static bool is_routed_to(const struct rx *rx, unsigned half, unsigned version, union ip_bits other,
			 union ip_bits host)
{
	const struct next_hop *hop =
		forward_next_hop(rx->ports, rx->tables.fib, PORT_LAN, version, other, host);

	return hop_is_port(hop) && hop->port == half;
}

/* A peer may lie within local_ts. */
static bool is_our_ipsec(const struct rx *rx, const struct rte_mbuf *frame, unsigned header)
{
	const uint8_t *ip = buffer_data(frame) + header;
	struct ip_layout layout;
	struct flow flow;
	uint32_t length;

	if (ip_check(ip, frame->pkt_len - header, &length))
		return false;
	length = RTE_MIN(length, frame->data_len - header); /* a jumbo frame may be a chain */
	if (!ip_read_flow(ip, length, INBOUND, &flow, &layout))
		return false;
	enum listening listening = listeners_find(rx->tables.listeners, &flow);
	unsigned spi = layout.payload + UDP_HEADER;

	if (flow.protocol == IPPROTO_ESP || flow.protocol == IPPROTO_AH)
		return listening;
	return listening == LISTENING_UDP && (length < spi + sizeof(uint32_t) || get32(ip + spi));
}

static bool is_from_lan(const struct rx *rx, const struct port *port, const struct rte_mbuf *frame)
{
	unsigned header = link_ethernet_length(port->vlan);
	const uint8_t *ip = buffer_data(frame) + header;

	if (frame->data_len < header + IPV4_HEADER)
		return false;
	unsigned version = get16(ip - 2) == RTE_ETHER_TYPE_IPV6 ? 6 : 4;

	if (get16(ip - 2) != link_type_of(version) ||
	    frame->data_len < header + ip_base_header_length(version))
		return false;
	union ip_bits source = ip_source(ip, version), destination = ip_destination(ip, version);

	return is_routed_to(rx, port->lan_half, version, destination, source) &&
	       !(fib_lookup(rx->tables.fib, version, source, destination)->kind == HOP_HOST &&
		 is_our_ipsec(rx, frame, header));
}

void rx_take_both_sides(struct rx *rx, unsigned index, struct rte_mbuf **frames,
			const uint64_t *times, unsigned count)
{
	const struct port *port = rx->ports->items[index];
	struct rte_mbuf *from_lan[BATCH_MAX];
	unsigned lan = 0, wan = 0;

	for (unsigned i = 0; i < count; i++)
		*(is_from_lan(rx, port, frames[i]) ? &from_lan[lan++] : &frames[wan++]) = frames[i];
	if (wan)
		rx_take_burst(rx, index, frames, times, wan);
	if (lan)
		rx_take_burst(rx, port->lan_half, from_lan, times, lan);
}

void rx_choose_side(const struct rx *rx, struct arrival *arrival, const struct flow *flow)
{
	unsigned whole = rx->ports->wholes[arrival->port], half = rx->ports->items[whole]->lan_half;

	if (half)
		arrival->port = is_routed_to(rx, half, flow->version, flow->local, flow->remote)
					? half
					: whole;
}
