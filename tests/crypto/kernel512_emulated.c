/* The lanes stand in for the streams, so they get every number of jobs. */
#include "tests/crypto/emulate512.h"

/* Not inlined, the lanes look to GCC as if a hash might have no sets. */
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#define CPU_SHA 0
#define hmac_sha1_streams sha1_streams_emulated
#define hmac_sha256_streams sha256_streams_emulated
#include "crypto/wide/kernel512.c" // NOLINT(bugprone-suspicious-include)

void sha1_streams_emulated(struct crypto_job *const *jobs, unsigned count, __m128i *macs)
{
	hmac_sha1_lanes(jobs, count, macs);
}

void sha256_streams_emulated(struct crypto_job *const *jobs, unsigned count, __m128i *macs)
{
	hmac_sha256_lanes(jobs, count, macs);
}
