/*
 * A worker with a crypto device. It begins a batch, hands its jobs over, and takes the next. A
 * batch is finished when its operations are back, in whatever order, and the ring restores the
 * order.
 *
 * A batch that is out has not been retired, so its SAs and their sessions are not freed either.
 */
#include "crypto/cryptodev/cryptodev.h"
#include "dataplane/worker/passes.h"

#define FLIGHTS_EACH_WAY (CRYPTODEV_BATCHES / DIRECTIONS)
/* Of a longer gap between two looks, the rest was this thread's absence and not the device's. */
#define LOOK_GAP_MAX MILLISECOND

/* A batch that has been claimed and not finished. */
struct flight {
	enum direction direction;
	uint64_t position, started, waited;
	struct cryptodev_batch *operations;
	struct job_list esp;
};

struct offload {
	struct flight *flights[CRYPTODEV_BATCHES]; /* those in use, oldest first, then the spare */
	unsigned count, count_of[DIRECTIONS];
	unsigned turn;
	uint64_t last_look;
};

static struct lane *lane_of(const struct worker *worker, enum direction direction)
{
	return &worker->plan.pipeline->lanes[direction];
}

static uint64_t profile_now(const struct worker *worker)
{
	return worker->plan.pipeline->profile ? clock_now() : 0;
}

/* Those of suites that the device lacks. The transformer's own list is free between batches. */
static void run_on_cpu(struct transformer *transformer, enum crypto_direction direction,
		       struct crypto_job *const *jobs, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		transformer->list.jobs[i] = *jobs[i];
	transformer_run_jobs(transformer, direction, count);
	for (unsigned i = 0; i < count; i++)
		jobs[i]->authentic = transformer->list.jobs[i].authentic;
}

static void hand_over(struct worker *worker, struct flight *flight, const struct batch *batch)
{
	bool usable = !cryptodev_is_given_up(worker->plan.cryptodev);
	struct crypto_job *kept[BATCH_MAX];
	struct cryptodev_work work;
	unsigned kept_count = 0;

	work.direction = flight->direction == OUTBOUND ? CRYPTO_SEAL : CRYPTO_OPEN;
	work.count = flight->esp.count;
	work.jobs = flight->esp.jobs;
	for (unsigned i = 0; i < work.count; i++) {
		unsigned owner = flight->esp.owners[i];

		work.mbufs[i] = batch->mbufs[owner];
		work.sessions[i] = usable ? batch->packets[owner].sa->session : NULL;
		if (!work.sessions[i])
			kept[kept_count++] = &work.jobs[i];
	}
	shared_add(worker->stats.offloaded,
		   cryptodev_batch_begin(flight->operations, &work, worker->offload->turn++));
	run_on_cpu(worker->transformer, work.direction, kept, kept_count);
}

/* While the device's queue is full no batch is claimed, so the ring fills and then RX waits. */
static bool has_room(const struct offload *offload, enum direction direction)
{
	for (unsigned i = 0; i < offload->count; i++)
		if (offload->flights[i]->direction == direction &&
		    cryptodev_batch_is_blocked(offload->flights[i]->operations))
			return false;
	return offload->count_of[direction] < FLIGHTS_EACH_WAY;
}

static unsigned launch(struct worker *worker, enum direction direction)
{
	struct offload *offload = worker->offload;
	uint64_t position;

	if (!has_room(offload, direction) ||
	    !ordered_ring_claim(&lane_of(worker, direction)->ring, &position))
		return 0;
	struct flight *flight = offload->flights[offload->count++];
	struct batch *batch = worker->batch = lane_batch(lane_of(worker, direction), position);

	offload->count_of[direction]++;
	flight->direction = direction;
	flight->position = position;
	flight->started = batch->slow_bytes ? clock_now() : 0;
	flight->waited = 0;
	if (direction == OUTBOUND)
		worker_outbound_begin(worker, batch, &flight->esp);
	else
		worker_inbound_begin(worker, batch, &flight->esp);
	worker_free_outgrown(worker);
	hand_over(worker, flight, batch);
	return batch->count;
}

static void drop_failed(struct batch *batch, const struct job_list *esp,
			struct crypto_job *const *failed, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		batch->packets[esp->owners[failed[i] - esp->jobs]].verdict = DROP_CRYPTO_FAILED;
}

static unsigned land(struct worker *worker, struct flight *flight)
{
	struct lane *lane = lane_of(worker, flight->direction);
	struct batch *batch = worker->batch = lane_batch(lane, flight->position);
	struct crypto_job *failed[BATCH_MAX];
	unsigned failures = cryptodev_batch_end(flight->operations, failed), count = batch->count;

	if (flight->direction == OUTBOUND) {
		drop_failed(batch, &flight->esp, failed, failures);
		worker_outbound_end(worker, batch, &flight->esp);
	} else {
		/* These are not authentic, so they are dropped already, as forgeries. */
		worker_inbound_end(worker, batch, &flight->esp);
		drop_failed(batch, &flight->esp, failed, failures);
	}
	worker_count_batch(worker, batch, count, flight->started);
	ordered_ring_finish(&lane->ring, flight->position);
	return count;
}

static bool is_back(struct worker *worker, struct flight *flight)
{
	uint64_t start = profile_now(worker);
	bool back = cryptodev_batch_advance(flight->operations);

	if (start)
		shared_add(worker->transformer->crypto_time, clock_now() - start);
	return back;
}

static void count_waiting(struct worker *worker)
{
	struct offload *offload = worker->offload;
	uint64_t now = clock_now(), gap = RTE_MIN(now - offload->last_look, LOOK_GAP_MAX);

	offload->last_look = now;
	offload->flights[0]->waited += gap;
	if (offload->flights[0]->waited > CRYPTODEV_PATIENCE_SECONDS * SECOND)
		cryptodev_give_up(worker->plan.cryptodev);
}

static unsigned collect(struct worker *worker)
{
	struct offload *offload = worker->offload;
	unsigned work = 0;

	for (unsigned i = 0; i < offload->count;) {
		struct flight *flight = offload->flights[i];

		if (!is_back(worker, flight)) {
			i++;
			continue;
		}
		work += land(worker, flight);
		offload->count_of[flight->direction]--;
		offload->count--;
		memmove(&offload->flights[i], &offload->flights[i + 1],
			(offload->count - i) * sizeof(void *));
		offload->flights[offload->count] = flight;
	}
	if (offload->count)
		count_waiting(worker);
	return work;
}

static unsigned step(struct worker *worker, bool claims)
{
	if (!worker->offload->count && !(claims && worker_has_work(worker)))
		return 0;
	uint64_t start = profile_now(worker);
	unsigned work = claims ? launch(worker, OUTBOUND) + launch(worker, INBOUND) : 0;

	work += collect(worker);
	if (start)
		shared_add(worker->time, clock_now() - start);
	return work;
}

unsigned offload_step(struct worker *worker)
{
	return step(worker, true);
}

unsigned worker_collect(struct worker *worker)
{
	return worker->offload ? step(worker, false) : 0;
}

bool worker_awaits_device(const struct worker *worker)
{
	return worker->offload && worker->offload->count;
}

bool offload_init(struct worker *worker)
{
	struct offload *offload = worker->offload = calloc(1, sizeof(*offload));

	for (unsigned i = 0; offload && i < CRYPTODEV_BATCHES; i++) {
		struct flight *flight = offload->flights[i] = calloc(1, sizeof(*flight));

		if (flight)
			flight->operations =
				cryptodev_batch_create(worker->plan.cryptodev, worker->plan.index);
		if (!flight || !flight->operations)
			return false;
	}
	return offload;
}

void offload_free(struct offload *offload)
{
	for (unsigned i = 0; offload && i < CRYPTODEV_BATCHES && offload->flights[i]; i++) {
		cryptodev_batch_destroy(offload->flights[i]->operations);
		free(offload->flights[i]);
	}
	free(offload);
}
