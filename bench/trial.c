/* The requests that load a lap and run one trial. */
#include <unistd.h>

#include "bench/request.h"
#include "bench/rig.h"
#include "ctrl/report/stats.h"

#define POLL_MICROSECONDS 2000
#define STALL_TIME (5 * SECOND)

static void rewind_windows(void)
{
	rig_rewind(INBOUND);
}

/* "rewind" is for a lap of protected packets, whose sequence numbers would be replays.
 * "pieces" is for a lap that meets fragmentation. */
json_t *answer_load(json_t *request)
{
	struct rig *rig = the_rig();
	const char *path;
	json_t *pieces = NULL;
	int rewinds;

	unpack(request, "{ss sb s?o}", "path", &path, "rewind", &rewinds, "pieces", &pieces);
	frames_read(&rig->tester.lap, path, rig->buffers.common_frame_max);
	free(rig->tester.pieces);
	rig->tester.pieces = pieces ? allocate(rig->tester.lap.count * sizeof(uint16_t)) : NULL;
	for (uint32_t i = 0; pieces && i < rig->tester.lap.count; i++)
		rig->tester.pieces[i] = json_integer_value(json_array_get(pieces, i));
	rig->tester.between_laps = rewinds ? rewind_windows : NULL;
	return json_object();
}

/* The counters that a trial reports as differences, over all the gateways. */
struct totals {
	uint64_t drops[DROP_REASONS], dropped, reordered;
	int64_t in_flight;
	struct stage_times times; /* the first gateway's */
};

static struct totals read_totals(const struct rig *rig)
{
	static struct dataplane_stats stats;
	struct totals totals = {};

	for (unsigned i = rig->gateway_count; i--;) {
		dataplane_read_stats(rig->gateways[i]->dataplane, &stats);
		stats.drops[DROP_REASSEMBLED] = 0; /* those live on in the whole packet */
		for (unsigned reason = 0; reason < DROP_REASONS; reason++) {
			totals.drops[reason] += stats.drops[reason];
			totals.dropped += stats.drops[reason];
		}
		totals.in_flight += stats.in_flight;
		totals.reordered += stats.reordered;
		totals.times = stats.times;
	}
	return totals;
}

/* Sleeps through most of the trial, so as not to take the gateway's core. */
static void wait_for_gateways(struct rig *rig, uint64_t duration, uint64_t dropped_before)
{
	const struct tester *tester = &rig->tester;

	usleep((duration + IDLE_TIME) / MICROSECOND);
	while (shared_acquire(tester->state) != TRIAL_NONE)
		usleep(POLL_MICROSECONDS);
	uint64_t limit = clock_now() + STALL_TIME;

	while (shared_acquire(tester->receiving.received) + shared_load(tester->receiving.strays) +
			       read_totals(rig).dropped - dropped_before <
		       tester->sending.sent ||
	       (tester->plan.keep_all && read_totals(rig).in_flight)) {
		if (clock_now() > limit)
			quit(EXIT_FAILURE, "packets went into the gateway and never came out");
		usleep(POLL_MICROSECONDS);
	}
	event_base_loop(rig->events, EVLOOP_NONBLOCK);
}

static json_t *gateway_json(const struct totals *before, struct totals after)
{
	const struct stage_times *old = &before->times, *new = &after.times;

	for (unsigned reason = 0; reason < DROP_REASONS; reason++)
		after.drops[reason] -= before->drops[reason];
	return json_pack(
		"{so sI s{sI sI sI sI sI sI}}", "drops", drops_json(after.drops, DROP_REASONS),
		"reordered", after.reordered - before->reordered, "stage_ns", "port_receive",
		new->port_receive - old->port_receive, "rx", new->rx - old->rx, "worker",
		new->worker - old->worker, "crypto", new->crypto - old->crypto, "tx",
		new->tx - old->tx, "port_transmit", new->port_transmit - old->port_transmit);
}

json_t *delays_json(const struct sink_counts *sink)
{
	return json_pack("{so s{sf sf}}", "delay_us", histogram_json(&sink->delay), "jitter_us",
			 "mean", sink->jitter_sum / RTE_MAX(sink->received, 1u) / MICROSECOND,
			 "max", sink->jitter_max / MICROSECOND);
}

static json_t *tester_json(const struct tester *tester)
{
	const struct source_counts *source = &tester->sending;
	const struct sink_counts *sink = &tester->receiving;

	return json_pack("{sI sI sI sI sI sI sI sI sf sf sf sI}", "sent", source->sent, "missed",
			 source->missed, "bursts", source->bursts, "received", sink->received,
			 "received_in_time", source->received_at_end, "received_bytes", sink->bytes,
			 "strays", sink->strays, "out_of_order", sink->out_of_order, "seconds",
			 (source->end - source->start) * 1e-9, "cpu_seconds",
			 source->cpu_end - source->cpu_start, "port_seconds",
			 (source->time + sink->time) * 1e-9, "received_frames", sink->frames);
}

/* Without "pps" it saturates, and without "queue" no packet is missed. */
json_t *answer_trial(json_t *request)
{
	struct rig *rig = the_rig();
	struct trial_plan plan = {};
	json_int_t packets = INT64_MAX, queue = INT64_MAX;
	double pps = 0, seconds;
	const char *samples;
	int keep_all = false, with_stats = false;

	unpack(request, "{sF s?F s?I s?I s?b s?b si si si ss}", "seconds", &seconds, "pps", &pps,
	       "packets", &packets, "queue", &queue, "keep_all", &keep_all, "stats", &with_stats,
	       "protocol", &plan.protocol, "udp_port", &plan.udp_port, "order_offset",
	       &plan.order_offset, "samples", &samples);
	if (!rig->tester.lap.count || !rig->gateway_count)
		quit(EXIT_BAD_INPUT, "esplane-bench: a trial needs a gateway and a lap");
	plan.gap = pps > 0 ? SECOND / pps : 0;
	plan.packets = pps > 0 ? RTE_MAX((json_int_t)(pps * seconds), 1) : packets;
	/* A gateway that is behind gets time to catch up, which then shows as delay. */
	plan.time_limit = (pps > 0 ? 2 * seconds + 1 : seconds) * SECOND;
	plan.queue = queue;
	plan.keep_all = keep_all;
	plan.in_flight_max = rig->gateway_count > 1 ? CABLE_FRAMES : UINT64_MAX;
	plan.gentle_start = !plan.gap && rig->tester.source.lossless;
	struct totals before = read_totals(rig);

	rig_rewind(OUTBOUND);
	rig_rewind(INBOUND);
	tester_begin(&rig->tester, &plan);
	wait_for_gateways(rig, keep_all ? 0 : seconds * SECOND, before.dropped);
	frames_write(&rig->tester.samples, samples);
	json_t *answer = tester_json(&rig->tester);

	json_object_update_new(answer, delays_json(&rig->tester.receiving));
	json_object_update_new(answer, gateway_json(&before, read_totals(rig)));
	if (with_stats)
		json_object_set_new(answer, "stats", stats_json(rig->gateways[0]));
	return answer;
}
