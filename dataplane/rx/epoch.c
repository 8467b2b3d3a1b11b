/* RX takes up new tables, and decides again on the packets that it holds. */
#include "dataplane/rx/state.h"

static void retake(struct rx *rx, struct arrival_queue *queue, unsigned count)
{
	while (count--) {
		struct arrival arrival = arrival_queue_pop(queue);

		rx_take_packet(rx, &arrival);
	}
}

void rx_review_held(struct rx *rx)
{
	rx->reviewing = true;
	retake(rx, &rx->held.queue, hold_queue_review(&rx->held, rx->tables.fib, rx->slow.now));
	rx->reviewing = false;
}

bool rx_decision_stands(const struct rx *rx, const struct arrival *arrival)
{
	const struct tunnel *tunnel = tables_find_tunnel(&rx->tables, arrival->carrier);

	return (tunnel || !arrival->sa) && tables_uphold(&rx->tables, tunnel, arrival->epoch);
}

/* An epoch is seen once the batches that were open at its start have been published. */
static void announce(struct rx *rx)
{
	if (!rx->old_qos)
		shared_publish(rx->seen_epoch,
			       RTE_MIN(rx->lanes[OUTBOUND].epoch, rx->lanes[INBOUND].epoch));
}

void rx_lane_let_go(struct rx *rx, struct rx_lane *lane)
{
	lane->epoch = rx->tables.epoch;
	announce(rx);
}

/*
 * To the queues that are current now, or without any to the ring, as fast as that takes them. The
 * epoch counts as seen only once the old queues are empty, since that lets them be freed.
 */
void rx_finish_adopting(struct rx *rx)
{
	struct qos *old = rx->old_qos;
	struct arrival arrival;

	while (old) {
		if (rx->lanes[OUTBOUND].backlog.count >= BATCH_MAX && !rx->tables.qos)
			return;
		if (!qos_dequeue(old, &arrival, 1, NEVER))
			break;
		rx_take_packet(rx, &arrival);
	}
	rx->old_qos = NULL;
	rx_review_held(rx);
	announce(rx);
}

static void adopt(struct rx *rx, struct tables tables)
{
	struct qos *old_qos = rx->tables.qos;

	/* With no batch open, each packet of a backlog goes to its back, so their order holds. */
	for (struct rx_lane *lane = rx->lanes; lane < rx->lanes + DIRECTIONS; lane++) {
		if (lane->backlog.count && lane->open && lane->open->count)
			rx_publish(rx, lane);
		if (lane->backlog.count)
			lane->open = NULL;
	}
	for (struct rx_lane *lane = rx->lanes; lane < rx->lanes + DIRECTIONS; lane++)
		if (!lane->open || !lane->open->count)
			lane->epoch = tables.epoch;
	rx->tables = tables;
	rx->slow.trace = tables.trace;
	for (struct rx_lane *lane = rx->lanes; lane < rx->lanes + DIRECTIONS; lane++) {
		retake(rx, &lane->slow, lane->slow.count);
		retake(rx, &lane->backlog, lane->backlog.count);
	}
	rx->old_qos = old_qos != rx->tables.qos ? old_qos : NULL;
	rx_finish_adopting(rx);
}

void rx_adopt_epoch(struct rx *rx)
{
	adopt(rx, tables_read(rx->latest));
}

/* Taking QoS away has to wait for the next step, or those packets would overtake its queues. */
void rx_adopt_epoch_with_packets_in_hand(struct rx *rx)
{
	struct tables tables = tables_read(rx->latest);

	if (!rx->old_qos && (tables.qos || !rx->tables.qos))
		adopt(rx, tables);
}
