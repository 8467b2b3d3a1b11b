/* Initialization vectors: unpredictable ones for CBC, unrepeated ones for the counter modes. */
#pragma once

#include <endian.h>
#include <string.h>

#include "crypto/key.h"

/* AES-128 in counter mode under a random key (NIST SP 800-38A, appendix C). */
struct iv_source {
	alignas(16) uint8_t round_keys[11][16];
	uint64_t counter;
};

bool iv_source_init(struct iv_source *source);

/* Writes each job's IV, which has the same length in all of them. */
void iv_write_unpredictable(struct iv_source *source, struct crypto_job *const *jobs,
			    unsigned count);

/* The key's random base keeps a restart with the same manual key from repeating an IV. */
static inline uint64_t iv_counted(const struct crypto_job *job)
{
	return htobe64(job->key->iv_base + job->sequence);
}

static inline void iv_write_counted(const struct crypto_job *job, uint8_t *iv)
{
	uint64_t value = iv_counted(job);

	memcpy(iv, &value, sizeof(value));
}
