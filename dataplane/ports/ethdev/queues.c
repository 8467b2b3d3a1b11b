/*
 * A device keeps the order only within a queue. So a frame's queue follows from its two addresses
 * and nothing else: ports and SPIs are missing from fragments, which would overtake their flow.
 */
#include "dataplane/ports/ethdev/queues.h"

#include <stdalign.h>
#include <stdlib.h>

#include "dataplane/net/ethernet.h"

#define SORTED_MAX 128

struct queues {
	struct port port;
	struct port *items[QUEUES_MAX];
	unsigned count, senders;

	/* RX's. Each queue is asked first in its turn, so that a flooded one starves no other. */
	unsigned first CACHE_ALIGNED;
};

static unsigned receive(struct port *port, struct rte_mbuf **frames,
			uint64_t *arrivals __rte_unused, unsigned room, uint64_t now)
{
	struct queues *self = (struct queues *)port;
	unsigned taken = 0, index = self->first;

	for (unsigned asked = 0; asked < self->count && taken < room; asked++) {
		struct port *queue = self->items[index];

		taken += queue->ops->receive(queue, frames + taken, NULL, room - taken, now);
		index = index + 1 == self->count ? 0 : index + 1;
	}
	self->first = index;
	return taken;
}

static unsigned queue_of(const struct rte_mbuf *frame, unsigned senders)
{
	const uint8_t *type = buffer_data(frame) + LINK_MACS;
	uint32_t sum = 0;

	if (get16(type) == RTE_ETHER_TYPE_VLAN)
		type += RTE_VLAN_HLEN;
	const uint8_t *ip = type + 2;

	if (get16(type) == RTE_ETHER_TYPE_IPV4)
		sum = get32(ip + 12) * 31 + get32(ip + 16);
	else if (get16(type) == RTE_ETHER_TYPE_IPV6)
		for (unsigned offset = 8; offset < 40; offset += 4)
			sum = sum * 31 + get32(ip + offset);
	/* Fibonacci hashing, which sends neighbouring addresses to different queues. */
	return (uint64_t)(sum * 0x9e3779b9u) * senders >> 32;
}

/* Moves what the queues leave to the end, each queue's in its order. Returns how many they took. */
static unsigned send_sorted(struct queues *self, struct rte_mbuf **frames, unsigned count,
			    uint64_t now)
{
	struct rte_mbuf *sorted[QUEUES_MAX][SORTED_MAX];
	unsigned counts[QUEUES_MAX] = {0}, end = count;

	for (unsigned i = 0; i < count; i++) {
		unsigned index = queue_of(frames[i], self->senders);

		sorted[index][counts[index]++] = frames[i];
	}
	for (unsigned index = 0; index < self->senders; index++) {
		struct port *queue = self->items[index];

		if (!counts[index])
			continue;
		unsigned sent = queue->ops->transmit(queue, sorted[index], counts[index], now);

		while (counts[index] > sent)
			frames[--end] = sorted[index][--counts[index]];
	}
	return end;
}

static unsigned transmit(struct port *port, struct rte_mbuf **frames, unsigned count, uint64_t now)
{
	struct queues *self = (struct queues *)port;
	unsigned sent = 0;

	if (self->senders == 1)
		return port_transmit_by(port, self->items[0], frames, count, now);
	/* What one round leaves is offered again in the next, ahead of the later frames. */
	while (sent < count) {
		unsigned offered = RTE_MIN(count - sent, (unsigned)SORTED_MAX);
		unsigned taken = send_sorted(self, frames + sent, offered, now);

		if (!taken)
			break;
		sent += taken;
	}
	return sent;
}

void port_copy_link(struct port *outer, struct port *inner)
{
	shared_store(outer->link_up, inner->link_up);
	shared_store(outer->link_mbps, inner->link_mbps);
	outer->replaced = inner->replaced;
	if (*inner->notice)
		memcpy(outer->notice, inner->notice, sizeof(inner->notice));
	*inner->notice = '\0';
}

void port_sum_losses(struct port *outer, struct port *const *inner, unsigned count)
{
	uint64_t missed = 0;

	for (unsigned i = 0; i < count; i++)
		missed += inner[i]->missed;
	shared_store(outer->missed, missed);
	for (unsigned reason = 0; reason < DROP_REASONS; reason++) {
		uint64_t drops = 0;

		for (unsigned i = 0; i < count; i++)
			drops += shared_load(inner[i]->drops[reason]);
		shared_store(outer->drops[reason], drops);
	}
}

static void refresh(struct port *port)
{
	struct queues *self = (struct queues *)port;

	for (unsigned i = 0; i < self->count; i++)
		self->items[i]->ops->refresh(self->items[i]);
	port_copy_link(port, self->items[0]);
	port_sum_losses(port, self->items, self->count);
}

static void close_port(struct port *port)
{
	struct queues *self = (struct queues *)port;

	for (unsigned i = self->count; i--;)
		self->items[i]->ops->close(self->items[i]);
	free(self);
}

static const struct port_ops ops = {
	.receive = receive, .transmit = transmit, .refresh = refresh, .close = close_port};

struct port *queues_join(struct port *const *queues, unsigned count, unsigned senders)
{
	if (count == 1)
		return queues[0];

	struct queues *self = aligned_alloc(alignof(struct queues), sizeof(*self));

	if (!self)
		abort();
	*self = (struct queues){.port = *queues[0], .count = count, .senders = senders};
	self->port.ops = &ops;
	memcpy(self->items, queues, count * sizeof(*queues));
	return &self->port;
}
