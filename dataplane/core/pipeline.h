/* The two rings, and how the stages on them wake and watch each other. */
#pragma once

#include "dataplane/core/batch.h"
#include "dataplane/core/doorbell.h"

struct pipeline {
	bool profile;  /* constant: the stages time themselves */
	bool stopping; /* the control thread's */
	struct doorbell worker_bell, tx_bell;
	bool under_load CACHE_ALIGNED;	 /* RX is making large batches, in a folded placement */
	unsigned tx_holds CACHE_ALIGNED; /* packets that TX has retired but still has */
	bool wan_is_full;		 /* TX's: no WAN port takes frames as fast as they come */
	uint64_t slow_byte_time CACHE_ALIGNED; /* nanoseconds, as any worker last measured */
	struct lane lanes[DIRECTIONS];
};

static inline bool pipeline_is_empty(const struct pipeline *pipeline)
{
	return ordered_ring_is_empty(&pipeline->lanes[OUTBOUND].ring) &&
	       ordered_ring_is_empty(&pipeline->lanes[INBOUND].ring) &&
	       !shared_acquire(pipeline->tx_holds);
}
