/*
 * The ceiling: ipsec-mb alone, on jobs that are already filled in and buffers that stay in the
 * cache. No code of crypto/ is timed, and the keys are zeros, since only the time matters.
 */
#include <stdlib.h>
#include <string.h>

#include "bench/request.h"
#include "crypto/mb.h"

#define BATCH 128
#define TRYOUT_SECONDS 0.002
#define TRYOUT_ROUNDS 3
#define SLOW_PPS 5000

static const struct {
	IMB_CIPHER_MODE mode;
	IMB_HASH_ALG hash; /* of a combined mode */
	unsigned iv_length;
} ciphers[] = {
	[CIPHER_NULL] = {IMB_CIPHER_NULL, IMB_AUTH_NULL, 0},
	[CIPHER_AES_CBC] = {IMB_CIPHER_CBC, IMB_AUTH_NULL, 16},
	[CIPHER_AES_CTR] = {IMB_CIPHER_CNTR, IMB_AUTH_NULL, 12},
	[CIPHER_AES_GCM] = {IMB_CIPHER_GCM, IMB_AUTH_AES_GMAC, 12},
	[CIPHER_AES_GMAC] = {IMB_CIPHER_GCM, IMB_AUTH_AES_GMAC, 12},
	[CIPHER_AES_CCM] = {IMB_CIPHER_CCM, IMB_AUTH_AES_CCM, 11},
	[CIPHER_CHACHA20_POLY1305] = {IMB_CIPHER_CHACHA20_POLY1305, IMB_AUTH_CHACHA20_POLY1305, 12},
	[CIPHER_DES_CBC] = {IMB_CIPHER_DES, IMB_AUTH_NULL, 8},
	[CIPHER_3DES_CBC] = {IMB_CIPHER_DES3, IMB_AUTH_NULL, 8},
};

static _Alignas(64) const uint8_t zeros[sizeof(struct gcm_key_data)];
static const void *const three_keys[] = {zeros, zeros, zeros};

struct work {
	struct crypto_suite suite;
	bool sealing;
	IMB_MGR *widest, *sse;
	IMB_JOB *jobs;
	size_t count, batch;
};

struct method {
	const char *name;
	void (*run)(const struct work *work, IMB_MGR *manager, IMB_JOB *batch);
	bool (*suits)(const struct crypto_suite *suite); /* NULL if it suits all */
	bool sse;					 /* only that manager hashes with SHA-NI */
};

static void describe_keys(IMB_JOB *job, const struct crypto_suite *suite)
{
	enum cipher_mode mode = suite->cipher->mode;

	job->enc_keys = job->dec_keys = mode == CIPHER_3DES_CBC ? (const void *)three_keys : zeros;
	job->key_len_in_bytes = suite->cipher->key_length;
	job->iv = zeros;
	job->iv_len_in_bytes = ciphers[mode].iv_length;
	if (suite->cipher->icv_length) {
		/* The three combined modes lay out these two fields alike. */
		job->u.GCM.aad = job->src;
		job->u.GCM.aad_len_in_bytes = ESP_HEADER_LENGTH;
	} else if (job->hash_alg == IMB_AUTH_AES_XCBC) {
		job->u.XCBC._k1_expanded = (const uint32_t *)zeros;
		job->u.XCBC._k2 = job->u.XCBC._k3 = zeros;
	} else {
		job->u.HMAC._hashed_auth_key_xor_ipad = job->u.HMAC._hashed_auth_key_xor_opad =
			zeros;
	}
}

/* The work of one ESP packet whose payload has this many bytes before padding. */
static void describe(IMB_JOB *job, const struct work *work, uint8_t *buffer, unsigned payload)
{
	const struct cipher_algorithm *cipher = work->suite.cipher;
	const struct integrity_algorithm *integrity = work->suite.integrity;
	unsigned start = ESP_HEADER_LENGTH + cipher->iv_length;
	unsigned padded =
		(payload + 2 + cipher->block_length - 1) & -(unsigned)cipher->block_length;
	bool cipher_first = work->sealing != (cipher->mode == CIPHER_AES_CCM);

	*job = (IMB_JOB){
		.src = buffer,
		.dst = buffer + start,
		.cipher_mode = ciphers[cipher->mode].mode,
		.hash_alg = integrity ? mb_hash_algorithms[integrity->mode]
				      : ciphers[cipher->mode].hash,
		.cipher_direction = work->sealing ? IMB_DIR_ENCRYPT : IMB_DIR_DECRYPT,
		.chain_order = cipher_first ? IMB_ORDER_CIPHER_HASH : IMB_ORDER_HASH_CIPHER,
		.cipher_start_src_offset_in_bytes = start,
		.msg_len_to_cipher_in_bytes = padded,
		.hash_start_src_offset_in_bytes = integrity ? 0 : start,
		.msg_len_to_hash_in_bytes = integrity ? start + padded : padded,
		.auth_tag_output = buffer + start + padded,
		.auth_tag_output_len_in_bytes = crypto_suite_icv_length(&work->suite),
	};
	describe_keys(job, &work->suite);
	if (job->hash_alg == IMB_AUTH_HMAC_SHA_256)
		job->auth_tag_output_len_in_bytes = 16;
	if (cipher->mode == CIPHER_AES_GMAC) {
		job->u.GCM.aad_len_in_bytes = start + padded;
		job->msg_len_to_cipher_in_bytes = job->msg_len_to_hash_in_bytes = 0;
	}
}

static void run_jobs(const struct work *work, IMB_MGR *manager, IMB_JOB *batch)
{
	for (unsigned i = 0; i < work->batch; i++) {
		*IMB_GET_NEXT_JOB(manager) = batch[i];
		IMB_SUBMIT_JOB_NOCHECK(manager);
	}
	while (IMB_FLUSH_JOB(manager))
		;
}

static bool suits_bursts(const struct crypto_suite *suite)
{
	enum cipher_mode mode = suite->cipher->mode;

	return (mode == CIPHER_NULL || mode == CIPHER_AES_CBC || mode == CIPHER_AES_CTR) &&
	       (!suite->integrity || (suite->integrity->mode != INTEGRITY_HMAC_MD5 &&
				      suite->integrity->mode != INTEGRITY_AES_XCBC));
}

static void run_bursts(const struct work *work, IMB_MGR *manager, IMB_JOB *batch)
{
	if (batch->cipher_mode != IMB_CIPHER_NULL)
		IMB_SUBMIT_CIPHER_BURST_NOCHECK(work->widest, batch, work->batch,
						batch->cipher_mode, batch->cipher_direction,
						batch->key_len_in_bytes);
	if (batch->hash_alg != IMB_AUTH_NULL)
		IMB_SUBMIT_HASH_BURST_NOCHECK(manager, batch, work->batch, batch->hash_alg);
}

static bool suits_gcm(const struct crypto_suite *suite)
{
	return ciphers[suite->cipher->mode].mode == IMB_CIPHER_GCM;
}

static void run_gcm(const struct work *work, IMB_MGR *manager, IMB_JOB *batch)
{
	const aes_gcm_enc_dec_t calls[][3] = {
		{manager->gcm128_dec, manager->gcm192_dec, manager->gcm256_dec},
		{manager->gcm128_enc, manager->gcm192_enc, manager->gcm256_enc},
	};
	aes_gcm_enc_dec_t call = calls[work->sealing][batch->key_len_in_bytes / 8 - 2];
	struct gcm_context_data context;

	for (const IMB_JOB *job = batch; job < batch + work->batch; job++)
		call(job->enc_keys, &context, job->dst, job->dst, job->msg_len_to_cipher_in_bytes,
		     job->iv, job->u.GCM.aad, job->u.GCM.aad_len_in_bytes, job->auth_tag_output,
		     job->auth_tag_output_len_in_bytes);
}

static const struct method methods[] = {
	{"jobs", run_jobs, NULL, false},
	{"jobs, SSE manager", run_jobs, NULL, true},
	{"bursts", run_bursts, suits_bursts, false},
	{"bursts, hash on the SSE manager", run_bursts, suits_bursts, true},
	{"direct calls", run_gcm, suits_gcm, false},
};
#define METHODS (sizeof(methods) / sizeof(methods[0]))

/* Packets for each second of CPU time, over at least so many of them. */
static double measure(const struct work *work, const struct method *method, double seconds)
{
	IMB_MGR *manager = method->sse ? work->sse : work->widest;
	double start = cpu_seconds(), spent;
	uint64_t packets = 0;

	do {
		for (size_t first = 0; first < work->count; first += work->batch)
			method->run(work, manager, work->jobs + first);
		packets += work->count;
		spent = cpu_seconds() - start;
	} while (spent < seconds);
	return packets / spent;
}

/* Without AVX-512, DES takes milliseconds a packet and gains nothing from a batch. */
static void shorten_if_slow(struct work *work)
{
	struct work one = *work;

	one.count = one.batch = 1;
	if (measure(&one, methods, TRYOUT_SECONDS / 4) < SLOW_PPS &&
	    measure(&one, methods, 0) < SLOW_PPS)
		*work = one;
}

/* Without a name, tries them all and takes the fastest. */
static const struct method *choose(const struct work *work, const char *name)
{
	const struct method *best = methods;
	double best_rate = 0;

	for (unsigned turn = 0; turn < TRYOUT_ROUNDS * METHODS; turn++) {
		const struct method *method = &methods[turn % METHODS];

		if (name && strcmp(name, method->name) == 0)
			return method;
		if (name || (method->suits && !method->suits(&work->suite)))
			continue;
		double rate = measure(work, method, TRYOUT_SECONDS);

		if (rate > best_rate) {
			best = method;
			best_rate = rate;
		}
	}
	return best;
}

static unsigned payload_at(const json_t *payloads, size_t index)
{
	return json_integer_value(json_array_get(payloads, index));
}

/* Returns the buffers, which every batch shares. */
static uint8_t *describe_all(struct work *work, const json_t *payloads)
{
	size_t slot = 0;

	work->count = json_array_size(payloads);
	work->batch = BATCH;
	if (!work->count || work->count % BATCH)
		quit(EXIT_BAD_INPUT, "esplane-bench: payloads come in batches of %d", BATCH);
	for (size_t i = 0; i < work->count; i++)
		if (payload_at(payloads, i) > slot)
			slot = payload_at(payloads, i);
	/* An odd number of cache lines, so that the buffers do not all meet in one cache set. */
	slot = ((slot + 192) / 64 | 1) * 64;
	uint8_t *buffers = allocate(slot * BATCH);

	work->jobs = allocate(work->count * sizeof(IMB_JOB));
	for (size_t i = 0; i < work->count; i++)
		describe(&work->jobs[i], work, buffers + i % BATCH * slot, payload_at(payloads, i));
	return buffers;
}

json_t *answer_bare(json_t *request)
{
	const char *cipher, *integrity = NULL, *method_name = NULL;
	json_t *payloads;
	double seconds;
	int sealing;

	unpack(request, "{ss s?s sb so sF s?s}", "cipher", &cipher, "integrity", &integrity,
	       "sealing", &sealing, "payloads", &payloads, "seconds", &seconds, "method",
	       &method_name);
	struct work work = {
		.suite = {cipher_algorithm_find(cipher),
			  integrity ? integrity_algorithm_find(integrity) : NULL},
		.sealing = sealing,
		.widest = mb_manager_create(false),
		.sse = mb_manager_create(true),
	};

	if (!work.widest || !work.sse)
		quit(EXIT_FAILURE, "ipsec-mb does not run on this CPU");
	if (!work.suite.cipher ||
	    (integrity && (!work.suite.integrity || work.suite.integrity->iv_length)))
		quit(EXIT_BAD_INPUT, "esplane-bench: not a suite of ESP");
	uint8_t *buffers = describe_all(&work, payloads);

	shorten_if_slow(&work);
	const struct method *method = choose(&work, method_name);
	double rate = measure(&work, method, seconds);

	free(buffers);
	free(work.jobs);
	free_mb_mgr(work.widest);
	free_mb_mgr(work.sse);
	return json_pack("{sf ss}", "pps", rate, "method", method->name);
}
