/* What the dataplane has counted, as a copy for the control thread. */
#pragma once

#include "dataplane/core/histogram.h"
#include "ipsec/drop.h"
#include "ipsec/selector.h"

#define WORKERS_MAX 32
#define TRAFFIC_CLASSES_MAX 16
#define TIMELINE_BINS 256

/* Sizes go in steps of 64 bytes up to 2048, and of 2048 from there. */
#define SIZE_BINS 63

static inline unsigned size_bin(uint32_t length)
{
	return length < 2048 ? length / 64 : 31 + length / 2048;
}

static inline uint32_t size_bin_floor(unsigned bin)
{
	return bin < 32 ? bin * 64 : (bin - 31) * 2048;
}

struct volume {
	uint64_t packets, clear_bytes, protected_bytes;
};

struct size_delay {
	uint64_t packets, sum, max;
	uint64_t carries; /* out of sum, which a busy gateway fills in weeks */
};

static inline double size_delay_mean(const struct size_delay *delay)
{
	return ((double)delay->carries * 0x1p64 + (double)delay->sum) / (double)delay->packets;
}

/* Of the packets that TX offered to a port, so those dropped as tx_full count too. */
struct traffic_stats {
	struct volume volume;
	struct histogram delay, jitter;
	struct size_delay by_size[SIZE_BINS];
};

struct timeline {
	uint64_t bin_width; /* doubles whenever the bins run out */
	unsigned count;
	struct volume bins[TIMELINE_BINS][DIRECTIONS];
};

struct worker_stats {
	uint64_t packets, batches;
	uint64_t offloaded; /* packets given to a crypto device */
};

/* Nanoseconds in steps that did work. Each leaves out the others. Zero unless profiling. */
struct stage_times {
	uint64_t port_receive, rx, worker, crypto, tx, port_transmit;
};

struct dataplane_stats {
	uint64_t duration;
	uint64_t in, generated, out, host;
	int64_t in_flight; /* what the other counts leave over: 0 once the dataplane has stopped */
	uint64_t drops[DROP_REASONS];
	uint64_t reordered;
	struct traffic_stats directions[DIRECTIONS];
	struct traffic_stats classes[TRAFFIC_CLASSES_MAX]; /* outbound, while QoS is on */
	struct timeline timeline;			   /* only once the dataplane has stopped */
	struct worker_stats workers[WORKERS_MAX];
	struct stage_times times;
};
