/* The result format of docs/results.md. Each function returns a new reference. */
#pragma once

#include "ctrl/gateway/gateway.h"

#define RESULT_VERSION 1

json_t *stats_json(const struct gateway *gateway);
/* The same, from counters that the caller has read. */
json_t *stats_json_from(const struct gateway *gateway, const struct dataplane_stats *stats);

/* {count, min, mean, p50, p90, p99, p999, max, histogram: [[lower, upper, count], ...]}, in µs. */
json_t *histogram_json(const struct histogram *histogram);
/* {name: count}, without zeros, for the first count reasons. */
json_t *drops_json(const uint64_t *drops, unsigned count);
/* {name: {fault, meaning, cure}} for the reasons that were counted, or for all with NULL. */
json_t *drop_reasons_json(const uint64_t *drops);
/* Those of the configuration, and a failing disk. */
json_t *warnings_json(const struct gateway *gateway, const struct config *config);

#define STAGES_TEXT_MAX 32

extern const char *const direction_names[DIRECTIONS];

/* Such as "rx, worker1, tx". Returns text. */
const char *stages_format(const struct thread_place *thread, char text[STAGES_TEXT_MAX]);
/* A copy of the counters, to be freed with free(). */
struct dataplane_stats *stats_read(const struct gateway *gateway);
