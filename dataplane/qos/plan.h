/* A QoS policy, and its counters. Rates are bits a second, and 0 means no limit. */
#pragma once

#include "dataplane/core/stats.h"

#define DSCP_VALUES 64

struct tunnel_ids {
	uint32_t *items;
	uint32_t count;
};

/* A packet must meet every part. An empty list leaves that part open. */
struct qos_match {
	uint64_t dscps; /* a bit for each value */
	struct port_range sizes;
	struct selector_list selectors;
	struct tunnel_ids tunnels;
};

/* RX writes these. */
struct qos_counters {
	uint64_t matched, marked, queue_full, queue_delay, queued;
} CACHE_ALIGNED;

struct qos_class_plan {
	struct qos_match match;
	bool priority;
	uint32_t weight, limit; /* limit is in packets */
	uint64_t rate;
	uint8_t outer_dscp[DSCP_VALUES]; /* by the inner one */
	uint8_t meter;			 /* which of TX's class meters records it */
	struct qos_counters *counters;	 /* the caller's, so that they outlive a reload */
};

struct qos_tunnel_rate {
	uint32_t tunnel;
	uint64_t rate;
};

struct qos_plan {
	uint64_t rate;
	uint32_t overhead; /* bytes that the link adds to each IP packet */
	uint32_t capacity; /* packets in all queues together */
	uint64_t target;   /* CoDel's, in nanoseconds */
	bool lossless;	   /* the ports can wait, so nothing is dropped or marked */
	struct qos_class_plan classes[TRAFFIC_CLASSES_MAX]; /* the last one matches everything */
	unsigned class_count;
	const struct qos_tunnel_rate *tunnel_rates;
	uint32_t tunnel_rate_count;
};

struct qos;

/* Copies the plan and its lists. NULL if memory is short. */
struct qos *qos_create(const struct qos_plan *plan);
