#include "dataplane/net/fragment.h"

#include <netinet/ip.h>
#include <rte_random.h>

/* Options without the "copied" flag stay in the first fragment only. */
static void blank_uncopied_options(uint8_t *ip)
{
	unsigned length;

	for (unsigned at = IPV4_HEADER; (length = ipv4_option_length(ip, at)); at += length)
		if (!IPOPT_COPIED(ip[at]))
			memset(ip + at, IPOPT_NOOP, length);
}

/* The packet may be a fragment itself, so its own offset and "more" flag carry over. */
static void mark_ipv4(uint8_t *piece, uint32_t offset, bool more)
{
	uint16_t field = get16(piece + IPV4_FRAGMENT) & (IPV4_MF | IPV4_OFFSET);

	put16(piece + IPV4_FRAGMENT, (field + offset / 8) | (more ? IPV4_MF : 0));
	if (offset)
		blank_uncopied_options(piece);
}

static void mark_ipv6(uint8_t *piece, struct ip_layout point, uint32_t offset, bool more,
		      uint32_t id)
{
	uint8_t *header = piece + point.payload;

	put32(header, (uint32_t)piece[point.protocol_field] << 24 | offset | more);
	put32(header + 4, id);
	piece[point.protocol_field] = IPPROTO_FRAGMENT;
}

enum drop_reason fragment_packet(const struct buffers *buffers, const uint8_t *ip, uint32_t length,
				 uint32_t mtu, struct fragments *fragments)
{
	struct ip_layout point = ip_insertion_point(ip);
	bool v4 = ip_version(ip) == 4;
	uint32_t header = point.payload + (v4 ? 0 : IPV6_FRAGMENT_HEADER);
	uint32_t step = mtu > header ? (mtu - header) & ~7u : 0;
	uint32_t total = length - point.payload;
	uint32_t id = rte_rand(); /* RFC 7739 */

	if (!step || total > step * FRAGMENTS_MAX)
		return DROP_TOO_BIG;
	if (v4 && (get16(ip + IPV4_FRAGMENT) & IPV4_OFFSET) * 8 + total > IP_LENGTH_MAX)
		return DROP_MALFORMED;
	fragments->count = 0;
	for (uint32_t offset = 0; offset < total; offset += step) {
		uint32_t size = RTE_MIN(step, total - offset);
		struct rte_mbuf *mbuf = buffer_take(buffers, header + size);

		if (!mbuf) {
			rte_pktmbuf_free_bulk(fragments->pieces, fragments->count);
			return DROP_NO_BUFFER;
		}
		uint8_t *piece = memcpy(buffer_data(mbuf), ip, point.payload);

		memcpy(piece + header, ip + point.payload + offset, size);
		if (v4)
			mark_ipv4(piece, offset, offset + size < total);
		else
			mark_ipv6(piece, point, offset, offset + size < total, id);
		ip_finish_header(piece, header + size);
		fragments->pieces[fragments->count++] = mbuf;
	}
	return DROP_NONE;
}
