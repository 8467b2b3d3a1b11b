/*
 * A trial on two real ports. Nothing is assumed of the device between them: it may lose, reorder
 * and copy packets. Cleartext is numbered by its IP id, and ESP and AH by their sequence numbers.
 */
#include "bench/wire.h"

#include <math.h>
#include <unistd.h>

#include "bench/request.h"
#include "ctrl/report/stats.h"
#include "dataplane/net/ethernet.h"

#define BURST 32
#define MARKS 32
#define REMEMBERED (1 << 18)	      /* packets: their sending times, and whether they came */
#define LATE_MAX (2 * MILLISECOND)    /* catching up on more would be a burst, not the rate */
#define SLEEPY_GAP (50 * MICROSECOND) /* a sleeper gets a shared core back sooner */
#define SLEEP_MAX (200 * MICROSECOND)
#define LISTEN_INTERVAL MILLISECOND

struct wire_trial {
	struct tester *tester;
	double seconds;
	uint64_t quiet;
	bool may_slip, may_sleep;

	uint64_t start, end, slipped, made, sent, bursts;
	struct rte_mbuf *waiting[BURST]; /* made, and not yet taken by the port */

	uint32_t spi;
	int64_t highest;
	uint64_t reordered, duplicated, fragments, last_arrival, next_mark;
	json_t *marks; /* each the time, and the packets and bytes so far */
};

static uint64_t due_times[REMEMBERED];
static bool seen[REMEMBERED];

/* A frame that Linux refused has met a full queue on the way, so it was sent, and is lost. */
static unsigned transmit(struct port *port, struct rte_mbuf **frames, unsigned count)
{
	unsigned taken = port->ops->transmit(port, frames, count, clock_now());

	if (taken < count && port->refusal)
		rte_pktmbuf_free(frames[taken++]);
	port->refusal = DROP_NONE;
	return taken;
}

void wire_transmit(struct port *port, const void *frame, uint32_t length)
{
	struct rte_mbuf *copy = buffer_copy(&the_rig()->buffers, frame, length);

	if (copy && !transmit(port, &copy, 1))
		rte_pktmbuf_free(copy);
}

void wire_listen(enum wire_end end)
{
	struct port *port = the_rig()->wire[end];
	struct rte_mbuf *frames[BURST];
	unsigned count = port->ops->receive(port, frames, NULL, BURST, clock_now());

	for (unsigned i = 0; i < count; i++)
		arp_take(end, frames[i]);
	rte_pktmbuf_free_bulk(frames, count);
}

static uint64_t next_due(const struct wire_trial *trial)
{
	return trial->start + trial->slipped + (uint64_t)(trial->made * trial->tester->plan.gap);
}

static void send_due(struct wire_trial *trial, struct port *port, uint64_t now)
{
	const struct tester *tester = trial->tester;
	unsigned count = trial->made - trial->sent;

	if (trial->may_slip && now > next_due(trial) + LATE_MAX)
		trial->slipped += now - next_due(trial) - LATE_MAX;
	for (; count < BURST && trial->made < tester->plan.packets && next_due(trial) <= now;
	     count++) {
		const struct frame *frame = &tester->lap.items[trial->made % tester->lap.count];

		trial->waiting[count] = buffer_copy(tester->buffers, frame->data, frame->length);
		if (!trial->waiting[count])
			break;
		memcpy(buffer_data(trial->waiting[count]) + sizeof(port->mac), port->mac,
		       sizeof(port->mac));
		due_times[trial->made % REMEMBERED] = next_due(trial);
		trial->made++;
	}
	if (!count)
		return;
	unsigned taken = transmit(port, trial->waiting, count);

	memmove(trial->waiting, trial->waiting + taken, (count - taken) * sizeof(*trial->waiting));
	trial->sent += taken;
	trial->bursts++;
}

/* The nearest number that fits, looking further ahead than back, since loss is the commoner. */
static int64_t number_of(struct wire_trial *trial, const uint8_t *frame)
{
	const struct tester *tester = trial->tester;
	const uint8_t *field = frame + tester->plan.order_offset;
	bool clear = tester->plan.order_offset < RTE_ETHER_HDR_LEN + IPV4_HEADER;
	int64_t cycle = clear ? tester->lap.count : 1ll << 32;
	int64_t bits = clear ? get16(field) : get32(field - 2);

	if (!clear && trial->spi != get32(field - 6)) {
		trial->spi = get32(field - 6);
		trial->highest = bits - 1;
		memset(seen, 0, sizeof(seen));
	}
	int64_t ahead = ((bits - trial->highest) % cycle + cycle) % cycle;

	return trial->highest + (ahead > cycle - cycle / 4 ? ahead - cycle : ahead);
}

/* False for a copy. Reordering is RFC 4737's. */
static bool take_number(struct wire_trial *trial, int64_t number)
{
	for (int64_t n = RTE_MAX(trial->highest, number - REMEMBERED) + 1; n <= number; n++)
		seen[n & (REMEMBERED - 1)] = false;
	if (number > trial->highest - REMEMBERED && seen[number & (REMEMBERED - 1)]) {
		trial->duplicated++;
		return false;
	}
	seen[number & (REMEMBERED - 1)] = true;
	trial->reordered += number < trial->highest;
	trial->highest = RTE_MAX(trial->highest, number);
	return true;
}

static void take_frame(struct wire_trial *trial, const struct rte_mbuf *frame, uint64_t now)
{
	struct tester *tester = trial->tester;
	struct sink_counts *counts = &tester->receiving;
	const uint8_t *ip = buffer_data(frame) + RTE_ETHER_HDR_LEN;

	if (arp_take(WIRE_RECEIVE, frame))
		return;
	if (!tester_expects(&tester->plan, frame)) {
		if (get16(ip - 2) == RTE_ETHER_TYPE_IPV4 && !counts->strays++ && !counts->received)
			frames_append(&tester->strays, buffer_data(frame), frame->data_len);
		return;
	}
	if (get16(ip + IPV4_FRAGMENT) & (IPV4_MF | IPV4_OFFSET)) {
		trial->fragments++;
		return;
	}
	int64_t number = number_of(trial, buffer_data(frame));

	if (!take_number(trial, number))
		return;
	/* The device chose the sequence numbers, so ESP is matched by its place in the stream. */
	uint64_t place = trial->spi ? counts->received : (uint64_t)number;

	tester_record_delay(counts, due_times[place % REMEMBERED], now);
	if (counts->received == counts->next_sample)
		tester_take_sample(tester, frame, true);
	counts->bytes += get16(ip + IPV4_LENGTH);
	counts->received++;
	trial->last_arrival = now;
}

static void take_output(struct wire_trial *trial, struct port *port)
{
	const struct sink_counts *counts = &trial->tester->receiving;
	uint64_t start = clock_now(), now = start, before = counts->received;
	struct rte_mbuf *frames[BURST];
	unsigned count;

	do {
		count = port->ops->receive(port, frames, NULL, BURST, now);
		now = clock_now();
		for (unsigned i = 0; i < count; i++)
			take_frame(trial, frames[i], now);
		rte_pktmbuf_free_bulk(frames, count);
	} while (count == BURST && now < start + MILLISECOND);
	if (counts->received == before || now < trial->next_mark)
		return;
	json_array_append_new(trial->marks, json_pack("[fII]", (now - trial->start) * 1e-9,
						      counts->received, counts->bytes));
	trial->next_mark = now + trial->seconds * SECOND / MARKS;
}

static void run(struct wire_trial *trial, struct port *const *ports)
{
	const struct tester *tester = trial->tester;
	uint64_t now = trial->start = clock_now(), listened = 0;
	/* A trial that has slipped gets time to finish. One that may not is cut off on time. */
	uint64_t limit = now + (trial->may_slip ? 3 * trial->seconds + 1 : trial->seconds) * SECOND;

	for (;; now = clock_now()) {
		if (!trial->end)
			send_due(trial, ports[WIRE_SEND], now);
		if (!trial->end && (trial->sent == tester->plan.packets || now > limit))
			trial->end = now + (uint64_t)tester->plan.gap;
		take_output(trial, ports[WIRE_RECEIVE]);
		if (now > listened + LISTEN_INTERVAL) {
			wire_listen(WIRE_SEND);
			listened = now;
		}
		if (trial->end && (tester->receiving.received >= trial->sent ||
				   now > RTE_MAX(trial->end, trial->last_arrival) + trial->quiet))
			break;
		int64_t idle = trial->end ? (int64_t)SLEEP_MAX : (int64_t)(next_due(trial) - now);

		if (trial->may_sleep && tester->plan.gap >= SLEEPY_GAP && idle > 0)
			usleep(RTE_MIN(idle, (int64_t)SLEEP_MAX) / MICROSECOND);
	}
	rte_pktmbuf_free_bulk(trial->waiting, trial->made - trial->sent);
}

static uint64_t own_drops(struct port *port)
{
	if (port->ops->refresh)
		port->ops->refresh(port);
	return port->missed + port->drops[DROP_RX_MISSED] + port->drops[DROP_NO_BUFFER];
}

/*
 * "flood" keeps the mean rate through the tester's own stalls, with bursts. "timed" never sleeps.
 * It ends once all has come, or nothing has for "quiet" seconds.
 */
json_t *answer_wire(json_t *request)
{
	struct rig *rig = the_rig();
	struct tester *tester = &rig->tester;
	struct wire_trial trial = {tester, .highest = -1, .marks = json_array()};
	struct trial_plan plan = {};
	double pps, quiet;
	int flood = false, timed = false;
	const char *samples;

	unpack(request, "{sF sF sF s?b s?b si si si ss}", "seconds", &trial.seconds, "pps", &pps,
	       "quiet", &quiet, "flood", &flood, "timed", &timed, "protocol", &plan.protocol,
	       "udp_port", &plan.udp_port, "order_offset", &plan.order_offset, "samples", &samples);
	if (!rig->wire[WIRE_RECEIVE] || !tester->lap.count || pps <= 0)
		quit(EXIT_BAD_INPUT, "esplane-bench: a wire trial needs devices, a lap and a rate");
	plan.gap = SECOND / pps;
	plan.packets = ceil(pps * trial.seconds);
	trial.quiet = quiet * SECOND;
	trial.may_slip = !flood;
	trial.may_sleep = !timed;
	memset(seen, 0, sizeof(seen));
	frames_clear(&tester->strays);
	tester_begin(tester, &plan);
	uint64_t dropped = own_drops(rig->wire[WIRE_RECEIVE]);

	run(&trial, rig->wire);
	const struct sink_counts *sink = &tester->receiving;

	frames_write(sink->received ? &tester->samples : &tester->strays, samples);
	json_t *answer = json_pack(
		"{sI sI sI sI sI sI sI sI sf sf so si}", "sent", trial.sent, "bursts", trial.bursts,
		"received", sink->received, "received_bytes", sink->bytes, "reordered",
		trial.reordered, "duplicated", trial.duplicated, "fragments", trial.fragments,
		"tester_dropped", own_drops(rig->wire[WIRE_RECEIVE]) - dropped, "seconds",
		(trial.end - trial.start) * 1e-9, "slipped_seconds", trial.slipped * 1e-9, "marks",
		trial.marks, "link_mbps", rig->wire[WIRE_SEND]->link_mbps);

	json_object_update_new(answer, delays_json(sink));
	return answer;
}
