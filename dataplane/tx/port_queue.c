/* Hands frames to the ports, and bears with one that is briefly full. */
#include "dataplane/tx/state.h"

/* A port that takes nothing for this long is given up on until it takes a frame again. */
#define PATIENCE (20 * MILLISECOND)
/* The ring waits this long for a port to take a burst. After that the port loses its own frames. */
#define RING_WAIT_MAX (2 * MILLISECOND)

/* Class by class, since a meter is quickest on many packets at once. */
static void record_classes(struct tx *tx, const struct tx_lane *lane)
{
	struct sample sorted[TRAFFIC_CLASSES_MAX][BATCH_MAX];
	uint8_t counts[TRAFFIC_CLASSES_MAX] = {0};

	for (const struct sample *sample = lane->samples;
	     sample < lane->samples + lane->sample_count; sample++)
		if (sample->traffic_class < TRAFFIC_CLASSES_MAX)
			sorted[sample->traffic_class][counts[sample->traffic_class]++] = *sample;
	for (unsigned class = 0; class < TRAFFIC_CLASSES_MAX; class ++)
		if (counts[class])
			meter_record_class(&tx->classes[class], sorted[class], counts[class],
					   tx->slow.now);
}

void tx_record_samples(struct tx *tx, struct tx_lane *lane)
{
	if (!lane->sample_count)
		return;
	uint64_t now = tx->slow.now, elapsed = now > tx->start ? now - tx->start : 0;

	for (unsigned port = 0; port < tx->ports->count; port++)
		elapsed += shared_load(tx->ports->items[port]->skipped);
	timeline_record(&tx->timeline, elapsed, lane - tx->lanes,
			meter_record(&lane->meter, lane->samples, lane->sample_count, now));
	if (lane->classed)
		record_classes(tx, lane);
	lane->sample_count = 0;
}

COLD static void keep_or_drop_rest(struct tx *tx, struct port_queue *queue, struct port *port,
				   unsigned sent)
{
	enum drop_reason refusal = port->refusal;

	if (refusal) {
		slow_path_drop(&tx->slow, queue->frames[sent++], refusal);
		port->refusal = DROP_NONE;
		queue->stuck_since = 0;
		queue->count--;
		tx->unsent--;
	}
	memmove(queue->frames, queue->frames + sent, queue->count * sizeof(*queue->frames));
	if (refusal)
		return;
	if (!queue->stuck_since)
		queue->stuck_since = tx->slow.now | 1;
	if (tx->slow.now < queue->stuck_since + PATIENCE)
		return;
	tx->unsent -= queue->count;
	while (queue->count)
		slow_path_drop(&tx->slow, queue->frames[--queue->count], DROP_TX_FULL);
}

/* A frame that the port has taken may not be read, so its record is found first. */
COLD static unsigned transmit_traced(struct tx *tx, struct port_queue *queue, unsigned index)
{
	struct port *port = tx->ports->items[index];
	struct trace_record *records[PORT_QUEUE_MAX] = {};

	for (unsigned i = 0; i < queue->count; i++) {
		records[i] = trace_record_of(tx->slow.trace, queue->frames[i]);
		trace_copy_buffer(records[i], TRACE_LEFT, queue->frames[i],
				  !port->of_linux || port->role == PORT_WAN);
	}
	unsigned sent = port->ops->transmit(port, queue->frames, queue->count, tx->slow.now);

	/* A port with several queues may leave frames from anywhere in the burst. */
	for (unsigned left = sent; left < queue->count; left++) {
		const struct trace_record *record =
			trace_record_of(tx->slow.trace, queue->frames[left]);

		for (unsigned i = 0; record && i < queue->count; i++)
			records[i] = records[i] == record ? NULL : records[i];
	}
	for (unsigned i = 0; i < queue->count; i++)
		trace_end(records[i], TRACE_SENT, DROP_NONE, index);
	return sent;
}

static unsigned flush_port(struct tx *tx, struct port_queue *queue, unsigned index)
{
	struct port *port = tx->ports->items[index];
	uint64_t start = tx->pipeline->profile ? clock_now() : 0;
	unsigned sent = RARELY(tx->slow.trace) ? transmit_traced(tx, queue, index)
					       : port->ops->transmit(port, queue->frames,
								     queue->count, tx->slow.now);

	if (sent) {
		if (start)
			shared_add(tx->port_time, clock_now() - start);
		shared_add(port->sent, sent);
		queue->stuck_since = 0;
	}
	queue->count -= sent;
	tx->unsent -= sent;
	if (queue->count <= BATCH_MAX)
		queue->long_since = 0;
	if (RARELY(queue->count))
		keep_or_drop_rest(tx, queue, port, sent);
	return sent;
}

unsigned tx_flush(struct tx *tx, struct tx_lane *lane)
{
	unsigned sent = 0;

	for (unsigned port = 0; port < tx->ports->count; port++) {
		struct port_queue *queue = &lane->queues[port];

		/* A frame that is refused for good ends one offer, and the rest follow at once. */
		while (queue->count) {
			sent += flush_port(tx, queue, port);
			if (queue->stuck_since)
				break;
		}
	}
	tx_record_samples(tx, lane);
	return sent;
}

unsigned tx_make_room(struct tx *tx, struct tx_lane *lane, struct port_queue *queue,
		      unsigned wanted)
{
	if (queue->count == PORT_QUEUE_MAX || lane->sample_count == BATCH_MAX)
		tx_flush(tx, lane);
	unsigned room = RTE_MIN(PORT_QUEUE_MAX - queue->count, BATCH_MAX - lane->sample_count);

	return RTE_MIN(room, wanted);
}

bool tx_must_wait(struct tx *tx, struct tx_lane *lane)
{
	bool waits = false;

	for (unsigned port = 0; port < tx->ports->count; port++) {
		struct port_queue *queue = &lane->queues[port];

		if (queue->count <= BATCH_MAX)
			continue;
		queue->long_since = queue->long_since ?: tx->slow.now | 1;
		waits |= tx->ports->items[port]->lossless ||
			 tx->slow.now < queue->long_since + RING_WAIT_MAX;
	}
	return waits;
}

bool tx_wan_is_full(const struct tx *tx)
{
	for (unsigned port = 0; port < tx->ports->count; port++)
		if (tx->ports->items[port]->role == PORT_WAN &&
		    tx->lanes[OUTBOUND].queues[port].count <= BATCH_MAX)
			return false;
	return true;
}
