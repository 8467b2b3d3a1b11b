#include "bench/tester.h"

#include <math.h>

#include <rte_ether.h>
#include <rte_ip.h>
#include <rte_udp.h>

#include "bench/request.h"

#define SAMPLES_MAX 128
#define FIRST_SAMPLE_GAP 7
#define STARTING_PACKETS 1024
#define STARTING_TIME (2 * MILLISECOND)

static uint64_t due_time(const struct tester *tester, uint64_t packet)
{
	return tester->sending.start + (uint64_t)(int64_t)((int64_t)packet * tester->plan.gap);
}

/* How many packets wait now. Those past the queue's length are counted as missed. */
static uint64_t backlog(struct tester *tester, uint64_t now)
{
	const struct trial_plan *plan = &tester->plan;
	struct source_counts *counts = &tester->sending;
	uint64_t done = counts->sent + counts->missed;

	if (!plan->gap)
		return plan->packets - done;
	uint64_t due = (int64_t)((int64_t)(now - counts->start) / plan->gap) + 1;
	uint64_t waiting = RTE_MIN(due, plan->packets) - done;

	if (waiting <= plan->queue)
		return waiting;
	counts->missed += waiting - plan->queue;
	return plan->queue;
}

/*
 * A saturating trial starts with no more in flight than the gateway has shown it can do in a
 * moment. Otherwise a slow cipher would take seconds over the first few batches.
 */
static uint64_t room_in_flight(const struct tester *tester, uint64_t now)
{
	const struct source_counts *counts = &tester->sending;
	uint64_t limit = tester->plan.in_flight_max;
	bool starting = tester->plan.gentle_start && counts->sent < STARTING_PACKETS;

	if (limit == UINT64_MAX && !starting)
		return limit;
	uint64_t received = shared_acquire(tester->receiving.received);

	if (starting)
		limit = RTE_MIN(limit, 2 + received * STARTING_TIME / (now - counts->start + 1));
	return limit - RTE_MIN(limit, counts->sent - RTE_MIN(received, counts->sent));
}

/* Whether the gateway holds a fragment, and waits for the next frame to go with it. */
static bool within_packet(const struct tester *tester)
{
	return tester->pieces && tester->sending.next_frame &&
	       !tester->pieces[tester->sending.next_frame - 1];
}

static uint64_t sendable(struct tester *tester, uint64_t now)
{
	struct source_counts *counts = &tester->sending;
	uint64_t count = backlog(tester, now);

	if (count && !within_packet(tester))
		count = RTE_MIN(count, room_in_flight(tester, now));
	if (!tester->between_laps)
		return count;
	if (counts->next_frame == tester->lap.count &&
	    shared_acquire(tester->receiving.received) == counts->sent) {
		tester->between_laps();
		counts->next_frame = 0;
	}
	return RTE_MIN(count, (uint64_t)tester->lap.count - counts->next_frame);
}

static void fill(struct tester *tester, struct rte_mbuf **frames, unsigned count)
{
	uint32_t next = tester->sending.next_frame;

	for (unsigned i = 0; i < count; i++) {
		if (next == tester->lap.count)
			next = 0;
		const struct frame *frame = &tester->lap.items[next++];

		memcpy(buffer_data(frames[i]), frame->data, frame->length);
		frames[i]->pkt_len = frames[i]->data_len = frame->length;
	}
	tester->sending.next_frame = next;
}

/* Whether the source is sending, after it has started or ended a trial if the time has come. */
static bool keep_schedule(struct tester *tester, uint64_t now)
{
	struct source_counts *counts = &tester->sending;
	enum trial_state state = shared_acquire(tester->state);

	if (state == TRIAL_WANTED) {
		counts->cpu_start = cpu_seconds();
		counts->start = clock_now();
		tester->source.next_due = now;
		shared_store(tester->state, TRIAL_SENDING);
		return false;
	}
	if (state == TRIAL_SENDING) {
		uint64_t end = counts->start + tester->plan.time_limit;

		if (RARELY(within_packet(tester)) &&
		    (now >= end || counts->sent + counts->missed == tester->plan.packets)) {
			tester->plan.packets = counts->sent + counts->missed + 1;
			return true;
		}
		if (now >= end || counts->sent + counts->missed == tester->plan.packets)
			counts->received_at_end = shared_load(tester->receiving.received);
		/* On a busy host, a short trial may be over before its first packet is through. */
		if (counts->sent + counts->missed < tester->plan.packets &&
		    now < end + (counts->received_at_end ? 0 : SECOND))
			return now >= counts->start;
		counts->end = clock_now();
		counts->cpu_end = cpu_seconds();
		shared_publish(tester->state, TRIAL_NONE);
	}
	tester->source.next_due = now + IDLE_TIME;
	return false;
}

static unsigned generate(struct port *port, struct rte_mbuf **frames, uint64_t *arrivals,
			 unsigned room, uint64_t now)
{
	struct tester *tester = container_of(port, struct tester, source);
	struct source_counts *counts = &tester->sending;

	if (!keep_schedule(tester, now))
		return 0;
	unsigned count = RTE_MIN(sendable(tester, now), (uint64_t)room);
	uint64_t first = counts->sent + counts->missed;

	if (!count || rte_pktmbuf_alloc_bulk(tester->buffers->common, frames, count))
		return 0;
	fill(tester, frames, count);
	for (unsigned i = 0; i < count; i++)
		arrivals[i] = tester->plan.gap ? due_time(tester, first + i) : now;
	counts->sent += count;
	counts->bursts++;
	port->next_due = due_time(tester, first + count);
	if (!tester->plan.gap)
		counts->time += clock_now() - now;
	return count;
}

/* Jitter is the running estimate of RFC 3550 6.4.1. */
void tester_record_delay(struct sink_counts *counts, uint64_t due, uint64_t now)
{
	uint64_t delay = now > due ? RTE_MIN(now - due, HISTOGRAM_VALUE_MAX) : 0;
	double value = (int64_t)delay;

	if (counts->delay.sum)
		counts->jitter += (fabs(value - counts->last_delay) - counts->jitter) / 16;
	counts->last_delay = value;
	counts->jitter_sum += counts->jitter;
	counts->jitter_max = RTE_MAX(counts->jitter_max, counts->jitter);
	counts->delay.buckets[histogram_bucket(delay)]++;
	counts->delay.sum += value;
	counts->delay.max = RTE_MAX(counts->delay.max, delay);
}

/* The gap grows as the trial goes on, and stays odd so that it meets all of a lap's frames. */
void tester_take_sample(struct tester *tester, const struct rte_mbuf *frame, bool last)
{
	struct sink_counts *counts = &tester->receiving;

	if (last && !tester->plan.keep_all && tester->samples.count >= SAMPLES_MAX) {
		if (!tester->pieces)
			frames_thin(&tester->samples);
		counts->sample_gap = 2 * counts->sample_gap + 1;
	}
	frames_append(&tester->samples, buffer_data(frame), frame->data_len);
	counts->next_sample += last * counts->sample_gap;
}

static bool is_later_fragment(const struct rte_mbuf *frame)
{
	const struct rte_ipv4_hdr *ip = (const void *)(buffer_data(frame) + RTE_ETHER_HDR_LEN);

	return ip->fragment_offset & RTE_BE16(RTE_IPV4_HDR_OFFSET_MASK);
}

/* On a real link, others speak too: ARP, DHCP, the gateway's NAT keepalives. */
bool tester_expects(const struct trial_plan *plan, const struct rte_mbuf *frame)
{
	const struct rte_ether_hdr *link = (const void *)buffer_data(frame);
	const struct rte_ipv4_hdr *ip = (const void *)(link + 1);
	const struct rte_udp_hdr *udp = (const void *)(ip + 1);

	if (link->ether_type != RTE_BE16(RTE_ETHER_TYPE_IPV4) ||
	    ip->next_proto_id != plan->protocol)
		return false;
	if (RARELY(is_later_fragment(frame)))
		return true;
	if (RTE_ETHER_HDR_LEN + rte_be_to_cpu_16(ip->total_length) < plan->order_offset + 2)
		return false;
	if (plan->protocol != IPPROTO_UDP)
		return true;
	/* RFC 3948 2.2: zeros in the place of an SPI mark IKE. */
	if (plan->order_offset > (const uint8_t *)udp - buffer_data(frame) &&
	    !*(const unaligned_uint32_t *)(udp + 1))
		return false;
	return !plan->udp_port || rte_be_to_cpu_16(udp->dst_port) == plan->udp_port;
}

/* The counter stands still while the tunnels take turns, and an IP id starts each lap at 0. */
static void check_order(struct tester *tester, const struct rte_mbuf *frame, bool first)
{
	struct sink_counts *counts = &tester->receiving;
	uint16_t order = rte_be_to_cpu_16(
		*(const unaligned_uint16_t *)(buffer_data(frame) + tester->plan.order_offset));

	counts->out_of_order += (uint16_t)(order - counts->last_order) > 1 && order && !first;
	counts->last_order = order;
}

/* Moves past the fragments that yield nothing. True if this frame is the last of a packet's. */
static bool take_piece(struct tester *tester, uint64_t *received)
{
	struct sink_counts *counts = &tester->receiving;

	for (; !tester->pieces[*received % tester->lap.count]; ++*received)
		counts->next_sample += *received == counts->next_sample;
	if (++counts->pieces < tester->pieces[*received % tester->lap.count])
		return false;
	counts->pieces = 0;
	return true;
}

static unsigned collect(struct port *port, struct rte_mbuf **frames, unsigned count,
			uint64_t stage_time __rte_unused)
{
	struct tester *tester = container_of(port, struct tester, sink);
	struct sink_counts *counts = &tester->receiving;
	uint64_t now = clock_now(), received = counts->received;

	for (unsigned i = 0; i < count; i++)
		rte_prefetch0(buffer_data(frames[i]) + tester->plan.order_offset);
	for (unsigned i = 0; i < count; i++) {
		if (RARELY(!tester_expects(&tester->plan, frames[i]))) {
			counts->strays++;
			continue;
		}
		bool last = !tester->pieces || take_piece(tester, &received);

		if (!is_later_fragment(frames[i]))
			check_order(tester, frames[i], !counts->frames);
		if (tester->plan.gap && last)
			tester_record_delay(counts, due_time(tester, received), now);
		if (RARELY(received == counts->next_sample))
			tester_take_sample(tester, frames[i], last);
		counts->bytes += frames[i]->pkt_len - RTE_ETHER_HDR_LEN;
		counts->frames++;
		received += last;
	}
	rte_pktmbuf_free_bulk(frames, count);
	if (!tester->plan.gap)
		counts->time += clock_now() - now;
	shared_publish(counts->received, received);
	return count;
}

static unsigned receive_nothing(struct port *port __rte_unused,
				struct rte_mbuf **frames __rte_unused,
				uint64_t *arrivals __rte_unused, unsigned room __rte_unused,
				uint64_t now __rte_unused)
{
	return 0;
}

static unsigned refuse(struct port *port __rte_unused, struct rte_mbuf **frames __rte_unused,
		       unsigned count __rte_unused, uint64_t now __rte_unused)
{
	return 0;
}

static unsigned collect_at_source(struct port *port, struct rte_mbuf **frames, unsigned count,
				  uint64_t now)
{
	return collect(&container_of(port, struct tester, source)->sink, frames, count, now);
}

void tester_turn_back(struct tester *tester)
{
	static const struct port_ops both = {generate, collect_at_source};

	tester->source.ops = &both;
}

struct port plain_port(const struct port_ops *ops, enum port_role role, uint32_t mtu)
{
	struct port port = {.ops = ops, .role = role, .mtu = mtu, .link_up = true};

	memcpy(port.name, role == PORT_LAN ? "lan" : "wan", sizeof("lan"));
	return port;
}

void tester_init(struct tester *tester, enum port_role source_role, const int mtus[PORT_ROLES])
{
	static const struct port_ops source = {generate, refuse};
	static const struct port_ops sink = {receive_nothing, collect};
	enum port_role sink_role = source_role == PORT_LAN ? PORT_WAN : PORT_LAN;

	tester->source = plain_port(&source, source_role, mtus[source_role]);
	tester->sink = plain_port(&sink, sink_role, mtus[sink_role]);
	tester->source.scheduled = tester->sink.scheduled = true;
	tester->source.lossless = tester->sink.lossless = true;
	tester->sink.next_due = NEVER;
}

void tester_begin(struct tester *tester, const struct trial_plan *plan)
{
	frames_clear(&tester->samples);
	tester->plan = *plan;
	tester->sending = (struct source_counts){};
	tester->receiving =
		(struct sink_counts){.sample_gap = plan->keep_all ? 1 : FIRST_SAMPLE_GAP};
	shared_publish(tester->state, TRIAL_WANTED);
}
