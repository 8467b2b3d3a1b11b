/* Thirty-two lanes of AES-CBC, and thirty-two of SHA-1. */
#include "crypto/wide/vector512.h"

#define SHA1_SETS 2

#include "crypto/wide/cbc.h"
#include "crypto/wide/sha1_lanes.h"

/* A block in all 32 lanes takes about as long as this many on the SHA instructions. */
#define BREAK_EVEN_LANES 12

/* Long packets that would leave most lanes idle go to the SHA instructions, as do a few. */
static void hmac_sha1(struct crypto_job *const *jobs, unsigned count, __m128i *macs)
{
	unsigned work = 0, streamed = 0;

	for (unsigned i = 0; i < count; i++)
		work += sha1_all_blocks(jobs[i]);
	while (streamed < count && work < BREAK_EVEN_LANES * sha1_all_blocks(jobs[streamed]))
		work -= sha1_all_blocks(jobs[streamed++]);
	if (streamed)
		hmac_sha1_streams(jobs, streamed, macs);
	if (streamed < count)
		hmac_sha1_lanes(jobs + streamed, count - streamed, macs + streamed);
}

const struct wide_kernel wide_kernel_512 = {
	.name = "512-bit",
	.needs = CPU_AVX512 | CPU_VAES | CPU_SHA,
	.jobs_a_pass = SHA1_LANES,
	.encrypt = cbc_encrypt,
	.decrypt = cbc_decrypt,
	.hmac = hmac_sha1,
};
