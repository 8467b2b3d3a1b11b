/*
 * The wide kernel: ESP with AES-CBC and HMAC-SHA-1 or HMAC-SHA-256, on many packets at once.
 *
 * Each packet has a lane. Jobs come sorted, longest first, so neighbours end at about the same
 * time. Branches and addresses depend on lengths, key pointers and verdicts, and on nothing else.
 */
#pragma once

#include <emmintrin.h>

#include "crypto/key.h"
#include "crypto/wide/cpu.h"

#define WIDE_LANES_MAX 32
#define WIDE_PASS_MAX 64
#define AES_BLOCK 16
#define AES_ROUND_KEYS_MAX 15

/* One thread's working memory. */
struct wide_state {
	/* Round by round, each lane's key, while the lanes' keys differ. */
	alignas(64) __m128i round_keys[AES_ROUND_KEYS_MAX][WIDE_LANES_MAX];
	bool holds_keys;
	/* Random, secret and counting up. Each IV is one of these under the packet's key. */
	__m128i nonce;
	/* What a lane encrypts when it has no packet, or its packet has ended. */
	alignas(64) uint8_t idle[UINT16_MAX + 1 + 2 * AES_BLOCK];
};

/* Gives each HMAC's first 16 bytes. The padding has been begun: see hmac.h. */
typedef void hmac_function(struct crypto_job *const *jobs, unsigned count, __m128i *macs);

struct wide_kernel {
	const char *name;
	unsigned needs;	      /* enum cpu_feature */
	unsigned jobs_a_pass; /* the most jobs in a call to any of these */
	/* Also makes the IVs. */
	void (*encrypt)(struct wide_state *state, struct crypto_job *const *jobs, unsigned count);
	/* Leaves alone the jobs that are not authentic. */
	void (*decrypt)(struct crypto_job *const *jobs, unsigned count);
	hmac_function *hmac_sha1, *hmac_sha256;
};

/* Each is named for the width of its AES instructions. */
extern const struct wide_kernel wide_kernel_128_sha, wide_kernel_128, wide_kernel_256,
	wide_kernel_512;
/* Fastest first, and then NULL. */
extern const struct wide_kernel *const wide_kernels[];

static inline unsigned at_most(unsigned count, unsigned limit)
{
	return count < limit ? count : limit;
}

static inline unsigned aes_rounds(const struct crypto_key *key)
{
	return key->key_length / 4 + 6;
}

/* Ones in the bytes of an ICV of up to a block. */
static inline __m128i icv_mask(const struct crypto_key *key)
{
	return _mm_cmpgt_epi32(_mm_set1_epi32(key->icv_length), _mm_set_epi32(12, 8, 4, 0));
}

static inline bool wide_takes(const struct crypto_key *key)
{
	return key->cipher_mode == CIPHER_AES_CBC && key->has_integrity &&
	       (key->integrity_mode == INTEGRITY_HMAC_SHA1 ||
		key->integrity_mode == INTEGRITY_HMAC_SHA256);
}

/* The jobs are of one group, and sorted longest first. */
void wide_seal(const struct wide_kernel *kernel, struct wide_state *state,
	       struct crypto_job *const *jobs, unsigned count);
void wide_open(const struct wide_kernel *kernel, struct crypto_job *const *jobs, unsigned count);
