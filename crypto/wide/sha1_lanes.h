/*
 * SHA-1's compression function in lanes. Each round waits for the one before, so SHA1_SETS sets are
 * interleaved: define it first.
 */
#pragma once

#include "crypto/wide/hmac_lanes.h"

#define SHA1_LANES (SHA1_SETS * SET_LANES)

/* FIPS 180-4 6.1.2, step 1, in a ring of the last sixteen words. */
INLINE __m512i sha1_schedule(__m512i ring[16], unsigned t)
{
	if (t >= 16) {
		__m512i older = _mm512_ternarylogic_epi32(ring[t % 16], ring[(t - 14) % 16],
							  ring[(t - 8) % 16], PARITY);

		ring[t % 16] = _mm512_rol_epi32(older ^ ring[(t - 3) % 16], 1);
	}
	return ring[t % 16];
}

/* Step 3. The variables stay where they are, and their names move on by one each round. */
INLINE void sha1_round(__m512i variables[5], __m512i word, unsigned t)
{
	static const uint32_t constants[] = {0x5a827999, 0x6ed9eba1, 0x8f1bbcdc, 0xca62c1d6};
	__m512i *a = &variables[(80 - t) % 5], *b = &variables[(81 - t) % 5];
	__m512i *c = &variables[(82 - t) % 5], *d = &variables[(83 - t) % 5];
	__m512i *e = &variables[(84 - t) % 5];
	__m512i sum = _mm512_add_epi32(word, _mm512_set1_epi32(constants[t / 20]));
	__m512i rotated = _mm512_rol_epi32(*b, 30), mixed;

	IN_ORDER(rotated);
	if (t < 20)
		mixed = _mm512_ternarylogic_epi32(*b, *c, *d, CHOOSE);
	else if (t / 20 == 2)
		mixed = _mm512_ternarylogic_epi32(*b, *c, *d, MAJORITY);
	else
		mixed = _mm512_ternarylogic_epi32(*b, *c, *d, PARITY);
	/* In this order only the last addition waits for the round before. */
	sum = _mm512_add_epi32(sum, *e);
	IN_ORDER(sum);
	sum = _mm512_add_epi32(sum, mixed);
	IN_ORDER(sum);
	*e = _mm512_add_epi32(sum, _mm512_rol_epi32(*a, 5));
	IN_ORDER(*e);
	*b = rotated;
}

static __attribute__((noinline)) void sha1_compress(struct lanes *lanes, uint32_t running)
{
	__m512i variables[SHA1_SETS][5], ring[SHA1_SETS][16];

	UNROLLED
	for (unsigned s = 0; s < SHA1_SETS; s++) {
		UNROLLED
		for (unsigned i = 0; i < 5; i++)
			variables[s][i] = lanes->digest[s][i];
	}
	UNROLLED
	for (unsigned t = 0; t < 80; t++) {
		UNROLLED
		for (unsigned s = 0; s < SHA1_SETS; s++) {
			if (t < 16)
				ring[s][t] = lanes->block[s][t];
			sha1_round(variables[s], sha1_schedule(ring[s], t), t);
		}
	}
	UNROLLED
	for (unsigned s = 0; s < SHA1_SETS; s++) {
		__m512i *digest = lanes->digest[s];

		UNROLLED
		for (unsigned i = 0; i < 5; i++)
			digest[i] = _mm512_mask_add_epi32(digest[i], running >> SET_LANES * s,
							  digest[i], variables[s][i]);
	}
}

static void hmac_sha1_lanes(struct crypto_job *const *jobs, unsigned count, __m128i *macs)
{
	hmac_in_lanes((struct lane_hash){SHA1_WORDS, SHA1_SETS, sha1_compress}, jobs, count, macs);
}
