/* TX's own state, and what its files offer each other. */
#pragma once

#include "dataplane/core/hold_queue.h"
#include "dataplane/net/fragment_ports.h"
#include "dataplane/net/slow_path.h"
#include "dataplane/tx/meter.h"
#include "dataplane/tx/tx.h"

#define PORT_QUEUE_MAX (4 * BATCH_MAX)

/* Frames that a port has not taken yet. */
struct port_queue {
	unsigned count;
	uint64_t long_since;  /* 0 while it has room for a whole batch and more */
	uint64_t stuck_since; /* 0 while the port takes frames */
	struct rte_mbuf *frames[PORT_QUEUE_MAX];
};

struct tx_lane {
	uint64_t packets;
	unsigned sample_count;
	bool classed;
	struct sample samples[BATCH_MAX];
	/* Each direction has its own, so that a slow port holds up only what is bound for it. */
	struct port_queue queues[PORTS_MAX];
	struct meter meter;
};

struct tx {
	struct pipeline *pipeline;
	const struct port_table *ports;
	const struct tables *latest;
	const struct fib *fib;
	uint64_t start, reordered;
	uint64_t port_time, own_time;
	unsigned hairpin_count;
	struct arrival hairpins[BATCH_MAX]; /* of the batch in hand */
	unsigned unsent;		    /* in all queues */
	struct slow_path slow;
	uint64_t seen_epoch CACHE_ALIGNED;
	struct tx_lane lanes[DIRECTIONS] CACHE_ALIGNED;
	struct hold_queue held;
	struct fragment_ports fragment_ports;
	struct timeline timeline;
	struct meter classes[TRAFFIC_CLASSES_MAX];
};

/* port_queue.c */
void tx_record_samples(struct tx *tx, struct tx_lane *lane);
/* How many of so many packets the queue can take, after a flush if need be. */
unsigned tx_make_room(struct tx *tx, struct tx_lane *lane, struct port_queue *queue,
		      unsigned wanted);
/* Offers every port its frames. Returns how many went. */
unsigned tx_flush(struct tx *tx, struct tx_lane *lane);
/* Whether the next batch should wait for a port. */
bool tx_must_wait(struct tx *tx, struct tx_lane *lane);
/* Whether every WAN port has a long queue. */
bool tx_wan_is_full(const struct tx *tx);

/* divert.c: a packet of the batch that is dropped, or needs more than sending. */
void tx_divert(struct tx *tx, enum direction direction, struct batch *batch, unsigned index);
void tx_flush_hairpins(struct tx *tx);
void tx_review_held(struct tx *tx);
/* The checks on a decrypted fragment that the worker has left to TX. */
enum drop_reason tx_check_fragment(struct tx *tx, const struct ipsec_packet *packet);

ALWAYS_INLINE struct sample sample_of(enum direction direction, const struct ipsec_packet *packet,
				      const struct metadata *meta)
{
	return (struct sample){
		.arrival = meta->arrival,
		.clear_length = direction == OUTBOUND ? packet->first_length : packet->length,
		.protected_length = direction == OUTBOUND ? packet->length : packet->first_length,
		.traffic_class = meta->traffic_class,
	};
}
