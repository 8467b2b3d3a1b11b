/* A bounded first-in, first-out queue of packets. One thread's. */
#pragma once

#include "dataplane/core/arrival.h"

#define ARRIVAL_QUEUE_MAX 2048

struct arrival_queue {
	unsigned head, count;
	struct arrival items[ARRIVAL_QUEUE_MAX];
};

static inline bool arrival_queue_push(struct arrival_queue *queue, const struct arrival *arrival)
{
	if (queue->count == ARRIVAL_QUEUE_MAX)
		return false;
	queue->items[(queue->head + queue->count++) % ARRIVAL_QUEUE_MAX] = *arrival;
	return true;
}

static inline struct arrival arrival_queue_pop(struct arrival_queue *queue)
{
	unsigned head = queue->head;

	queue->head = (head + 1) % ARRIVAL_QUEUE_MAX;
	queue->count--;
	return queue->items[head];
}
