/* Before a kernel touches traffic, it has to agree with ipsec-mb on this very CPU. */
#include "crypto/wide/self_test.h"

#include <stdlib.h>
#include <string.h>

#define KEYS 3
#define JOBS 43 /* fills the widest lanes once, and leaves some for a narrower pass */
#define PAYLOAD_OFFSET (ESP_HEADER_LENGTH + AES_BLOCK)
#define PACKET_SIZE (PAYLOAD_OFFSET + (JOBS + 2) * AES_BLOCK + CRYPTO_TAILROOM)

struct packets {
	struct crypto_job jobs[JOBS], *sorted[JOBS];
	uint8_t bytes[JOBS][PACKET_SIZE];
};

struct named_suite {
	const char *cipher, *integrity;
};

struct trial {
	const struct wide_kernel *kernel; /* one of these two */
	const struct gcm_kernel *gcm;
	struct wide_state *state;
	struct mb_engine *mb;
	struct crypto_key *keys[2][KEYS]; /* by direction */
	struct packets wide, reference;
};

static void fill(uint8_t *bytes, size_t length, uint32_t seed)
{
	for (size_t i = 0; i < length; i++) {
		seed = seed * 1664525 + 1013904223;
		bytes[i] = seed >> 24;
	}
}

static void make_packets(struct packets *packets, struct crypto_key *const *keys,
			 unsigned key_count, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		unsigned length = PAYLOAD_OFFSET + (JOBS + 2 - i) * AES_BLOCK;
		uint8_t *data = packets->bytes[i];

		if (keys[0]->cipher_mode == CIPHER_AES_GCM)
			length -= i % AES_BLOCK;
		fill(data, length, i);
		packets->jobs[i] = (struct crypto_job){keys[i % key_count], data, data + length,
						       0x0102030405060708 + i, length};
		packets->sorted[i] = &packets->jobs[i];
	}
}

/* Compares the packets, and so many bytes behind them. */
static bool same(const struct trial *trial, unsigned count, unsigned more)
{
	for (unsigned i = 0; i < count; i++) {
		const struct crypto_job *ours = &trial->wide.jobs[i];
		const struct crypto_job *theirs = &trial->reference.jobs[i];

		if (ours->authentic != theirs->authentic ||
		    memcmp(ours->data, theirs->data, ours->length + more) != 0)
			return false;
	}
	return true;
}

static void receive(struct packets *packets, struct crypto_key *const *keys, unsigned key_count,
		    unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		packets->jobs[i].key = keys[i % key_count];
		/* Forges the last few, each in another byte of its ICV. */
		if (JOBS - 1 - i < keys[0]->icv_length)
			packets->jobs[i].icv[JOBS - 1 - i] ^= 1;
	}
}

static void seal_both(struct trial *trial, unsigned count)
{
	if (!trial->kernel) {
		trial->gcm->seal(trial->wide.sorted, count);
		mb_combined(trial->mb, trial->reference.sorted, count, CRYPTO_SEAL);
		return;
	}
	wide_seal(trial->kernel, trial->state, trial->wide.sorted, count);
	for (unsigned i = 0; i < count; i++)
		memcpy(job_iv(&trial->reference.jobs[i]), job_iv(&trial->wide.jobs[i]), AES_BLOCK);
	mb_cipher(trial->mb, trial->reference.sorted, count, CRYPTO_SEAL);
	mb_mac(trial->mb, trial->reference.sorted, count, CRYPTO_SEAL);
}

static void open_both(struct trial *trial, unsigned count)
{
	if (trial->kernel) {
		wide_open(trial->kernel, trial->wide.sorted, count);
		mb_open_separately(trial->mb, trial->reference.sorted, count);
	} else {
		trial->gcm->open(trial->wide.sorted, count);
		mb_combined(trial->mb, trial->reference.sorted, count, CRYPTO_OPEN);
	}
}

static bool agrees(struct trial *trial, unsigned key_count, unsigned count)
{
	make_packets(&trial->wide, trial->keys[CRYPTO_SEAL], key_count, count);
	make_packets(&trial->reference, trial->keys[CRYPTO_SEAL], key_count, count);
	seal_both(trial, count);
	if (!same(trial, count, trial->keys[CRYPTO_SEAL][0]->icv_length))
		return false;
	receive(&trial->wide, trial->keys[CRYPTO_OPEN], key_count, count);
	receive(&trial->reference, trial->keys[CRYPTO_OPEN], key_count, count);
	open_both(trial, count);
	return same(trial, count, 0);
}

static bool create_keys(struct trial *trial, struct named_suite named)
{
	bool created = true;

	for (unsigned i = 0; i < 2 * KEYS; i++) {
		struct crypto_suite suite = {
			cipher_algorithm_find(named.cipher),
			named.integrity ? integrity_algorithm_find(named.integrity) : NULL,
			i % KEYS == 1};
		struct crypto_key **key = &trial->keys[i / KEYS][i % KEYS];
		uint8_t secret[2 * CRYPTO_KEY_MAX];

		fill(secret, sizeof(secret), ~(i % KEYS));
		*key = crypto_key_create(&suite, i / KEYS, secret, secret + CRYPTO_KEY_MAX);
		created = created && *key;
	}
	return created;
}

static bool run_trials(const struct wide_kernel *kernel, const struct gcm_kernel *gcm,
		       struct wide_state *state, struct mb_engine *mb,
		       const struct named_suite *suites)
{
	static const unsigned counts[] = {2, 7, JOBS};
	struct trial *trial = calloc(1, sizeof(*trial));
	bool passed = true;

	if (!trial)
		return false;
	trial->kernel = kernel;
	trial->gcm = gcm;
	trial->state = state;
	trial->mb = mb;
	for (; suites->cipher && passed; suites++) {
		passed = create_keys(trial, *suites);
		for (unsigned i = 0; i < 3 && passed; i++)
			passed = agrees(trial, 1, counts[i]) && agrees(trial, KEYS, counts[i]);
		for (unsigned i = 0; i < 2 * KEYS; i++)
			crypto_key_destroy(trial->keys[i / KEYS][i % KEYS]);
	}
	free(trial);
	return passed;
}

bool wide_self_test(const struct wide_kernel *kernel, struct wide_state *state,
		    struct mb_engine *mb)
{
	static const struct named_suite suites[] = {{"aes128", "sha1"},
						    {"aes256", "sha1"},
						    {"aes192", "sha256_96"},
						    {"aes256", "sha256"},
						    {NULL}};

	return run_trials(kernel, NULL, state, mb, suites);
}

bool gcm_self_test(const struct gcm_kernel *gcm, struct mb_engine *mb)
{
	static const struct named_suite suites[] = {
		{"aes128gcm16"}, {"aes192gcm12"}, {"aes256gcm8"}, {NULL}};

	return run_trials(NULL, gcm, NULL, mb, suites);
}
