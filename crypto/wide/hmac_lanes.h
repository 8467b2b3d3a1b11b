/* HMAC with AVX-512, for either hash. A register holds the same word of a set of sixteen packets.
 */
#pragma once

#include <immintrin.h>

#include "crypto/wide/hmac.h"
#include "crypto/wide/unroll.h"

#define SET_LANES 16
#define SETS_MAX 2

/* Truth tables for vpternlog: FIPS 180-4 4.1.1. */
#define CHOOSE 0xca
#define PARITY 0x96
#define MAJORITY 0xe8

struct lanes {
	__m512i digest[SETS_MAX][SHA256_WORDS];
	__m512i block[SETS_MAX][16];
};

/* Constant, so that the loops over it unroll. */
struct lane_hash {
	unsigned words; /* of a digest */
	unsigned sets;
	/* Hashes each running lane's block, one bit a lane. One copy, to spare the op cache. */
	void (*compress)(struct lanes *lanes, uint32_t running);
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

/* Reads the 64 bytes of each key that end with HMAC's two states. */
INLINE void load_keys(struct lane_hash hash, struct crypto_job *const *jobs, __m512i *inner,
		      __m512i *outer)
{
	const unsigned first = 16 - 2 * hash.words;
	__m512i rows[SET_LANES], words[16];

	UNROLLED
	for (unsigned lane = 0; lane < SET_LANES; lane++)
		rows[lane] = _mm512_loadu_si512(hmac_states(jobs[lane]->key, hash.words) - first);
	transpose(rows, words);
	UNROLLED
	for (unsigned i = 0; i < hash.words; i++) {
		inner[i] = words[first + i];
		outer[i] = words[first + hash.words + i];
	}
}

/* A lane that has ended reads the longest packet, and compress() drops its result. */
INLINE void hash_whole_blocks(struct lane_hash hash, struct lanes *lanes,
			      struct crypto_job *const *jobs)
{
	unsigned blocks = hmac_whole_blocks(jobs[0]), running = hash.sets * SET_LANES;
	const uint8_t *data[SETS_MAX * SET_LANES];

	for (unsigned lane = 0; lane < hash.sets * SET_LANES; lane++)
		data[lane] = jobs[lane]->data;
	for (size_t block = 0; block < blocks; block++) {
		while (hmac_whole_blocks(jobs[running - 1]) <= block)
			data[--running] = data[0];
		for (unsigned s = 0; s < hash.sets; s++) {
			__m512i rows[SET_LANES];

			UNROLLED
			for (unsigned lane = 0; lane < SET_LANES; lane++)
				rows[lane] = swap_bytes(_mm512_loadu_si512(
					data[SET_LANES * s + lane] + SHA_BLOCK * block));
			transpose(rows, lanes->block[s]);
		}
		hash.compress(lanes, (1ULL << running) - 1);
	}
}

INLINE void load_last_blocks(struct crypto_job *const *jobs, const uint32_t *bits,
			     __m512i words[16])
{
	__m512i rows[SET_LANES];

	UNROLLED
	for (unsigned lane = 0; lane < SET_LANES; lane++) {
		const struct crypto_job *job = jobs[lane];
		__mmask16 present = (1U << hmac_last_bytes(job) / 4) - 1;

		rows[lane] = swap_bytes(_mm512_maskz_loadu_epi32(
			present, job->data + SHA_BLOCK * hmac_whole_blocks(job)));
	}
	transpose(rows, words);
	words[12] = words[13] = words[14] = _mm512_set1_epi32(0);
	words[15] = _mm512_loadu_si512(bits);
}

INLINE void start_outer_hash(struct lane_hash hash, __m512i *digest, __m512i words[16],
			     const __m512i *outer)
{
	UNROLLED
	for (unsigned i = 0; i < hash.words; i++) {
		words[i] = digest[i];
		digest[i] = outer[i];
	}
	words[hash.words] = _mm512_set1_epi32(SHA_FIRST_PADDING_WORD);
	UNROLLED
	for (unsigned i = hash.words + 1; i < 15; i++)
		words[i] = _mm512_set1_epi32(0);
	words[15] = _mm512_set1_epi32(hmac_outer_bits(hash.words));
}

/* Leaves the HMAC of lane 4 * q + i in quarter q of digest[i]. */
INLINE void finish_macs(__m512i digest[4])
{
	UNROLLED
	for (unsigned i = 0; i < 4; i++)
		digest[i] = swap_bytes(digest[i]);
	transpose_words(digest);
}

/* With fewer jobs than lanes, the last job runs more than once. */
INLINE void run_lanes(struct lane_hash hash, struct crypto_job *const *given, unsigned count,
		      __m128i *macs)
{
	struct crypto_job *jobs[SETS_MAX * SET_LANES];
	uint32_t bits[SETS_MAX * SET_LANES];
	__m512i outer[SETS_MAX][SHA256_WORDS];
	struct lanes lanes;

	for (unsigned lane = 0; lane < hash.sets * SET_LANES; lane++) {
		jobs[lane] = given[lane < count ? lane : count - 1];
		bits[lane] = hmac_inner_bits(jobs[lane]);
	}
	for (unsigned s = 0; s < hash.sets; s++)
		load_keys(hash, jobs + SET_LANES * s, lanes.digest[s], outer[s]);
	hash_whole_blocks(hash, &lanes, jobs);
	for (unsigned s = 0; s < hash.sets; s++)
		load_last_blocks(jobs + SET_LANES * s, bits + SET_LANES * s, lanes.block[s]);
	hash.compress(&lanes, UINT32_MAX);
	for (unsigned s = 0; s < hash.sets; s++)
		start_outer_hash(hash, lanes.digest[s], lanes.block[s], outer[s]);
	hash.compress(&lanes, UINT32_MAX);
	for (unsigned s = 0; s < hash.sets; s++)
		finish_macs(lanes.digest[s]);
	UNROLLED
	for (unsigned lane = 0; lane < hash.sets * SET_LANES; lane++)
		if (lane < count)
			macs[lane] =
				((const __m128i *)&lanes
					 .digest[lane / SET_LANES][lane % 4])[lane % SET_LANES / 4];
	for (unsigned s = 0; s < hash.sets; s++)
		explicit_bzero(outer[s], hash.words * sizeof(__m512i));
}

INLINE void hmac_in_lanes(struct lane_hash hash, struct crypto_job *const *jobs, unsigned count,
			  __m128i *macs)
{
	for (unsigned taken; count; jobs += taken, macs += taken, count -= taken) {
		taken = at_most(count, hash.sets * SET_LANES);
		run_lanes(hash, jobs, taken, macs);
	}
}
