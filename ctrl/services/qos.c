/* Turns the qos: section into a scheduler, and reports on its classes. */
#include "ctrl/gateway/service.h"

#include "ctrl/gateway/tunnels.h"
#include "ctrl/report/stats.h"
#include "ctrl/report/values.h"
#include "ctrl/util/log.h"
#include "dataplane/core/clock.h"
#include "dataplane/qos/plan.h"

/* A gateway that starts with a qos: section has set buffers aside for the larger. */
#define CAPACITY_PLANNED 16384
#define CAPACITY_UNPLANNED 4096

/* A class keeps its meter, and so its counts, through reloads for as long as it keeps its name. */
struct qos_state {
	struct qos_counters counters[TRAFFIC_CLASSES_MAX];
	char *names[TRAFFIC_CLASSES_MAX];
	unsigned name_count;
	struct gateway *gateway;
	uint32_t capacity;
};

static unsigned find_meter(const struct qos_state *state, const char *name)
{
	unsigned meter = 0;

	while (meter < state->name_count && strcmp(state->names[meter], name) != 0)
		meter++;
	return meter;
}

static struct qos_class_plan plan_class(struct qos_state *state, const struct config_class *class)
{
	const struct config_class_match *match = &class->match;
	unsigned meter = find_meter(state, class->name);
	struct qos_class_plan plan = {
		.match = {match->dscps,
			  match->sizes,
			  match->selectors,
			  {must(calloc(match->tunnel_count + 1, sizeof(uint32_t))),
			   match->tunnel_count}},
		.priority = class->priority,
		.weight = class->weight,
		.limit = class->limit,
		.rate = class->rate,
		.meter = meter,
		.counters = &state->counters[meter],
	};

	if (meter == state->name_count)
		state->names[state->name_count++] = must(strdup(class->name));
	for (uint32_t i = 0; i < match->tunnel_count; i++)
		plan.match.tunnels.items[i] =
			state->gateway->tunnels[match->tunnels[i]]->tunnel->id;
	memcpy(plan.outer_dscp, class->outer_dscp, sizeof(plan.outer_dscp));
	return plan;
}

static struct qos *build(struct qos_state *state, const struct config_qos *qos)
{
	const struct gateway *gateway = state->gateway;
	const struct config *config = gateway->config;
	struct qos_tunnel_rate *rates = must(calloc(config->tunnel_count + 1, sizeof(*rates)));
	struct qos_plan plan = {
		.rate = qos->rate,
		.overhead = qos->overhead,
		.capacity = state->capacity,
		.target = qos->target_ms * MILLISECOND,
		.lossless = gateway->ports[0]->lossless,
		.class_count = qos->class_count,
		.tunnel_rates = rates,
	};

	for (uint32_t i = 0; i < config->tunnel_count; i++)
		if (config->tunnels[i].qos.rate)
			rates[plan.tunnel_rate_count++] = (struct qos_tunnel_rate){
				gateway->tunnels[i]->tunnel->id, config->tunnels[i].qos.rate};
	for (unsigned i = 0; i < qos->class_count; i++)
		plan.classes[i] = plan_class(state, &qos->classes[i]);
	struct qos *scheduler = must(qos_create(&plan));

	for (unsigned i = 0; i < qos->class_count; i++)
		free(plan.classes[i].match.tunnels.items);
	free(rates);
	return scheduler;
}

static void reloaded(void *opaque, const struct config *old)
{
	struct qos_state *state = opaque;
	const struct config_qos *qos = state->gateway->config->qos;

	if (qos || (old && old->qos))
		dataplane_set_qos(state->gateway->dataplane, qos ? build(state, qos) : NULL);
}

static bool start(struct gateway *gateway, void **opaque, __rte_unused char error[CONFIG_ERROR_MAX])
{
	struct qos_state *state = *opaque =
		must(aligned_alloc(_Alignof(struct qos_state), sizeof(*state)));

	*state = (struct qos_state){
		.gateway = gateway,
		.capacity = gateway->config->qos ? CAPACITY_PLANNED : CAPACITY_UNPLANNED,
	};
	reloaded(state, NULL);
	return true;
}

static bool accepts(void *opaque, const struct config *config, char error[CONFIG_ERROR_MAX])
{
	const struct qos_state *state = opaque;
	unsigned names = state->name_count;

	for (unsigned i = 0; config->qos && i < config->qos->class_count; i++)
		names += find_meter(state, config->qos->classes[i].name) == state->name_count;
	return names <= TRAFFIC_CLASSES_MAX || fail(error,
						    "%s: a gateway can count %u class names in one "
						    "run: keep the old names, or restart it",
						    config->path, TRAFFIC_CLASSES_MAX);
}

static json_t *class_json(const struct qos_state *state, const struct dataplane_stats *stats,
			  unsigned meter)
{
	const struct qos_counters *counters = &state->counters[meter];
	const struct traffic_stats *sent = &stats->classes[meter];
	uint64_t drops[DROP_REASONS] = {[DROP_QUEUE_FULL] = shared_load(counters->queue_full),
					[DROP_QUEUE_DELAY] = shared_load(counters->queue_delay)};

	return json_pack("{so si so so so so so so so so}", "name", text_json(state->names[meter]),
			 "id", meter, "packets", count_json(sent->volume.packets), "clear_bytes",
			 count_json(sent->volume.clear_bytes), "protected_bytes",
			 count_json(sent->volume.protected_bytes), "drops",
			 drops_json(drops, DROP_REASONS), "marked",
			 count_json(shared_load(counters->marked)), "queued",
			 count_json(shared_load(counters->queued)), "delay_us",
			 histogram_json(&sent->delay), "jitter_us", histogram_json(&sent->jitter));
}

static void describe_stats(void *opaque, const struct dataplane_stats *stats, json_t *object)
{
	const struct qos_state *state = opaque;
	const struct config *config = state->gateway->config;
	uint64_t matched = 0;

	if (!config->qos)
		return;
	json_t *classes = json_array();

	for (unsigned meter = 0; meter < state->name_count; meter++)
		matched += shared_load(state->counters[meter].matched);
	for (unsigned i = 0; i < config->qos->class_count; i++) {
		const struct config_class *class = &config->qos->classes[i];
		unsigned meter = find_meter(state, class->name);

		json_array_append_new(classes, class_json(state, stats, meter));
		if (matched && class->line && !shared_load(state->counters[meter].matched))
			json_array_append_new(
				json_object_get(object, "warnings"),
				json_sprintf("class \"%s\" (line %u) has matched no packet",
					     class->name, class->line));
	}
	json_object_set_new(object, "classes", classes);
}

static void stop(void *opaque)
{
	struct qos_state *state = opaque;

	for (unsigned meter = 0; meter < state->name_count; meter++)
		free(state->names[meter]);
	free(state);
}

const struct service qos_service = {.start = start,
				    .accepts = accepts,
				    .reloaded = reloaded,
				    .describe_stats = describe_stats,
				    .stop = stop};
