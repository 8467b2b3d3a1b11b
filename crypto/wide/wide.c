/* Orders a kernel's passes, a few packets at a time so that the second finds them in the cache. */
#include "crypto/wide/wide.h"

#include "crypto/wide/sha1.h"

const struct wide_kernel *const wide_kernels[] = {&wide_kernel_512, &wide_kernel_256,
						  &wide_kernel_128, NULL};

static unsigned at_most(unsigned count, unsigned limit)
{
	return count < limit ? count : limit;
}

void wide_seal(const struct wide_kernel *kernel, struct wide_state *state,
	       struct crypto_job *const *jobs, unsigned count)
{
	__m128i macs[WIDE_PASS_MAX];

	for (unsigned taken; count; jobs += taken, count -= taken) {
		taken = at_most(count, kernel->jobs_a_pass);
		for (unsigned i = 0; i < taken; i++)
			sha1_begin_padding(jobs[i]);
		kernel->encrypt(state, jobs, taken);
		kernel->hmac(jobs, taken, macs);
		/* Shifted twice, to keep the rest of the HMAC out of the tailroom. */
		for (unsigned i = 0; i < taken; i++)
			_mm_storeu_si128((__m128i *)jobs[i]->icv,
					 _mm_srli_si128(_mm_slli_si128(macs[i], 4), 4));
	}
	if (state->holds_keys) {
		explicit_bzero(state->round_keys, sizeof(state->round_keys));
		state->holds_keys = false;
	}
}

/* Compares twelve bytes. No more than the verdict leaves the vector registers. */
static bool icv_matches(__m128i computed, __m128i received)
{
	__m128i same = _mm_cmpeq_epi32(computed, received);

	same &= _mm_srli_si128(same, 4) & _mm_srli_si128(same, 8);
	return _mm_cvtsi128_si32(same) & 1;
}

void wide_open(const struct wide_kernel *kernel, struct crypto_job *const *jobs, unsigned count)
{
	__m128i received[CRYPTO_BATCH_MAX], macs[WIDE_PASS_MAX];

	for (unsigned i = 0; i < count; i++) {
		received[i] = _mm_loadu_si128((const __m128i *)jobs[i]->icv);
		sha1_begin_padding(jobs[i]);
	}
	for (unsigned first = 0, taken; first < count; first += taken) {
		taken = at_most(count - first, kernel->jobs_a_pass);
		kernel->hmac(jobs + first, taken, macs);
		for (unsigned i = 0; i < taken; i++)
			jobs[first + i]->authentic = icv_matches(macs[i], received[first + i]);
		kernel->decrypt(jobs + first, taken);
	}
}
