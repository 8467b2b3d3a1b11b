#include "dataplane/ports/offload/segment.h"

#include <rte_tcp.h>

#include "ipsec/ip.h"

/* The field holds the pseudo-header's sum. To UDP a zero would mean "none" (RFC 768). */
static void finish(uint8_t *transport, uint32_t length, uint32_t field, uint16_t rest)
{
	uint16_t checksum = ~sum_bytes(transport, length, rest);

	if (!checksum && field == checksum_field(IPPROTO_UDP))
		checksum = 0xffff;
	memcpy(transport + field, &checksum, sizeof(checksum));
}

void offload_finish_checksum(uint8_t *frame, uint32_t length, const struct virtio_net_hdr *offload)
{
	if (offload->flags & VIRTIO_NET_HDR_F_NEEDS_CSUM &&
	    offload->csum_start + offload->csum_offset + sizeof(uint16_t) <= length)
		finish(frame + offload->csum_start, length - offload->csum_start,
		       offload->csum_offset, 0);
}

void offload_guess_checksum(uint8_t *frame, uint32_t length)
{
	struct layers layers;

	if (!find_layers(frame, length, FRAMING_ETHERNET, &layers) || layers.end > length ||
	    layers.end < layers.transport)
		return;
	uint8_t *transport = frame + layers.transport;
	uint32_t size = layers.end - layers.transport;
	uint32_t field = checksum_field(layers.protocol);

	/* A finished checksum that happens to have this value is only computed again. */
	if (*(unaligned_uint16_t *)(transport + field) ==
	    sum_pseudo_header(frame + layers.network, layers.protocol, size))
		finish(transport, size, field, 0);
}

bool segmenter_start(struct segmenter *segmenter, const uint8_t *frame, uint32_t length,
		     enum framing framing, const struct virtio_net_hdr *offload)
{
	unsigned type = offload->gso_type & ~VIRTIO_NET_HDR_GSO_ECN;
	bool tcp = type == VIRTIO_NET_HDR_GSO_TCPV4 || type == VIRTIO_NET_HDR_GSO_TCPV6;
	struct layers layers;

	if ((!tcp && type != GSO_UDP_SEGMENTS) || !offload->gso_size ||
	    !find_layers(frame, length, framing, &layers) ||
	    tcp != (layers.protocol == IPPROTO_TCP) || layers.payload == length)
		return false;
	/* It is an inner packet, of VXLAN or the like, that is to be cut. */
	if (offload->flags & VIRTIO_NET_HDR_F_NEEDS_CSUM && offload->csum_start != layers.transport)
		return false;
	*segmenter = (struct segmenter){frame, layers, length, layers.payload, offload->gso_size};
	return true;
}

static void mend_tcp(const struct segmenter *segmenter, struct rte_tcp_hdr *tcp, uint16_t index)
{
	tcp->sent_seq = htonl(ntohl(tcp->sent_seq) + index * segmenter->segment_size);
	if (index)
		tcp->tcp_flags &= ~RTE_TCP_CWR_FLAG;
	if (segmenter_has_more(segmenter))
		tcp->tcp_flags &= ~(RTE_TCP_FIN_FLAG | RTE_TCP_PSH_FLAG);
}

struct rte_mbuf *segmenter_take(struct segmenter *segmenter, const struct buffers *buffers)
{
	const struct layers *layers = &segmenter->layers;
	const uint8_t *payload = segmenter->frame + segmenter->next;
	uint32_t size = RTE_MIN(segmenter->length - segmenter->next, segmenter->segment_size);
	uint16_t index = segmenter->index++;
	struct rte_mbuf *mbuf = buffer_take(buffers, layers->payload + size);

	segmenter->next += size;
	if (!mbuf)
		return NULL;
	uint8_t *frame = buffer_data(mbuf), *ip = frame + layers->network;

	memcpy(frame, segmenter->frame, layers->payload);
	if (ip_version(ip) == 4)
		put16(ip + IPV4_ID, get16(ip + IPV4_ID) + index);
	if (layers->protocol == IPPROTO_TCP)
		mend_tcp(segmenter, (void *)(frame + layers->transport), index);
	layers_set_length(frame, layers, mbuf->pkt_len);
	uint16_t sum = sum_while_copying(frame + layers->payload, payload, size);

	finish(frame + layers->transport, layers->payload - layers->transport,
	       checksum_field(layers->protocol), sum);
	return mbuf;
}
