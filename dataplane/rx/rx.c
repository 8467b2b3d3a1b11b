/* RX's step: which source is served when, and when a batch is published. */
#include <stdlib.h>

#include "dataplane/core/sampler.h"
#include "dataplane/rx/state.h"

#define KEEP_UP_BURSTS 7
#define WORTH_WAKING_A_HELPER 32
#define WAKE_ANOTHER_AFTER (100 * MICROSECOND)
#define DRAIN_MAX SECOND /* for the QoS queues, at their shaped rate */

struct rx *rx_create(const struct rx_plan *plan)
{
	struct rx *rx = aligned_alloc(_Alignof(struct rx), sizeof(*rx));

	if (!rx)
		return NULL;
	memset(rx, 0, sizeof(*rx));
	rx->pipeline = plan->pipeline;
	rx->ports = plan->slow.ports;
	rx->latest = plan->tables;
	rx->boundary = (struct boundary){rx->ports, &rx->tables};
	rx->slow = plan->slow;
	rx->has_worker = plan->has_worker;
	rx->has_tx = plan->has_tx;
	rx->alone = plan->alone;
	rx->worker_count = plan->worker_count;
	rx->general_paths = plan->general_paths;
	/* A thread that does its own RX wants one batch, hot in its cache. Others need a supply. */
	rx->lead = rx->has_worker ? 1 : RTE_MIN(plan->worker_count + 1, ORDERED_RING_SLOTS / 2u);
	rx->give_up_at = NEVER;
	reassembly_init(&rx->reassembly);
	for (unsigned i = 0; i < DIRECTIONS; i++)
		rx->lanes[i].lane = &rx->pipeline->lanes[i];
	return rx;
}

void rx_destroy(struct rx *rx)
{
	free(rx);
}

static void open_batch(struct rx_lane *lane)
{
	if (lane->open || !ordered_ring_reserve(&lane->lane->ring, &lane->position))
		return;
	lane->open = lane_batch(lane->lane, lane->position);
	lane->open->count = 0;
	lane->open->first = lane->packets;
	lane->open->classed = false;
	lane->open->slow_bytes = 0;
}

static void wake_a_worker(struct rx *rx)
{
	doorbell_ring(&rx->pipeline->worker_bell, 1);
	rx->wake_another_at = rx->slow.now + WAKE_ANOTHER_AFTER;
}

void rx_publish(struct rx *rx, struct rx_lane *lane)
{
	unsigned count = lane->open->count;

	if (lane == &rx->lanes[OUTBOUND])
		sample_flows(rx->slow.mailboxes->flow_samples[OUTBOUND], &rx->slow.random,
			     lane->open, OUTBOUND);
	lane->packets += count;
	lane->was_full = count == BATCH_MAX;
	lane->open = NULL;
	ordered_ring_publish(&lane->lane->ring, lane->position);
	if (RARELY(lane->epoch != rx->tables.epoch))
		rx_lane_let_go(rx, lane);
	rx->largest = RTE_MAX(rx->largest, count);
	if (!rx->has_worker)
		wake_a_worker(rx);
	if (!rx->has_tx)
		doorbell_ring(&rx->pipeline->tx_bell, 1);
}

/* A batch never waits for packets. It only goes on filling while the workers have others to take.
 */
static bool publish_if_wanted(struct rx *rx, struct rx_lane *lane)
{
	if (!lane->open || !lane->open->count)
		return false;
	unsigned unclaimed = ordered_ring_unclaimed(&lane->lane->ring);

	if (unclaimed && (lane->open->count < BATCH_MAX || unclaimed >= rx->lead))
		return false;
	rx_publish(rx, lane);
	return true;
}

static unsigned serve_backlog(struct rx *rx, struct rx_lane *lane)
{
	unsigned count =
		lane->open ? RTE_MIN(lane->backlog.count, BATCH_MAX - lane->open->count) : 0;

	for (unsigned i = 0; i < count; i++) {
		struct arrival arrival = arrival_queue_pop(&lane->backlog);

		rx_number(rx, lane, &arrival);
	}
	return count;
}

/* RX may have been held up in this step, so what it has just taken may be newer than a change. */
static void look_at_epoch_again(struct rx *rx)
{
	if (RARELY(shared_acquire(rx->latest->epoch) != rx->tables.epoch))
		rx_adopt_epoch_with_packets_in_hand(rx);
}

static unsigned serve_other_threads(struct rx *rx, struct rte_ring *queue, unsigned room)
{
	struct arrival arrivals[BATCH_MAX];
	unsigned count =
		rte_ring_sc_dequeue_burst_elem(queue, arrivals, sizeof(*arrivals), room, NULL);

	look_at_epoch_again(rx);
	if (queue == rx->slow.mailboxes->hairpin) {
		rx_take_decrypted(rx, arrivals, count);
		return count;
	}
	for (struct arrival *arrival = arrivals; arrival < arrivals + count; arrival++) {
		if (arrival->origin == ORIGIN_INTERFACE || arrival->origin == ORIGIN_TWIN)
			rx_trace_start(rx, arrival, arrival->origin == ORIGIN_TWIN);
		if (arrival->origin == ORIGIN_TWIN)
			rx_take_frame(rx, arrival);
		else
			rx_take_packet(rx, arrival);
	}
	return count;
}

static unsigned serve_qos(struct rx *rx, struct qos *qos, unsigned room)
{
	struct arrival arrivals[BATCH_MAX];
	uint64_t now = rx->slow.now < rx->give_up_at ? rx->slow.now : NEVER;
	unsigned count = room ? qos_dequeue(qos, arrivals, room, now) : 0;

	for (struct arrival *arrival = arrivals; arrival < arrivals + count; arrival++) {
		arrival->flags |= ARRIVAL_SCHEDULED;
		if (RARELY(arrival->verdict))
			rx_drop(rx, arrival, arrival->verdict);
		else if (RARELY(arrival->epoch != rx->tables.epoch) &&
			 !rx_decision_stands(rx, arrival))
			rx_take_packet(rx, arrival);
		else
			rx_commit(rx, &rx->lanes[OUTBOUND], arrival);
	}
	return count;
}

/* With QoS, RX goes on receiving while the ring is full, so that the queues choose what to drop. */
static unsigned room_for(const struct rx *rx, enum direction direction, const struct port *port)
{
	const struct qos *qos = rx->tables.qos;

	if (direction == OUTBOUND && rx->old_qos)
		return 0;
	if (direction == OUTBOUND && qos)
		return port->lossless ? RTE_MIN(qos_room(qos), (unsigned)BATCH_MAX) : BATCH_MAX;
	/* What has been decrypted for another tunnel goes ahead of new arrivals. */
	if (direction == INBOUND && rte_ring_count(rx->slow.mailboxes->hairpin) > BATCH_MAX)
		return 0;
	unsigned room = rx_lane_room(&rx->lanes[direction]);

	if (direction == OUTBOUND || !RARELY(port->lan_half))
		return room;
	unsigned outbound = room_for(rx, OUTBOUND, port);

	return RTE_MIN(room, outbound);
}

/* Another core wrote these slots last. Asking for them all at once overlaps the waits. */
static void claim_lines(const struct rx_lane *lane, unsigned count)
{
	if (!lane->open)
		return;
	unsigned first = lane->open->count, end = RTE_MIN(first + count, (unsigned)BATCH_MAX);

	for (unsigned i = first; i < end; i++) {
		__builtin_prefetch(&lane->open->packets[i], 1);
		__builtin_prefetch(&lane->open->metadata[i], 1);
	}
}

static unsigned serve_port(struct rx *rx, unsigned index, unsigned room)
{
	struct port *port = rx->ports->items[index];
	struct rte_mbuf *frames[BATCH_MAX];
	uint64_t times[BATCH_MAX];
	uint64_t start = rx->pipeline->profile ? clock_now() : 0;
	unsigned count = port->ops->receive(port, frames, times, room, rx->slow.now);

	if (!count)
		return 0;
	if (start)
		shared_add(rx->port_time, clock_now() - start);
	look_at_epoch_again(rx);
	if (!rx->alone)
		claim_lines(&rx->lanes[port->role == PORT_LAN ? OUTBOUND : INBOUND], count);
	shared_add(port->received, count);
	if (!port->scheduled)
		for (uint64_t i = 0, now = rx->slow.now; i < count; i++)
			times[i] = now;
	if (port->of_linux && port->role == PORT_LAN)
		rx_take_routed(rx, index, frames, count);
	else if (RARELY(port->lan_half))
		rx_take_both_sides(rx, index, frames, times, count);
	else
		rx_take_burst(rx, index, frames, times, count);
	return count;
}

/*
 * A full burst means that the port is filling up, and when it overruns it drops calls and bulk
 * alike. So RX takes more than the workers can do, and lets the queues choose: those of
 * QoS, or that of the slow suites.
 */
static unsigned keep_up(struct rx *rx, enum direction direction, unsigned index)
{
	const struct port *port = rx->ports->items[index];
	unsigned count = 0;

	for (unsigned bursts = 0; bursts < KEEP_UP_BURSTS && !port->lossless && !port->on_demand;
	     bursts++) {
		unsigned room = room_for(rx, direction, port);
		unsigned taken = room ? serve_port(rx, index, room) : 0;

		count += taken;
		if (!taken || taken < room)
			break;
	}
	return count;
}

/* The first port to be asked changes each time, so that a busy one cannot starve another. */
static unsigned serve_ports(struct rx *rx, enum direction direction)
{
	struct rx_lane *lane = &rx->lanes[direction];
	enum port_role role = direction == OUTBOUND ? PORT_LAN : PORT_WAN;
	unsigned ports = rx->ports->count, index = lane->next_port, count = 0;

	for (unsigned i = 0; i < ports && rx->give_up_at == NEVER; i++) {
		const struct port *port = rx->ports->items[index];
		unsigned room = port->role == role ? room_for(rx, direction, port) : 0;
		unsigned next = index + 1 == ports ? 0 : index + 1;
		unsigned taken = room ? serve_port(rx, index, room) : 0;

		if (taken && taken == room &&
		    ((rx->tables.qos && direction == OUTBOUND) || lane->slow.count))
			taken += keep_up(rx, direction, index);

		if (taken)
			lane->next_port = next;
		count += taken;
		index = next;
	}
	return count;
}

static unsigned serve_queue(struct rx *rx, struct rte_ring *queue, unsigned share)
{
	if (rte_ring_empty(queue))
		return 0;
	const struct port *lan = rx->ports->items[rx->ports->role_hops[PORT_LAN].port];

	return serve_other_threads(rx, queue, (room_for(rx, OUTBOUND, lan) + share - 1) / share);
}

/* While the link is full, packets wait where their classes count. */
static unsigned room_after_qos(const struct rx *rx, const struct rx_lane *lane)
{
	return shared_load(rx->pipeline->wan_is_full) ? 0 : rx_lane_room(lane);
}

/* Linux and the other tunnels each get half of the room that is left, so none shuts another out. */
static unsigned serve_outbound(struct rx *rx, struct rx_lane *lane)
{
	const struct mailboxes *mailboxes = rx->slow.mailboxes;
	unsigned work = serve_queue(rx, mailboxes->to_rx, 2);

	work += serve_queue(rx, mailboxes->hairpin, 2);
	/* While any packet is queued, all must queue. So a few left over go before the next burst.
	 */
	if (rx->tables.qos && qos_held(rx->tables.qos) < rx_lane_room(lane))
		work += serve_qos(rx, rx->tables.qos, room_after_qos(rx, lane));
	work += serve_ports(rx, OUTBOUND);
	if (!rx->tables.qos)
		return work + serve_queue(rx, mailboxes->hairpin, 1);
	return work + serve_qos(rx, rx->tables.qos, room_after_qos(rx, lane));
}

static unsigned serve_lane(struct rx *rx, enum direction direction)
{
	struct rx_lane *lane = &rx->lanes[direction];
	unsigned work = 0;

	for (unsigned round = 0; round < rx->lead; round++) {
		open_batch(lane);
		if (RARELY(lane->backlog.count))
			work += serve_backlog(rx, lane);
		if (RARELY(lane->slow.count))
			work += rx_serve_slow_suites(rx, lane);
		work += direction == OUTBOUND ? serve_outbound(rx, lane) : serve_ports(rx, INBOUND);
		bool full = lane->open && lane->open->count == BATCH_MAX;

		if (!publish_if_wanted(rx, lane))
			break;
		work++;
		if (!full)
			break;
		if (round + 1 < rx->lead)
			rx->slow.now = clock_now();
	}
	if (!work && rx_lane_room(lane) == BATCH_MAX)
		lane->was_full = false;
	return work;
}

static void call_for_help(struct rx *rx)
{
	bool under_load = rx->largest >= WORTH_WAKING_A_HELPER || rx->lanes[OUTBOUND].slow.count ||
			  rx->lanes[INBOUND].slow.count;

	rx->largest = 0;
	if (under_load == rx->pipeline->under_load)
		return;
	shared_store(rx->pipeline->under_load, under_load);
	if (under_load)
		doorbell_ring(&rx->pipeline->worker_bell, WORKERS_MAX);
}

unsigned rx_step(struct rx *rx)
{
	uint64_t epoch = shared_acquire(rx->latest->epoch);
	uint64_t start = rx->slow.now = clock_now(), port_time = rx->port_time;

	if (RARELY(rx->old_qos))
		rx_finish_adopting(rx);
	else if (RARELY(epoch != rx->tables.epoch))
		rx_adopt_epoch(rx);
	if (RARELY(shared_load(rx->pipeline->stopping)) && rx->give_up_at == NEVER)
		rx->give_up_at = start + DRAIN_MAX;
	if (RARELY(hold_queue_is_due(&rx->held, rx->tables.fib, start)))
		rx_review_held(rx);
	if (RARELY(rx->reassembly.count))
		reassembly_expire(&rx->reassembly, &rx->slow, start);
	unsigned work = serve_lane(rx, INBOUND);

	if (work)
		rx->slow.now = clock_now();
	work += serve_lane(rx, OUTBOUND);
	if (rx->has_worker && !rx->alone)
		call_for_help(rx);
	/* The worker that was woken may be kept from its CPU. */
	if (!rx->has_worker && RARELY(start >= rx->wake_another_at) &&
	    (ordered_ring_unclaimed(&rx->lanes[OUTBOUND].lane->ring) ||
	     ordered_ring_unclaimed(&rx->lanes[INBOUND].lane->ring)))
		wake_a_worker(rx);
	if (work && rx->pipeline->profile)
		shared_add(rx->own_time, clock_now() - start - (rx->port_time - port_time));
	return work;
}

uint64_t rx_seen_epoch(const struct rx *rx)
{
	return shared_acquire(rx->seen_epoch);
}

bool rx_is_drained(const struct rx *rx)
{
	return shared_acquire(rx->drained);
}

void rx_add_stats(const struct rx *rx, struct dataplane_stats *stats)
{
	slow_path_add_stats(&rx->slow, stats);
	stats->times.port_receive = shared_load(rx->port_time);
	stats->times.rx = shared_load(rx->own_time);
}
