/* SHA-256's compression function in one set of lanes, whose rounds are long enough to keep busy. */
#pragma once

#include "crypto/wide/hmac_lanes.h"

/* FIPS 180-4 4.1.2. */
#define CAPITAL_SIGMA(x, first, second, third)                                             \
	_mm512_ternarylogic_epi32(_mm512_ror_epi32(x, first), _mm512_ror_epi32(x, second), \
				  _mm512_ror_epi32(x, third), PARITY)
#define SMALL_SIGMA(x, first, second, shift)                                               \
	_mm512_ternarylogic_epi32(_mm512_ror_epi32(x, first), _mm512_ror_epi32(x, second), \
				  _mm512_srli_epi32(x, shift), PARITY)

/* 6.2.2, step 1: in a ring of sixteen words, word t gives way to word t + 16. */
INLINE void sha256_schedule(__m512i ring[16], unsigned t)
{
	__m512i older = _mm512_add_epi32(ring[t], SMALL_SIGMA(ring[(t + 1) % 16], 7, 18, 3));

	older = _mm512_add_epi32(older, ring[(t + 9) % 16]);
	ring[t] = _mm512_add_epi32(older, SMALL_SIGMA(ring[(t + 14) % 16], 17, 19, 10));
	IN_ORDER(ring[t]);
}

/* Step 3. The variables stay where they are, and their names move on by one each round. */
INLINE void sha256_round(__m512i variables[8], __m512i word, uint32_t constant, unsigned t)
{
	__m512i a = variables[(64 - t) % 8], b = variables[(65 - t) % 8];
	__m512i c = variables[(66 - t) % 8], *d = &variables[(67 - t) % 8];
	__m512i e = variables[(68 - t) % 8], f = variables[(69 - t) % 8];
	__m512i g = variables[(70 - t) % 8], *h = &variables[(71 - t) % 8];
	__m512i sum = _mm512_add_epi32(_mm512_add_epi32(word, _mm512_set1_epi32(constant)), *h);

	/* In this order the longest waits come last. */
	IN_ORDER(sum);
	sum = _mm512_add_epi32(sum, _mm512_ternarylogic_epi32(e, f, g, CHOOSE));
	IN_ORDER(sum);
	sum = _mm512_add_epi32(sum, CAPITAL_SIGMA(e, 6, 11, 25));
	*d = _mm512_add_epi32(*d, sum);
	IN_ORDER(*d);
	*h = _mm512_add_epi32(CAPITAL_SIGMA(a, 2, 13, 22),
			      _mm512_ternarylogic_epi32(a, b, c, MAJORITY));
	IN_ORDER(*h);
	*h = _mm512_add_epi32(*h, sum);
	IN_ORDER(*h);
}

static __attribute__((noinline)) void sha256_compress(struct lanes *lanes, uint32_t running)
{
	__m512i variables[8], ring[16], *digest = lanes->digest[0];

	UNROLLED
	for (unsigned i = 0; i < 8; i++)
		variables[i] = digest[i];
	UNROLLED
	for (unsigned t = 0; t < 16; t++)
		ring[t] = lanes->block[0][t];
	UNROLLED
	for (unsigned t = 0; t < 64; t++) {
		sha256_round(variables, ring[t % 16], sha256_constants[t], t);
		if (t < 48)
			sha256_schedule(ring, t % 16);
	}
	UNROLLED
	for (unsigned i = 0; i < 8; i++)
		digest[i] = _mm512_mask_add_epi32(digest[i], running, digest[i], variables[i]);
}

static void hmac_sha256_lanes(struct crypto_job *const *jobs, unsigned count, __m128i *macs)
{
	hmac_in_lanes((struct lane_hash){SHA256_WORDS, 1, sha256_compress}, jobs, count, macs);
}
