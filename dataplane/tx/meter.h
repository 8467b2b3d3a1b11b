/* Delay, jitter and volume of every packet that leaves. TX is the one writer. */
#pragma once

#include "dataplane/core/stats.h"

struct sample {
	uint64_t arrival;
	uint16_t clear_length, protected_length;
	uint8_t traffic_class;
};

struct meter {
	struct traffic_stats stats;
	uint64_t last_delay;
	uint64_t jitter; /* times 16, as in RFC 3550 A.8 */
};

/* The packets left at now, in this order. Returns their volume. */
struct volume meter_record(struct meter *meter, const struct sample *samples, unsigned count,
			   uint64_t now);
/* The same, but for delay by size, which a class does not report. */
void meter_record_class(struct meter *meter, const struct sample *samples, unsigned count,
			uint64_t now);
/* For the control thread. */
void meter_read(const struct meter *meter, struct traffic_stats *stats);

void timeline_record(struct timeline *timeline, uint64_t elapsed, enum direction direction,
		     struct volume volume);
