/*
 * The commands that start a trace, read it as it fills, and end it. Whether a packet is wanted is
 * known only once it has left, so the stages record all, and the choosing is done here.
 */
#include <pcap/pcap.h>

#include "ctrl/gateway/tunnels.h"
#include "ctrl/report/stats.h"
#include "ctrl/report/trace_record.h"
#include "ctrl/report/values.h"
#include "ctrl/socket/control.h"
#include "ctrl/util/background.h"
#include "ctrl/util/timer.h"
#include "dataplane/net/ethernet.h"

#define TRACE_PACKETS_MAX 10000
#define TRACE_FILTER_MAX 1024 /* bytes */
#define RING_RECORDS 16384
#define RECORDS_A_TURN 4096
#define RECORDS_AN_ANSWER 500
#define BYTES_AN_ANSWER (256 << 10)
#define ABANDONED_AFTER (60 * SECOND)

struct wish {
	uint32_t count;	 /* 0 for no end */
	uint32_t tunnel; /* its id, or NO_TUNNEL for any */
	struct bpf_program filter;
};

struct tracer {
	struct gateway *gateway;
	uint32_t id;
	int64_t epoch_offset; /* Unix time less clock_now(), in nanoseconds */
	struct wish wish;
	struct trace *ring;	   /* NULL once it has all that it wants */
	bool passed[RING_RECORDS]; /* which records were still pending when their turn came */
	uint32_t passed_count;
	struct event *timer;
	struct trace_record *kept; /* a ring of TRACE_PACKETS_MAX; NULL if there is no trace */
	uint64_t kept_count, read_count, missed, last_read;

	/* The next trace. libpcap may ask DNS for the names in its filter. */
	struct background *task;
	struct control_client *client;
	struct wish next;
	char expression[TRACE_FILTER_MAX + 1], error[PCAP_ERRBUF_SIZE];
};

static bool frame_matches(const struct bpf_program *filter, const uint8_t *frame, uint32_t length,
			  uint32_t captured)
{
	if (pcap_offline_filter(filter, &(struct pcap_pkthdr){.caplen = captured, .len = length},
				frame))
		return true;
	/* So that "host ..." needs no "vlan and" on a tagged port. */
	return captured >= RTE_ETHER_HDR_LEN + RTE_VLAN_HLEN &&
	       link_is_vlan_tag(get16(frame + LINK_MACS)) &&
	       frame_matches(filter, frame + RTE_VLAN_HLEN, length - RTE_VLAN_HLEN,
			     captured - RTE_VLAN_HLEN);
}

static bool is_wanted(const struct wish *wish, const struct trace_record *record)
{
	bool matches = !wish->filter.bf_len;

	if (wish->tunnel && record->tunnel != wish->tunnel && record->from_tunnel != wish->tunnel)
		return false;
	for (enum trace_form form = 0; !matches && form < TRACE_FORMS; form++)
		matches = trace_record_has(record, form) &&
			  frame_matches(&wish->filter, record->frames[form], record->lengths[form],
					record->captured[form]);
	return matches;
}

static bool has_enough(const struct tracer *tracer)
{
	return tracer->wish.count && tracer->kept_count == tracer->wish.count;
}

static void keep(struct tracer *tracer, const struct trace_record *record)
{
	if (tracer->kept_count - tracer->read_count == TRACE_PACKETS_MAX) {
		tracer->missed++;
		return;
	}
	struct trace_record *copy = &tracer->kept[tracer->kept_count++ % TRACE_PACKETS_MAX];

	memcpy(copy, record, offsetof(struct trace_record, frames));
	for (enum trace_form form = 0; form < TRACE_FORMS; form++)
		memcpy(copy->frames[form], record->frames[form], record->captured[form]);
}

/* False while its packet is under way. */
static bool take_record(struct tracer *tracer, uint32_t index)
{
	struct trace_record *record = &tracer->ring->records[index];
	enum trace_outcome outcome = shared_acquire(record->outcome);

	if (outcome <= TRACE_PENDING)
		return outcome == TRACE_VACANT;
	if (!has_enough(tracer) && is_wanted(&tracer->wish, record))
		keep(tracer, record);
	tracer->passed_count -= tracer->passed[index];
	tracer->passed[index] = false;
	shared_publish(record->outcome, TRACE_VACANT);
	return true;
}

static void stop_recording(struct tracer *tracer)
{
	if (tracer->ring)
		dataplane_trace(tracer->gateway->dataplane, 0);
	tracer->ring = NULL;
	event_del(tracer->timer);
}

static void discard(struct tracer *tracer)
{
	stop_recording(tracer);
	pcap_freecode(&tracer->wish.filter);
	free(tracer->kept);
	tracer->kept = NULL;
}

static uint64_t count_missed(const struct tracer *tracer)
{
	return tracer->missed + (tracer->ring ? shared_load(tracer->ring->missed) : 0);
}

/* In the order of arrival. A packet that waits for long is passed over before the ring fills. */
static void collect(TIMER_PARAMETERS, void *argument)
{
	struct tracer *tracer = argument;
	struct trace *ring = tracer->ring;
	uint64_t started = shared_acquire(ring->started), next = ring->collected;

	for (uint32_t i = 0; tracer->passed_count && i < RING_RECORDS; i++)
		if (tracer->passed[i])
			take_record(tracer, i);
	for (; next < started && next - ring->collected < RECORDS_A_TURN; next++) {
		uint32_t index = next % RING_RECORDS;

		if (take_record(tracer, index) || tracer->passed[index])
			continue;
		if (started - next < RING_RECORDS / 2)
			break;
		tracer->passed[index] = true;
		tracer->passed_count++;
	}
	shared_publish(ring->collected, next);
	bool is_choosy = !tracer->wish.count || tracer->wish.tunnel || tracer->wish.filter.bf_len;

	if (has_enough(tracer)) {
		/* The ring holds more than any count, so the first so many are never missed. */
		tracer->missed = is_choosy ? count_missed(tracer) : 0;
		stop_recording(tracer);
	} else if (is_choosy && clock_now() - tracer->last_read > ABANDONED_AFTER) {
		discard(tracer);
	}
}

static void compile_filter(void *argument)
{
	struct tracer *tracer = argument;
	pcap_t *pcap = must(pcap_open_dead(DLT_EN10MB, TRACE_BYTES));

	*tracer->error = 0;
	if (*tracer->expression &&
	    pcap_compile(pcap, &tracer->next.filter, tracer->expression, 1, PCAP_NETMASK_UNKNOWN))
		snprintf(tracer->error, sizeof(tracer->error), "%s", pcap_geterr(pcap));
	pcap_close(pcap);
}

static void begin(void *argument)
{
	struct tracer *tracer = argument;
	struct timespec now;

	tracer->task = NULL;
	if (*tracer->error) {
		control_refuse(tracer->client, true, "libpcap refuses the filter: %s",
			       tracer->error);
		return;
	}
	discard(tracer);
	clock_gettime(CLOCK_REALTIME, &now);
	tracer->last_read = clock_now();
	tracer->epoch_offset = now.tv_sec * SECOND + now.tv_nsec - tracer->last_read;
	tracer->wish = tracer->next;
	tracer->kept = must(calloc(TRACE_PACKETS_MAX, sizeof(*tracer->kept)));
	tracer->kept_count = tracer->read_count = tracer->missed = tracer->passed_count = 0;
	memset(tracer->passed, 0, sizeof(tracer->passed));
	tracer->ring = dataplane_trace(tracer->gateway->dataplane, RING_RECORDS);
	timer_set(tracer->timer, MILLISECOND);
	control_answer(tracer->client,
		       json_pack("{si si}", "version", RESULT_VERSION, "id", ++tracer->id));
}

static void start_trace(void *state, const json_t *request, struct control_client *client)
{
	struct tracer *tracer = state;
	const char *name = json_string_value(json_object_get(request, "tunnel"));
	const char *filter = json_string_value(json_object_get(request, "filter")) ?: "";
	const struct gateway_tunnel *tunnel =
		name ? gateway_find_tunnel(tracer->gateway, name) : NULL;
	struct wish wish = {10, tunnel ? tunnel->tunnel->id : NO_TUNNEL};

	if (!control_read_count(client, request, "count", TRACE_PACKETS_MAX, &wish.count))
		return;
	if (name && !tunnel) {
		control_refuse(client, true, "the gateway has no tunnel \"%.64s\"", name);
	} else if (strlen(filter) > TRACE_FILTER_MAX) {
		control_refuse(client, true, "the filter passes the limit of %d bytes",
			       TRACE_FILTER_MAX);
	} else if (tracer->task) {
		control_refuse(client, false, "another trace is just starting");
	} else {
		tracer->next = wish;
		tracer->client = client;
		snprintf(tracer->expression, sizeof(tracer->expression), "%s", filter);
		tracer->task =
			background_start(tracer->gateway->events, compile_filter, begin, tracer);
	}
}

static bool names_this_trace(const struct tracer *tracer, const json_t *request,
			     struct control_client *client)
{
	if (tracer->kept && json_integer_value(json_object_get(request, "id")) == tracer->id)
		return true;
	control_refuse(client, false, "this trace has ended, or another has taken its place");
	return false;
}

static void read_trace(void *state, const json_t *request, struct control_client *client)
{
	struct tracer *tracer = state;
	bool with_frames = json_is_true(json_object_get(request, "frames"));
	uint64_t drops[DROP_REASONS] = {0};
	uint32_t offset = 0, bytes = 0;

	if (!names_this_trace(tracer, request, client) ||
	    !control_read_count(client, request, "offset", UINT32_MAX, &offset))
		return;
	tracer->last_read = clock_now();
	if (tracer->ring)
		collect(-1, 0, tracer);
	uint64_t oldest =
		tracer->kept_count - RTE_MIN(tracer->kept_count, (uint64_t)TRACE_PACKETS_MAX);
	uint64_t next = RTE_MIN(RTE_MAX((uint64_t)offset, oldest), tracer->kept_count);
	json_t *packets = json_array();

	tracer->read_count = RTE_MAX(tracer->read_count, next);
	while (next < tracer->kept_count && json_array_size(packets) < RECORDS_AN_ANSWER &&
	       bytes < BYTES_AN_ANSWER) {
		const struct trace_record *record = &tracer->kept[next++ % TRACE_PACKETS_MAX];
		json_t *packet = json_pack("{sI}", "number", (json_int_t)next);

		drops[record->reason]++;
		bytes += with_frames ? record->captured[TRACE_CAME] : 0;
		json_object_update_new(packet,
				       trace_record_json(tracer->gateway, record,
							 tracer->epoch_offset, with_frames));
		json_array_append_new(packets, packet);
	}
	control_answer(client, json_pack("{si so so so}", "version", RESULT_VERSION, "packets",
					 packets, "drop_reasons", drop_reasons_json(drops),
					 "missed", count_json(count_missed(tracer))));
}

static void end_trace(void *state, const json_t *request, struct control_client *client)
{
	if (!names_this_trace(state, request, client))
		return;
	discard(state);
	control_answer(client, json_pack("{si}", "version", RESULT_VERSION));
}

static bool start(struct gateway *gateway, void **state, __rte_unused char error[CONFIG_ERROR_MAX])
{
	struct tracer *tracer = *state = must(calloc(1, sizeof(*tracer)));

	tracer->gateway = gateway;
	tracer->timer = must(event_new(gateway->events, -1, EV_PERSIST, collect, tracer));
	return true;
}

static void stop(void *state)
{
	struct tracer *tracer = state;

	if (tracer->task)
		background_finish(tracer->task);
	discard(tracer);
	event_free(tracer->timer);
	free(tracer);
}

static const struct control_command commands[] = {
	{"trace", start_trace}, {"trace_read", read_trace}, {"trace_end", end_trace}, {NULL}};

const struct service trace_service = {
	.live_only = true, .start = start, .commands = commands, .stop = stop};
