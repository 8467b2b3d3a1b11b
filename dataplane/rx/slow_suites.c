/*
 * A packet of 3DES can take a worker milliseconds, and all behind it in the ring wait that long. So
 * a slow suite's packets have a queue of their own, and a batch takes a millisecond's worth of
 * them.
 */
#include "dataplane/rx/state.h"

#define SLOW_QUEUE_MAX 256
#define SLOW_BATCH_TIME MILLISECOND
/* No cipher is this slow, so a worker that measured more was kept from its CPU. */
#define BYTE_TIME_MAX (20 * MICROSECOND)

void rx_defer(struct rx *rx, struct rx_lane *lane, const struct arrival *arrival)
{
	if (lane->slow.count == SLOW_QUEUE_MAX)
		rx_drop(rx, arrival, DROP_QUEUE_FULL);
	else
		arrival_queue_push(&lane->slow, arrival);
}

unsigned rx_serve_slow_suites(struct rx *rx, struct rx_lane *lane)
{
	struct batch *batch = lane->open;
	uint64_t byte_time = shared_load(rx->pipeline->slow_byte_time), time = 0;
	unsigned count = 0;

	byte_time = RTE_MIN(byte_time, BYTE_TIME_MAX);
	/* While other traffic keeps the workers busy, they get half of their time. */
	if (!rx_lane_room(lane) || batch->slow_bytes ||
	    (rx->slow.now < lane->slow_due &&
	     (rx->lanes[OUTBOUND].was_full || rx->lanes[INBOUND].was_full)))
		return 0;
	for (; lane->slow.count && rx_lane_room(lane) && time < SLOW_BATCH_TIME; count++) {
		struct arrival arrival = arrival_queue_pop(&lane->slow);

		batch->slow_bytes += arrival.mbuf->pkt_len;
		time = byte_time ? byte_time * batch->slow_bytes : SLOW_BATCH_TIME;
		rx_number(rx, lane, &arrival);
	}
	if (!batch->count)
		batch->slow_bytes = 0;
	lane->slow_due = rx->slow.now + 2 * time / rx->worker_count;
	return count;
}
