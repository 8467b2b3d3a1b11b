/* Gathers the stages' samples, and answers the command "flows". */
#include "ctrl/health/flow_table.h"
#include "ctrl/report/describe.h"
#include "ctrl/report/stats.h"
#include "ctrl/report/values.h"
#include "ctrl/socket/control.h"
#include "ctrl/util/prefixes.h"
#include "ctrl/util/timer.h"

#define GATHER_PERIOD (100 * MILLISECOND)
#define FLOWS_PERIOD (10 * SECOND)
#define FLOWS_LISTED 20
#define FLOWS_LISTED_MAX 500
#define SAMPLES_A_TURN 1024

struct flows {
	const struct gateway *gateway;
	struct event *timer;
	struct flow_table *table;
};

static void gather(TIMER_PARAMETERS, void *argument)
{
	struct flows *flows = argument;
	struct flow_sample samples[SAMPLES_A_TURN];
	uint64_t now = clock_now();

	if (now >= flows->table->period_start + FLOWS_PERIOD)
		flow_table_turn(flows->table, now);
	for (enum direction direction = 0; direction < DIRECTIONS; direction++) {
		unsigned count = dataplane_take_flow_samples(flows->gateway->dataplane, direction,
							     samples, RTE_DIM(samples));

		for (unsigned i = 0; i < count; i++)
			flow_table_add(flows->table, &samples[i], direction, now - GATHER_PERIOD);
	}
}

static int largest_first(const void *a, const void *b)
{
	return ORDER(flow_bytes(*(const struct flow_entry *const *)b),
		     flow_bytes(*(const struct flow_entry *const *)a));
}

static json_t *entry_json(const struct gateway *gateway, const struct flow_entry *entry,
			  uint64_t all_bytes)
{
	double seconds = (double)RTE_MAX(clock_now() - entry->since, SECOND) / SECOND;
	json_t *object = json_pack("{so ss}", "tunnel", tunnel_name_json(gateway, entry->tunnel),
				   "direction", direction_names[entry->direction]);

	json_object_update_new(object, flow_json(&entry->flow, entry->direction));
	json_object_update_new(object,
			       json_pack("{so so sf sf}", "packets",
					 count_json(entry->packets[0] + entry->packets[1]), "bytes",
					 count_json(flow_bytes(entry)), "seconds", seconds, "share",
					 (double)flow_bytes(entry) / (double)all_bytes));
	return object;
}

/* Of one tunnel, or of all for NULL. */
static json_t *list_flows(const struct flows *flows, const struct gateway_tunnel *tunnel,
			  uint32_t limit)
{
	const struct flow_entry *found[FLOW_TABLE_SLOTS];
	uint64_t all_bytes[DIRECTIONS] = {0};
	json_t *list = json_array();
	unsigned count = 0;

	for (unsigned i = 0; i < FLOW_TABLE_SLOTS; i++) {
		const struct flow_entry *entry = &flows->table->entries[i];
		const struct gateway_tunnel *its =
			gateway_tunnel_by_id(flows->gateway, entry->tunnel);

		if (!its || (tunnel && its != tunnel))
			continue;
		found[count++] = entry;
		all_bytes[entry->direction] += flow_bytes(entry);
	}
	qsort(found, count, sizeof(void *), largest_first);
	for (unsigned i = 0; i < count && i < limit; i++)
		json_array_append_new(
			list, entry_json(flows->gateway, found[i], all_bytes[found[i]->direction]));
	return list;
}

static void answer_flows(void *state, const json_t *request, struct control_client *client)
{
	struct flows *flows = state;
	const json_t *name = json_object_get(request, "name");
	const char *text = json_string_value(name) ?: "";
	const struct gateway_tunnel *tunnel = gateway_find_tunnel(flows->gateway, text);
	uint32_t limit = FLOWS_LISTED;

	if (name && !tunnel) {
		control_refuse(client, true, "the gateway has no tunnel \"%.64s\"", text);
	} else if (control_read_count(client, request, "limit", FLOWS_LISTED_MAX, &limit)) {
		gather(-1, 0, flows);
		control_answer(client, json_pack("{si so}", "version", RESULT_VERSION, "flows",
						 list_flows(flows, tunnel, limit)));
	}
}

static bool start(struct gateway *gateway, void **state, __rte_unused char error[CONFIG_ERROR_MAX])
{
	struct flows *flows = *state = must(malloc(sizeof(*flows)));

	*flows = (struct flows){gateway, timer_every(gateway->events, GATHER_PERIOD, gather, flows),
				flow_table_create(clock_now())};
	return true;
}

static void stop(void *state)
{
	struct flows *flows = state;

	event_free(flows->timer);
	free(flows->table);
	free(flows);
}

const struct service flows_service = {
	.live_only = true,
	.start = start,
	.commands = (const struct control_command[]){{"flows", answer_flows}, {}},
	.stop = stop,
};
