/* Writes and reads ICMP and ICMPv6 errors. */
#pragma once

#include "ipsec/ip.h"

#define ICMP_HEADER 8
#define ICMP_ERROR_MAX IPV6_MIN_MTU

static inline uint8_t icmp_protocol(unsigned version)
{
	return version == 4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;
}

/* RFC 1812 4.3.2.7 and RFC 4443 2.4: none about an error, a later fragment or a group. */
bool icmp_error_is_allowed(const uint8_t *ip, uint32_t length);
/*
 * "Too big" with this mtu, or "time exceeded" if it is 0. With no source, the error comes from
 * the packet's destination. Returns its length.
 */
uint32_t icmp_write_error(uint8_t *error, const uint8_t *ip, uint32_t length,
			  const struct ip_address *source, uint32_t mtu);

/* The ICMP message of the packet's own IP version, or NULL if it holds none. */
const uint8_t *icmp_message(const uint8_t *ip, uint32_t length, struct ip_layout layout);
bool icmp_is_error(unsigned version, const uint8_t *message);
/* Neighbour discovery and multicast listener discovery. */
bool icmp_is_link_control(unsigned version, const uint8_t *message);
/* The MTU that a "too big" reports, or 0 for any other message. */
uint32_t icmp_reported_mtu(unsigned version, const uint8_t *message);

struct quotation {
	struct flow flow; /* as an outbound packet's */
	const uint8_t *payload;
	uint32_t payload_length;
};

/* The packet that an error is about. end is where the error ends. */
bool icmp_read_quotation(unsigned version, const uint8_t *message, const uint8_t *end,
			 struct quotation *quotation);

/* The same for the message of a packet, or NULL, if that goes to the source of what it quotes. */
static inline bool icmp_read_error(const uint8_t *message, const uint8_t *ip, uint32_t length,
				   struct quotation *quotation)
{
	unsigned version = ip_version(ip);

	return message && icmp_read_quotation(version, message, ip + length, quotation) &&
	       ip_bits_equal(quotation->flow.local, ip_destination(ip, version));
}
