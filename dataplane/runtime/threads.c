/* Runs the stages on their threads, and lets those sleep when there is nothing to do. */
#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>

#include "dataplane/runtime/state.h"

#define YIELD_AFTER (20 * MICROSECOND)
#define SLEEP_AFTER (200 * MICROSECOND)
#define POLL_INTERVAL_MAX MILLISECOND
#define POLL_SHARE 16 /* a port is polled this many times in as long as it has been quiet */
#define WAKE_EARLY (2 * MILLISECOND) /* for a packet whose time is known, since waking is slow */
#define SLEEP_MAX (100 * MILLISECOND)

static bool take_turn(_Atomic bool *taken)
{
	return !atomic_load_explicit(taken, memory_order_relaxed) &&
	       !atomic_exchange_explicit(taken, true, memory_order_acquire);
}

static void end_turn(_Atomic bool *taken)
{
	atomic_store_explicit(taken, false, memory_order_release);
}

/*
 * With two or three cores, moving a batch to another core costs more than its RX and TX do. So
 * under load each thread receives, works and sends in turn, and its packets stay in its cache. RX
 * and TX still run on one thread at a time, and nobody waits for a turn: the first thread goes on
 * trying both, and so does whatever the others leave.
 */
static unsigned step_in_turns(const struct thread *thread)
{
	struct dataplane *dataplane = thread->dataplane;

	if (!(thread->rx || shared_load(dataplane->pipeline.under_load)) ||
	    !take_turn(&dataplane->rx_taken))
		return worker_collect(thread->worker);
	unsigned work = rx_step(dataplane->rx);

	end_turn(&dataplane->rx_taken);
	work += worker_step(thread->worker);
	if ((thread->tx || work) && take_turn(&dataplane->tx_taken)) {
		work += tx_step(dataplane->tx);
		end_turn(&dataplane->tx_taken);
	}
	return work;
}

static unsigned step(const struct thread *thread)
{
	if (thread->dataplane->placement.folded)
		return step_in_turns(thread);
	unsigned work = thread->rx ? rx_step(thread->rx) : 0;

	if (thread->worker)
		work += worker_step(thread->worker);
	return work + (thread->tx ? tx_step(thread->tx) : 0);
}

static uint64_t rx_may_sleep(const struct thread *thread, uint64_t now, uint64_t quiet)
{
	const struct pipeline *pipeline = &thread->dataplane->pipeline;
	struct rx_idle idle = rx_idle(thread->rx);
	uint64_t sleep = idle.until > now + WAKE_EARLY ? idle.until - now - WAKE_EARLY : 0;

	/* Nobody rings when the ring has room again, or when the last batch has left it. */
	if (idle.polls || !pipeline_is_empty(pipeline) || shared_load(pipeline->stopping))
		sleep = RTE_MIN(sleep, RTE_MIN(quiet / POLL_SHARE, POLL_INTERVAL_MAX));
	return sleep;
}

static uint64_t stages_may_sleep(const struct thread *thread, uint64_t now, uint64_t quiet)
{
	uint64_t sleep = thread->rx ? rx_may_sleep(thread, now, quiet) : SLEEP_MAX;

	if ((thread->tx && tx_is_busy(thread->tx)) ||
	    (thread->worker && worker_has_work(thread->worker)))
		return 0;
	return RTE_MIN(sleep, SLEEP_MAX);
}

static uint64_t may_sleep(const struct thread *thread, uint64_t now, uint64_t quiet)
{
	struct dataplane *dataplane = thread->dataplane;
	uint64_t sleep = 0;

	if (shared_load(dataplane->halt) || shared_load(dataplane->pipeline.under_load) ||
	    (thread->worker && worker_awaits_device(thread->worker)))
		return 0;
	if (!dataplane->placement.folded)
		return stages_may_sleep(thread, now, quiet);
	if (!thread->rx)
		return SLEEP_MAX;
	if (!take_turn(&dataplane->rx_taken))
		return 0;
	if (take_turn(&dataplane->tx_taken)) {
		sleep = stages_may_sleep(thread, now, quiet);
		end_turn(&dataplane->tx_taken);
	}
	end_turn(&dataplane->rx_taken);
	return sleep;
}

static void idle(const struct thread *thread, uint64_t now, uint64_t quiet)
{
	struct dataplane *dataplane = thread->dataplane;
	struct pipeline *pipeline = &dataplane->pipeline;
	struct doorbell *bell = thread->rx   ? &dataplane->mailboxes.rx_bell
				: thread->tx ? &pipeline->tx_bell
					     : &pipeline->worker_bell;

	/* Where Linux wakes it for a packet, spinning would only keep Linux's own work waiting. */
	bool rested = quiet >= SLEEP_AFTER || dataplane->ports.of_linux;

	if (may_sleep(thread, now, quiet) && rested && !dataplane->busy_poll) {
		uint32_t ticket = doorbell_arm(bell);

		doorbell_wait(bell, ticket, may_sleep(thread, now, quiet));
	} else if (dataplane->placement.crowded ||
		   (quiet >= YIELD_AFTER && !dataplane->busy_poll && !thread->rx)) {
		sched_yield();
	}
}

static void *run(void *argument)
{
	struct thread *thread = argument;
	uint64_t quiet_since = 0;

	prctl(PR_SET_TIMERSLACK, MICROSECOND);
	/* For a buffer cache of its own. Without one it is only slower. */
	rte_thread_register();
	while (!shared_acquire(thread->dataplane->halt)) {
		shared_add(thread->heartbeat, 1);
		if (step(thread)) {
			quiet_since = 0;
			continue;
		}
		uint64_t now = clock_now();

		quiet_since = quiet_since ? quiet_since : now;
		idle(thread, now, now - quiet_since);
	}
	rte_thread_unregister();
	return NULL;
}

static int start_thread(struct thread *thread, const struct thread_place *place)
{
	pthread_attr_t attributes;
	cpu_set_t cpus;
	sigset_t signals;
	char name[16];

	CPU_ZERO(&cpus);
	CPU_SET(place->cpu, &cpus);
	sigfillset(&signals);
	pthread_attr_init(&attributes);
	pthread_attr_setaffinity_np(&attributes, sizeof(cpus), &cpus);
	pthread_attr_setsigmask_np(&attributes, &signals);
	int fault = pthread_create(&thread->id, &attributes, run, thread);

	pthread_attr_destroy(&attributes);
	if (fault)
		return fault;
	thread->running = true;
	if (place->rx || place->tx)
		snprintf(name, sizeof(name), "esplane-%s", place->rx ? "rx" : "tx");
	else
		snprintf(name, sizeof(name), "esplane-w%u", (uint8_t)(place->worker + 1));
	pthread_setname_np(thread->id, name);
	return 0;
}

bool threads_start(struct dataplane *dataplane, char *error, size_t error_size)
{
	/* RX last, so that the first packet does not wait for the others to start. */
	for (unsigned i = dataplane->placement.thread_count; i--;) {
		const struct thread_place *place = &dataplane->placement.threads[i];
		struct thread *thread = &dataplane->threads[i];

		*thread = (struct thread){
			.dataplane = dataplane,
			.rx = place->rx ? dataplane->rx : NULL,
			.worker = place->worker == NO_WORKER ? NULL
							     : &dataplane->workers[place->worker],
			.tx = place->tx ? dataplane->tx : NULL,
		};
		if (thread->worker)
			thread->worker->beside_rx = place->rx || dataplane->placement.folded;
		int fault = start_thread(thread, place);

		if (fault) {
			snprintf(error, error_size, "cannot start a thread on CPU %u: %s",
				 place->cpu, strerror(fault));
			threads_stop(dataplane);
			return false;
		}
	}
	return true;
}

void threads_stop(struct dataplane *dataplane)
{
	shared_publish(dataplane->halt, true);
	doorbell_ring(&dataplane->mailboxes.rx_bell, 1);
	doorbell_ring(&dataplane->pipeline.tx_bell, 1);
	doorbell_ring(&dataplane->pipeline.worker_bell, INT_MAX);
	for (struct thread *thread = dataplane->threads; thread < dataplane->threads + THREADS_MAX;
	     thread++) {
		if (thread->running)
			pthread_join(thread->id, NULL);
		thread->running = false;
	}
}
