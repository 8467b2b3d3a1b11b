/* The largest flows of all tunnels, estimated from samples in a table of a fixed size. */
#pragma once

#include "dataplane/core/events.h"

#define FLOW_TABLE_SLOTS 4096

/* Counts are of this period and of the one before. */
struct flow_entry {
	struct flow flow;
	uint32_t tunnel; /* NO_TUNNEL in an empty slot */
	uint8_t direction;
	uint64_t since; /* clock_now() at its first sample, or at the start of the earlier period */
	uint64_t packets[2], bytes[2];
};

struct flow_table {
	uint64_t period_start;
	uint32_t seed; /* of the hash, so that no sender can aim at a slot */
	unsigned short random[3];
	struct flow_entry entries[FLOW_TABLE_SLOTS];
};

static inline uint64_t flow_bytes(const struct flow_entry *entry)
{
	return entry->bytes[0] + entry->bytes[1];
}

/* For free(). */
struct flow_table *flow_table_create(uint64_t now);
void flow_table_add(struct flow_table *table, const struct flow_sample *sample,
		    enum direction direction, uint64_t now);
/* Forgets the earlier period, and begins another. */
void flow_table_turn(struct flow_table *table, uint64_t now);
