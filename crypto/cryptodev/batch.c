/* Jobs become operations, go through a queue pair, and become jobs again. */
#include <stdlib.h>

#include "crypto/cryptodev/private.h"
#include "crypto/icv.h"
#include "crypto/iv.h"
#include "crypto/sort.h"

/* DPDK's layout for CCM leaves room in front of both, for the first block and the length. */
#define CCM_NONCE_OFFSET 1
#define CCM_ASSOCIATED_OFFSET 18
#define SEQUENCE_HIGH_LENGTH 4

struct cryptodev_batch {
	struct cryptodev *owner;
	unsigned worker, device;
	struct queue *queue;
	enum crypto_direction direction;
	unsigned count, offered;
	_Atomic unsigned back; /* raised by whoever holds the queue's lock */
	struct iv_source ivs;
	struct rte_crypto_op *operations[CRYPTO_BATCH_MAX];
};

static struct operation *own_part(struct rte_crypto_op *op)
{
	return rte_crypto_op_ctod_offset(op, struct operation *, OPERATION_OFFSET);
}

struct cryptodev_batch *cryptodev_batch_create(struct cryptodev *cryptodev, unsigned worker)
{
	struct cryptodev_batch *batch = calloc(1, sizeof(*batch));

	if (!batch || !iv_source_init(&batch->ivs) ||
	    !rte_crypto_op_bulk_alloc(cryptodev->operations, RTE_CRYPTO_OP_TYPE_SYMMETRIC,
				      batch->operations, CRYPTO_BATCH_MAX)) {
		free(batch);
		return NULL;
	}
	batch->owner = cryptodev;
	batch->worker = worker;
	for (unsigned i = 0; i < CRYPTO_BATCH_MAX; i++) {
		batch->operations[i]->sess_type = RTE_CRYPTO_OP_WITH_SESSION;
		*own_part(batch->operations[i]) = (struct operation){.batch = batch};
	}
	return batch;
}

void cryptodev_batch_destroy(struct cryptodev_batch *batch)
{
	if (!batch)
		return;
	/* Whoever holds a queue's lock may be collecting for it still. */
	if (batch->owner->given_up)
		return;
	rte_mempool_put_bulk(batch->owner->operations, (void **)batch->operations,
			     CRYPTO_BATCH_MAX);
	explicit_bzero(batch, sizeof(*batch));
	free(batch);
}

/* RFC 3686 4 and RFC 4106 4, which the other combined modes follow. Only CTR reads the count. */
static void write_iv(const struct cryptodev_batch *batch, const struct crypto_job *job,
		     uint8_t iv[16])
{
	static const uint8_t first_block[] = {0, 0, 0, 1};
	const struct crypto_key *key = job->key;

	if (key_is_cbc(key)) {
		memcpy(iv, job_iv(job), 16);
	} else if (key->iv_length) {
		if (batch->direction == CRYPTO_SEAL)
			iv_write_counted(job, job_iv(job));
		memcpy(iv + (key->cipher_mode == CIPHER_AES_CCM ? CCM_NONCE_OFFSET : 0), key->salt,
		       4);
		memcpy(iv + 4, job_iv(job), 8);
		memcpy(iv + 12, first_block, sizeof(first_block));
	}
}

/* RFC 4106 5. */
static void describe_combined(struct rte_crypto_op *op, const struct crypto_job *job)
{
	struct rte_crypto_sym_op *sym = op->sym;
	uint8_t *associated = own_part(op)->associated;

	sym->aead.data.offset = job_payload_offset(job);
	sym->aead.data.length = job->length - sym->aead.data.offset;
	sym->aead.digest.data = job->icv;
	sym->aead.digest.phys_addr = rte_pktmbuf_iova_offset(sym->m_src, job->length);
	sym->aead.aad.data = memset(associated, 0, sizeof(own_part(op)->associated));
	sym->aead.aad.phys_addr = rte_crypto_op_ctophys_offset(op, associated - (uint8_t *)op);
	if (job->key->cipher_mode == CIPHER_AES_CCM)
		associated += CCM_ASSOCIATED_OFFSET;
	memcpy(associated, job->data, ESP_HEADER_LENGTH);
	if (job->key->esn) {
		write_sequence_high(job, associated + 4);
		memcpy(associated + 8, job->data + 4, 4);
	}
}

/* RFC 4303 2.2.1: the high half is hashed where the ICV lies, so that steps aside meanwhile. */
static bool moves_icv(const struct crypto_key *key)
{
	return key->esn && key->has_integrity;
}

static void describe_separate(struct rte_crypto_op *op, const struct crypto_job *job)
{
	struct rte_crypto_sym_op *sym = op->sym;
	unsigned hashed = job->length;

	if (moves_icv(job->key)) {
		memmove(job->icv + SEQUENCE_HIGH_LENGTH, job->icv, CRYPTO_ICV_MAX);
		hashed = append_sequence_high(job);
	}
	sym->cipher.data.offset = job_payload_offset(job);
	sym->cipher.data.length = job->length - sym->cipher.data.offset;
	sym->auth.data.offset = 0;
	sym->auth.data.length = job->key->icv_length ? hashed : 0;
	sym->auth.digest.data = job->data + hashed;
	sym->auth.digest.phys_addr = rte_pktmbuf_iova_offset(sym->m_src, hashed);
}

static void add(struct cryptodev_batch *batch, struct crypto_job *job, struct rte_mbuf *mbuf,
		const struct cryptodev_session *session)
{
	struct rte_crypto_op *op = batch->operations[batch->count++];
	struct operation *own = own_part(op);
	const struct crypto_key *key = job->key;

	mbuf->data_off = job->data - (uint8_t *)mbuf->buf_addr;
	mbuf->pkt_len = mbuf->data_len = job->length + SEQUENCE_HIGH_LENGTH + key->icv_length;
	op->status = RTE_CRYPTO_OP_STATUS_NOT_PROCESSED;
	op->sym->session = session->on_device[batch->device];
	op->sym->m_src = mbuf;
	own->job = job;
	atomic_store_explicit(&own->is_back, false, memory_order_relaxed);
	write_iv(batch, job, own->iv);
	if (key_is_combined(key) && key->cipher_mode != CIPHER_AES_GMAC)
		describe_combined(op, job);
	else
		describe_separate(op, job);
}

/* For each run of jobs with one cipher. */
static void draw_cbc_ivs(struct iv_source *ivs, struct crypto_job *const *jobs, unsigned count)
{
	for (unsigned first = 0, end; first < count; first = end) {
		const struct crypto_key *key = jobs[first]->key;

		for (end = first + 1;
		     end < count && jobs[end]->key->cipher_mode == key->cipher_mode;)
			end++;
		if (key_is_cbc(key))
			iv_write_unpredictable(ivs, jobs + first, end - first);
	}
}

unsigned cryptodev_batch_begin(struct cryptodev_batch *batch, const struct cryptodev_work *work,
			       unsigned turn)
{
	const struct device *device = &batch->owner->devices[turn % batch->owner->device_count];
	struct crypto_job *jobs[CRYPTO_BATCH_MAX];
	uint32_t lengths_differ = 0;
	unsigned count = 0;

	batch->device = device - batch->owner->devices;
	batch->queue = &device->queues[batch->worker % device->queue_count];
	batch->direction = work->direction;
	batch->count = batch->offered = 0;
	atomic_store_explicit(&batch->back, 0, memory_order_relaxed);
	for (unsigned i = 0; i < work->count; i++) {
		jobs[count] = &work->jobs[i];
		count += work->sessions[i] != NULL;
		lengths_differ |= work->jobs[i].length ^ work->jobs[0].length;
	}
	/* For the lanes of the ipsec-mb drivers. */
	if (count && lengths_differ && !key_is_combined(jobs[0]->key))
		sort_longest_first(jobs, count);
	if (work->direction == CRYPTO_SEAL)
		draw_cbc_ivs(&batch->ivs, jobs, count);
	for (unsigned i = 0; i < count; i++)
		add(batch, jobs[i], work->mbufs[jobs[i] - work->jobs],
		    work->sessions[jobs[i] - work->jobs]);
	return count;
}

static void take_back(struct rte_crypto_op *op)
{
	struct operation *own = own_part(op);
	_Atomic unsigned *back = &own->batch->back;

	atomic_store_explicit(&own->is_back, true, memory_order_release);
	atomic_store_explicit(back, atomic_load_explicit(back, memory_order_relaxed) + 1,
			      memory_order_release);
}

/*
 * A driver stops at an operation both when it is full and when that one has failed, and only the
 * status tells which. crypto_openssl may have run it in part, and a counter mode that is run twice
 * gives the cleartext back. So one that has been touched is never offered again.
 */
static void offer(struct cryptodev_batch *batch, uint8_t device, struct queue *queue)
{
	for (;;) {
		struct rte_crypto_op **next = &batch->operations[batch->offered];
		unsigned count =
			RTE_MIN(batch->count - batch->offered, QUEUE_DESCRIPTORS - 1 - queue->out);
		unsigned taken =
			count ? rte_cryptodev_enqueue_burst(device, queue->id, next, count) : 0;

		queue->out += taken;
		batch->offered += taken;
		if (taken == count || next[taken]->status == RTE_CRYPTO_OP_STATUS_NOT_PROCESSED)
			return;
		next[taken]->status = RTE_CRYPTO_OP_STATUS_ERROR;
		take_back(next[taken]);
		batch->offered++;
	}
}

/* The ipsec-mb drivers do their work in this call, and flush their lanes one job at a time. */
static void collect(uint8_t device, struct queue *queue)
{
	struct rte_crypto_op *ops[CRYPTO_BATCH_MAX];
	unsigned count;

	while (queue->out &&
	       (count = rte_cryptodev_dequeue_burst(device, queue->id, ops, RTE_DIM(ops)))) {
		queue->out -= count;
		for (unsigned i = 0; i < count; i++)
			take_back(ops[i]);
	}
}

static bool has_ended(const struct cryptodev_batch *batch)
{
	return atomic_load_explicit(&batch->back, memory_order_acquire) == batch->count ||
	       batch->owner->given_up;
}

bool cryptodev_batch_advance(struct cryptodev_batch *batch)
{
	uint8_t device = batch->owner->devices[batch->device].id;

	if (!has_ended(batch) && rte_spinlock_trylock(&batch->queue->lock)) {
		offer(batch, device, batch->queue);
		collect(device, batch->queue);
		rte_spinlock_unlock(&batch->queue->lock);
	}
	return has_ended(batch);
}

bool cryptodev_batch_is_blocked(const struct cryptodev_batch *batch)
{
	return batch->offered < batch->count;
}

/* False if the device failed. Devices decrypt a forgery too, so its payload is wiped. */
static bool finish_job(struct crypto_job *job, enum crypto_direction direction, uint8_t status)
{
	bool passed = status == RTE_CRYPTO_OP_STATUS_SUCCESS;

	if (direction == CRYPTO_SEAL) {
		if (moves_icv(job->key))
			memmove(job->icv, job->icv + SEQUENCE_HIGH_LENGTH, CRYPTO_ICV_MAX);
		return passed;
	}
	job->authentic = passed;
	if (!passed)
		memset(job->data + job_payload_offset(job), 0,
		       job->length - job_payload_offset(job));
	return passed || status == RTE_CRYPTO_OP_STATUS_AUTH_FAILED;
}

unsigned cryptodev_batch_end(struct cryptodev_batch *batch, struct crypto_job **failed)
{
	unsigned failures = 0;

	for (unsigned i = 0; i < batch->count; i++) {
		struct rte_crypto_op *op = batch->operations[i];
		struct operation *own = own_part(op);

		if (atomic_load_explicit(&own->is_back, memory_order_acquire)) {
			if (finish_job(own->job, batch->direction, op->status))
				continue;
		} else if (i < batch->offered) {
			/* The device may yet write to it, so it never goes back to its pool. */
			rte_mbuf_refcnt_update(op->sym->m_src, 1);
		}
		own->job->authentic = false;
		failed[failures++] = own->job;
	}
	return failures;
}
