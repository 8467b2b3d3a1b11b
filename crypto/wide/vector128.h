/* What the kernels ask of a vector, for one AES block in 128 bits. vector256.h has the comments. */
#pragma once

#include <immintrin.h>
#include <stdint.h>

#include "crypto/wide/unroll.h"

#define VECTOR_BLOCKS 1

typedef __m128i vector;

#define aes_encrypt_round _mm_aesenc_si128
#define aes_encrypt_last_round _mm_aesenclast_si128
#define aes_decrypt_round _mm_aesdec_si128
#define aes_decrypt_last_round _mm_aesdeclast_si128
#define vector_add_64 _mm_add_epi64
#define vector_multiply _mm_clmulepi64_si128
#define vector_shuffle_bytes _mm_shuffle_epi8
#define vector_swap_halves(blocks) _mm_shuffle_epi32(blocks, 0x4e)

INLINE vector vector_broadcast(const void *block)
{
	return _mm_loadu_si128(block);
}

INLINE vector vector_count_from(unsigned first)
{
	return (vector){first, 0};
}

INLINE vector vector_gather(uint8_t *const *places, size_t offset)
{
	return vector_broadcast(places[0] + offset);
}

INLINE void vector_scatter(uint8_t *const *places, size_t offset, vector blocks)
{
	_mm_storeu_si128((void *)(places[0] + offset), blocks);
}

INLINE vector vector_load(const void *from, unsigned blocks)
{
	(void)blocks;
	return _mm_loadu_si128(from);
}

INLINE void vector_store(void *to, unsigned blocks, vector value)
{
	(void)blocks;
	_mm_storeu_si128(to, value);
}

INLINE vector vector_repeat(__m128i block)
{
	return block;
}

INLINE vector vector_extend(__m128i block)
{
	return block;
}

INLINE __m128i vector_first(vector blocks)
{
	return blocks;
}

INLINE __m128i vector_sum(vector blocks)
{
	return blocks;
}

INLINE vector vector_sum_each(const vector *vectors)
{
	return vectors[0];
}

INLINE vector vector_keep_bytes(vector value, unsigned bytes)
{
	static const int64_t ones_then_zeros[4] = {-1, -1};

	return value & vector_load((const uint8_t *)ones_then_zeros + sizeof(vector) - bytes, 1);
}

INLINE vector vector_load_bytes(const void *from, unsigned bytes)
{
	return vector_keep_bytes(_mm_loadu_si128(from), bytes);
}

INLINE void vector_store_bytes(void *to, unsigned bytes, vector value)
{
	(void)bytes;
	_mm_storeu_si128(to, value);
}
