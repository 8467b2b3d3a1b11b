/* The "hardware": filters, RSS and rings. */
#include <unistd.h>

#include <rte_hash_crc.h>

#include "tests/ports/quirky/quirky.h"

#define FRAME_MAX 16384
#define FREE_THRESHOLD 32

static unsigned get16(const uint8_t *bytes)
{
	return bytes[0] << 8 | bytes[1];
}

static bool is_tagged(const uint8_t *frame)
{
	return get16(frame + 12) == RTE_ETHER_TYPE_VLAN;
}

static bool was_asked_for(const struct quirky *self, const uint8_t *frame)
{
	const struct rte_eth_dev_data *data = self->dev->data;
	const struct rte_ether_addr *to = (const struct rte_ether_addr *)frame;
	bool trusted = !self->quirks.untrusted;
	bool filters_vlans =
		!trusted || data->dev_conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_VLAN_FILTER;

	if (is_tagged(frame) && filters_vlans && !self->vlans[get16(frame + 14) & 0xfff])
		return false;
	for (unsigned i = 0; i < self->group_count; i++)
		if (rte_is_same_ether_addr(to, &self->groups[i]))
			return true;
	return rte_is_same_ether_addr(to, data->mac_addrs) || rte_is_broadcast_ether_addr(to) ||
	       (trusted &&
		(data->promiscuous || (data->all_multicast && rte_is_multicast_ether_addr(to))));
}

/* As on a real card, asking for UDP's ports parts a flow from its fragments. */
static struct ring *queue_for(struct quirky *self, const uint8_t *frame)
{
	const struct rte_eth_dev_data *data = self->dev->data;
	uint64_t fields = data->dev_conf.rx_adv_conf.rss_conf.rss_hf;
	const uint8_t *ip = frame + (is_tagged(frame) ? 18 : 14);
	uint32_t hash = 0;

	if (data->dev_conf.rxmode.mq_mode != RTE_ETH_MQ_RX_RSS)
		return self->rx;
	if (get16(ip - 2) == RTE_ETHER_TYPE_IPV6 && fields & RTE_ETH_RSS_IPV6)
		hash = rte_hash_crc(ip + 8, 32, 0);
	if (get16(ip - 2) == RTE_ETHER_TYPE_IPV4 && fields & RTE_ETH_RSS_IPV4) {
		bool has_ports = ip[9] == IPPROTO_UDP && !(get16(ip + 6) & 0x3fff);

		hash = rte_hash_crc(ip + 12,
				    has_ports && fields & RTE_ETH_RSS_NONFRAG_IPV4_UDP ? 12 : 8, 0);
	}
	return &self->rx[hash % data->nb_rx_queues];
}

static struct rte_mbuf *chain(const struct ring *ring, const uint8_t *bytes, unsigned length)
{
	const struct quirky *self = ring->device;
	unsigned room =
		self->quirks.segment
			?: rte_pktmbuf_data_room_size(ring->pool) - (unsigned)RTE_PKTMBUF_HEADROOM;
	struct rte_mbuf *head = NULL;

	if (length > room &&
	    !(self->dev->data->dev_conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_SCATTER))
		return NULL;
	for (unsigned done = 0; done < length; done += room) {
		struct rte_mbuf *part = rte_pktmbuf_alloc(ring->pool);
		unsigned size = RTE_MIN(room, length - done);

		if (!part) {
			rte_pktmbuf_free(head);
			return NULL;
		}
		memcpy(rte_pktmbuf_append(part, size), bytes + done, size);
		if (head)
			rte_pktmbuf_chain(head, part);
		head = head ?: part;
	}
	return head;
}

static void push(struct ring *ring, struct rte_mbuf *frame)
{
	ring->frames[(ring->head + ring->count++) % ring->size] = frame;
}

static struct rte_mbuf *pop(struct ring *ring)
{
	struct rte_mbuf *frame = ring->frames[ring->head];

	ring->head = (ring->head + 1) % ring->size;
	ring->count--;
	return frame;
}

void quirky_empty(struct ring *ring)
{
	while (ring->count)
		rte_pktmbuf_free(pop(ring));
	rte_pktmbuf_free_bulk(ring->posted, ring->posted_count);
	free(ring->posted);
	ring->posted = NULL;
	ring->posted_count = 0;
}

static void read_wire(struct quirky *self)
{
	uint8_t bytes[FRAME_MAX];
	ssize_t length;

	for (unsigned i = 0; i < 256 && (length = read(self->tap, bytes, sizeof(bytes))) > 0; i++) {
		if (self->dead || length > self->dev->data->mtu + 18 || !was_asked_for(self, bytes))
			continue;

		struct ring *ring = queue_for(self, bytes);
		struct rte_mbuf *frame =
			ring->count < ring->size ? chain(ring, bytes, length) : NULL;

		if (frame)
			push(ring, frame);
		else
			self->missed++;
	}
}

static void make_frames(struct ring *ring)
{
	uint32_t words[16] = {ring - ring->device->rx};

	while (ring->count < 128) {
		words[1] = ring->packets + ring->count;
		push(ring, chain(ring, (const uint8_t *)words, sizeof(words)));
	}
}

uint16_t quirky_receive(void *queue, struct rte_mbuf **frames, uint16_t room)
{
	struct ring *ring = queue;
	struct quirky *self = ring->device;
	uint16_t count = 0;

	self->bursts++;
	if (self->tap < 0)
		make_frames(ring);
	else
		read_wire(self);
	if (self->quirks.burst)
		room = RTE_MIN(RTE_ALIGN_FLOOR(room, 4u), self->quirks.burst);
	while (count < room && ring->count)
		frames[count++] = pop(ring);
	ring->packets += count;
	self->bursts--;
	return count;
}

uint16_t quirky_transmit(void *queue, struct rte_mbuf **frames, uint16_t count)
{
	struct ring *ring = queue;
	struct quirky *self = ring->device;

	self->bursts++;
	count = self->dead ? 0 : RTE_MIN(count, self->quirks.burst ?: UINT16_MAX);
	for (unsigned i = 0; i < count; i++) {
		struct rte_mbuf *frame = frames[i];

		INSIST(frame->nb_segs == 1 && frame->data_len == frame->pkt_len);
		if (self->tap >= 0)
			(void)!write(self->tap, rte_pktmbuf_mtod(frame, void *), frame->data_len);
		push(ring, frame);
		while (ring->count > (self->quirks.late_free ? ring->size - FREE_THRESHOLD : 0))
			rte_pktmbuf_free(pop(ring));
	}
	ring->packets += count;
	self->bursts--;
	return count;
}
