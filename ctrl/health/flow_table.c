/*
 * A new flow that finds its set of slots full adds its counts to the smallest entry, and takes that
 * entry over with a chance in proportion to its part in them. So a large flow soon has an entry
 * and keeps it, and the sum over any tunnel stays right on average.
 */
#include "ctrl/health/flow_table.h"

#include <rte_jhash.h>
#include <stdlib.h>

#include "ctrl/util/log.h"

#define WAYS 8
#define FLOW_KEY_BYTES (offsetof(struct flow, ports) + sizeof(uint8_t))

struct flow_table *flow_table_create(uint64_t now)
{
	struct flow_table *table = must(calloc(1, sizeof(*table)));

	table->seed = arc4random();
	table->period_start = now;
	return table;
}

static struct flow_entry *find_entry(struct flow_table *table, const struct flow_sample *sample,
				     enum direction direction, uint64_t now)
{
	uint32_t hash = rte_jhash(&sample->flow, FLOW_KEY_BYTES, table->seed + direction);
	struct flow_entry *set = &table->entries[hash % (FLOW_TABLE_SLOTS / WAYS) * WAYS];
	struct flow_entry *least = set;
	double bytes = (double)sample->weight * sample->length;

	for (struct flow_entry *entry = set; entry < set + WAYS; entry++) {
		if (entry->tunnel == sample->tunnel && entry->direction == direction &&
		    !memcmp(&entry->flow, &sample->flow, FLOW_KEY_BYTES))
			return entry;
		if (flow_bytes(entry) < flow_bytes(least))
			least = entry;
	}
	if (!flow_bytes(least))
		least->since = now;
	if (erand48(table->random) * (bytes + (double)flow_bytes(least)) < bytes) {
		least->flow = sample->flow;
		least->tunnel = sample->tunnel;
		least->direction = direction;
	}
	return least;
}

void flow_table_add(struct flow_table *table, const struct flow_sample *sample,
		    enum direction direction, uint64_t now)
{
	struct flow_entry *entry = find_entry(table, sample, direction, now);

	entry->packets[0] += sample->weight;
	entry->bytes[0] += (uint64_t)sample->weight * sample->length;
}

void flow_table_turn(struct flow_table *table, uint64_t now)
{
	for (struct flow_entry *entry = table->entries; entry < table->entries + FLOW_TABLE_SLOTS;
	     entry++) {
		if (!entry->bytes[0]) {
			if (entry->tunnel)
				*entry = (struct flow_entry){};
			continue;
		}
		entry->packets[1] = entry->packets[0];
		entry->bytes[1] = entry->bytes[0];
		entry->packets[0] = entry->bytes[0] = 0;
		entry->since = RTE_MAX(entry->since, table->period_start);
	}
	table->period_start = now;
}
