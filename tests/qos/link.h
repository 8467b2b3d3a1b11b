/* Drives a scheduler as RX does, on a virtual clock, into a model of the wire behind it. */
#pragma once

#include "dataplane/core/clock.h"
#include "dataplane/qos/plan.h"
#include "dataplane/qos/scheduler.h"
#include "tests/support/cmocka.h"

#define MBIT 1000000ull
#define ENCAPSULATION 64 /* bytes that the model adds to each packet */
#define SOURCES_MAX 48

struct source {
	uint8_t dscp, ecn;
	uint32_t size, tunnel;
	uint64_t rate;	      /* offered, in bits a second on the link */
	unsigned burst;	      /* packets that come at once */
	bool random;	      /* Poisson arrivals */
	uint64_t start, stop; /* 0 for never */

	/* What became of its packets. */
	uint64_t offered, sent, bits, full, late, marked, first_signal;
	uint64_t delay_last, delay_max; /* until the packet's last bit is on the wire */
	uint64_t over_bound;		/* packets that took longer than the link's delay_bound */

	uint64_t due, last_number;
};

struct link {
	struct qos_plan plan;
	struct qos_counters counters[TRAFFIC_CLASSES_MAX];
	struct source sources[SOURCES_MAX];
	unsigned source_count;
	uint64_t delay_bound;
	uint64_t poll; /* RX looks only this often; 0 for whenever anything is due */
	unsigned room; /* packets that the workers take at each look; 0 for any number */

	struct qos *qos;
	uint64_t now, wire_free_at, wire_queue_max, held, held_max, random;
};

/* cmocka's fixtures. The link starts at 100 Mbit/s, with no class. */
int link_create(void **state);
int link_destroy(void **state);

/* Class n takes DSCP n, and the last one takes the rest. */
struct qos_class_plan *link_class(struct link *link, struct qos_class_plan class);
struct source *link_source(struct link *link, struct source source);
/* Fails if a source's packets leave out of order. */
void link_run(struct link *link, uint64_t duration);
/* Returns how many packets the scheduler still held. */
unsigned link_flush(struct link *link);
/* Of a packet with so many inner bytes. */
uint64_t link_packet_time(const struct link *link, uint32_t size, uint64_t rate);
