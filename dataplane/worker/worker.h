/* The middle stage: protects or unprotects a batch, checks selectors, writes link headers. */
#pragma once

#include "crypto/cryptodev/cryptodev.h"
#include "dataplane/core/pipeline.h"
#include "dataplane/core/stats.h"
#include "dataplane/core/trace.h"
#include "dataplane/net/forward.h"
#include "dataplane/tables/tables.h"

struct worker_plan {
	struct pipeline *pipeline;
	const struct tables *tables;
	const struct port_table *ports;
	const struct buffers *buffers;
	enum crypto_engine_choice engine;
	struct cryptodev *cryptodev; /* or NULL */
	unsigned index;
	uint64_t stall_seed; /* 0 unless it is to pause at random */
	bool general_paths;  /* for tests: take no short path */
};

struct worker {
	unsigned (*step)(struct worker *worker);
	struct worker_plan plan;
	struct transformer *transformer;
	struct batch *batch;	 /* the one in hand */
	struct offload *offload; /* with a crypto device */

	bool beside_rx; /* on its core, so the packets are in the cache already */
	struct worker_stats stats;
	uint64_t time; /* while profiling */
	/* Buffers that inflated packets have outgrown, freed once the batch is done. */
	struct rte_mbuf *outgrown[BATCH_MAX];
	unsigned outgrown_count;
} CACHE_ALIGNED;

/* False on a fault, with its cause in *error. */
bool worker_init(struct worker *worker, const struct worker_plan *plan, const char **error);
void worker_free(struct worker *worker);

/* Takes at most one batch of each direction. Returns how many packets it has moved on. */
static inline unsigned worker_step(struct worker *worker)
{
	return worker->step(worker);
}

/* The same, but only finishes what has come back from a crypto device. */
unsigned worker_collect(struct worker *worker);
/* Nobody rings when a device has finished, so such a worker must not sleep. */
bool worker_awaits_device(const struct worker *worker);
bool worker_has_work(const struct worker *worker);
/* For the control thread. */
void worker_add_stats(const struct worker *worker, unsigned index, struct dataplane_stats *stats);
