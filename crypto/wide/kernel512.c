/* Thirty-two lanes of AES-CBC, thirty-two of SHA-1 and sixteen of SHA-256. */
#include "crypto/wide/vector512.h"

#define SHA1_SETS 2

#include "crypto/wide/cbc.h"
#include "crypto/wide/sha1_lanes.h"
#include "crypto/wide/sha256_lanes.h"

/* A block in all lanes takes about as long as this many on the SHA instructions. */
#define SHA1_BREAK_EVEN_LANES 12
#define SHA256_BREAK_EVEN_LANES 8

/* Long packets that would leave most lanes idle go to the SHA instructions, as do a few. */
INLINE void share_out(hmac_function *streams, hmac_function *lanes, unsigned break_even,
		      struct crypto_job *const *jobs, unsigned count, __m128i *macs)
{
	unsigned work = 0, streamed = 0;

	for (unsigned i = 0; i < count; i++)
		work += hmac_all_blocks(jobs[i]);
	while (streamed < count && work < break_even * hmac_all_blocks(jobs[streamed]))
		work -= hmac_all_blocks(jobs[streamed++]);
	if (streamed)
		streams(jobs, streamed, macs);
	if (streamed < count)
		lanes(jobs + streamed, count - streamed, macs + streamed);
}

static void hmac_sha1(struct crypto_job *const *jobs, unsigned count, __m128i *macs)
{
	share_out(hmac_sha1_streams, hmac_sha1_lanes, SHA1_BREAK_EVEN_LANES, jobs, count, macs);
}

static void hmac_sha256(struct crypto_job *const *jobs, unsigned count, __m128i *macs)
{
	for (unsigned taken; count; jobs += taken, macs += taken, count -= taken) {
		taken = at_most(count, SET_LANES);
		share_out(hmac_sha256_streams, hmac_sha256_lanes, SHA256_BREAK_EVEN_LANES, jobs,
			  taken, macs);
	}
}

const struct wide_kernel wide_kernel_512 = {
	.name = "512-bit",
	.needs = CPU_AVX512 | CPU_VAES | CPU_SHA,
	.jobs_a_pass = SHA1_LANES,
	.encrypt = cbc_encrypt,
	.decrypt = cbc_decrypt,
	.hmac_sha1 = hmac_sha1,
	.hmac_sha256 = hmac_sha256,
};
