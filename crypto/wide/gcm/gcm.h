/*
 * The GCM kernel: ESP with AES-GCM (RFC 4106). gcm_kernel.h is its source for every width.
 * Branches and addresses depend on lengths, key pointers and verdicts, and on nothing else.
 */
#pragma once

#include "crypto/wide/wide.h"

/* GHASH reduces once for this many blocks. */
#define GHASH_SPAN 32
/* A span may also take in the widest first vector, and the lengths; these fill whole cache lines.
 */
#define GHASH_POWERS (GHASH_SPAN + 8)
/* Of the longest job. */
#define GCM_BLOCKS_MAX 4096

struct gcm_schedule {
	/* From the highest down to H. Loads run over the end, to multiply what they find by 0. */
	alignas(64) __m128i powers[GHASH_POWERS];
	__m128i round_keys[AES_ROUND_KEYS_MAX];
};

struct gcm_kernel {
	const char *name;
	unsigned needs; /* enum cpu_feature */
	/* The jobs are of one group, in any order. */
	void (*seal)(struct crypto_job *const *jobs, unsigned count);
	/* Zeroes a payload that is not authentic. */
	void (*open)(struct crypto_job *const *jobs, unsigned count);
};

extern const struct gcm_kernel gcm_kernel_sse, gcm_kernel_128, gcm_kernel_256, gcm_kernel_512;
/* Fastest first, and then NULL. */
extern const struct gcm_kernel *const gcm_kernels[];

/* Counter blocks from 1 up, without the nonce. Loading one is cheaper than counting in big-endian.
 */
extern const __m128i gcm_counters[GCM_BLOCKS_MAX];

/* Fills in the powers, given the round keys. */
void gcm_derive_powers(struct gcm_schedule *schedule, unsigned rounds);
