/* Orders a kernel's passes, a few packets at a time so that the second finds them in the cache. */
#include "crypto/wide/wide.h"

#include "crypto/wide/hmac.h"

const struct wide_kernel *const wide_kernels[] = {&wide_kernel_512, &wide_kernel_256,
						  &wide_kernel_128, &wide_kernel_128_sha, NULL};

static hmac_function *hmac_for(const struct wide_kernel *kernel, const struct crypto_key *key)
{
	return key->integrity_mode == INTEGRITY_HMAC_SHA1 ? kernel->hmac_sha1 : kernel->hmac_sha256;
}

void wide_seal(const struct wide_kernel *kernel, struct wide_state *state,
	       struct crypto_job *const *jobs, unsigned count)
{
	hmac_function *hmac = hmac_for(kernel, jobs[0]->key);
	__m128i macs[WIDE_PASS_MAX], icv_bytes = icv_mask(jobs[0]->key);

	for (unsigned taken; count; jobs += taken, count -= taken) {
		taken = at_most(count, kernel->jobs_a_pass);
		for (unsigned i = 0; i < taken; i++)
			hmac_begin_padding(jobs[i]);
		kernel->encrypt(state, jobs, taken);
		hmac(jobs, taken, macs);
		/* Masked, to keep the rest of the HMAC out of the tailroom. */
		for (unsigned i = 0; i < taken; i++)
			_mm_storeu_si128((__m128i *)jobs[i]->icv, macs[i] & icv_bytes);
	}
	if (state->holds_keys) {
		explicit_bzero(state->round_keys, sizeof(state->round_keys));
		state->holds_keys = false;
	}
}

/* No more than the verdict leaves the vector registers. */
static bool is_zero(__m128i difference)
{
	__m128i same = _mm_cmpeq_epi32(difference, _mm_setzero_si128());

	same &= _mm_srli_si128(same, 8);
	same &= _mm_srli_si128(same, 4);
	return _mm_cvtsi128_si32(same) & 1;
}

void wide_open(const struct wide_kernel *kernel, struct crypto_job *const *jobs, unsigned count)
{
	hmac_function *hmac = hmac_for(kernel, jobs[0]->key);
	__m128i received[CRYPTO_BATCH_MAX], macs[WIDE_PASS_MAX], icv_bytes = icv_mask(jobs[0]->key);

	for (unsigned i = 0; i < count; i++) {
		received[i] = _mm_loadu_si128((const __m128i *)jobs[i]->icv);
		hmac_begin_padding(jobs[i]);
	}
	for (unsigned first = 0, taken; first < count; first += taken) {
		taken = at_most(count - first, kernel->jobs_a_pass);
		hmac(jobs + first, taken, macs);
		for (unsigned i = 0; i < taken; i++)
			jobs[first + i]->authentic =
				is_zero((macs[i] ^ received[first + i]) & icv_bytes);
		kernel->decrypt(jobs + first, taken);
	}
}
