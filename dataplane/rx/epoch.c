/* RX takes up new tables, and decides again on the packets that it holds. */
#include "dataplane/rx/state.h"

static void retake(struct rx *rx, struct arrival_queue *queue, unsigned count)
{
	while (count--) {
		struct arrival arrival = arrival_queue_pop(queue);

		rx_take_packet(rx, &arrival);
	}
}

void rx_review_waiting(struct rx *rx)
{
	retake(rx, &rx->waiting.queue, hold_queue_review(&rx->waiting, rx->slow.now));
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
		if (!old->ops->dequeue(old, &arrival, 1, NEVER))
			break;
		rx_take_packet(rx, &arrival);
	}
	rx->old_qos = NULL;
	rx_review_waiting(rx);
	shared_publish(rx->seen_epoch, rx->epoch);
}

/* Protection may pass between the policy and the routes, so the two must be of one moment. */
static struct tables read_tables(const struct rx *rx)
{
	const struct tables *latest = &rx->pipeline->tables;
	struct tables tables = {
		.sas = shared_acquire(latest->sas),
		.listeners = shared_acquire(latest->listeners),
		.host_allow = shared_acquire(latest->host_allow),
		.qos = shared_acquire(latest->qos),
		.trace = shared_acquire(latest->trace),
	};

	do {
		tables.policy = shared_acquire(latest->policy);
		tables.routes = shared_acquire(latest->routes);
	} while (tables.policy != shared_acquire(latest->policy));
	return tables;
}

/* Afterwards nothing outside the rings points into the tables of an earlier epoch. */
static void adopt(struct rx *rx, uint64_t epoch, struct tables tables)
{
	struct qos *old_qos = rx->tables.qos;

	rx->epoch = epoch;
	rx->tables = tables;
	rx->tracing = rx->tables.trace && rx->tables.trace->started < rx->tables.trace->wanted;
	for (struct rx_lane *lane = rx->lanes; lane < rx->lanes + DIRECTIONS; lane++) {
		if (lane->open && lane->open->count)
			rx_publish(rx, lane);
		/* With no batch open, each goes to the back of the line, so their order holds. */
		lane->open = NULL;
		retake(rx, &lane->backlog, lane->backlog.count);
	}
	rx->old_qos = old_qos != rx->tables.qos ? old_qos : NULL;
	rx_finish_adopting(rx);
}

void rx_adopt_epoch(struct rx *rx, uint64_t epoch)
{
	adopt(rx, epoch, read_tables(rx));
}

/* Taking QoS away has to wait for the next step, or those packets would overtake its queues. */
void rx_adopt_epoch_with_packets_in_hand(struct rx *rx, uint64_t epoch)
{
	struct tables tables = read_tables(rx);

	if (!rx->old_qos && (tables.qos || !rx->tables.qos))
		adopt(rx, epoch, tables);
}
