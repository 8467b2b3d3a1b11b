#include "dataplane/net/icmp.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#define ICMP4_ERROR_MAX 576 /* RFC 1812 4.3.2.3 */
#define INTERNETWORK_CONTROL 0xc0
#define MLD2_REPORT 143

const uint8_t *icmp_message(const uint8_t *ip, uint32_t length, struct ip_layout layout)
{
	if (ip[layout.protocol_field] != icmp_protocol(ip_version(ip)) || layout.later_fragment ||
	    length - layout.payload < ICMP_HEADER)
		return NULL;
	return ip + layout.payload;
}

bool icmp_is_error(unsigned version, const uint8_t *message)
{
	uint8_t type = message[0];

	if (version == 6)
		return !(type & ICMP6_INFOMSG_MASK);
	return type == ICMP_DEST_UNREACH || type == ICMP_SOURCE_QUENCH || type == ICMP_REDIRECT ||
	       type == ICMP_TIME_EXCEEDED || type == ICMP_PARAMETERPROB;
}

bool icmp_is_link_control(unsigned version, const uint8_t *message)
{
	return version == 6 && ((message[0] >= MLD_LISTENER_QUERY && message[0] <= ND_REDIRECT) ||
				message[0] == MLD2_REPORT);
}

uint32_t icmp_reported_mtu(unsigned version, const uint8_t *message)
{
	if (version == 6)
		return message[0] == ICMP6_PACKET_TOO_BIG ? get32(message + 4) : 0;
	return message[0] == ICMP_DEST_UNREACH && message[1] == ICMP_FRAG_NEEDED
		       ? get16(message + 6)
		       : 0;
}

bool icmp_error_is_allowed(const uint8_t *ip, uint32_t length)
{
	unsigned version = ip_version(ip);
	struct ip_layout layout;

	/* An IPv6 router answers any fragment, as only the source can make it smaller. */
	if (!ip_find_payload(ip, length, &layout) || (version == 4 && layout.later_fragment) ||
	    !ip_is_unicast(ip_source(ip, version), version) ||
	    !ip_is_unicast(ip_destination(ip, version), version))
		return false;
	const uint8_t *message = icmp_message(ip, length, layout);

	return !message || !icmp_is_error(version, message);
}

uint32_t icmp_write_error(uint8_t *error, const uint8_t *ip, uint32_t length,
			  const struct ip_address *source, uint32_t mtu)
{
	unsigned version = ip_version(ip);
	struct ip_address sender = {ip_source(ip, version), version};
	struct ip_address receiver = {ip_destination(ip, version), version};
	unsigned header = ip_start_header(error, source ? source : &receiver, &sender,
					  icmp_protocol(version));
	uint32_t room = (version == 4 ? ICMP4_ERROR_MAX : ICMP_ERROR_MAX) - header - ICMP_HEADER;
	uint32_t size = ICMP_HEADER + (length < room ? length : room);
	uint8_t *message = error + header;

	put32(message, 0);
	put32(message + 4, mtu);
	memcpy(message + ICMP_HEADER, ip, size - ICMP_HEADER);
	if (version == 4) {
		error[1] = INTERNETWORK_CONTROL;
		put16(error + IPV4_FRAGMENT, IPV4_DF); /* so that it needs no id (RFC 6864) */
		message[0] = mtu ? ICMP_DEST_UNREACH : ICMP_TIME_EXCEEDED;
		message[1] = mtu ? ICMP_FRAG_NEEDED : ICMP_EXC_TTL;
		put16(message + 2, ~checksum_add(0, message, size));
	} else {
		message[0] = mtu ? ICMP6_PACKET_TOO_BIG : ICMP6_TIME_EXCEEDED;
		put16(message + 2, ip_payload_checksum(error, IPPROTO_ICMPV6, message, size));
	}
	ip_finish_header(error, header + size);
	return header + size;
}

/* These tell a host how to behave, and only its own link's routers may. */
static bool is_advice(unsigned version, const uint8_t *message)
{
	return version == 4 && (message[0] == ICMP_REDIRECT || message[0] == ICMP_SOURCE_QUENCH);
}

bool icmp_read_quotation(unsigned version, const uint8_t *message, const uint8_t *end,
			 struct quotation *quotation)
{
	const uint8_t *ip = message + ICMP_HEADER;
	uint32_t length = end - ip;
	struct ip_layout layout;

	if (!icmp_is_error(version, message) || is_advice(version, message) ||
	    length < ip_base_header_length(version) || ip_version(ip) != version)
		return false;
	if (version == 4 &&
	    (ipv4_header_length(ip) < IPV4_HEADER || ipv4_header_length(ip) > length))
		return false;
	if (!ip_read_flow(ip, length, OUTBOUND, &quotation->flow, &layout))
		return false;
	quotation->payload = ip + layout.payload;
	quotation->payload_length = layout.later_fragment ? 0 : length - layout.payload;
	return true;
}
