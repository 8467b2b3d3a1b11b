/* What the files behind dataplane.h share. Each stage is handed only its part. */
#pragma once

#include <pthread.h>

#include "dataplane/runtime/dataplane.h"
#include "dataplane/rx/rx.h"
#include "dataplane/tx/tx.h"
#include "dataplane/worker/worker.h"

struct thread {
	uint64_t heartbeat CACHE_ALIGNED;
	struct dataplane *dataplane;
	struct rx *rx; /* the stages that it runs, or NULL */
	struct worker *worker;
	struct tx *tx;
	pthread_t id;
	bool running;
};

/* Something unpublished, waiting for the stages to let go of it. */
struct deferred {
	struct deferred *next;
	void (*release)(void *);
	void *object;
	uint64_t epoch;
	uint64_t fences[DIRECTIONS]; /* the rings' positions once RX had seen the epoch */
};

struct dataplane {
	struct port_table ports;
	const struct buffers *buffers;
	struct tables tables CACHE_ALIGNED;
	struct mailboxes mailboxes;
	struct pipeline pipeline;
	struct placement placement;
	bool busy_poll, halt;
	uint64_t started, stopped;
	struct rx *rx;
	struct tx *tx;
	struct worker workers[WORKERS_MAX];
	struct thread threads[THREADS_MAX];

	/* In a folded placement: set by the thread whose turn it is. */
	_Atomic bool rx_taken CACHE_ALIGNED, tx_taken CACHE_ALIGNED;

	struct deferred *deferred CACHE_ALIGNED;
	struct deferred **deferred_end; /* oldest first */
	struct deferred **unfenced;	/* the link to the first that has no fences yet */
	uint32_t next_tunnel_id;
	uint16_t trace_serial;
	char crypto_name[512];

	/* Any thread may inject, so these are added to atomically. */
	_Atomic uint64_t injected CACHE_ALIGNED, injected_own, inject_drops[DROP_REASONS];
};

/* threads.c */
bool threads_start(struct dataplane *dataplane, char *error, size_t error_size);
void threads_stop(struct dataplane *dataplane);
/* changes.c */
void dataplane_init_tables(struct dataplane *dataplane);
void dataplane_free_tables(struct dataplane *dataplane);
/* reclaim.c: makes the stages look at the tables again, and notes the epoch in any *outdated. */
void dataplane_next_epoch(struct dataplane *dataplane, uint64_t *outdated);
/* The same, and outdates all of RX's decisions. */
void dataplane_advance_epoch(struct dataplane *dataplane);

/* For the small allocations of a change, which cannot be half made. */
static inline void *or_abort(void *allocation)
{
	if (!allocation) {
		fputs("esplaned: out of memory\n", stderr);
		abort();
	}
	return allocation;
}
