/* The first stage: parse, classify, queue, number, publish. */
#pragma once

#include "dataplane/core/pipeline.h"
#include "dataplane/net/slow_path.h"
#include "dataplane/tables/tables.h"

struct rx;

struct rx_plan {
	struct pipeline *pipeline;
	const struct tables *tables;
	struct slow_path slow; /* with only its pointers set */
	unsigned worker_count;
	bool has_worker, has_tx; /* on its own thread */
	bool alone;		 /* there is no other thread */
	bool general_paths;	 /* for tests: take no short path */
};

/* NULL if memory is short. */
struct rx *rx_create(const struct rx_plan *plan);
void rx_destroy(struct rx *rx);

/* Never blocks. Returns how much work it did. */
unsigned rx_step(struct rx *rx);

struct rx_idle {
	uint64_t until; /* when it next has something to do, if no packet comes unannounced */
	bool polls;	/* work may come at any moment, and nobody will ring */
};

/* After a step that did nothing. This is also where an empty gateway skips time, or finishes. */
struct rx_idle rx_idle(struct rx *rx);

/* The others are for the control thread. */

/* Every batch that RX began before this epoch has been published. */
uint64_t rx_seen_epoch(const struct rx *rx);
/* No more will come, and nothing is in flight. */
bool rx_is_drained(const struct rx *rx);
void rx_add_stats(const struct rx *rx, struct dataplane_stats *stats);
