/* The first stage: parse, classify, queue, number, publish. */
#pragma once

#include "dataplane/core/pipeline.h"
#include "dataplane/runtime/placement.h"

struct rx;

/* NULL if memory is short. */
struct rx *rx_create(struct pipeline *pipeline, const struct placement *placement);
void rx_destroy(struct rx *rx);

/* Never blocks. Returns how much work it did. */
unsigned rx_step(struct rx *rx);

struct rx_idle {
	uint64_t until; /* when it next has something to do, if no packet comes unannounced */
	bool polls;	/* work may come at any moment, and nobody will ring */
};

/* After a step that did nothing. This is also where an empty gateway skips time, or finishes. */
struct rx_idle rx_idle(struct rx *rx);

/* The rest are for the control thread. */

/* Every batch that RX began before this epoch has been published. */
uint64_t rx_seen_epoch(const struct rx *rx);
/* No more will come, and nothing is in flight. */
bool rx_is_drained(const struct rx *rx);
void rx_add_stats(const struct rx *rx, struct dataplane_stats *stats);
