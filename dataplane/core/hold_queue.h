/* Packets that wait briefly for a neighbour, an SA or their first fragment. One thread's. */
#pragma once

#include "dataplane/core/arrival_queue.h"
#include "dataplane/core/clock.h"

#define HOLD_TIME SECOND
#define HOLD_SHARES 256
#define HOLD_PER_SHARE 128 /* so that one dead neighbour or peer cannot fill it */
#define HOLD_MAX 1024
#define AWAITS_FIRST_FRAGMENT UINT64_MAX /* one share for all that came ahead of theirs */

struct hold_queue {
	struct arrival_queue queue;
	uint8_t shares[HOLD_SHARES];
	uint64_t review_at;
	uint64_t fib_changes; /* as of the last review */
};

static inline unsigned hold_share(uint64_t awaited)
{
	return awaited * 0x9e3779b97f4a7c15 >> 56;
}

/* False if it has waited long enough, or there is no room. awaited is any hash of what for. */
static inline bool hold_queue_admit(struct hold_queue *hold, const struct arrival *arrival,
				    uint64_t awaited, uint64_t now)
{
	uint8_t *share = &hold->shares[hold_share(awaited)];

	if (now >= arrival->time + HOLD_TIME || *share == HOLD_PER_SHARE ||
	    hold->queue.count >= HOLD_MAX)
		return false;
	if (!hold->queue.count)
		hold->review_at = now + HOLD_TIME / 4;
	++*share;
	return arrival_queue_push(&hold->queue, arrival);
}

/* Whether a lookup may find a neighbour that the held packets have not. */
ALWAYS_INLINE bool hold_queue_is_stale(const struct hold_queue *hold, const struct fib *fib)
{
	return RARELY(hold->queue.count) && fib_changed_since(fib, hold->fib_changes);
}

/* A packet that could go now waits all the same, if it might overtake. Returns whether it does. */
static inline bool hold_queue_keep_order(struct hold_queue *hold, const struct fib *fib,
					 const struct arrival *arrival, uint64_t awaited,
					 uint64_t now)
{
	return hold_queue_is_stale(hold, fib) && hold->shares[hold_share(awaited)] &&
	       hold_queue_admit(hold, arrival, awaited, now);
}

/* What some packets may wait for has come. Reviews stay apart, however often this is called. */
static inline void hold_queue_hurry(struct hold_queue *hold, uint64_t awaited, uint64_t now)
{
	if (hold->shares[hold_share(awaited)] && hold->review_at > now + MILLISECOND)
		hold->review_at = now + MILLISECOND;
}

static inline bool hold_queue_is_due(const struct hold_queue *hold, const struct fib *fib,
				     uint64_t now)
{
	return hold->queue.count && (now >= hold->review_at || hold_queue_is_stale(hold, fib));
}

/* Returns how many packets the caller must now pop, each to be sent, dropped or admitted again. */
static inline unsigned hold_queue_review(struct hold_queue *hold, const struct fib *fib,
					 uint64_t now)
{
	hold->fib_changes = fib_changes(fib);
	if (hold->queue.count)
		memset(hold->shares, 0, sizeof(hold->shares));
	hold->review_at = now + HOLD_TIME / 4;
	return hold->queue.count;
}
