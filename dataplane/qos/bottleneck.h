/*
 * One shaped link and a queue for each class in front of it: strict priority first, then
 * start-time fair queueing by weight. The WAN is one, and each tunnel with a rate is another that
 * feeds it, so priorities and weights hold wherever the traffic backs up.
 */
#pragma once

#include "dataplane/core/arrival.h"
#include "dataplane/qos/codel.h"
#include "dataplane/qos/plan.h"
#include "dataplane/qos/shaper.h"

struct queued {
	struct arrival arrival;
	struct queued *next;
	uint64_t since;
	uint32_t bytes; /* on the link */
	uint8_t class;
};

struct class_queue {
	struct queued *head, *tail;
	uint32_t count, limit;
	uint64_t start;	    /* virtual time at which its next packet begins */
	uint64_t byte_cost; /* in virtual time: the inverse of its weight */
	uint64_t target;
	struct shaper cap;
	struct codel codel;
};

struct bottleneck {
	struct shaper shaper;
	uint64_t virtual_time;
	uint32_t waiting, priority, capped; /* a bit for each class */
	struct class_queue queues[];
};

/* Freed with free(). NULL if memory is short. */
struct bottleneck *bottleneck_create(const struct qos_plan *plan, uint64_t rate);
/* When a packet may next leave. It must hold one. */
uint64_t bottleneck_next_due(const struct bottleneck *bottleneck);

/* Virtual time wraps. */
ALWAYS_INLINE bool is_before(uint64_t a, uint64_t b)
{
	return (int64_t)(a - b) < 0;
}

ALWAYS_INLINE bool bottleneck_has_room(const struct bottleneck *bottleneck, unsigned class)
{
	return bottleneck->queues[class].count < bottleneck->queues[class].limit;
}

ALWAYS_INLINE void bottleneck_push(struct bottleneck *bottleneck, struct queued *packet,
				   uint64_t now)
{
	struct class_queue *queue = &bottleneck->queues[packet->class];

	packet->next = NULL;
	packet->since = now;
	if (queue->count++) {
		queue->tail = queue->tail->next = packet;
		return;
	}
	queue->head = queue->tail = packet;
	/* It keeps what it owes for its last packet, and gains nothing from having been away. */
	if (queue->start - bottleneck->virtual_time > queue->byte_cost << 17)
		queue->start = bottleneck->virtual_time;
	if (!(bottleneck->waiting & ~bottleneck->capped))
		shaper_wake(&bottleneck->shaper, now);
	bottleneck->waiting |= 1u << packet->class;
}

/* The class whose turn it is, or -1 if none may send now. */
ALWAYS_INLINE int bottleneck_choose(const struct bottleneck *bottleneck, uint64_t now)
{
	uint32_t ready = bottleneck->shaper.free_at <= now ? bottleneck->waiting : 0;

	for (uint32_t capped = ready & bottleneck->capped; capped; capped &= capped - 1)
		if (bottleneck->queues[__builtin_ctz(capped)].cap.free_at > now)
			ready &= ~(capped & -capped);
	if (!ready)
		return -1;
	if (ready & bottleneck->priority)
		return __builtin_ctz(ready & bottleneck->priority);
	int best = __builtin_ctz(ready);

	while (ready &= ready - 1)
		if (is_before(bottleneck->queues[__builtin_ctz(ready)].start,
			      bottleneck->queues[best].start))
			best = __builtin_ctz(ready);
	return best;
}

ALWAYS_INLINE struct queued *bottleneck_pop(struct bottleneck *bottleneck, unsigned class)
{
	struct class_queue *queue = &bottleneck->queues[class];
	struct queued *packet = queue->head;

	queue->head = packet->next;
	if (!--queue->count)
		bottleneck->waiting &= ~(1u << class);
	return packet;
}

/* For a packet that goes out, and not for one that is dropped. */
ALWAYS_INLINE void bottleneck_charge(struct bottleneck *bottleneck, const struct queued *packet,
				     uint64_t now)
{
	struct class_queue *queue = &bottleneck->queues[packet->class];

	shaper_spend(&bottleneck->shaper, packet->bytes, now);
	shaper_spend(&queue->cap, packet->bytes, now);
	if (bottleneck->priority >> packet->class & 1)
		return;
	/* A class that its cap has held back has fallen behind, and may not save that up. */
	if (is_before(queue->start, bottleneck->virtual_time))
		queue->start = bottleneck->virtual_time;
	bottleneck->virtual_time = queue->start;
	queue->start += packet->bytes * queue->byte_cost;
}
