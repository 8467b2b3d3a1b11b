/* Suites of a cipher and a separate integrity algorithm: one burst for each. */
#include "crypto/icv.h"
#include "crypto/iv.h"
#include "crypto/mb.h"

/* Up to this many jobs, most of the widest manager's lanes would run empty. */
#define NARROW_JOBS_MAX 4

/* RFC 3686 4. ipsec-mb adds the block counter. */
static void use_counter_block(IMB_JOB *work, uint8_t *nonce, const struct crypto_job *job,
			      enum crypto_direction direction)
{
	if (direction == CRYPTO_SEAL)
		iv_write_counted(job, job_iv(job));
	memcpy(nonce, job->key->salt, 4);
	memcpy(nonce + 4, job_iv(job), 8);
	work->iv = nonce;
	work->iv_len_in_bytes = 12;
}

static void run_des(IMB_MGR *manager, IMB_JOB *jobs, unsigned count, const struct crypto_key *key,
		    IMB_CIPHER_DIRECTION direction)
{
	for (IMB_JOB *work = jobs; work < jobs + count; work++) {
		if (key->cipher_mode == CIPHER_DES_CBC)
			work->enc_keys = work->dec_keys = *(const void *const *)work->enc_keys;
		work->key_len_in_bytes = key->key_length;
		work->iv_len_in_bytes = key->iv_length;
		work->cipher_mode = mb_cipher_modes[key->cipher_mode];
		work->cipher_direction = direction;
		work->hash_alg = IMB_AUTH_NULL;
		work->chain_order = IMB_ORDER_CIPHER_HASH;
	}
	mb_submit_each(manager, jobs, count);
}

static void run_cipher(struct mb_engine *mb, struct crypto_job *const *jobs, unsigned count,
		       enum crypto_direction direction)
{
	const struct crypto_key *key = jobs[0]->key;
	IMB_CIPHER_DIRECTION way = direction == CRYPTO_SEAL ? IMB_DIR_ENCRYPT : IMB_DIR_DECRYPT;
	unsigned offset = job_payload_offset(jobs[0]);
	enum cipher_mode mode = key->cipher_mode;
	unsigned filled = 0;

	for (unsigned i = 0; i < count; i++) {
		const struct crypto_job *job = jobs[i];
		IMB_JOB *work = &mb->jobs[filled];

		work->enc_keys = work->dec_keys = job->key->schedule;
		work->src = work->dst = job->data + offset;
		work->cipher_start_src_offset_in_bytes = 0;
		work->msg_len_to_cipher_in_bytes = job->length - offset;
		work->iv = job_iv(job);
		if (mode == CIPHER_AES_CTR)
			use_counter_block(work, mb->nonces[i], job, direction);
		/* ipsec-mb does not take an empty message. */
		filled += job->length > offset;
	}
	if (mode == CIPHER_DES_CBC || mode == CIPHER_3DES_CBC)
		run_des(mb_manager(mb, key), mb->jobs, filled, key, way);
	else
		IMB_SUBMIT_CIPHER_BURST_NOCHECK(mb_manager(mb, key), mb->jobs, filled,
						mb_cipher_modes[mode], way, key->key_length);
}

static IMB_MGR *manager_for_hash(const struct mb_engine *mb, const struct crypto_key *key,
				 unsigned count)
{
	enum integrity_mode mode = key->integrity_mode;
	bool has_sha_instructions =
		(mode == INTEGRITY_HMAC_SHA1 || mode == INTEGRITY_HMAC_SHA256) &&
		(mb->narrow->features & IMB_FEATURE_SHANI);

	if (!has_sha_instructions || key->sse_only)
		return mb_manager(mb, key);
	if (count <= NARROW_JOBS_MAX)
		return mb->narrow;
	if (mb->widest->used_arch == IMB_ARCH_AVX512)
		return mb->widest;
	/* Eight lanes of AVX2 beat the SHA instructions only on many long packets under SHA-1. */
	if (mb->widest->used_arch == IMB_ARCH_AVX2 && mode == INTEGRITY_HMAC_SHA1 && count >= 32 &&
	    mb->jobs[count - 1].msg_len_to_hash_in_bytes >= 1024)
		return mb->widest;
	return mb->narrow;
}

static void run_hashes(struct mb_engine *mb, unsigned count, const struct crypto_key *key)
{
	IMB_MGR *manager = manager_for_hash(mb, key, count);
	enum integrity_mode mode = key->integrity_mode;

	if (mode != INTEGRITY_HMAC_MD5 && mode != INTEGRITY_AES_XCBC) {
		IMB_SUBMIT_HASH_BURST_NOCHECK(manager, mb->jobs, count, mb_hash_algorithms[mode]);
		return;
	}
	for (IMB_JOB *work = mb->jobs; work < mb->jobs + count; work++) {
		work->cipher_mode = IMB_CIPHER_NULL;
		work->cipher_direction = IMB_DIR_ENCRYPT;
		work->hash_alg = mb_hash_algorithms[mode];
		work->chain_order = IMB_ORDER_HASH_CIPHER;
	}
	mb_submit_each(manager, mb->jobs, count);
}

/*
 * ipsec-mb counts XCBC's bytes in 16 bits, which the longest AH packets with ESN overflow. XCBC is
 * a CBC-MAC, so the first block's cipher text can be folded into the second, and the MAC started
 * there. A second call undoes the fold.
 */
static void fold_first_block(IMB_MGR *manager, const struct crypto_job *job)
{
	const struct xcbc_schedule *xcbc = key_mac(job->key);

	IMB_AES128_CFB_ONE(manager, job->data + 16, job->data + 16, job->data, xcbc->k1, 16);
}

static void run_xcbc(struct mb_engine *mb, struct crypto_job *const *jobs, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		if (mb->jobs[i].msg_len_to_hash_in_bytes > UINT16_MAX) {
			fold_first_block(mb_manager(mb, jobs[i]->key), jobs[i]);
			mb->jobs[i].hash_start_src_offset_in_bytes = 16;
			mb->jobs[i].msg_len_to_hash_in_bytes -= 16;
		}
	}
	run_hashes(mb, count, jobs[0]->key);
	for (unsigned i = 0; i < count; i++)
		if (mb->jobs[i].hash_start_src_offset_in_bytes)
			fold_first_block(mb_manager(mb, jobs[i]->key), jobs[i]);
}

/* A length known only at run time would cost a call to memcpy() for every packet. */
static inline void copy_icv(uint8_t *to, const uint8_t *from, unsigned length)
{
	if (length == 12)
		memcpy(to, from, 12);
	else
		memcpy(to, from, length);
}

/* Writes the ICVs when sealing, and sets authentic when opening. */
static void run_mac(struct mb_engine *mb, struct crypto_job *const *jobs, unsigned count,
		    enum crypto_direction direction)
{
	enum integrity_mode mode = jobs[0]->key->integrity_mode;
	unsigned icv_length = jobs[0]->key->icv_length;
	/* ipsec-mb 1.3 truncates SHA-256 to 16 bytes or not at all. */
	unsigned tag_length = mode == INTEGRITY_HMAC_SHA256 ? 16 : icv_length;
	bool in_place = direction == CRYPTO_SEAL && tag_length == icv_length;

	for (unsigned i = 0; i < count; i++) {
		const struct crypto_job *job = jobs[i];
		IMB_JOB *work = &mb->jobs[i];

		if (direction == CRYPTO_OPEN)
			copy_icv(mb->received[i], job->icv, icv_length);
		work->src = job->data;
		work->hash_start_src_offset_in_bytes = 0;
		work->msg_len_to_hash_in_bytes = append_sequence_high(job);
		work->auth_tag_output = in_place ? job->icv : mb->computed[i];
		work->auth_tag_output_len_in_bytes = tag_length;
		mb_use_mac_key(work, job->key, mode);
	}
	if (mode == INTEGRITY_AES_XCBC)
		run_xcbc(mb, jobs, count);
	else
		run_hashes(mb, count, jobs[0]->key);
	for (unsigned i = 0; i < count && !in_place; i++) {
		if (direction == CRYPTO_OPEN)
			jobs[i]->authentic =
				icv_equal(mb->computed[i], mb->received[i], icv_length);
		else
			copy_icv(jobs[i]->icv, mb->computed[i], icv_length);
	}
}

void mb_seal(struct mb_engine *mb, struct crypto_job *const *jobs, unsigned count)
{
	const struct crypto_key *key = jobs[0]->key;

	if (key_is_combined(key)) {
		mb_combined(mb, jobs, count, CRYPTO_SEAL);
		return;
	}
	if (key->cipher_mode != CIPHER_NULL)
		run_cipher(mb, jobs, count, CRYPTO_SEAL);
	if (key->has_integrity)
		run_mac(mb, jobs, count, CRYPTO_SEAL);
}

/* RFC 4303 3.4.4.1: only what has passed the integrity check is decrypted. */
void mb_open(struct mb_engine *mb, struct crypto_job **jobs, unsigned count)
{
	const struct crypto_key *key = jobs[0]->key;
	unsigned passed = 0;

	if (key_is_combined(key)) {
		mb_combined(mb, jobs, count, CRYPTO_OPEN);
		return;
	}
	if (key->has_integrity)
		run_mac(mb, jobs, count, CRYPTO_OPEN);
	for (unsigned i = 0; i < count; i++) {
		if (!key->has_integrity)
			jobs[i]->authentic = true;
		if (jobs[i]->authentic)
			jobs[passed++] = jobs[i];
	}
	if (passed && key->cipher_mode != CIPHER_NULL)
		run_cipher(mb, jobs, passed, CRYPTO_OPEN);
}
