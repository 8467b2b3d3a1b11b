/* TX's step: the one place where batches meet again, in the order that RX made them. */
#include <stdlib.h>
#include <sys/mman.h>

#include "dataplane/tx/state.h"

#define FIRST_BIN_WIDTH (100 * MICROSECOND)
#define BATCHES_PER_STEP 4 /* so that a stage on the same core is not kept waiting */
#define PREFETCH_AHEAD 16

struct tx *tx_create(struct pipeline *pipeline)
{
	/* Mapped, so that the classes' histograms take no memory until they are used. */
	struct tx *tx =
		mmap(NULL, sizeof(*tx), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (tx == MAP_FAILED)
		return NULL;
	tx->pipeline = tx->slow.pipeline = pipeline;
	tx->timeline.bin_width = FIRST_BIN_WIDTH;
	return tx;
}

void tx_destroy(struct tx *tx)
{
	if (tx)
		munmap(tx, sizeof(*tx));
}

void tx_begin(struct tx *tx, uint64_t now)
{
	tx->start = now;
}

ALWAYS_INLINE void count_use(struct sa *sa, uint32_t clear_length, uint64_t now)
{
	shared_add(sa->packets, 1);
	shared_add(sa->bytes, clear_length);
	shared_store(sa->last_used, now);
}

/* An outbound SA has no use for a window, so its highest number is the last one sent. */
ALWAYS_INLINE void commit_outbound(struct tx *tx, const struct ipsec_packet *packet, uint64_t now)
{
	struct sa *sa = packet->sa;

	if (RARELY(packet->verdict))
		return;
	if (RARELY(packet->sequence <= sa->window.highest))
		shared_add(tx->reordered, 1);
	shared_store(sa->window.highest, packet->sequence);
	count_use(sa, packet->first_length, now);
}

/* RFC 7296 2.23: only an authentic packet with a new highest number may move a peer. */
COLD static void report_sighting(struct tx *tx, const struct ipsec_packet *packet,
				 const struct sighting *sighting)
{
	const struct sa *sa = packet->sa;

	if (packet->flags & PACKET_AUTHENTIC && sa->esp.icv_length &&
	    packet->sequence > sa->window.highest)
		slow_path_raise(&tx->slow, &(struct dataplane_event){
						   .kind = EVENT_PEER_MOVED,
						   .tunnel = sa->tunnel->id,
						   .spi = sa->esp.spi,
						   .address = sighting->address,
						   .udp_port = sighting->port,
					   });
}

/* RFC 4303 3.4.3. A replay is named so whatever else is wrong with it. */
ALWAYS_INLINE void commit_inbound(struct ipsec_packet *packet, uint64_t now)
{
	struct sa *sa = packet->sa;
	enum drop_reason reason = DROP_NONE;

	if (RARELY(shared_load(sa->expired) || sa->packets >= sa->packet_limit ||
		   sa->bytes + (packet->verdict ? 0 : packet->length) > sa->byte_limit))
		reason = DROP_SA_EXPIRED;
	else if (RARELY(packet->flags & PACKET_BUNDLE_AUTHENTIC))
		reason = replay_window_accept(&sa->bundle_window, packet->bundle_sequence);
	if (!reason && packet->flags & PACKET_AUTHENTIC)
		reason = replay_window_accept(&sa->window, packet->sequence);
	if (RARELY(reason))
		packet->verdict = reason;
	else if (!packet->verdict)
		count_use(sa, packet->length, now);
	else if (packet->flags & PACKET_AUTHENTIC)
		shared_store(sa->last_used, now);
}

COLD static void note_in_trace(struct tx *tx, const struct ipsec_packet *packet, uint32_t trace)
{
	struct trace_record *record = pipeline_trace_record(tx->pipeline, trace);

	if (!record || !packet->sa)
		return;
	record->tunnel = packet->sa->tunnel->id;
	record->spi = packet->sa->esp.key ? packet->sa->esp.spi : packet->sa->ah.spi;
	record->sequence = packet->sequence;
}

ALWAYS_INLINE void commit(struct tx *tx, enum direction direction, struct batch *batch,
			  unsigned index, uint64_t now)
{
	struct ipsec_packet *packet = &batch->packets[index];

	if (!packet->sa)
		return;
	if (direction == OUTBOUND) {
		commit_outbound(tx, packet, now);
		return;
	}
	if (RARELY(packet->flags & PACKET_FROM_ELSEWHERE))
		report_sighting(tx, packet, &batch->sightings[index]);
	commit_inbound(packet, now);
}

/* From first on, takes packets that simply go to one port. Returns where it stopped, and whether it
 * had committed that packet. */
ALWAYS_INLINE unsigned take_run(struct tx *tx, enum direction direction, struct batch *batch,
				unsigned first, bool *committed)
{
	struct tx_lane *lane = &tx->lanes[direction];
	const struct next_hop *hop = batch->metadata[first].hop;

	if (!hop || batch->packets[first].verdict)
		return first;
	unsigned port = hop->port, i = first;
	struct outbox *outbox = &lane->outboxes[port];
	struct rte_mbuf **frame = outbox->frames + outbox->count;
	struct sample *sample = lane->samples + lane->sample_count;
	uint64_t now = tx->slow.now;
	unsigned room = RTE_MIN(OUTBOX_MAX - outbox->count, BATCH_MAX - lane->sample_count);
	unsigned end = RTE_MIN(batch->count, first + room);

	for (; i < end; i++) {
		struct ipsec_packet *packet = &batch->packets[i];
		const struct metadata *meta = &batch->metadata[i];

		if (i + PREFETCH_AHEAD < end && packet[PREFETCH_AHEAD].sa)
			__builtin_prefetch(&packet[PREFETCH_AHEAD].sa->packets, 1);
		if (RARELY(packet->verdict | meta->exit || meta->hop->port != port))
			break;
		commit(tx, direction, batch, i, now);
		if (direction == INBOUND && RARELY(packet->verdict)) {
			*committed = true;
			break;
		}
		*frame++ = batch->mbufs[i];
		*sample++ = sample_of(direction, packet, meta);
	}
	outbox->count += i - first;
	lane->sample_count += i - first;
	tx->unsent += i - first;
	return i;
}

ALWAYS_INLINE void take_batch(struct tx *tx, enum direction direction, struct batch *batch)
{
	struct tx_lane *lane = &tx->lanes[direction];
	unsigned count = batch->count;

	if (RARELY(batch->first != lane->packets))
		shared_add(tx->reordered, count);
	lane->packets += count;
	lane->classed = batch->classed;
	for (unsigned i = 0; i < count; i++) {
		bool committed = false;

		if (!RARELY(batch->traced))
			i = take_run(tx, direction, batch, i, &committed);
		if (i == count)
			break;
		if (!committed)
			commit(tx, direction, batch, i, tx->slow.now);
		if (batch->traced)
			note_in_trace(tx, &batch->packets[i], batch->metadata[i].trace);
		tx_take_unusual(tx, direction, batch, i);
	}
}

/* A worker may have used newer routes, and its packets must not pass those that waited for them. */
static void follow_routes(struct tx *tx)
{
	const struct fib *routes = shared_acquire(tx->pipeline->tables.routes);
	bool changed = routes != tx->routes;

	tx->routes = routes;
	if (RARELY(tx->waiting.queue.count) &&
	    (changed || hold_queue_is_due(&tx->waiting, tx->slow.now)))
		tx_review_waiting(tx);
}

static void publish_holdings(struct tx *tx)
{
	unsigned holds = tx->unsent + tx->waiting.queue.count;

	if (RARELY(holds != tx->pipeline->tx_holds))
		shared_publish(tx->pipeline->tx_holds, holds);
}

ALWAYS_INLINE unsigned serve_lane(struct tx *tx, enum direction direction)
{
	struct lane *shared = &tx->pipeline->lanes[direction];
	struct tx_lane *lane = &tx->lanes[direction];
	unsigned work = 0;
	uint64_t position;

	for (unsigned i = 0;
	     i < BATCHES_PER_STEP && ordered_ring_oldest(&shared->ring, &position) &&
	     (!tx->unsent || tx_has_room(tx, lane));
	     i++) {
		struct batch *batch = lane_batch(shared, position);
		uint64_t start = tx->slow.now = clock_now(), port_time = tx->port_time;

		follow_routes(tx);
		take_batch(tx, direction, batch);
		tx_flush(tx, lane);
		work += batch->count;
		publish_holdings(tx);
		ordered_ring_retire(&shared->ring, position);
		if (tx->pipeline->profile)
			shared_add(tx->own_time, clock_now() - start - (tx->port_time - port_time));
	}
	return work;
}

COLD static unsigned catch_up(struct tx *tx, uint64_t epoch)
{
	tx->slow.now = clock_now();
	follow_routes(tx);
	shared_publish(tx->seen_epoch, epoch);
	unsigned sent = tx_flush(tx, &tx->lanes[OUTBOUND]) + tx_flush(tx, &tx->lanes[INBOUND]);

	publish_holdings(tx);
	return sent;
}

unsigned tx_step(struct tx *tx)
{
	uint64_t epoch = shared_acquire(tx->pipeline->epoch);
	unsigned work = 0;

	if (RARELY(epoch != tx->seen_epoch || tx->unsent || tx->waiting.queue.count))
		work = catch_up(tx, epoch);
	return work + serve_lane(tx, OUTBOUND) + serve_lane(tx, INBOUND);
}

bool tx_is_busy(const struct tx *tx)
{
	const struct pipeline *pipeline = tx->pipeline;

	return tx->unsent || shared_load(pipeline->epoch) != tx->seen_epoch ||
	       !ordered_ring_is_empty(&pipeline->lanes[OUTBOUND].ring) ||
	       !ordered_ring_is_empty(&pipeline->lanes[INBOUND].ring);
}

uint64_t tx_seen_epoch(const struct tx *tx)
{
	return shared_acquire(tx->seen_epoch);
}

void tx_add_stats(const struct tx *tx, bool stopped, struct dataplane_stats *stats)
{
	slow_path_add_stats(&tx->slow, stats);
	stats->reordered = shared_load(tx->reordered);
	stats->times.port_transmit = shared_load(tx->port_time);
	stats->times.tx = shared_load(tx->own_time);
	for (unsigned i = 0; i < DIRECTIONS; i++)
		meter_read(&tx->lanes[i].meter, &stats->directions[i]);
	for (unsigned i = 0; i < TRAFFIC_CLASSES_MAX; i++)
		meter_read(&tx->classes[i], &stats->classes[i]);
	if (stopped)
		stats->timeline = tx->timeline;
}
