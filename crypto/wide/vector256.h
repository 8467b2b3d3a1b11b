/* What the kernels ask of a vector, for two AES blocks in 256 bits. */
#pragma once

#include <immintrin.h>
#include <stdint.h>

#include "crypto/wide/unroll.h"

#define VECTOR_BLOCKS 2

typedef __m256i vector;

#define aes_encrypt_round _mm256_aesenc_epi128
#define aes_encrypt_last_round _mm256_aesenclast_epi128
#define aes_decrypt_round _mm256_aesdec_epi128
#define aes_decrypt_last_round _mm256_aesdeclast_epi128
#define vector_add_64 _mm256_add_epi64
#define vector_multiply _mm256_clmulepi64_epi128
#define vector_shuffle_bytes _mm256_shuffle_epi8
#define vector_swap_halves(blocks) _mm256_shuffle_epi32(blocks, 0x4e)

INLINE vector vector_broadcast(const void *block)
{
	return _mm256_broadcastsi128_si256(_mm_loadu_si128(block));
}

/* Block i holds first + i. */
INLINE vector vector_count_from(unsigned first)
{
	return _mm256_set_epi64x(0, first + 1, 0, first);
}

/* Block i is at places[i] + offset. */
INLINE vector vector_gather(uint8_t *const *places, size_t offset)
{
	return _mm256_loadu2_m128i((const __m128i *)(places[1] + offset),
				   (const __m128i *)(places[0] + offset));
}

INLINE void vector_scatter(uint8_t *const *places, size_t offset, vector blocks)
{
	_mm256_storeu2_m128i((__m128i *)(places[1] + offset), (__m128i *)(places[0] + offset),
			     blocks);
}

/* The first blocks, at least one, and no byte beyond them. */
INLINE vector vector_load(const void *from, unsigned blocks)
{
	return blocks == VECTOR_BLOCKS ? _mm256_loadu_si256(from) : vector_broadcast(from);
}

INLINE void vector_store(void *to, unsigned blocks, vector value)
{
	if (blocks == VECTOR_BLOCKS)
		_mm256_storeu_si256(to, value);
	else
		_mm_storeu_si128(to, _mm256_castsi256_si128(value));
}

INLINE vector vector_repeat(__m128i block)
{
	return _mm256_set_m128i(block, block);
}

/* Zeros follow the block. */
INLINE vector vector_extend(__m128i block)
{
	return _mm256_zextsi128_si256(block);
}

INLINE __m128i vector_first(vector blocks)
{
	return _mm256_castsi256_si128(blocks);
}

/* The exclusive or of its blocks. */
INLINE __m128i vector_sum(vector blocks)
{
	return vector_first(blocks) ^ _mm256_extracti128_si256(blocks, 1);
}

/* Block i is the sum of vectors[i]. */
INLINE vector vector_sum_each(const vector *vectors)
{
	return _mm256_permute2x128_si256(vectors[0], vectors[1], 0x20) ^
	       _mm256_permute2x128_si256(vectors[0], vectors[1], 0x31);
}

/* The first bytes, at least one, and then zeros. */
INLINE vector vector_keep_bytes(vector value, unsigned bytes)
{
	static const int64_t ones_then_zeros[8] = {-1, -1, -1, -1};

	return value & vector_load((const uint8_t *)ones_then_zeros + sizeof(vector) - bytes, 2);
}

/* Likewise. These two may touch as much of a job's tailroom as the vector covers. */
INLINE vector vector_load_bytes(const void *from, unsigned bytes)
{
	return vector_keep_bytes(_mm256_loadu_si256(from), bytes);
}

INLINE void vector_store_bytes(void *to, unsigned bytes, vector value)
{
	(void)bytes;
	_mm256_storeu_si256(to, value);
}
