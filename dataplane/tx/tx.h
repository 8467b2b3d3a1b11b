/* The last stage: retires batches in order, commits replay windows, counts and sends. */
#pragma once

#include "dataplane/core/pipeline.h"
#include "dataplane/net/slow_path.h"
#include "dataplane/tables/tables.h"

struct tx;

/* Copies the slow path, which has only its pointers set. NULL if memory is short. */
struct tx *tx_create(struct pipeline *pipeline, const struct tables *tables,
		     const struct slow_path *slow);
void tx_destroy(struct tx *tx);
/* Before the first step: when the timeline begins. */
void tx_begin(struct tx *tx, uint64_t now);
/* Never blocks. Returns how much work it did. */
unsigned tx_step(struct tx *tx);
/* Whether a step may have work before the next batch is published. */
bool tx_is_busy(const struct tx *tx);

/* These two are for the control thread. */
uint64_t tx_seen_epoch(const struct tx *tx);
void tx_add_stats(const struct tx *tx, bool stopped, struct dataplane_stats *stats);
