/* An HDR-style histogram of nanoseconds: 32 buckets to each power of two. One writer. */
#pragma once

#include "ipsec/shared.h"

#define HISTOGRAM_STEP_BITS 5
#define HISTOGRAM_VALUE_BITS 44 /* nearly five hours; longer counts as that */
#define HISTOGRAM_BUCKETS ((HISTOGRAM_VALUE_BITS - HISTOGRAM_STEP_BITS + 1) << HISTOGRAM_STEP_BITS)
#define HISTOGRAM_VALUE_MAX ((1ull << HISTOGRAM_VALUE_BITS) - 1)

struct histogram {
	uint64_t max;
	double sum;
	uint64_t buckets[HISTOGRAM_BUCKETS];
};

/* value is at most HISTOGRAM_VALUE_MAX. */
static inline unsigned histogram_bucket(uint64_t value)
{
	unsigned shift =
		63 - __builtin_clzll(value | 1 << HISTOGRAM_STEP_BITS) - HISTOGRAM_STEP_BITS;

	return (shift << HISTOGRAM_STEP_BITS) + (value >> shift);
}

/* The bucket's least value. One past the last bucket is allowed. */
uint64_t histogram_bucket_floor(unsigned bucket);
/* Adds a histogram that another thread may be writing. */
void histogram_merge(struct histogram *total, const struct histogram *part);
uint64_t histogram_count(const struct histogram *histogram);
/* The top of the bucket that holds this fraction of the values, but no more than the maximum. */
uint64_t histogram_percentile(const struct histogram *histogram, double fraction);
