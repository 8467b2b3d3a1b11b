/* The commands that start a trace, read it as it fills, and end it. */
#include "ctrl/report/describe.h"
#include "ctrl/report/stats.h"
#include "ctrl/report/values.h"
#include "ctrl/socket/control.h"
#include "dataplane/core/clock.h"

#define RECORDS_AN_ANSWER 500

struct tracer {
	struct gateway *gateway;
	const struct trace *trace;
	uint32_t id;
	int64_t epoch_offset; /* Unix time less clock_now(), in nanoseconds */
};

static json_t *flow_json(const struct flow *flow, enum direction direction)
{
	if (!flow->version)
		return json_null();
	const struct ip_address ends[DIRECTIONS] = {{flow->local, flow->version},
						    {flow->remote, flow->version}};
	const uint16_t ports[DIRECTIONS] = {flow->local_port, flow->remote_port};
	unsigned from = direction == INBOUND, to = !from;
	json_t *object = json_pack("{so so si}", "source", address_json(&ends[from]), "destination",
				   address_json(&ends[to]), "protocol", flow->protocol);

	if (flow->ports == FLOW_PORTS_KNOWN)
		json_object_update_new(object, json_pack("{si si}", "source_port", ports[from],
							 "destination_port", ports[to]));
	return object;
}

static json_t *port_json(const struct gateway *gateway, unsigned index)
{
	return text_json(index < gateway->port_count ? gateway->ports[index]->name : NULL);
}

static json_t *frame_json(const struct trace_record *record)
{
	static const char digits[] = "0123456789abcdef";
	char hex[2 * TRACE_BYTES];

	for (uint32_t i = 0; i < record->captured; i++) {
		hex[2 * i] = digits[record->frame[i] >> 4];
		hex[2 * i + 1] = digits[record->frame[i] & 15];
	}
	return json_stringn_nocheck(hex, 2 * record->captured);
}

static json_t *rule_json(const struct trace_record *record)
{
	if (!record->has_rule)
		return json_null();
	return json_pack("{ss so}", "action", config_action_name(record->action), "line",
			 record->rule_line ? json_integer(record->rule_line) : json_null());
}

static json_t *record_json(const struct tracer *tracer, uint32_t index, bool with_frame)
{
	static const char *const verdicts[] = {
		[TRACE_SENT] = "sent", [TRACE_TO_HOST] = "host", [TRACE_DROPPED] = "dropped"};
	const struct gateway *gateway = tracer->gateway;
	const struct trace_record *record = &tracer->trace->records[index];
	json_t *object = json_pack(
		"{si sI so sb si so so so so so ss so ss? sf}", "number", index + 1, "time_ns",
		(json_int_t)record->arrival + tracer->epoch_offset, "in_port",
		port_json(gateway, record->in_port), "from_host", record->from_host, "length",
		record->length, "flow", flow_json(&record->flow, record->direction), "policy",
		rule_json(record), "tunnel", tunnel_name_json(gateway, record->tunnel), "spi",
		record->spi ? spi_json(record->spi) : json_null(), "sequence",
		record->spi ? count_json(record->sequence) : json_null(), "verdict",
		verdicts[record->outcome], "out_port",
		record->outcome == TRACE_SENT ? port_json(gateway, record->out_port) : json_null(),
		"drop",
		record->outcome == TRACE_DROPPED ? drop_descriptions[record->reason].name : NULL,
		"delay_us", (double)(int64_t)(record->end - record->arrival) / MICROSECOND);

	if (with_frame)
		json_object_set_new(object, "frame", frame_json(record));
	return object;
}

static void start_trace(void *state, const json_t *request, struct control_client *client)
{
	struct tracer *tracer = state;
	struct timespec now;
	uint32_t count = 10;

	if (!control_read_count(client, request, "count", TRACE_PACKETS_MAX, &count))
		return;
	clock_gettime(CLOCK_REALTIME, &now);
	tracer->epoch_offset = now.tv_sec * SECOND + now.tv_nsec - clock_now();
	tracer->trace = dataplane_trace(tracer->gateway->dataplane, count);
	control_answer(client, json_pack("{si si}", "version", RESULT_VERSION, "id", ++tracer->id));
}

static bool names_this_trace(const struct tracer *tracer, const json_t *request,
			     struct control_client *client)
{
	if (tracer->trace && json_integer_value(json_object_get(request, "id")) == tracer->id)
		return true;
	control_refuse(client, false, "this trace has ended, or another has taken its place");
	return false;
}

static void read_trace(void *state, const json_t *request, struct control_client *client)
{
	const struct tracer *tracer = state;
	bool with_frames = json_is_true(json_object_get(request, "frames"));
	uint64_t drops[DROP_REASONS] = {0};
	uint32_t offset = 0;

	if (!names_this_trace(tracer, request, client) ||
	    !control_read_count(client, request, "offset", TRACE_PACKETS_MAX, &offset))
		return;
	json_t *packets = json_array();

	for (uint32_t i = offset; i < tracer->trace->wanted && i - offset < RECORDS_AN_ANSWER;
	     i++) {
		const struct trace_record *record = &tracer->trace->records[i];

		if (shared_acquire(record->outcome) == TRACE_PENDING)
			break;
		drops[record->reason]++;
		json_array_append_new(packets, record_json(tracer, i, with_frames));
	}
	control_answer(client, json_pack("{si so so}", "version", RESULT_VERSION, "packets",
					 packets, "drop_reasons", drop_reasons_json(drops)));
}

static void end_trace(void *state, const json_t *request, struct control_client *client)
{
	struct tracer *tracer = state;

	if (!names_this_trace(tracer, request, client))
		return;
	dataplane_trace(tracer->gateway->dataplane, 0);
	tracer->trace = NULL;
	control_answer(client, json_pack("{si}", "version", RESULT_VERSION));
}

static bool start(struct gateway *gateway, void **state, __rte_unused char error[CONFIG_ERROR_MAX])
{
	struct tracer *tracer = *state = must(calloc(1, sizeof(*tracer)));

	tracer->gateway = gateway;
	return true;
}

static const struct control_command commands[] = {
	{"trace", start_trace}, {"trace_read", read_trace}, {"trace_end", end_trace}, {NULL}};

const struct service trace_service = {
	.live_only = true, .start = start, .commands = commands, .stop = free};
