/* What the widths of the GCM kernel share. */
#include "crypto/wide/gcm/gcm.h"

#include "crypto/wide/vector128.h"

#include "crypto/wide/gcm/ghash.h"

const struct gcm_kernel *const gcm_kernels[] = {&gcm_kernel_512, &gcm_kernel_256, &gcm_kernel_128,
						&gcm_kernel_sse, NULL};

#define COUNT_1(n) {0, (long long)__builtin_bswap64(n)},
#define COUNT_4(n) COUNT_1(n) COUNT_1((n) + 1) COUNT_1((n) + 2) COUNT_1((n) + 3)
#define COUNT_16(n) COUNT_4(n) COUNT_4((n) + 4) COUNT_4((n) + 8) COUNT_4((n) + 12)
#define COUNT_64(n) COUNT_16(n) COUNT_16((n) + 16) COUNT_16((n) + 32) COUNT_16((n) + 48)
#define COUNT_256(n) COUNT_64(n) COUNT_64((n) + 64) COUNT_64((n) + 128) COUNT_64((n) + 192)
#define COUNT_1024(n) COUNT_256(n) COUNT_256((n) + 256) COUNT_256((n) + 512) COUNT_256((n) + 768)

alignas(64) const __m128i gcm_counters[GCM_BLOCKS_MAX] = {
	COUNT_1024(1) COUNT_1024(1025) COUNT_1024(2049) COUNT_1024(3073)};

/* NIST SP 800-38D 7.1, step 1, in the form that ghash.h multiplies by. */
static __m128i hash_key(const __m128i *round_keys, unsigned rounds)
{
	__m128i h = round_keys[0], overflow;

	for (unsigned round = 1; round < rounds; round++)
		h = aes_encrypt_round(h, round_keys[round]);
	h = reverse_blocks(aes_encrypt_last_round(h, round_keys[rounds]));
	overflow = _mm_srai_epi32(_mm_shuffle_epi32(h, 0xff), 31);
	h = _mm_slli_epi64(h, 1) | _mm_slli_si128(_mm_srli_epi64(h, 63), 8);
	return h ^ (overflow & _mm_set_epi64x(GHASH_POLYNOMIAL, 1));
}

void gcm_derive_powers(struct gcm_schedule *schedule, unsigned rounds)
{
	__m128i h = hash_key(schedule->round_keys, rounds), power = h;

	for (unsigned i = GHASH_POWERS; i--;) {
		struct products product = {0};

		schedule->powers[i] = power;
		add_products(&product, power, h, h ^ vector_swap_halves(h));
		power = reduce(product);
	}
}
