/*
 * HMAC-SHA-1 with AVX-512. A register holds the same word of a set of sixteen packets. Each round
 * waits for the one before, so SHA1_SETS sets are interleaved: define it first.
 */
#pragma once

#include <immintrin.h>

#include "crypto/wide/sha1.h"
#include "crypto/wide/unroll.h"

#define SET_LANES 16
#define SHA1_LANES (SHA1_SETS * SET_LANES)

/* Truth tables for vpternlog: FIPS 180-4 4.1.1. */
#define CHOOSE 0xca
#define PARITY 0x96
#define MAJORITY 0xe8

struct lanes {
	__m512i digest[SHA1_SETS][5];
	__m512i block[SHA1_SETS][16];
};

/* Within each 128 bits, rows become columns. */
INLINE void transpose_words(__m512i *rows)
{
	__m512i low01 = _mm512_unpacklo_epi32(rows[0], rows[1]);
	__m512i high01 = _mm512_unpackhi_epi32(rows[0], rows[1]);
	__m512i low23 = _mm512_unpacklo_epi32(rows[2], rows[3]);
	__m512i high23 = _mm512_unpackhi_epi32(rows[2], rows[3]);

	rows[0] = _mm512_unpacklo_epi64(low01, low23);
	rows[1] = _mm512_unpackhi_epi64(low01, low23);
	rows[2] = _mm512_unpacklo_epi64(high01, high23);
	rows[3] = _mm512_unpackhi_epi64(high01, high23);
}

/* Sixteen lanes' blocks become the sixteen words of all lanes. Uses up the rows. */
INLINE void transpose(__m512i rows[SET_LANES], __m512i words[16])
{
	UNROLLED
	for (unsigned i = 0; i < SET_LANES; i += 4)
		transpose_words(rows + i);
	UNROLLED
	for (unsigned i = 0; i < 4; i++) {
		__m512i even01 = _mm512_shuffle_i32x4(rows[i], rows[i + 4], 0x88);
		__m512i odd01 = _mm512_shuffle_i32x4(rows[i], rows[i + 4], 0xdd);
		__m512i even23 = _mm512_shuffle_i32x4(rows[i + 8], rows[i + 12], 0x88);
		__m512i odd23 = _mm512_shuffle_i32x4(rows[i + 8], rows[i + 12], 0xdd);

		words[i] = _mm512_shuffle_i32x4(even01, even23, 0x88);
		words[i + 4] = _mm512_shuffle_i32x4(odd01, odd23, 0x88);
		words[i + 8] = _mm512_shuffle_i32x4(even01, even23, 0xdd);
		words[i + 12] = _mm512_shuffle_i32x4(odd01, odd23, 0xdd);
	}
}

INLINE __m512i swap_bytes(__m512i words)
{
	__m128i order = _mm_set_epi64x(0x0c0d0e0f08090a0b, 0x0405060700010203);

	return _mm512_shuffle_epi8(words, _mm512_broadcast_i32x4(order));
}

/* FIPS 180-4 6.1.2, step 1, in a ring of the last sixteen words. */
INLINE __m512i schedule(__m512i ring[16], unsigned t)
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

/* Hashes each running lane's block, one bit a lane. One copy, to spare the op cache. */
static __attribute__((noinline)) void compress(struct lanes *lanes, uint32_t running)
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
			sha1_round(variables[s], schedule(ring[s], t), t);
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

/* Both of HMAC's states lie in a key's first cache line. */
INLINE void load_keys(struct crypto_job *const *jobs, __m512i inner[5], __m512i outer[5])
{
	const unsigned first = offsetof(struct crypto_key, short_mac) / 4;
	__m512i rows[SET_LANES], words[16];

	UNROLLED
	for (unsigned lane = 0; lane < SET_LANES; lane++)
		rows[lane] = _mm512_loadu_si512(jobs[lane]->key);
	transpose(rows, words);
	UNROLLED
	for (unsigned i = 0; i < 5; i++) {
		inner[i] = words[first + i];
		outer[i] = words[first + 5 + i];
	}
}

/* A lane that has ended reads the longest packet, and compress() drops its result. */
INLINE void hash_whole_blocks(struct lanes *lanes, struct crypto_job *const *jobs)
{
	unsigned blocks = sha1_whole_blocks(jobs[0]), running = SHA1_LANES;
	const uint8_t *data[SHA1_LANES];

	for (unsigned lane = 0; lane < SHA1_LANES; lane++)
		data[lane] = jobs[lane]->data;
	for (size_t block = 0; block < blocks; block++) {
		while (sha1_whole_blocks(jobs[running - 1]) <= block)
			data[--running] = data[0];
		for (unsigned s = 0; s < SHA1_SETS; s++) {
			__m512i rows[SET_LANES];

			UNROLLED
			for (unsigned lane = 0; lane < SET_LANES; lane++)
				rows[lane] = swap_bytes(_mm512_loadu_si512(
					data[SET_LANES * s + lane] + SHA1_BLOCK * block));
			transpose(rows, lanes->block[s]);
		}
		compress(lanes, (1ULL << running) - 1);
	}
}

INLINE void load_last_blocks(struct crypto_job *const *jobs, const uint32_t *bits,
			     __m512i words[16])
{
	__m512i rows[SET_LANES];

	UNROLLED
	for (unsigned lane = 0; lane < SET_LANES; lane++) {
		const struct crypto_job *job = jobs[lane];
		__mmask16 present = (1U << sha1_last_bytes(job) / 4) - 1;

		rows[lane] = swap_bytes(_mm512_maskz_loadu_epi32(
			present, job->data + SHA1_BLOCK * sha1_whole_blocks(job)));
	}
	transpose(rows, words);
	words[12] = words[13] = words[14] = _mm512_set1_epi32(0);
	words[15] = _mm512_loadu_si512(bits);
}

INLINE void start_outer_hash(__m512i digest[5], __m512i words[16], const __m512i outer[5])
{
	UNROLLED
	for (unsigned i = 0; i < 5; i++) {
		words[i] = digest[i];
		digest[i] = outer[i];
	}
	words[5] = _mm512_set1_epi32(SHA1_FIRST_PADDING_WORD);
	UNROLLED
	for (unsigned i = 6; i < 15; i++)
		words[i] = _mm512_set1_epi32(0);
	words[15] = _mm512_set1_epi32(SHA1_OUTER_BITS);
}

/* Leaves the HMAC of lane 4 * q + i in quarter q of digest[i]. */
INLINE void finish_macs(__m512i digest[5])
{
	UNROLLED
	for (unsigned i = 0; i < 4; i++)
		digest[i] = swap_bytes(digest[i]);
	transpose_words(digest);
}

/* With fewer jobs than lanes, the last job runs more than once. */
static void hmac_sha1_lanes(struct crypto_job *const *given, unsigned count, __m128i *macs)
{
	struct crypto_job *jobs[SHA1_LANES];
	uint32_t bits[SHA1_LANES];
	__m512i outer[SHA1_SETS][5];
	struct lanes lanes;

	for (unsigned lane = 0; lane < SHA1_LANES; lane++) {
		jobs[lane] = given[lane < count ? lane : count - 1];
		bits[lane] = sha1_inner_bits(jobs[lane]);
	}
	for (unsigned s = 0; s < SHA1_SETS; s++)
		load_keys(jobs + SET_LANES * s, lanes.digest[s], outer[s]);
	hash_whole_blocks(&lanes, jobs);
	for (unsigned s = 0; s < SHA1_SETS; s++)
		load_last_blocks(jobs + SET_LANES * s, bits + SET_LANES * s, lanes.block[s]);
	compress(&lanes, UINT32_MAX);
	for (unsigned s = 0; s < SHA1_SETS; s++)
		start_outer_hash(lanes.digest[s], lanes.block[s], outer[s]);
	compress(&lanes, UINT32_MAX);
	for (unsigned s = 0; s < SHA1_SETS; s++)
		finish_macs(lanes.digest[s]);
	UNROLLED
	for (unsigned lane = 0; lane < SHA1_LANES; lane++)
		if (lane < count)
			macs[lane] =
				((const __m128i *)&lanes
					 .digest[lane / SET_LANES][lane % 4])[lane % SET_LANES / 4];
	explicit_bzero(outer, sizeof(outer));
}
