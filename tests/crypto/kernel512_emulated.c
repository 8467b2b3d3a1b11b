/* The lanes stand in for the streams, so they get every number of jobs. */
#include "tests/crypto/emulate512.h"

#define CPU_SHA 0
#define hmac_sha1_streams streams_emulated
#include "crypto/wide/kernel512.c" // NOLINT(bugprone-suspicious-include)

void streams_emulated(struct crypto_job *const *jobs, unsigned count, __m128i *macs)
{
	hmac_sha1_lanes(jobs, count, macs);
}
