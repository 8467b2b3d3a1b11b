/* The combined modes, whose nonce is the key's salt and the packet's IV. */
#include "crypto/icv.h"
#include "crypto/iv.h"
#include "crypto/mb.h"

#define IV_LENGTH 8
#define GCM_KEYS_AHEAD 3
#define GCM_KEY_LINES 8 /* the round keys, and the first powers of the hash key */
#define PAYLOAD_OFFSET (ESP_HEADER_LENGTH + IV_LENGTH)

static bool is_ah(const struct crypto_key *key)
{
	return key->has_integrity;
}

/*
 * RFC 4106 4 and 5, which RFCs 4309, 4543 and 7634 follow. A pass of its own, so that the small
 * stores have landed before ipsec-mb's wider loads ask for them.
 */
static void prepare_nonces(struct mb_engine *mb, struct crypto_job *const *jobs, unsigned count,
			   enum crypto_direction direction)
{
	unsigned salt_length = jobs[0]->key->cipher_mode == CIPHER_AES_CCM ? 3 : 4;
	bool ah = is_ah(jobs[0]->key);

	for (unsigned i = 0; i < count; i++) {
		const struct crypto_job *job = jobs[i];
		uint8_t *iv = ah ? job->icv : job_iv(job);

		if (direction == CRYPTO_SEAL)
			iv_write_counted(job, iv);
		memcpy(mb->nonces[i], job->key->salt, 4);
		memcpy(mb->nonces[i] + salt_length, iv, IV_LENGTH);
		if (job->key->esn) {
			memcpy(mb->associated[i], job->data, 4);
			write_sequence_high(job, mb->associated[i] + 4);
			memcpy(mb->associated[i] + 8, job->data + 4, 4);
		}
	}
}

static const uint8_t *associated_data(const struct mb_engine *mb, const struct crypto_job *job,
				      unsigned index)
{
	return job->key->esn ? mb->associated[index] : job->data;
}

static unsigned associated_length(const struct crypto_job *job)
{
	return ESP_HEADER_LENGTH + 4 * job->key->esn;
}

static void run_gcm(struct mb_engine *mb, struct crypto_job *const *jobs, unsigned count,
		    enum crypto_direction direction)
{
	const struct crypto_key *key = jobs[0]->key;
	const IMB_MGR *manager = mb_manager(mb, key);
	aes_gcm_enc_dec_t run = direction == CRYPTO_SEAL
					? FOR_AES_KEY(key->key_length, manager->gcm, _enc)
					: FOR_AES_KEY(key->key_length, manager->gcm, _dec);
	alignas(64) struct gcm_context_data context; /* across cache lines it costs a twentieth */
	/* Among thousands of tunnels, a key's misses are hidden behind the jobs before it. */
	unsigned prefetched = jobs[count - 1]->key != key ? count : 0;

	for (unsigned i = 0; i < count; i++) {
		const struct crypto_job *job = jobs[i];
		uint8_t *payload = job->data + PAYLOAD_OFFSET;

		if (i + GCM_KEYS_AHEAD < prefetched)
			for (unsigned line = 0; line < GCM_KEY_LINES; line++)
				__builtin_prefetch(
					(const uint8_t *)key_mac(jobs[i + GCM_KEYS_AHEAD]->key) +
					64 * line);
		run(key_mac(job->key), &context, payload, payload, job->length - PAYLOAD_OFFSET,
		    mb->nonces[i], associated_data(mb, job, i), associated_length(job),
		    direction == CRYPTO_SEAL ? job->icv : mb->computed[i], key->icv_length);
	}
	explicit_bzero(&context, sizeof(context));
}

/* RFC 4543 3.3 and 4. Nothing is encrypted: the whole packet is associated data. */
static void run_gmac(struct mb_engine *mb, struct crypto_job *const *jobs, unsigned count,
		     enum crypto_direction direction)
{
	unsigned key_length = jobs[0]->key->key_length;
	const IMB_MGR *manager = mb_manager(mb, jobs[0]->key);
	aes_gmac_init_t start = FOR_AES_KEY(key_length, manager->gmac, _init);
	aes_gmac_update_t add = FOR_AES_KEY(key_length, manager->gmac, _update);
	aes_gmac_finalize_t finish = FOR_AES_KEY(key_length, manager->gmac, _finalize);
	bool ah = is_ah(jobs[0]->key);
	alignas(64) struct gcm_context_data context;

	for (unsigned i = 0; i < count; i++) {
		const struct crypto_job *job = jobs[i];
		const void *schedule = key_mac(job->key);
		uint8_t *tag = direction == CRYPTO_SEAL ? job->icv : mb->computed[i];

		start(schedule, &context, mb->nonces[i], 12);
		if (ah) {
			add(schedule, &context, job->data, append_sequence_high(job));
			memcpy(tag, mb->nonces[i] + 4, IV_LENGTH);
			tag += IV_LENGTH;
		} else if (job->key->esn) {
			add(schedule, &context, mb->associated[i], 8);
			add(schedule, &context, job->data + 4, job->length - 4);
		} else {
			add(schedule, &context, job->data, job->length);
		}
		finish(schedule, &context, tag, 16);
	}
	explicit_bzero(&context, sizeof(context));
}

static void describe(IMB_JOB *work, struct mb_engine *mb, const struct crypto_job *job,
		     unsigned index, enum crypto_direction direction)
{
	const struct crypto_key *key = job->key;
	bool sealing = direction == CRYPTO_SEAL;

	work->enc_keys = work->dec_keys = key->schedule;
	work->key_len_in_bytes = key->key_length;
	work->src = work->dst = job->data + PAYLOAD_OFFSET;
	work->cipher_start_src_offset_in_bytes = work->hash_start_src_offset_in_bytes = 0;
	work->msg_len_to_cipher_in_bytes = job->length - PAYLOAD_OFFSET;
	work->msg_len_to_hash_in_bytes = job->length - PAYLOAD_OFFSET;
	work->iv = mb->nonces[index];
	work->auth_tag_output = sealing ? job->icv : mb->computed[index];
	work->auth_tag_output_len_in_bytes = key->icv_length;
	work->cipher_mode = mb_cipher_modes[key->cipher_mode];
	work->cipher_direction = sealing ? IMB_DIR_ENCRYPT : IMB_DIR_DECRYPT;
	work->chain_order = sealing ? IMB_ORDER_HASH_CIPHER : IMB_ORDER_CIPHER_HASH;
	if (key->cipher_mode == CIPHER_AES_CCM) {
		work->hash_alg = IMB_AUTH_AES_CCM;
		work->iv_len_in_bytes = 11;
		work->u.CCM.aad = associated_data(mb, job, index);
		work->u.CCM.aad_len_in_bytes = associated_length(job);
	} else {
		work->hash_alg = IMB_AUTH_CHACHA20_POLY1305;
		work->iv_len_in_bytes = 12;
		work->u.CHACHA20_POLY1305.aad = associated_data(mb, job, index);
		work->u.CHACHA20_POLY1305.aad_len_in_bytes = associated_length(job);
	}
}

static void run_as_jobs(struct mb_engine *mb, struct crypto_job *const *jobs, unsigned count,
			enum crypto_direction direction)
{
	IMB_MGR *manager = mb_manager(mb, jobs[0]->key);

	for (unsigned i = 0; i < count; i++) {
		describe(IMB_GET_NEXT_JOB(manager), mb, jobs[i], i, direction);
		IMB_SUBMIT_JOB_NOCHECK(manager);
	}
	while (IMB_FLUSH_JOB(manager))
		;
}

void mb_combined(struct mb_engine *mb, struct crypto_job *const *jobs, unsigned count,
		 enum crypto_direction direction)
{
	const struct crypto_key *key = jobs[0]->key;
	bool encrypts = key->cipher_mode != CIPHER_AES_GMAC && !is_ah(key);

	prepare_nonces(mb, jobs, count, direction);
	if (!encrypts)
		run_gmac(mb, jobs, count, direction);
	else if (key->cipher_mode == CIPHER_AES_GCM)
		run_gcm(mb, jobs, count, direction);
	else
		run_as_jobs(mb, jobs, count, direction);
	if (direction == CRYPTO_SEAL)
		return;
	for (unsigned i = 0; i < count; i++) {
		struct crypto_job *job = jobs[i];

		job->authentic = icv_equal(mb->computed[i], job->icv, key->icv_length);
		if (!job->authentic && encrypts)
			memset(job->data + PAYLOAD_OFFSET, 0, job->length - PAYLOAD_OFFSET);
	}
}
