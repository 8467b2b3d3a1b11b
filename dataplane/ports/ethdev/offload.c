#include "dataplane/ports/ethdev/offload.h"

#include <rte_ether.h>
#include <rte_ip.h>
#include <rte_tcp.h>
#include <rte_udp.h>

#define GSO_UDP_SEGMENTS 5 /* VIRTIO_NET_HDR_GSO_UDP_L4, since Linux 6.2 */

struct layers {
	uint32_t network, transport, end;
	uint8_t protocol;
};

/* Four bytes at a time into a wide sum, a loop that compilers vectorise. */
static uint16_t sum_bytes(const uint8_t *bytes, uint32_t length, uint64_t sum)
{
	uint32_t words = length / 4, tail = 0;

	for (size_t i = 0; i < words; i++) {
		uint32_t word;

		memcpy(&word, bytes + 4 * i, sizeof(word));
		sum += word;
	}
	memcpy(&tail, bytes + 4 * words, length % 4);
	sum += tail;
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return sum;
}

static uint16_t sum_pseudo_header(const uint8_t *ip, uint8_t protocol, uint16_t length)
{
	uint32_t rest = htons(protocol) + htons(length);

	if (ip[0] >> 4 == 4)
		return sum_bytes(ip + offsetof(struct rte_ipv4_hdr, src_addr), 8, rest);
	return sum_bytes(ip + offsetof(struct rte_ipv6_hdr, src_addr), 32, rest);
}

/* The field holds the pseudo-header's sum. To UDP a zero would mean "none" (RFC 768). */
static void finish(uint8_t *transport, uint32_t length, uint32_t field)
{
	uint16_t checksum = ~sum_bytes(transport, length, 0);

	if (!checksum && field == offsetof(struct rte_udp_hdr, dgram_cksum))
		checksum = 0xffff;
	memcpy(transport + field, &checksum, sizeof(checksum));
}

void offload_finish_checksum(uint8_t *frame, uint32_t length, const struct virtio_net_hdr *offload)
{
	if (offload->flags & VIRTIO_NET_HDR_F_NEEDS_CSUM &&
	    offload->csum_start + offload->csum_offset + sizeof(uint16_t) <= length)
		finish(frame + offload->csum_start, length - offload->csum_start,
		       offload->csum_offset);
}

/* False unless a whole TCP or UDP header is there. */
static bool find_layers(const uint8_t *frame, uint32_t length, struct layers *layers)
{
	uint32_t at = RTE_ETHER_HDR_LEN;

	if (length < at + sizeof(struct rte_ipv4_hdr) + sizeof(struct rte_udp_hdr))
		return false;
	if (*(const unaligned_uint16_t *)(frame + at - 2) == htons(RTE_ETHER_TYPE_VLAN))
		at += sizeof(struct rte_vlan_hdr);

	uint16_t type = ntohs(*(const unaligned_uint16_t *)(frame + at - 2));
	const struct rte_ipv4_hdr *ipv4 = (const void *)(frame + at);
	const struct rte_ipv6_hdr *ipv6 = (const void *)(frame + at);

	if (type == RTE_ETHER_TYPE_IPV4 && frame[at] >> 4 == 4 && ipv4->ihl >= 5 &&
	    !(ntohs(ipv4->fragment_offset) & ~RTE_IPV4_HDR_DF_FLAG))
		*layers = (struct layers){at, at + rte_ipv4_hdr_len(ipv4),
					  at + ntohs(ipv4->total_length), ipv4->next_proto_id};
	else if (type == RTE_ETHER_TYPE_IPV6 && frame[at] >> 4 == 6)
		*layers =
			(struct layers){at, at + sizeof(*ipv6),
					at + sizeof(*ipv6) + ntohs(ipv6->payload_len), ipv6->proto};
	else
		return false;
	while ((layers->protocol == IPPROTO_HOPOPTS || layers->protocol == IPPROTO_DSTOPTS) &&
	       layers->transport + 2 <= length) {
		layers->protocol = frame[layers->transport];
		layers->transport += 8 * (frame[layers->transport + 1] + 1);
	}
	if (layers->protocol == IPPROTO_TCP)
		return layers->transport + sizeof(struct rte_tcp_hdr) <= length;
	return layers->protocol == IPPROTO_UDP &&
	       layers->transport + sizeof(struct rte_udp_hdr) <= length;
}

static uint32_t checksum_field(bool tcp)
{
	return tcp ? offsetof(struct rte_tcp_hdr, cksum)
		   : offsetof(struct rte_udp_hdr, dgram_cksum);
}

void offload_guess_checksum(uint8_t *frame, uint32_t length)
{
	struct layers layers;

	if (!find_layers(frame, length, &layers) || layers.end > length ||
	    layers.end < layers.transport)
		return;

	uint8_t *transport = frame + layers.transport;
	uint32_t size = layers.end - layers.transport;
	uint32_t field = checksum_field(layers.protocol == IPPROTO_TCP);

	/* A finished checksum that happens to have this value is only computed again. */
	if (*(unaligned_uint16_t *)(transport + field) ==
	    sum_pseudo_header(frame + layers.network, layers.protocol, size))
		finish(transport, size, field);
}

bool segmenter_start(struct segmenter *segmenter, const uint8_t *frame, uint32_t length,
		     const struct virtio_net_hdr *offload)
{
	unsigned type = offload->gso_type & ~VIRTIO_NET_HDR_GSO_ECN;
	bool tcp = type == VIRTIO_NET_HDR_GSO_TCPV4 || type == VIRTIO_NET_HDR_GSO_TCPV6;
	struct layers layers;

	if ((!tcp && type != GSO_UDP_SEGMENTS) || !offload->gso_size ||
	    !find_layers(frame, length, &layers) || tcp != (layers.protocol == IPPROTO_TCP))
		return false;
	/* It is an inner packet, of VXLAN or the like, that is to be cut. */
	if (offload->flags & VIRTIO_NET_HDR_F_NEEDS_CSUM && offload->csum_start != layers.transport)
		return false;

	const struct rte_tcp_hdr *header = (const void *)(frame + layers.transport);
	uint32_t header_length = tcp ? 4 * (header->data_off >> 4) : sizeof(struct rte_udp_hdr);
	uint32_t payload = layers.transport + header_length;

	if (payload >= length || payload > UINT16_MAX || (tcp && header_length < sizeof(*header)))
		return false;
	*segmenter = (struct segmenter){.frame = frame,
					.length = length,
					.next = payload,
					.network = layers.network,
					.transport = layers.transport,
					.payload = payload,
					.segment_size = offload->gso_size,
					.tcp = tcp};
	return true;
}

static void mend_network(uint8_t *ip, uint32_t length, uint16_t index)
{
	struct rte_ipv4_hdr *ipv4 = (void *)ip;
	struct rte_ipv6_hdr *ipv6 = (void *)ip;

	if (ip[0] >> 4 == 6) {
		ipv6->payload_len = htons(length - sizeof(*ipv6));
		return;
	}
	ipv4->total_length = htons(length);
	ipv4->packet_id = htons(ntohs(ipv4->packet_id) + index);
	ipv4->hdr_checksum = 0;
	ipv4->hdr_checksum = ~sum_bytes(ip, rte_ipv4_hdr_len(ipv4), 0);
}

static void mend_transport(const struct segmenter *segmenter, uint8_t *frame, uint32_t length,
			   uint16_t index)
{
	uint8_t *transport = frame + segmenter->transport;
	uint32_t size = length - segmenter->transport;
	uint32_t field = checksum_field(segmenter->tcp);
	struct rte_tcp_hdr *tcp = (void *)transport;

	if (segmenter->tcp) {
		tcp->sent_seq = htonl(ntohl(tcp->sent_seq) + index * segmenter->segment_size);
		if (index)
			tcp->tcp_flags &= ~RTE_TCP_CWR_FLAG;
		if (segmenter_has_more(segmenter))
			tcp->tcp_flags &= ~(RTE_TCP_FIN_FLAG | RTE_TCP_PSH_FLAG);
	} else {
		((struct rte_udp_hdr *)transport)->dgram_len = htons(size);
	}
	*(unaligned_uint16_t *)(transport + field) = sum_pseudo_header(
		frame + segmenter->network, segmenter->tcp ? IPPROTO_TCP : IPPROTO_UDP, size);
	finish(transport, size, field);
}

struct rte_mbuf *segmenter_take(struct segmenter *segmenter, const struct buffers *buffers)
{
	const uint8_t *payload = segmenter->frame + segmenter->next;
	uint32_t size = RTE_MIN(segmenter->length - segmenter->next, segmenter->segment_size);
	uint32_t length = segmenter->payload + size;
	uint16_t index = segmenter->index++;
	struct rte_mbuf *mbuf = buffer_take(buffers, length);

	segmenter->next += size;
	if (!mbuf)
		return NULL;

	uint8_t *frame = buffer_data(mbuf);

	memcpy(frame, segmenter->frame, segmenter->payload);
	memcpy(frame + segmenter->payload, payload, size);
	mend_network(frame + segmenter->network, length - segmenter->network, index);
	mend_transport(segmenter, frame, length, index);
	return mbuf;
}
