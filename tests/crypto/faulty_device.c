/*
 * Preloaded, it makes DPDK's software devices behave like hardware: a queue holds little, takes
 * short bursts, and returns its operations late and out of order. It aborts the process if a
 * session is freed under an operation. DEVICE_FAULT adds one of these:
 *
 *   errors    one operation in ten comes back undone, and one in ten is run and then refused
 *   mute      one operation never comes back
 *   gullible  no ICV is ever wrong
 *   garbling  a bit is wrong in the second operation of those that it holds
 *
 * The first two spare the trials, and count only the operations of traffic.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include <rte_cryptodev.h>

#define DEPTH 300 /* a few batches, and not a whole number of them */
#define BURST 50
#define DELAY_MAX_NS 3000000
#define MUTE_AT 100
#define QUEUES_MAX 64

struct queue {
	void *handle;
	unsigned count;
	struct held {
		struct rte_crypto_op *op;
		void *session;
		uint64_t due;
	} held[DEPTH];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct queue queues[QUEUES_MAX];
static struct rte_crypto_fp_ops real; /* so all devices must have one driver */
static unsigned serial, seed;

static bool has_fault(const char *name)
{
	return !strcmp(getenv("DEVICE_FAULT") ?: "", name);
}

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static struct queue *lock_queue(void *handle)
{
	struct queue *queue = queues;

	pthread_mutex_lock(&lock);
	while (queue->handle && queue->handle != handle)
		queue++;
	queue->handle = handle;
	return queue;
}

static void run(struct queue *queue, struct rte_crypto_op *op)
{
	if (!real.enqueue_burst(queue->handle, &op, 1))
		abort();
	while (!real.dequeue_burst(queue->handle, &op, 1))
		;
	if (has_fault("gullible"))
		op->status = RTE_CRYPTO_OP_STATUS_SUCCESS;
	if (has_fault("garbling") && queue->count == 1)
		*rte_pktmbuf_mtod_offset(op->sym->m_src, uint8_t *, op->sym->cipher.data.offset) ^=
			1;
}

static bool take(struct queue *queue, struct rte_crypto_op *op)
{
	unsigned number = strcmp(op->sym->m_src->pool->name, "crypto trials") != 0 ? ++serial : 0;
	bool is_lost = has_fault("mute") && number == MUTE_AT;

	if (has_fault("errors") && number % 10 == 3)
		op->status = RTE_CRYPTO_OP_STATUS_ERROR;
	else
		run(queue, op);
	if (has_fault("errors") && number % 10 == 7)
		return false;
	queue->held[queue->count++] = (struct held){
		op, op->sym->session, is_lost ? UINT64_MAX : now() + rand_r(&seed) % DELAY_MAX_NS};
	return true;
}

static uint16_t enqueue(void *handle, struct rte_crypto_op **ops, uint16_t count)
{
	struct queue *queue = lock_queue(handle);
	unsigned taken = 0;

	while (taken < count && taken < BURST && queue->count < DEPTH && take(queue, ops[taken]))
		taken++;
	pthread_mutex_unlock(&lock);
	return taken;
}

static uint16_t dequeue(void *handle, struct rte_crypto_op **ops, uint16_t room)
{
	struct queue *queue = lock_queue(handle);
	uint64_t time = now();
	unsigned count = 0;

	for (unsigned i = queue->count; i-- && count < room;) {
		if (queue->held[i].due <= time) {
			ops[count++] = queue->held[i].op;
			queue->held[i] = queue->held[--queue->count];
		}
	}
	pthread_mutex_unlock(&lock);
	return count;
}

int rte_cryptodev_start(uint8_t device)
{
	int result = ((int (*)(uint8_t))dlsym(RTLD_NEXT, __func__))(device);

	real = rte_crypto_fp_ops[device];
	rte_crypto_fp_ops[device].enqueue_burst = enqueue;
	rte_crypto_fp_ops[device].dequeue_burst = dequeue;
	return result;
}

int rte_cryptodev_sym_session_free(uint8_t device, void *session)
{
	pthread_mutex_lock(&lock);
	for (const struct queue *queue = queues; queue->handle; queue++)
		for (unsigned i = 0; i < queue->count; i++)
			if (queue->held[i].session == session)
				abort();
	pthread_mutex_unlock(&lock);
	return ((int (*)(uint8_t, void *))dlsym(RTLD_NEXT, __func__))(device, session);
}
