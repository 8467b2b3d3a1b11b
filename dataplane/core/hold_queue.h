/* Packets that wait briefly for a neighbour or an SA. One thread's. */
#pragma once

#include "dataplane/core/arrival_queue.h"
#include "dataplane/core/clock.h"

#define WAIT_MAX SECOND
#define WAITING_SHARES 256
#define WAITING_PER_SHARE 128 /* so that one dead neighbour or peer cannot fill the room */
#define WAITING_MAX 1024

struct hold_queue {
	struct arrival_queue queue;
	uint8_t shares[WAITING_SHARES];
	uint64_t review_at;
};

/* False if it has waited long enough, or there is no room. awaited is any hash of what for. */
static inline bool hold_queue_admit(struct hold_queue *room, const struct arrival *arrival,
				    uint64_t awaited, uint64_t now)
{
	uint8_t *share = &room->shares[awaited * 0x9e3779b97f4a7c15 >> 56];

	if (now >= arrival->time + WAIT_MAX || *share == WAITING_PER_SHARE ||
	    room->queue.count >= WAITING_MAX)
		return false;
	if (!room->queue.count)
		room->review_at = now + WAIT_MAX / 4;
	++*share;
	return arrival_queue_push(&room->queue, arrival);
}

static inline bool hold_queue_is_due(const struct hold_queue *room, uint64_t now)
{
	return room->queue.count && now >= room->review_at;
}

/* Returns how many packets the caller must now pop, each to be sent, dropped or admitted again. */
static inline unsigned hold_queue_review(struct hold_queue *room, uint64_t now)
{
	if (room->queue.count)
		memset(room->shares, 0, sizeof(room->shares));
	room->review_at = now + WAIT_MAX / 4;
	return room->queue.count;
}
