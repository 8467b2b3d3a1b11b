#include "ipsec/ip.h"

#include <netinet/ip.h>

uint16_t checksum_add(uint32_t sum, const uint8_t *bytes, uint32_t length)
{
	uint64_t total = sum;

	for (; length >= 4; bytes += 4, length -= 4)
		total += get32(bytes);
	for (unsigned i = 0; i < length; i++)
		total += bytes[i] << (i % 2 ? 0 : 8);
	return checksum_fold((total + (total << 32 | total >> 32)) >> 32);
}

uint16_t ip_payload_checksum(const uint8_t *ip, uint8_t protocol, const uint8_t *payload,
			     uint32_t length)
{
	uint16_t sum = ip_version(ip) == 4 ? checksum_add(protocol + length, ip + IPV4_SOURCE, 8)
					   : checksum_add(protocol + length, ip + IPV6_SOURCE, 32);
	uint16_t checksum = ~checksum_add(sum, payload, length);

	return !checksum && protocol == IPPROTO_UDP ? 0xffff : checksum;
}

void ip_set_traffic_class(uint8_t *ip, uint8_t traffic_class)
{
	uint16_t old = get16(ip);

	if (ip_version(ip) == 6) {
		put16(ip, (old & 0xf00f) | traffic_class << 4);
		return;
	}
	ip[1] = traffic_class;
	checksum_replace(ip + IPV4_CHECKSUM, old, get16(ip));
}

void ip_finish_header(uint8_t *ip, uint32_t length)
{
	if (ip_version(ip) == 6) {
		put16(ip + IPV6_LENGTH, length - IPV6_HEADER);
		return;
	}
	/* Field by field: a wider load across a recent narrow store would wait for it. */
	uint32_t sum = (ip[0] << 8 | ip[1]) + length + get16(ip + IPV4_ID) +
		       get16(ip + IPV4_FRAGMENT) + (ip[IPV4_TTL] << 8 | ip[IPV4_PROTOCOL]);

	put16(ip + IPV4_LENGTH, length);
	put16(ip + IPV4_CHECKSUM,
	      ~checksum_add(sum, ip + IPV4_SOURCE, ipv4_header_length(ip) - IPV4_SOURCE));
}

unsigned ip_start_header(uint8_t *ip, const struct ip_address *source,
			 const struct ip_address *destination, uint8_t protocol)
{
	if (source->version == 4) {
		memset(ip, 0, IPV4_HEADER);
		ip[0] = 0x45;
		ip[IPV4_TTL] = IP_DEFAULT_TTL;
		ip[IPV4_PROTOCOL] = protocol;
		memcpy(ip + IPV4_SOURCE, &source->bits, 4);
		memcpy(ip + IPV4_DESTINATION, &destination->bits, 4);
		return IPV4_HEADER;
	}
	memset(ip, 0, IPV6_SOURCE);
	ip[0] = 0x60;
	ip[IPV6_NEXT] = protocol;
	ip[IPV6_HOPS] = IP_DEFAULT_TTL;
	memcpy(ip + IPV6_SOURCE, &source->bits, 16);
	memcpy(ip + IPV6_DESTINATION, &destination->bits, 16);
	return IPV6_HEADER;
}

static bool is_extension(uint8_t protocol)
{
	return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
	       protocol == IPPROTO_FRAGMENT || protocol == IPPROTO_DSTOPTS;
}

/* RFC 7112: a first fragment holds the whole chain. */
static bool walk_extensions(const uint8_t *ip, uint32_t length, struct ip_layout *layout)
{
	*layout = (struct ip_layout){.payload = IPV6_HEADER, .protocol_field = IPV6_NEXT};
	while (is_extension(ip[layout->protocol_field]) && !layout->later_fragment) {
		const uint8_t *header = ip + layout->payload;
		bool is_fragment = ip[layout->protocol_field] == IPPROTO_FRAGMENT;

		if (length - layout->payload < 8 || (is_fragment && layout->fragment))
			return false;
		unsigned size = is_fragment ? IPV6_FRAGMENT_HEADER : ipv6_extension_length(header);

		if (length - layout->payload < size)
			return false;
		if (is_fragment) {
			layout->fragment = true;
			layout->later_fragment = get16(header + 2) >> 3;
		}
		layout->protocol_field = layout->payload;
		layout->payload += size;
	}
	return true;
}

bool ip_find_payload(const uint8_t *ip, uint32_t length, struct ip_layout *layout)
{
	if (ip_version(ip) == 6)
		return walk_extensions(ip, length, layout);
	uint16_t fragment = get16(ip + IPV4_FRAGMENT);

	*layout = (struct ip_layout){
		.payload = ipv4_header_length(ip),
		.protocol_field = IPV4_PROTOCOL,
		.fragment = fragment & (IPV4_MF | IPV4_OFFSET),
		.later_fragment = fragment & IPV4_OFFSET,
	};
	return true;
}

bool ip_read_flow(const uint8_t *ip, uint32_t length, enum direction direction, struct flow *flow,
		  struct ip_layout *layout)
{
	if (!ip_find_payload(ip, length, layout))
		return false;
	*flow = (struct flow){0};
	flow_fill(flow, ip, ip_version(ip), direction, ip[layout->protocol_field]);
	bool portless = ip_protocol_ports(flow->protocol) == FLOW_PORTS_NONE;

	/* RFC 1858 and RFC 7112: a first fragment that hides its ports could slip past a rule. */
	if (layout->fragment && !layout->later_fragment && !portless &&
	    length - layout->payload < 4)
		return false;
	if (flow->version == 6 && is_extension(flow->protocol))
		flow->ports = FLOW_PROTOCOL_HIDDEN;
	else if (portless)
		flow->ports = FLOW_PORTS_NONE;
	else if (layout->later_fragment || length - layout->payload < 4)
		flow->ports = FLOW_PORTS_HIDDEN;
	else
		flow_fill_ports(flow, ip + layout->payload, direction);
	return true;
}

struct ip_layout ip_insertion_point(const uint8_t *ip)
{
	if (ip_version(ip) == 4)
		return (struct ip_layout){ipv4_header_length(ip), IPV4_PROTOCOL};
	struct ip_layout point = {IPV6_HEADER, IPV6_NEXT}, at = point;

	for (;;) {
		uint8_t protocol = ip[at.protocol_field];

		if (!is_extension(protocol) || protocol == IPPROTO_FRAGMENT)
			return point;
		at.protocol_field = at.payload;
		at.payload += ipv6_extension_length(ip + at.payload);
		if (protocol != IPPROTO_DSTOPTS)
			point = at;
	}
}

unsigned ipv4_option_length(const uint8_t *ip, unsigned offset)
{
	unsigned end = ipv4_header_length(ip);

	if (offset >= end || ip[offset] == IPOPT_END)
		return 0;
	if (ip[offset] == IPOPT_NOOP)
		return 1;
	if (offset + 2 > end || ip[offset + 1] < 2 || offset + ip[offset + 1] > end)
		return 0;
	return ip[offset + 1];
}
