/* Hands frames to the ports, and bears with one that is briefly full. */
#include "dataplane/tx/state.h"

/* A port that takes nothing for this long is given up on until it takes a frame again. */
#define PATIENCE (20 * MILLISECOND)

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

	for (unsigned port = 0; port < tx->pipeline->port_count; port++)
		elapsed += shared_load(tx->pipeline->ports[port]->skipped);
	timeline_record(&tx->timeline, elapsed, lane - tx->lanes,
			meter_record(&lane->meter, lane->samples, lane->sample_count, now));
	if (lane->classed)
		record_classes(tx, lane);
	lane->sample_count = 0;
}

COLD static void keep_or_drop_rest(struct tx *tx, struct outbox *outbox, unsigned sent)
{
	memmove(outbox->frames, outbox->frames + sent, outbox->count * sizeof(*outbox->frames));
	if (!outbox->stuck_since)
		outbox->stuck_since = tx->slow.now;
	if (tx->slow.now - outbox->stuck_since < PATIENCE)
		return;
	tx->unsent -= outbox->count;
	while (outbox->count)
		slow_path_drop(&tx->slow, outbox->frames[--outbox->count], NO_TRACE, DROP_TX_FULL);
}

static unsigned flush_port(struct tx *tx, struct outbox *outbox, struct port *port)
{
	uint64_t start = tx->pipeline->profile ? clock_now() : 0;
	unsigned sent = port->ops->transmit(port, outbox->frames, outbox->count, tx->slow.now);

	if (sent) {
		if (start)
			shared_add(tx->port_time, clock_now() - start);
		shared_add(port->sent, sent);
		outbox->stuck_since = 0;
	}
	outbox->count -= sent;
	tx->unsent -= sent;
	if (RARELY(outbox->count))
		keep_or_drop_rest(tx, outbox, sent);
	return sent;
}

unsigned tx_flush(struct tx *tx, struct tx_lane *lane)
{
	unsigned sent = 0;

	for (unsigned port = 0; port < tx->pipeline->port_count; port++)
		if (lane->outboxes[port].count)
			sent += flush_port(tx, &lane->outboxes[port], tx->pipeline->ports[port]);
	tx_record_samples(tx, lane);
	return sent;
}

void tx_post(struct tx *tx, struct tx_lane *lane, unsigned port, struct rte_mbuf *frame,
	     struct sample sample)
{
	struct outbox *outbox = &lane->outboxes[port];

	if (outbox->count == OUTBOX_MAX || lane->sample_count == BATCH_MAX)
		tx_flush(tx, lane);
	if (outbox->count == OUTBOX_MAX) {
		slow_path_drop(&tx->slow, frame, NO_TRACE, DROP_TX_FULL);
		return;
	}
	outbox->frames[outbox->count++] = frame;
	lane->samples[lane->sample_count++] = sample;
	tx->unsent++;
}

bool tx_has_room(const struct tx *tx, const struct tx_lane *lane)
{
	for (unsigned port = 0; port < tx->pipeline->port_count; port++)
		if (lane->outboxes[port].count > BATCH_MAX)
			return false;
	return true;
}
