#include "dataplane/ports/offload/layers.h"

#include <rte_tcp.h>
#include <rte_udp.h>

#include "dataplane/net/ethernet.h"

typedef uint64_t lanes __attribute__((vector_size(32)));

/* The upper halves of the lanes are summed apart, which tells what the whole lanes have carried. */
ALWAYS_INLINE uint64_t sum_lanes(uint8_t *to, const uint8_t *from, size_t count)
{
	lanes whole = {}, upper = {}, next;

	for (size_t at = 0; at < count * sizeof(next); at += sizeof(next)) {
		memcpy(&next, from + at, sizeof(next));
		if (to)
			memcpy(to + at, &next, sizeof(next));
		whole += next;
		upper += next >> 32;
	}
	whole += upper - (upper << 32);
	return whole[0] + whole[1] + whole[2] + whole[3];
}

__attribute__((target("avx2"))) static uint64_t sum_lanes_avx2(uint8_t *to, const uint8_t *from,
							       size_t count)
{
	return to ? sum_lanes(to, from, count) : sum_lanes(NULL, from, count);
}

/* Also copies the bytes, unless to is NULL. */
ALWAYS_INLINE uint16_t sum_all(uint8_t *to, const uint8_t *from, uint32_t length, uint64_t sum)
{
	uint32_t count = length / sizeof(lanes), at = count * sizeof(lanes);

	if (count)
		sum += __builtin_cpu_supports("avx2") ? sum_lanes_avx2(to, from, count)
						      : sum_lanes(to, from, count);
	if (to)
		memcpy(to + at, from + at, length - at);
	for (; at + 4 <= length; at += 4)
		sum += *(const unaligned_uint32_t *)(from + at);
	for (; at < length; at++)
		sum += from[at] << at % 2 * 8;
	sum = (sum & 0xffffffff) + (sum >> 32);
	return checksum_fold((sum & 0xffff) + (sum >> 16));
}

uint16_t sum_bytes(const uint8_t *bytes, uint32_t length, uint64_t sum)
{
	return sum_all(NULL, bytes, length, sum);
}

uint16_t sum_while_copying(uint8_t *to, const uint8_t *from, uint32_t length)
{
	return sum_all(to, from, length, 0);
}

uint16_t sum_pseudo_header(const uint8_t *ip, uint8_t protocol, uint16_t length)
{
	uint32_t rest = htons(protocol) + htons(length);

	return ip_version(ip) == 4 ? sum_all(NULL, ip + IPV4_SOURCE, 8, rest)
				   : sum_all(NULL, ip + IPV6_SOURCE, 32, rest);
}

uint32_t checksum_field(uint8_t protocol)
{
	return protocol == IPPROTO_TCP ? offsetof(struct rte_tcp_hdr, cksum)
				       : offsetof(struct rte_udp_hdr, dgram_cksum);
}

static bool find_transport(const uint8_t *frame, uint32_t length, struct layers *layers)
{
	uint32_t at = layers->network;
	const uint8_t *ip = frame + at;

	if (ip_version(ip) == 4) {
		layers->transport = at + ipv4_header_length(ip);
		layers->end = at + get16(ip + IPV4_LENGTH);
		layers->protocol = ip[IPV4_PROTOCOL];
		return ipv4_header_length(ip) >= IPV4_HEADER &&
		       !(get16(ip + IPV4_FRAGMENT) & ~IPV4_DF);
	}
	layers->transport = at + IPV6_HEADER;
	layers->end = layers->transport + get16(ip + IPV6_LENGTH);
	layers->protocol = ip[IPV6_NEXT];
	while ((layers->protocol == IPPROTO_HOPOPTS || layers->protocol == IPPROTO_DSTOPTS) &&
	       layers->transport + 2 <= length) {
		layers->protocol = frame[layers->transport];
		layers->transport += ipv6_extension_length(frame + layers->transport);
	}
	return ip_version(ip) == 6;
}

bool find_layers(const uint8_t *frame, uint32_t length, enum framing framing, struct layers *layers)
{
	uint32_t at = framing == FRAMING_ETHERNET ? RTE_ETHER_HDR_LEN : 0;

	if (length < at + IPV4_HEADER + UDP_HEADER)
		return false;
	if (at && get16(frame + at - 2) == RTE_ETHER_TYPE_VLAN)
		at += RTE_VLAN_HLEN;
	layers->network = at;
	if ((at && get16(frame + at - 2) != link_type_of(ip_version(frame + at))) ||
	    !find_transport(frame, length, layers))
		return false;
	layers->payload = layers->transport + UDP_HEADER;
	if (layers->protocol != IPPROTO_TCP)
		return layers->protocol == IPPROTO_UDP && layers->payload <= length;
	const struct rte_tcp_hdr *tcp = (const void *)(frame + layers->transport);

	if (layers->transport + sizeof(*tcp) > length)
		return false;
	layers->payload = layers->transport + 4 * (tcp->data_off >> 4);
	return layers->payload >= layers->transport + sizeof(*tcp) && layers->payload <= length;
}

void layers_set_length(uint8_t *frame, const struct layers *layers, uint32_t length)
{
	uint8_t *ip = frame + layers->network, *transport = frame + layers->transport;
	uint32_t size = length - layers->transport;

	if (ip_version(ip) == 6) {
		put16(ip + IPV6_LENGTH, length - layers->network - IPV6_HEADER);
	} else {
		put16(ip + IPV4_LENGTH, length - layers->network);
		put16(ip + IPV4_CHECKSUM, 0);
		*(unaligned_uint16_t *)(ip + IPV4_CHECKSUM) =
			~sum_all(NULL, ip, ipv4_header_length(ip), 0);
	}
	if (layers->protocol == IPPROTO_UDP)
		put16(transport + offsetof(struct rte_udp_hdr, dgram_len), size);
	*(unaligned_uint16_t *)(transport + checksum_field(layers->protocol)) =
		sum_pseudo_header(ip, layers->protocol, size);
}
