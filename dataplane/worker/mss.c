/* TCP MSS clamping, so that TCP fits the tunnel even where ICMP is filtered (RFC 4459 3.2). */
#include "dataplane/worker/passes.h"

enum {
	TCP_HEADER = 20,
	TCP_OFFSET = 12,
	TCP_FLAGS_AT = 13,
	TCP_CHECKSUM = 16
};

/* The offset of the option's value in the TCP header, or 0. */
static unsigned find_mss(const uint8_t *tcp, uint32_t length)
{
	unsigned end = (tcp[TCP_OFFSET] >> 4) * 4;

	for (unsigned at = TCP_HEADER; end <= length && at + TCPOLEN_MAXSEG <= end;) {
		if (tcp[at] == TCPOPT_MAXSEG && tcp[at + 1] == TCPOLEN_MAXSEG)
			return at + 2;
		if (tcp[at] == TCPOPT_EOL || (tcp[at] != TCPOPT_NOP && tcp[at + 1] < 2))
			break;
		at += tcp[at] == TCPOPT_NOP ? 1 : tcp[at + 1];
	}
	return 0;
}

void worker_clamp_mss(const struct worker *worker, const struct ipsec_packet *packet)
{
	uint8_t *ip = packet->data;
	struct ip_layout layout;

	if (!shared_load(packet->sa->tunnel->settings.clamp_mss) ||
	    !ip_find_payload(ip, packet->length, &layout) || layout.fragment ||
	    ip[layout.protocol_field] != IPPROTO_TCP ||
	    packet->length - layout.payload < TCP_HEADER)
		return;
	uint8_t *tcp = ip + layout.payload;
	unsigned at =
		tcp[TCP_FLAGS_AT] & TH_SYN ? find_mss(tcp, packet->length - layout.payload) : 0;

	if (!at)
		return;
	struct sa_route route = forward_route_sa(
		worker->plan.ports, shared_acquire(worker->plan.tables->fib), packet->sa);
	uint32_t headers = ip_base_header_length(ip_version(ip)) + TCP_HEADER;
	bool limited = route.outer_mtu < PORT_MTU_UNLIMITED ||
		       shared_load(packet->sa->tunnel->settings.mtu);
	uint16_t old = get16(tcp + at), mss = route.inner_mtu - headers;

	if (!limited || route.inner_mtu <= headers || old <= mss)
		return;
	put16(tcp + at, mss);
	/* At an odd offset the value straddles two of the checksum's words. */
	if (at % 2)
		checksum_replace(tcp + TCP_CHECKSUM, __builtin_bswap16(old),
				 __builtin_bswap16(mss));
	else
		checksum_replace(tcp + TCP_CHECKSUM, old, mss);
}
