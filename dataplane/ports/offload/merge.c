#include "dataplane/ports/offload/merge.h"

#include <rte_tcp.h>

#include "ipsec/ip.h"

#define TCP_SEQUENCE offsetof(struct rte_tcp_hdr, sent_seq)
#define TCP_FLAGS offsetof(struct rte_tcp_hdr, tcp_flags)
#define TCP_WINDOW offsetof(struct rte_tcp_hdr, rx_win)
#define TCP_URGENT offsetof(struct rte_tcp_hdr, tcp_urp)

struct train {
	const uint8_t *first;
	struct layers layers; /* of the first */
	uint32_t segment_size, length;
	unsigned count;
};

ALWAYS_INLINE bool same(const uint8_t *a, const uint8_t *b, uint32_t from, uint32_t to)
{
	return !memcmp(a + from, b + from, to - from);
}

/* Linux trusts a merged frame, so a damaged packet must go alone, for its receiver to refuse. */
static bool is_intact(const uint8_t *frame, uint32_t length, const struct layers *layers)
{
	const uint8_t *ip = frame + layers->network, *transport = frame + layers->transport;
	uint32_t size = length - layers->transport;

	if (ip_version(ip) == 4 ? get16(ip + IPV4_LENGTH) != IPV4_HEADER + size ||
					  !ipv4_plain_header_is_intact(ip)
				: get16(ip + IPV6_LENGTH) != size)
		return false;
	if (layers->protocol == IPPROTO_UDP &&
	    (get16(transport + 4) != size || !get16(transport + 6)))
		return false;
	return sum_bytes(transport, size, sum_pseudo_header(ip, layers->protocol, size)) == 0xffff;
}

static bool network_follows(const uint8_t *first, const uint8_t *ip, unsigned index)
{
	if (ip_version(first) == 6)
		return same(first, ip, 0, IPV6_LENGTH) && same(first, ip, IPV6_NEXT, IPV6_HEADER);
	return same(first, ip, 0, IPV4_LENGTH) && same(first, ip, IPV4_FRAGMENT, IPV4_CHECKSUM) &&
	       same(first, ip, IPV4_SOURCE, IPV4_HEADER) &&
	       get16(ip + IPV4_ID) == (uint16_t)(get16(first + IPV4_ID) + index);
}

static bool transport_follows(const struct train *train, const uint8_t *header)
{
	const struct layers *layers = &train->layers;
	const uint8_t *first = train->first + layers->transport;

	if (!same(first, header, 0, 4))
		return false;
	return layers->protocol == IPPROTO_UDP ||
	       (get32(header + TCP_SEQUENCE) ==
			get32(first + TCP_SEQUENCE) + train->length - layers->payload &&
		same(first, header, TCP_SEQUENCE + 4, TCP_FLAGS) &&
		(header[TCP_FLAGS] & ~RTE_TCP_PSH_FLAG) == first[TCP_FLAGS] &&
		same(first, header, TCP_WINDOW, TCP_WINDOW + 2) &&
		same(first, header, TCP_URGENT, layers->payload - layers->transport));
}

static bool follows(const struct train *train, const struct rte_mbuf *mbuf)
{
	const struct layers *layers = &train->layers;
	const uint8_t *frame = buffer_data(mbuf);
	uint32_t size = mbuf->pkt_len - layers->payload;

	return size && size <= train->segment_size && train->length + size <= IP_LENGTH_MAX &&
	       (!layers->network || same(train->first, frame, 0, layers->network)) &&
	       network_follows(train->first + layers->network, frame + layers->network,
			       train->count) &&
	       transport_follows(train, frame + layers->transport) &&
	       is_intact(frame, mbuf->pkt_len, layers);
}

static bool may_lead(struct merging merging, const struct rte_mbuf *mbuf, struct train *train)
{
	struct layers *layers = &train->layers;
	const uint8_t *frame = train->first = buffer_data(mbuf);

	if (!find_layers(frame, mbuf->pkt_len, merging.framing, layers) ||
	    layers->transport - layers->network !=
		    ip_base_header_length(ip_version(frame + layers->network)))
		return false;
	train->length = mbuf->pkt_len;
	train->segment_size = train->length - layers->payload;
	if (layers->protocol == IPPROTO_UDP)
		return merging.takes_udp;
	return (frame[layers->transport + TCP_FLAGS] & ~RTE_TCP_ECE_FLAG) == RTE_TCP_ACK_FLAG;
}

static void write_head(const struct train *train, uint8_t last_flags, struct merged_head *head)
{
	const struct layers *layers = &train->layers;
	bool tcp = layers->protocol == IPPROTO_TCP;

	memcpy(head->headers, train->first, layers->payload);
	layers_set_length(head->headers, layers, train->length);
	if (tcp)
		head->headers[layers->transport + TCP_FLAGS] = last_flags;
	head->offload = (struct virtio_net_hdr){
		.flags = VIRTIO_NET_HDR_F_NEEDS_CSUM,
		.gso_type = !tcp ? GSO_UDP_SEGMENTS
			    : ip_version(train->first + layers->network) == 4
				    ? VIRTIO_NET_HDR_GSO_TCPV4
				    : VIRTIO_NET_HDR_GSO_TCPV6,
		.hdr_len = layers->payload,
		.gso_size = train->segment_size,
		.csum_start = layers->transport,
		.csum_offset = checksum_field(layers->protocol),
	};
}

unsigned merge_frames(struct merging merging, struct rte_mbuf *const *frames, unsigned count,
		      struct merged_head *head, struct iovec *parts)
{
	struct train train = {.count = 1};
	bool open = count > 1 && may_lead(merging, frames[0], &train);
	uint32_t headers = train.layers.payload;
	uint8_t flags = 0;

	while (open && train.count < RTE_MIN(count, MERGED_MAX) &&
	       follows(&train, frames[train.count])) {
		uint8_t *frame = buffer_data(frames[train.count]);
		uint32_t size = frames[train.count]->pkt_len - headers;

		parts[++train.count] = (struct iovec){frame + headers, size};
		train.length += size;
		if (train.layers.protocol == IPPROTO_TCP)
			flags = frame[train.layers.transport + TCP_FLAGS];
		open = size == train.segment_size && !(flags & RTE_TCP_PSH_FLAG);
	}
	if (train.count > 1 && is_intact(train.first, frames[0]->pkt_len, &train.layers)) {
		write_head(&train, flags, head);
	} else {
		head->offload = (struct virtio_net_hdr){};
		train.count = 1;
		headers = 0;
	}
	parts[0] = (struct iovec){head, sizeof(head->offload) + headers};
	parts[1] = (struct iovec){buffer_data(frames[0]) + headers, frames[0]->pkt_len - headers};
	return train.count;
}
