#include "dataplane/tx/meter.h"

#include <string.h>

static void add_totals(struct histogram *histogram, uint64_t sum, uint64_t max)
{
	double total = histogram->sum + (double)sum;

	__atomic_store(&histogram->sum, &total, __ATOMIC_RELAXED);
	if (max > histogram->max)
		shared_store(histogram->max, max);
}

static void add_volume(struct volume *total, struct volume part)
{
	shared_add(total->packets, part.packets);
	shared_add(total->clear_bytes, part.clear_bytes);
	shared_add(total->protected_bytes, part.protected_bytes);
}

ALWAYS_INLINE void record_size(struct meter *meter, uint16_t size, unsigned packets, uint64_t delay)
{
	struct size_delay *by_size = &meter->stats.by_size[size_bin(size)];
	uint64_t sum = by_size->sum + packets * delay;

	if (RARELY(sum < by_size->sum))
		shared_add(by_size->carries, 1);
	shared_add(by_size->packets, packets);
	shared_store(by_size->sum, sum);
	if (RARELY(delay > by_size->max))
		shared_store(by_size->max, delay);
}

/* Packets that arrived together have one delay, so that is counted once for them all. */
ALWAYS_INLINE unsigned record_run(struct meter *meter, const struct sample *samples, unsigned count,
				  uint64_t delay, struct volume *volume, uint64_t *jitter_sum,
				  bool sized)
{
	uint64_t arrival = samples->arrival, jitter = meter->jitter;
	unsigned length = 0, sizes_differ = 0;

	for (;;) {
		const struct sample *sample = &samples[length];

		shared_add(meter->stats.jitter.buckets[histogram_bucket(jitter >> 4)], 1);
		*jitter_sum += jitter >> 4;
		sizes_differ |= sample->clear_length ^ samples->clear_length;
		volume->clear_bytes += sample->clear_length;
		volume->protected_bytes += sample->protected_length;
		if (++length == count || samples[length].arrival != arrival)
			break;
		jitter -= (jitter + 8) >> 4;
	}
	if (sized && !sizes_differ)
		record_size(meter, samples->clear_length, length, delay);
	for (unsigned i = 0; sized && sizes_differ && i < length; i++)
		record_size(meter, samples[i].clear_length, 1, delay);
	meter->jitter = jitter;
	shared_add(meter->stats.delay.buckets[histogram_bucket(delay)], length);
	return length;
}

ALWAYS_INLINE struct volume record(struct meter *meter, const struct sample *samples,
				   unsigned count, uint64_t now, bool sized)
{
	uint64_t delay_sum = 0, delay_max = 0, jitter_sum = 0, jitter_max = 0;
	struct volume volume = {.packets = count};

	for (unsigned done = 0; done < count;) {
		uint64_t delay = now > samples[done].arrival ? now - samples[done].arrival : 0;

		if (RARELY(delay > HISTOGRAM_VALUE_MAX))
			delay = HISTOGRAM_VALUE_MAX;
		/* RFC 3550 6.4.1: J += (|D| - J) / 16, from the second packet on. */
		uint64_t last = done || meter->stats.volume.packets ? meter->last_delay : delay;

		meter->jitter +=
			(delay > last ? delay - last : last - delay) - ((meter->jitter + 8) >> 4);
		meter->last_delay = delay;
		jitter_max = meter->jitter > jitter_max ? meter->jitter : jitter_max;
		delay_max = delay > delay_max ? delay : delay_max;
		unsigned length = record_run(meter, samples + done, count - done, delay, &volume,
					     &jitter_sum, sized);

		delay_sum += delay * length;
		done += length;
	}
	add_totals(&meter->stats.delay, delay_sum, delay_max);
	add_totals(&meter->stats.jitter, jitter_sum, jitter_max >> 4);
	add_volume(&meter->stats.volume, volume);
	return volume;
}

struct volume meter_record(struct meter *meter, const struct sample *samples, unsigned count,
			   uint64_t now)
{
	return record(meter, samples, count, now, true);
}

void meter_record_class(struct meter *meter, const struct sample *samples, unsigned count,
			uint64_t now)
{
	record(meter, samples, count, now, false);
}

void meter_read(const struct meter *meter, struct traffic_stats *stats)
{
	const struct traffic_stats *own = &meter->stats;

	stats->volume = (struct volume){shared_load(own->volume.packets),
					shared_load(own->volume.clear_bytes),
					shared_load(own->volume.protected_bytes)};
	if (!stats->volume.packets)
		return;
	histogram_merge(&stats->delay, &own->delay);
	histogram_merge(&stats->jitter, &own->jitter);
	for (unsigned bin = 0; bin < SIZE_BINS; bin++)
		stats->by_size[bin] = (struct size_delay){
			shared_load(own->by_size[bin].packets), shared_load(own->by_size[bin].sum),
			shared_load(own->by_size[bin].max), shared_load(own->by_size[bin].carries)};
}

static void widen_bins(struct timeline *timeline)
{
	for (unsigned bin = 0; bin < TIMELINE_BINS / 2; bin++) {
		for (unsigned direction = 0; direction < DIRECTIONS; direction++) {
			struct volume pair = timeline->bins[2 * bin][direction];

			add_volume(&pair, timeline->bins[2 * bin + 1][direction]);
			timeline->bins[bin][direction] = pair;
		}
	}
	memset(timeline->bins[TIMELINE_BINS / 2], 0, sizeof(timeline->bins) / 2);
	timeline->bin_width *= 2;
}

void timeline_record(struct timeline *timeline, uint64_t elapsed, enum direction direction,
		     struct volume volume)
{
	while (RARELY(elapsed >= timeline->bin_width * TIMELINE_BINS))
		widen_bins(timeline);
	unsigned bin = elapsed / timeline->bin_width;

	timeline->count = bin + 1;
	add_volume(&timeline->bins[bin][direction], volume);
}
