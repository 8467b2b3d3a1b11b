/* TX's step: the one place where batches meet again, in the order that RX made them. */
#include <stdlib.h>
#include <sys/mman.h>

#include "dataplane/core/sampler.h"
#include "dataplane/tx/state.h"

#define FIRST_BIN_WIDTH (100 * MICROSECOND)
#define BATCHES_PER_STEP 4 /* so that a stage on the same core is not kept waiting */
#define PREFETCH_AHEAD 16

struct tx *tx_create(struct pipeline *pipeline, const struct tables *tables,
		     const struct slow_path *slow)
{
	/* Mapped, so that the classes' histograms take no memory until they are used. */
	struct tx *tx =
		mmap(NULL, sizeof(*tx), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (tx == MAP_FAILED)
		return NULL;
	tx->pipeline = pipeline;
	tx->ports = slow->ports;
	tx->latest = tables;
	tx->slow = *slow;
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
	struct sa_tally *tally = shared_acquire(sa->tally);

	if (tally) {
		shared_add(tally->packets, 1);
		shared_add(tally->bytes, clear_length);
	}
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
COLD static void report_source(struct tx *tx, const struct ipsec_packet *packet,
			       const struct udp_source *source)
{
	const struct sa *sa = packet->sa;

	if (packet->flags & PACKET_AUTHENTIC && sa->esp.icv_length &&
	    packet->sequence > sa->window.highest)
		slow_path_raise(&tx->slow,
				&(struct dataplane_event){
					.kind = EVENT_PEER_MOVED,
					.tunnel = sa->tunnel->id,
					.spi = sa->esp.spi,
					.address = source->address,
					.udp_port = source->port,
					.flow.local = shared_acquire(sa->path)->ends.local.bits,
				});
}

/* Takes up a new window size. True if the packet would pass a hard limit. */
static bool meets_limit(struct sa *sa, const struct ipsec_packet *packet)
{
	struct sa_resize *resize = shared_acquire(sa->resize);

	if (RARELY(resize && !resize->done))
		sa_resize_apply(sa, resize);
	return sa->packets >= shared_load(sa->packet_limit) ||
	       sa->bytes + (packet->verdict ? 0 : packet->length) > shared_load(sa->byte_limit);
}

/* The tally has the number before the packet leaves, so no crash lets it through twice. */
ALWAYS_INLINE enum drop_reason accept_number(struct sa *sa, struct replay_window *window,
					     struct sa_tally *tally, uint64_t sequence)
{
	/* In a bundle, AH's window meets the packet first. */
	if (RARELY(sequence != window->highest + 1) &&
	    (window != &sa->window || !sa->ah.key || !sa->esp.key))
		path_counts_note(&sa->path_counts, window, sequence, sa->negotiated);
	enum drop_reason reason = replay_window_accept(window, sequence);

	if (tally)
		shared_store(tally->highest, window->highest);
	return reason;
}

/* RFC 4303 3.4.3. A replay is named so whatever else is wrong with it. */
ALWAYS_INLINE void commit_inbound(struct tx *tx, struct ipsec_packet *packet,
				  const struct metadata *meta, uint64_t now)
{
	struct sa *sa = packet->sa;
	enum drop_reason reason = DROP_NONE;

	if (RARELY(shared_load(sa->expired)) ||
	    (RARELY(shared_acquire(sa->has_extras)) && meets_limit(sa, packet)))
		reason = DROP_SA_EXPIRED;
	else if (RARELY(packet->flags & PACKET_BUNDLE_AUTHENTIC))
		reason = accept_number(sa, &sa->bundle_window, sa->bundle_tally,
				       packet->bundle_sequence);
	if (!reason && packet->flags & PACKET_AUTHENTIC)
		reason = accept_number(sa, &sa->window, sa->tally, packet->sequence);
	if (RARELY(meta->checks_ports) && !reason)
		reason = tx_check_fragment(tx, packet);
	if (RARELY(reason))
		packet->verdict = reason;
	else if (!packet->verdict)
		count_use(sa, packet->length, now);
	else if (packet->flags & PACKET_AUTHENTIC)
		shared_store(sa->last_used, now);
}

COLD static void note_in_trace(struct trace *trace, const struct batch *batch)
{
	for (unsigned i = 0; i < batch->count; i++) {
		struct trace_record *record = trace_record_of(trace, batch->mbufs[i]);
		const struct sa *sa = batch->packets[i].sa;

		if (!record || !sa)
			continue;
		record->tunnel = sa->tunnel->id;
		record->spi = sa->esp.key ? sa->esp.spi : sa->ah.spi;
		record->sequence = batch->packets[i].sequence;
	}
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
		report_source(tx, packet, &batch->sources[index]);
	commit_inbound(tx, packet, &batch->metadata[index], now);
}

/*
 * Commits packets from first on, and queues them for the port that the first is bound for. Returns
 * where it stopped, which is past a packet that it had to divert.
 */
ALWAYS_INLINE unsigned take_run(struct tx *tx, enum direction direction, struct batch *batch,
				unsigned first)
{
	struct tx_lane *lane = &tx->lanes[direction];
	const struct next_hop *hop = batch->metadata[first].hop;
	unsigned port = hop ? hop->port : 0, i = first;
	/* An address of Linux's may be on no port. Such a packet is diverted, and never queued. */
	struct port_queue *queue = &lane->queues[port == NO_PORT ? 0 : port];
	unsigned end = first + tx_make_room(tx, lane, queue, batch->count - first);
	struct rte_mbuf **frame = queue->frames + queue->count;
	struct sample *sample = lane->samples + lane->sample_count;
	uint64_t now = tx->slow.now;
	bool diverts = false;

	do {
		struct ipsec_packet *packet = &batch->packets[i];
		const struct metadata *meta = &batch->metadata[i];

		if (i + PREFETCH_AHEAD < end && packet[PREFETCH_AHEAD].sa)
			__builtin_prefetch(&packet[PREFETCH_AHEAD].sa->packets, 1);
		ASSUME(packet->verdict || meta->hop);
		if (RARELY(!packet->verdict && meta->hop->port != port))
			break;
		commit(tx, direction, batch, i, now);
		diverts = packet->verdict | meta->exit || end == first;
		if (RARELY(diverts))
			break;
		*frame++ = batch->mbufs[i];
		*sample++ = sample_of(direction, packet, meta);
	} while (++i < end);
	queue->count += i - first;
	lane->sample_count += i - first;
	tx->unsent += i - first;
	if (RARELY(diverts))
		tx_divert(tx, direction, batch, i++);
	return i;
}

ALWAYS_INLINE void take_batch(struct tx *tx, enum direction direction, struct batch *batch)
{
	struct tx_lane *lane = &tx->lanes[direction];

	if (RARELY(batch->first != lane->packets))
		shared_add(tx->reordered, batch->count);
	lane->packets += batch->count;
	lane->classed = batch->classed;
	if (direction == INBOUND)
		sample_flows(tx->slow.mailboxes->flow_samples[INBOUND], &tx->slow.random, batch,
			     INBOUND);
	if (RARELY(tx->slow.trace))
		note_in_trace(tx->slow.trace, batch);
	if (RARELY(fate_log.fates))
		fate_note_batch(batch, direction == INBOUND);
	for (unsigned i = 0; i < batch->count;)
		i = take_run(tx, direction, batch, i);
}

/* A worker may have found a neighbour, and its packets must not pass those that waited for it. */
static void follow_tables(struct tx *tx)
{
	tx->fib = shared_acquire(tx->latest->fib);
	tx->slow.trace = shared_acquire(tx->latest->trace);
	if (RARELY(hold_queue_is_due(&tx->held, tx->fib, tx->slow.now)))
		tx_review_held(tx);
}

static void publish_holdings(struct tx *tx)
{
	unsigned holds = tx->unsent + tx->held.queue.count;

	if (!RARELY(holds != tx->pipeline->tx_holds))
		return;
	shared_store(tx->pipeline->wan_is_full, tx_wan_is_full(tx));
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
	     (!tx->unsent || !tx_must_wait(tx, lane));
	     i++) {
		struct batch *batch = lane_batch(shared, position);
		uint64_t start = tx->slow.now = clock_now(), port_time = tx->port_time;

		follow_tables(tx);
		take_batch(tx, direction, batch);
		if (direction == INBOUND && RARELY(tx->hairpin_count))
			tx_flush_hairpins(tx);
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
	follow_tables(tx);
	shared_publish(tx->seen_epoch, epoch);
	unsigned sent = tx_flush(tx, &tx->lanes[OUTBOUND]) + tx_flush(tx, &tx->lanes[INBOUND]);

	publish_holdings(tx);
	return sent;
}

unsigned tx_step(struct tx *tx)
{
	uint64_t epoch = shared_acquire(tx->latest->epoch);
	unsigned work = 0;

	if (RARELY(epoch != tx->seen_epoch || tx->unsent || tx->held.queue.count))
		work = catch_up(tx, epoch);
	return work + serve_lane(tx, OUTBOUND) + serve_lane(tx, INBOUND);
}

bool tx_is_busy(const struct tx *tx)
{
	const struct pipeline *pipeline = tx->pipeline;

	return tx->unsent || shared_load(tx->latest->epoch) != tx->seen_epoch ||
	       hold_queue_is_stale(&tx->held, tx->fib) ||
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
