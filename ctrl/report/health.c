#include "ctrl/report/health.h"

#include "ctrl/health/health.h"
#include "ctrl/report/values.h"
#include "dataplane/core/clock.h"

/* The last bucket has no bound, and ends at the greatest value. */
static json_t *distribution_json(const struct distribution *distribution)
{
	const uint32_t *bounds = distribution->bounds;

	if (!distribution->count)
		return json_null();
	json_t *buckets = json_array();

	for (unsigned i = 0; !i || bounds[i - 1]; i++)
		if (distribution->buckets[i])
			json_array_append_new(buckets,
					      json_pack("[ooo]", count_json(i ? bounds[i - 1] : 0),
							count_json(bounds[i] ?: distribution->max),
							count_json(distribution->buckets[i])));
	return json_pack("{so so so sf so so}", "count", count_json(distribution->count), "last",
			 count_json(distribution->last), "min", count_json(distribution->min),
			 "mean", (double)distribution->sum / (double)distribution->count, "max",
			 count_json(distribution->max), "histogram", buckets);
}

static json_t *monitor_json(const struct monitor *monitor)
{
	if (!monitor)
		return json_null();
	return json_pack("{so so sb so so so so so so}", "from", address_json(&monitor->from), "to",
			 address_json(&monitor->to), "failed", monitor->has_failed, "sent",
			 count_json(monitor->sent), "answered",
			 count_json(monitor->round_trips.count), "lost", count_json(monitor->lost),
			 "rtt_us", distribution_json(&monitor->round_trips), "jitter_us",
			 distribution_json(&monitor->jitter), "loss_bursts",
			 distribution_json(&monitor->loss_bursts));
}

void describe_health(const struct gateway_tunnel *tunnel, const struct path_counts *path,
		     json_t *object)
{
	const struct tunnel_health *health = tunnel->health;

	json_object_set_new(object, "path",
			    json_pack("{so so so}", "lost", count_json(path->lost), "reordered",
				      count_json(path->reordered), "duplicated",
				      count_json(path->duplicated)));
	if (!health)
		return;
	const struct hearing *hearing = &health->hearing;
	json_t *pairs = health->pair_count ? json_array() : json_null();

	for (uint32_t i = 0; i < health->pair_count; i++)
		json_array_append_new(pairs, json_string(pair_state_names[health->pairs[i].state]));
	json_object_set_new(object, "silent_s",
			    hearing->is_silent
				    ? json_real((double)(hearing->sent - hearing->since) / SECOND)
				    : json_null());
	json_object_set_new(object, "pairs", pairs);
	json_object_set_new(object, "monitor", monitor_json(health->monitor));
}
