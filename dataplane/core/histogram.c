#include "dataplane/core/histogram.h"

#include <math.h>

uint64_t histogram_bucket_floor(unsigned bucket)
{
	unsigned shift = bucket >> HISTOGRAM_STEP_BITS;

	shift -= shift > 0;
	return (uint64_t)(bucket - (shift << HISTOGRAM_STEP_BITS)) << shift;
}

void histogram_merge(struct histogram *total, const struct histogram *part)
{
	uint64_t max = shared_load(part->max);
	double sum;

	__atomic_load(&part->sum, &sum, __ATOMIC_RELAXED);
	total->sum += sum;
	if (max > total->max)
		total->max = max;
	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
		total->buckets[i] += shared_load(part->buckets[i]);
}

uint64_t histogram_count(const struct histogram *histogram)
{
	uint64_t count = 0;

	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
		count += histogram->buckets[i];
	return count;
}

uint64_t histogram_percentile(const struct histogram *histogram, double fraction)
{
	uint64_t wanted = ceil(fraction * histogram_count(histogram)), seen = 0;

	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
		seen += histogram->buckets[i];
		if (seen && seen >= wanted) {
			uint64_t top = histogram_bucket_floor(i + 1) - 1;

			return top < histogram->max ? top : histogram->max;
		}
	}
	return 0;
}
