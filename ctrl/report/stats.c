#include "ctrl/report/stats.h"

#include "ctrl/gateway/service.h"
#include "ctrl/report/values.h"
#include "ctrl/util/log.h"
#include "ctrl/util/log_queue.h"
#include "dataplane/core/clock.h"

const char *const direction_names[DIRECTIONS] = {[OUTBOUND] = "outbound", [INBOUND] = "inbound"};

static double microseconds(double nanoseconds)
{
	return nanoseconds / MICROSECOND;
}

static double seconds(double nanoseconds)
{
	return nanoseconds / SECOND;
}

static uint64_t histogram_min(const struct histogram *histogram)
{
	for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
		if (histogram->buckets[bucket])
			return histogram_bucket_floor(bucket);
	return 0;
}

static json_t *histogram_summary_json(const struct histogram *histogram)
{
	uint64_t count = histogram_count(histogram);

	return json_pack("{so sf sf sf sf sf sf sf}", "count", count_json(count), "min",
			 microseconds(histogram_min(histogram)), "mean",
			 count ? microseconds(histogram->sum / count) : 0.0, "p50",
			 microseconds(histogram_percentile(histogram, 0.5)), "p90",
			 microseconds(histogram_percentile(histogram, 0.9)), "p99",
			 microseconds(histogram_percentile(histogram, 0.99)), "p999",
			 microseconds(histogram_percentile(histogram, 0.999)), "max",
			 microseconds(histogram->max));
}

json_t *histogram_json(const struct histogram *histogram)
{
	json_t *object = histogram_summary_json(histogram), *buckets = json_array();

	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
		if (histogram->buckets[i])
			json_array_append_new(
				buckets, json_pack("[ffo]", microseconds(histogram_bucket_floor(i)),
						   microseconds(histogram_bucket_floor(i + 1)),
						   count_json(histogram->buckets[i])));
	json_object_set_new(object, "histogram", buckets);
	return object;
}

json_t *drops_json(const uint64_t *drops, unsigned count)
{
	json_t *object = json_object();

	for (unsigned reason = DROP_NONE + 1; reason < count; reason++) {
		uint64_t packets = shared_load(drops[reason]);

		if (packets)
			json_object_set_new(object, drop_descriptions[reason].name,
					    count_json(packets));
	}
	return object;
}

json_t *drop_reasons_json(const uint64_t *drops)
{
	json_t *object = json_object();

	for (unsigned reason = DROP_NONE + 1; reason < DROP_REASONS; reason++) {
		const struct drop_description *drop = &drop_descriptions[reason];

		if (!drops || drops[reason])
			json_object_set_new(object, drop->name,
					    json_pack("{sb ss ss}", "fault", drop->fault, "meaning",
						      drop->meaning, "cure", drop->cure));
	}
	return object;
}

static json_t *volume_json(const struct volume *volume)
{
	return json_pack("{so so so}", "packets", count_json(volume->packets), "clear_bytes",
			 count_json(volume->clear_bytes), "protected_bytes",
			 count_json(volume->protected_bytes));
}

static json_t *delay_by_size_json(const struct size_delay bins[SIZE_BINS])
{
	json_t *list = json_array();

	for (unsigned i = 0; i < SIZE_BINS; i++)
		if (bins[i].packets)
			json_array_append_new(
				list, json_pack("{si si so sf sf}", "min_bytes", size_bin_floor(i),
						"max_bytes", size_bin_floor(i + 1) - 1, "packets",
						count_json(bins[i].packets), "mean_us",
						microseconds(size_delay_mean(&bins[i])), "max_us",
						microseconds(bins[i].max)));
	return list;
}

static json_t *direction_json(const struct traffic_stats *traffic)
{
	json_t *object = volume_json(&traffic->volume);

	json_object_set_new(object, "delay_us", histogram_json(&traffic->delay));
	json_object_set_new(object, "jitter_us", histogram_json(&traffic->jitter));
	json_object_set_new(object, "delay_by_size", delay_by_size_json(traffic->by_size));
	return object;
}

static json_t *both_directions_json(const struct histogram *outbound,
				    const struct histogram *inbound)
{
	struct histogram total = *outbound;

	histogram_merge(&total, inbound);
	return histogram_summary_json(&total);
}

static json_t *timeline_json(const struct timeline *timeline)
{
	json_t *list = json_array();

	for (unsigned i = 0; i < timeline->count; i++)
		json_array_append_new(
			list, json_pack("{sf sf so so}", "t_s", seconds(i * timeline->bin_width),
					"width_s", seconds(timeline->bin_width), "outbound",
					volume_json(&timeline->bins[i][OUTBOUND]), "inbound",
					volume_json(&timeline->bins[i][INBOUND])));
	return list;
}

static json_t *stages_json(const struct thread_place *thread)
{
	json_t *list = json_array();

	if (thread->rx)
		json_array_append_new(list, json_string("rx"));
	if (thread->worker != NO_WORKER)
		json_array_append_new(list, json_sprintf("worker%d", thread->worker + 1));
	if (thread->tx)
		json_array_append_new(list, json_string("tx"));
	return list;
}

const char *stages_format(const struct thread_place *thread, char text[STAGES_TEXT_MAX])
{
	json_t *stages = stages_json(thread), *stage;
	size_t i, length = 0;

	*text = '\0';
	json_array_foreach(stages, i, stage)
		length += snprintf(text + length, STAGES_TEXT_MAX - length, "%s%s", i ? ", " : "",
				   json_string_value(stage));
	json_decref(stages);
	return text;
}

static void add_threads(json_t *object, const struct placement *placement,
			const struct worker_stats *work)
{
	json_t *threads = json_array(), *workers = json_array();

	for (unsigned i = 0; i < placement->thread_count; i++) {
		const struct thread_place *thread = &placement->threads[i];
		int worker = thread->worker;

		json_array_append_new(threads, json_pack("{si sb so}", "cpu", thread->cpu, "pinned",
							 !placement->crowded, "stages",
							 stages_json(thread)));
		if (worker != NO_WORKER)
			json_array_append_new(
				workers,
				json_pack("{so si so so so}", "name",
					  json_sprintf("worker%d", worker + 1), "cpu", thread->cpu,
					  "packets", count_json(work[worker].packets), "batches",
					  count_json(work[worker].batches), "offloaded",
					  count_json(work[worker].offloaded)));
	}
	json_object_set_new(object, "workers", workers);
	json_object_set_new(object, "placement", threads);
}

static json_t *stage_times_json(const struct stage_times *times)
{
	return json_pack("{so so so so so so}", "port_receive", count_json(times->port_receive),
			 "rx", count_json(times->rx), "worker", count_json(times->worker), "crypto",
			 count_json(times->crypto), "tx", count_json(times->tx), "port_transmit",
			 count_json(times->port_transmit));
}

json_t *warnings_json(const struct gateway *gateway, const struct config *config)
{
	json_t *list = json_array();

	for (unsigned i = 0; i < config->warning_count; i++)
		json_array_append_new(list, text_json(config->warnings[i]));
	if (*gateway->disk_fault)
		json_array_append_new(list, text_json(gateway->disk_fault));
	return list;
}

static const char *delay_kind(const struct gateway *gateway)
{
	for (unsigned i = 0; i < gateway->port_count; i++)
		if (gateway->ports[i]->scheduled)
			return "scheduled";
	return "residence";
}

static void add_packets(json_t *object, const struct dataplane_stats *stats)
{
	const struct traffic_stats *out = &stats->directions[OUTBOUND];
	const struct traffic_stats *in = &stats->directions[INBOUND];

	json_object_set_new(object, "packets",
			    json_pack("{so so so so sI}", "in", count_json(stats->in), "generated",
				      count_json(stats->generated), "out", count_json(stats->out),
				      "host", count_json(stats->host), "in_flight",
				      (json_int_t)stats->in_flight));
	json_object_set_new(object, "drops", drops_json(stats->drops, DROP_REASONS));
	json_object_set_new(object, "drop_reasons", drop_reasons_json(stats->drops));
	json_object_set_new(object, "reordered", count_json(stats->reordered));
	json_object_set_new(object, "delay_us", both_directions_json(&out->delay, &in->delay));
	json_object_set_new(object, "jitter_us", both_directions_json(&out->jitter, &in->jitter));
	json_object_set_new(object, "directions",
			    json_pack("{so so}", "outbound", direction_json(out), "inbound",
				      direction_json(in)));
}

json_t *stats_json_from(const struct gateway *gateway, const struct dataplane_stats *stats)
{
	json_t *object = json_pack("{si ss ss sf ss}", "version", RESULT_VERSION, "kind",
				   gateway->live ? "live" : "replay", "delay_kind",
				   delay_kind(gateway), "duration_s", seconds(stats->duration),
				   "crypto_engine", dataplane_crypto_engine(gateway->dataplane));

	add_packets(object, stats);
	if (gateway->live)
		json_object_set_new(object, "log_lines_lost", count_json(log_lines_lost()));
	else
		json_object_set_new(object, "timeline", timeline_json(&stats->timeline));
	add_threads(object, &gateway->placement, stats->workers);
	json_object_set_new(object, "buffers_in_use",
			    json_integer(buffers_in_use(&gateway->buffers)));
	if (gateway->profile)
		json_object_set_new(object, "stage_ns", stage_times_json(&stats->times));
	json_object_set_new(object, "warnings", warnings_json(gateway, gateway->config));
	services_describe_stats(gateway, stats, object);
	return object;
}

struct dataplane_stats *stats_read(const struct gateway *gateway)
{
	struct dataplane_stats *stats = must(calloc(1, sizeof(*stats)));

	dataplane_read_stats(gateway->dataplane, stats);
	return stats;
}

json_t *stats_json(const struct gateway *gateway)
{
	struct dataplane_stats *stats = stats_read(gateway);
	json_t *object = stats_json_from(gateway, stats);

	free(stats);
	return object;
}
