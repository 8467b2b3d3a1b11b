/* Reads and edits IPv4 and IPv6 headers. Nothing here assumes that a packet is aligned. */
#pragma once

#include <netinet/in.h>

#include "ipsec/drop.h"
#include "ipsec/selector.h"
#include "ipsec/shared.h"

#define IP_LENGTH_MAX 65535
#define IP_DEFAULT_TTL 64
#define IPV4_HEADER 20
#define IPV6_HEADER 40
#define IPV6_FRAGMENT_HEADER 8
#define IPV6_MIN_MTU 1280
#define UDP_HEADER 8

enum {
	IPV4_LENGTH = 2,
	IPV4_ID = 4,
	IPV4_FRAGMENT = 6,
	IPV4_TTL = 8,
	IPV4_PROTOCOL = 9
};
enum {
	IPV4_CHECKSUM = 10,
	IPV4_SOURCE = 12,
	IPV4_DESTINATION = 16
};
enum {
	IPV4_DF = 0x4000,
	IPV4_MF = 0x2000,
	IPV4_OFFSET = 0x1fff
};
enum {
	IPV6_LENGTH = 4,
	IPV6_NEXT = 6,
	IPV6_HOPS = 7,
	IPV6_SOURCE = 8,
	IPV6_DESTINATION = 24
};
enum {
	ECN_NOT_ECT,
	ECN_ECT1,
	ECN_ECT0,
	ECN_CE,
	ECN_MASK = 3
};

/* Where a packet's headers end. */
struct ip_layout {
	uint16_t payload;	 /* the offset past the options and extension headers */
	uint16_t protocol_field; /* the offset of the byte that names what is there */
	bool fragment;
	bool later_fragment; /* so its payload is not the start of anything */
};

ALWAYS_INLINE uint16_t get16(const uint8_t *bytes)
{
	uint16_t value;

	memcpy(&value, bytes, sizeof(value));
	return be16toh(value);
}

ALWAYS_INLINE uint32_t get32(const uint8_t *bytes)
{
	uint32_t value;

	memcpy(&value, bytes, sizeof(value));
	return be32toh(value);
}

ALWAYS_INLINE uint64_t get64(const uint8_t *bytes)
{
	uint64_t value;

	memcpy(&value, bytes, sizeof(value));
	return be64toh(value);
}

ALWAYS_INLINE void put16(uint8_t *bytes, uint16_t value)
{
	value = htobe16(value);
	memcpy(bytes, &value, sizeof(value));
}

ALWAYS_INLINE void put32(uint8_t *bytes, uint32_t value)
{
	value = htobe32(value);
	memcpy(bytes, &value, sizeof(value));
}

ALWAYS_INLINE uint16_t checksum_fold(uint32_t sum)
{
	return (sum + (sum << 16 | sum >> 16)) >> 16;
}

/* The one's complement sum of big-endian words, folded (RFC 1071). */
uint16_t checksum_add(uint32_t sum, const uint8_t *bytes, uint32_t length);
/* The checksum of a payload under its pseudo-header. The field must hold zero. */
uint16_t ip_payload_checksum(const uint8_t *ip, uint8_t protocol, const uint8_t *payload,
			     uint32_t length);

/* RFC 1624: mends a checksum after one of its words has changed. */
ALWAYS_INLINE void checksum_replace(uint8_t *field, uint16_t old, uint16_t new)
{
	put16(field, ~checksum_fold((uint16_t)~get16(field) + (uint16_t)~old + new));
}

ALWAYS_INLINE unsigned ip_version(const uint8_t *ip)
{
	return ip[0] >> 4;
}

ALWAYS_INLINE unsigned ipv4_header_length(const uint8_t *ip)
{
	return (ip[0] & 15) * 4;
}

ALWAYS_INLINE unsigned ip_base_header_length(unsigned version)
{
	return version == 4 ? IPV4_HEADER : IPV6_HEADER;
}

ALWAYS_INLINE union ip_bits ip_source(const uint8_t *ip, unsigned version)
{
	return ip_bits_load(ip + (version == 4 ? IPV4_SOURCE : IPV6_SOURCE), version);
}

ALWAYS_INLINE union ip_bits ip_destination(const uint8_t *ip, unsigned version)
{
	return ip_bits_load(ip + (version == 4 ? IPV4_DESTINATION : IPV6_DESTINATION), version);
}

ALWAYS_INLINE uint8_t ip_ttl(const uint8_t *ip)
{
	return ip[ip_version(ip) == 4 ? IPV4_TTL : IPV6_HOPS];
}

/* DSCP and ECN. */
ALWAYS_INLINE uint8_t ip_traffic_class(const uint8_t *ip)
{
	return ip_version(ip) == 4 ? ip[1] : get16(ip) >> 4;
}

ALWAYS_INLINE bool ipv4_is_fragment(const uint8_t *ip)
{
	return get16(ip + IPV4_FRAGMENT) & (IPV4_MF | IPV4_OFFSET);
}

ALWAYS_INLINE bool ip_may_fragment(const uint8_t *ip)
{
	return ip_version(ip) == 4 && !(get16(ip + IPV4_FRAGMENT) & IPV4_DF);
}

ALWAYS_INLINE void ip_decrement_ttl(uint8_t *ip)
{
	if (ip_version(ip) == 6) {
		ip[IPV6_HOPS]--;
		return;
	}
	/* RFC 1624, for this one change. 0xffff would be a zero that no sender writes. */
	uint32_t checksum = get16(ip + IPV4_CHECKSUM) + 0x100;

	ip[IPV4_TTL]--;
	put16(ip + IPV4_CHECKSUM, checksum + (checksum >= 0xffff));
}

/* As memmove(), but with no call for the usual headers. */
ALWAYS_INLINE uint8_t *ip_move_headers(uint8_t *to, const uint8_t *from, unsigned length)
{
	uint8_t plain[IPV4_HEADER];

	if (length != IPV4_HEADER)
		return memmove(to, from, length);
	memcpy(plain, from, sizeof(plain));
	return memcpy(to, plain, sizeof(plain));
}

void ip_set_traffic_class(uint8_t *ip, uint8_t traffic_class);
/* Writes the length, and the IPv4 checksum. */
void ip_finish_header(uint8_t *ip, uint32_t length);
/* A header with no options, but for ip_finish_header(). Returns its length. */
unsigned ip_start_header(uint8_t *ip, const struct ip_address *source,
			 const struct ip_address *destination, uint8_t protocol);

ALWAYS_INLINE bool ipv4_plain_header_is_intact(const uint8_t *ip)
{
	uint64_t first, second;
	uint32_t third;

	memcpy(&first, ip, 8);
	memcpy(&second, ip + 8, 8);
	memcpy(&third, ip + 16, 4);
	uint64_t sum = first + second;

	sum += sum < first;
	sum += third;
	sum += sum < third;
	/* Every word adds up to all ones just when this is a multiple of 65,535. */
	return sum % 0xffff == 0;
}

ALWAYS_INLINE bool ip_protocol_has_ports(uint8_t protocol)
{
	static const bool has_ports[256] = {
		[IPPROTO_TCP] = true,  [IPPROTO_UDP] = true,	 [IPPROTO_DCCP] = true,
		[IPPROTO_SCTP] = true, [IPPROTO_UDPLITE] = true,
	};

	return has_ports[protocol];
}

/* What the start of this protocol's header gives a flow. */
ALWAYS_INLINE enum flow_ports ip_protocol_ports(uint8_t protocol)
{
	return protocol_is_icmp(protocol)	 ? FLOW_PORTS_ICMP
	       : ip_protocol_has_ports(protocol) ? FLOW_PORTS_KNOWN
						 : FLOW_PORTS_NONE;
}

/* Checks the header, and gives the packet's own length, which available may exceed. */
ALWAYS_INLINE enum drop_reason ip_check(const uint8_t *ip, uint32_t available, uint32_t *length)
{
	unsigned header = IPV4_HEADER;

	if (RARELY(available < IPV4_HEADER) || ip[0] != 0x45) {
		if (RARELY(!available))
			return DROP_TRUNCATED;
		unsigned version = ip_version(ip);

		if (RARELY(version != 4 && version != 6))
			return DROP_MALFORMED;
		if (RARELY(available < ip_base_header_length(version)))
			return DROP_TRUNCATED;
		if (version == 6) {
			*length = get16(ip + IPV6_LENGTH) + IPV6_HEADER;
			return *length > available	 ? DROP_TRUNCATED
			       : *length > IP_LENGTH_MAX ? DROP_TOO_BIG
							 : DROP_NONE;
		}
		header = ipv4_header_length(ip);
	}
	*length = get16(ip + IPV4_LENGTH);
	if (RARELY(header < IPV4_HEADER || header > *length))
		return DROP_MALFORMED;
	if (RARELY(*length > available))
		return DROP_TRUNCATED;
	bool intact = RARELY(header != IPV4_HEADER) ? checksum_add(0, ip, header) == 0xffff
						    : ipv4_plain_header_is_intact(ip);

	return intact ? DROP_NONE : DROP_MALFORMED;
}

/* These two take a packet that has passed ip_check(). False if its extension headers are broken. */
bool ip_find_payload(const uint8_t *ip, uint32_t length, struct ip_layout *layout);
bool ip_read_flow(const uint8_t *ip, uint32_t length, enum direction direction, struct flow *flow,
		  struct ip_layout *layout);

ALWAYS_INLINE void flow_fill(struct flow *flow, const uint8_t *ip, unsigned version,
			     enum direction direction, uint8_t protocol)
{
	bool outbound = direction == OUTBOUND;

	flow->local = outbound ? ip_source(ip, version) : ip_destination(ip, version);
	flow->remote = outbound ? ip_destination(ip, version) : ip_source(ip, version);
	flow->version = version;
	flow->protocol = protocol;
}

ALWAYS_INLINE void flow_fill_ports(struct flow *flow, const uint8_t *payload,
				   enum direction direction)
{
	flow->local_port = get16(payload + (direction == OUTBOUND ? 0 : 2));
	flow->remote_port = get16(payload + (direction == OUTBOUND ? 2 : 0));
	flow->ports = ip_protocol_ports(flow->protocol);
	if (RARELY(protocol_is_icmp(flow->protocol)))
		flow->local_port = flow->remote_port = get16(payload);
}

ALWAYS_INLINE uint8_t ip_next_protocol(const uint8_t *ip, unsigned version)
{
	return ip[version == 4 ? IPV4_PROTOCOL : IPV6_NEXT];
}

/*
 * What the short paths take: a whole packet with no options or extension headers, and at least 8
 * bytes of payload. ICMP is left out, since its errors are judged by the packet that they quote.
 */
ALWAYS_INLINE bool ip_is_plain(const uint8_t *ip, uint32_t length, unsigned version)
{
	uint8_t protocol = ip_next_protocol(ip, version);

	if (RARELY(length < ip_base_header_length(version) + 8 || protocol_is_icmp(protocol)))
		return false;
	if (version == 4)
		return !RARELY(ip[0] != 0x45 || ipv4_is_fragment(ip));
	return !RARELY(ip_version(ip) != 6 || protocol == IPPROTO_HOPOPTS ||
		       protocol == IPPROTO_ROUTING || protocol == IPPROTO_FRAGMENT ||
		       protocol == IPPROTO_DSTOPTS);
}

ALWAYS_INLINE void flow_fill_plain(struct flow *flow, const uint8_t *ip, unsigned version,
				   enum direction direction)
{
	flow_fill(flow, ip, version, direction, ip_next_protocol(ip, version));
	flow_fill_ports(flow, ip + ip_base_header_length(version), direction);
}

/* ip_check() and ip_read_flow() for a plain packet. Returns its length, or 0 for any other. */
ALWAYS_INLINE uint32_t ip_read_plain(const uint8_t *ip, uint32_t available, unsigned version,
				     bool checksum_passed, enum direction direction,
				     struct flow *flow)
{
	uint32_t header = ip_base_header_length(version);

	if (RARELY(available < header + 8))
		return 0;
	uint32_t length = version == 4 ? get16(ip + IPV4_LENGTH) : get16(ip + IPV6_LENGTH) + header;

	if (RARELY(length > available || length > IP_LENGTH_MAX) ||
	    !ip_is_plain(ip, length, version) ||
	    (version == 4 && RARELY(!checksum_passed && !ipv4_plain_header_is_intact(ip))))
		return 0;
	flow_fill_plain(flow, ip, version, direction);
	return length;
}

/* The same packet, seen from the other side of the gateway. */
static inline struct flow flow_mirror(const struct flow *flow)
{
	struct flow mirror = *flow;

	mirror.local = flow->remote;
	mirror.remote = flow->local;
	mirror.local_port = flow->remote_port;
	mirror.remote_port = flow->local_port;
	return mirror;
}

ALWAYS_INLINE unsigned ipv6_extension_length(const uint8_t *header)
{
	return (header[1] + 1u) * 8;
}

/*
 * Where a transport-mode or fragment header goes: after the headers that routers read
 * (RFC 4303 3.1.1, RFC 8200 4.5). The packet has passed ip_find_payload().
 */
struct ip_layout ip_insertion_point(const uint8_t *ip);
/* The length of the IPv4 option at this offset, or 0 at the end of the list or a broken one. */
unsigned ipv4_option_length(const uint8_t *ip, unsigned offset);
