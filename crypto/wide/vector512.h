/* What the kernels ask of a vector, for four AES blocks in 512 bits. vector256.h has the comments.
 */
#pragma once

#include <immintrin.h>
#include <stdint.h>

#include "crypto/wide/unroll.h"

#define VECTOR_BLOCKS 4

typedef __m512i vector;

#define aes_encrypt_round _mm512_aesenc_epi128
#define aes_encrypt_last_round _mm512_aesenclast_epi128
#define aes_decrypt_round _mm512_aesdec_epi128
#define aes_decrypt_last_round _mm512_aesdeclast_epi128
#define vector_add_64 _mm512_add_epi64
#define vector_multiply _mm512_clmulepi64_epi128
#define vector_shuffle_bytes _mm512_shuffle_epi8
#define vector_swap_halves(blocks) _mm512_shuffle_epi32(blocks, 0x4e)

INLINE vector vector_broadcast(const void *block)
{
	return _mm512_broadcast_i32x4(_mm_loadu_si128(block));
}

INLINE vector vector_count_from(unsigned first)
{
	return (vector){first, 0, first + 1, 0, first + 2, 0, first + 3, 0};
}

INLINE vector vector_gather(uint8_t *const *places, size_t offset)
{
	vector blocks = vector_broadcast(places[0] + offset);

	blocks = _mm512_inserti32x4(blocks, _mm_loadu_si128((void *)(places[1] + offset)), 1);
	blocks = _mm512_inserti32x4(blocks, _mm_loadu_si128((void *)(places[2] + offset)), 2);
	return _mm512_inserti32x4(blocks, _mm_loadu_si128((void *)(places[3] + offset)), 3);
}

INLINE void vector_scatter(uint8_t *const *places, size_t offset, vector blocks)
{
	_mm_storeu_si128((void *)(places[0] + offset), _mm512_castsi512_si128(blocks));
	_mm_storeu_si128((void *)(places[1] + offset), _mm512_extracti32x4_epi32(blocks, 1));
	_mm_storeu_si128((void *)(places[2] + offset), _mm512_extracti32x4_epi32(blocks, 2));
	_mm_storeu_si128((void *)(places[3] + offset), _mm512_extracti32x4_epi32(blocks, 3));
}

INLINE __mmask16 words_of_first(unsigned blocks)
{
	return (1U << 4 * blocks) - 1;
}

INLINE vector vector_load(const void *from, unsigned blocks)
{
	if (blocks == VECTOR_BLOCKS)
		return _mm512_loadu_si512(from);
	return _mm512_maskz_loadu_epi32(words_of_first(blocks), from);
}

INLINE void vector_store(void *to, unsigned blocks, vector value)
{
	if (blocks == VECTOR_BLOCKS)
		_mm512_storeu_si512(to, value);
	else
		_mm512_mask_storeu_epi32(to, words_of_first(blocks), value);
}

INLINE vector vector_repeat(__m128i block)
{
	return _mm512_broadcast_i32x4(block);
}

INLINE vector vector_extend(__m128i block)
{
	return _mm512_zextsi128_si512(block);
}

INLINE __m128i vector_first(vector blocks)
{
	return _mm512_castsi512_si128(blocks);
}

INLINE __m128i vector_sum(vector blocks)
{
	__m256i halves = _mm512_castsi512_si256(blocks) ^ _mm512_extracti64x4_epi64(blocks, 1);

	return _mm256_castsi256_si128(halves) ^ _mm256_extracti128_si256(halves, 1);
}

/* Adds up neighbouring blocks: first's two sums, then second's. */
INLINE vector sum_pairs(vector first, vector second)
{
	return _mm512_shuffle_i32x4(first, second, 0x88) ^
	       _mm512_shuffle_i32x4(first, second, 0xdd);
}

INLINE vector vector_sum_each(const vector *vectors)
{
	return sum_pairs(sum_pairs(vectors[0], vectors[1]), sum_pairs(vectors[2], vectors[3]));
}

INLINE __mmask64 first_bytes(unsigned bytes)
{
	return UINT64_MAX >> (sizeof(vector) - bytes);
}

INLINE vector vector_keep_bytes(vector value, unsigned bytes)
{
	return _mm512_maskz_mov_epi8(first_bytes(bytes), value);
}

/* A vector is longer than the tailroom, so these two touch nothing beyond their bytes. */
INLINE vector vector_load_bytes(const void *from, unsigned bytes)
{
	return _mm512_maskz_loadu_epi8(first_bytes(bytes), from);
}

INLINE void vector_store_bytes(void *to, unsigned bytes, vector value)
{
	_mm512_mask_storeu_epi8(to, first_bytes(bytes), value);
}
