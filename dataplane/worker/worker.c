#include <time.h>

#include "dataplane/worker/passes.h"

#define KEY_LINES 4 /* all of an AES-128 key with HMAC-SHA1, and the start of any other */
#define STALL_ONE_IN 4
#define STALL_MAX (500 * MICROSECOND)

static uint8_t *make_room(void *context, unsigned index, uint32_t length)
{
	struct worker *worker = context;
	struct rte_mbuf **mbuf = &worker->batch->mbufs[index];
	uint8_t *data = worker->batch->packets[index].data;

	if (buffer_holds(*mbuf, data, length))
		return data;
	struct rte_mbuf *larger = buffer_take(worker->plan.buffers, length);

	if (!larger)
		return NULL;
	trace_carry(larger, *mbuf);
	worker->outgrown[worker->outgrown_count++] = *mbuf;
	*mbuf = larger;
	return buffer_data(larger);
}

void worker_prefetch(const struct worker *worker, const struct batch *batch)
{
	const struct ipsec_packet *first = batch->packets, *end = first + batch->count;

	for (const struct ipsec_packet *packet = first; !worker->beside_rx && packet < end;
	     packet++) {
		__builtin_prefetch(batch->mbufs[packet - first], 1);
		__builtin_prefetch(packet->data - 1, 1);
		__builtin_prefetch(packet->data + packet->length, 1);
	}
	/* A batch that begins and ends with one SA is unlikely to hold many. */
	if (first->sa == end[-1].sa)
		return;
	for (const struct ipsec_packet *packet = first; packet < end; packet++) {
		if (packet->sa) {
			sa_prefetch(packet->sa);
			touch(packet->sa->first_selectors);
		}
	}
	for (const struct ipsec_packet *packet = first; packet < end; packet++)
		if (packet->sa && packet->sa->esp.key)
			for (unsigned line = 0; line < KEY_LINES; line++)
				__builtin_prefetch((const char *)packet->sa->esp.key + line * 64);
}

COLD void worker_stall_at_random(struct worker *worker)
{
	worker->plan.stall_seed =
		(worker->plan.stall_seed * 6364136223846793005 + 1442695040888963407) | 1;
	uint32_t draw = worker->plan.stall_seed >> 32;

	if (draw % STALL_ONE_IN == 0)
		nanosleep(&(struct timespec){.tv_nsec = draw % STALL_MAX}, NULL);
}

static unsigned serve_lane(struct worker *worker, enum direction direction)
{
	struct lane *lane = &worker->plan.pipeline->lanes[direction];
	uint64_t position;

	if (!ordered_ring_claim(&lane->ring, &position))
		return 0;

	struct batch *batch = worker->batch = lane_batch(lane, position);
	uint64_t start = worker->plan.pipeline->profile || batch->slow_bytes ? clock_now() : 0;
	unsigned count = batch->count;

	if (direction == OUTBOUND)
		worker_outbound(worker, batch);
	else
		worker_inbound(worker, batch);
	worker_count_batch(worker, batch, count, start);
	if (worker->plan.pipeline->profile)
		shared_add(worker->time, clock_now() - start);
	ordered_ring_finish(&lane->ring, position);
	return count;
}

static unsigned step_on_cpu(struct worker *worker)
{
	return serve_lane(worker, OUTBOUND) + serve_lane(worker, INBOUND);
}

bool worker_init(struct worker *worker, const struct worker_plan *plan, const char **error)
{
	*worker = (struct worker){.step = plan->cryptodev ? offload_step : step_on_cpu,
				  .plan = *plan};
	worker->transformer = transformer_create(plan->engine, error);
	if (!worker->transformer)
		return false;
	worker->transformer->make_room = make_room;
	worker->transformer->context = worker;
	worker->transformer->clock = plan->pipeline->profile ? clock_now : NULL;
	*error = "out of memory";
	return !plan->cryptodev || offload_init(worker);
}

void worker_free(struct worker *worker)
{
	offload_free(worker->offload);
	transformer_destroy(worker->transformer);
}

bool worker_has_work(const struct worker *worker)
{
	return ordered_ring_unclaimed(&worker->plan.pipeline->lanes[OUTBOUND].ring) ||
	       ordered_ring_unclaimed(&worker->plan.pipeline->lanes[INBOUND].ring);
}

void worker_add_stats(const struct worker *worker, unsigned index, struct dataplane_stats *stats)
{
	uint64_t crypto = shared_load(worker->transformer->crypto_time);
	uint64_t all = shared_load(worker->time);

	stats->workers[index] = (struct worker_stats){shared_load(worker->stats.packets),
						      shared_load(worker->stats.batches),
						      shared_load(worker->stats.offloaded)};
	stats->times.crypto += crypto;
	stats->times.worker += all > crypto ? all - crypto : 0;
}
