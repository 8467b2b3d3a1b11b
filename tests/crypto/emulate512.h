/* As emulate256.h, with SIMDe's portable intrinsics for AVX-512. */
#pragma once

#include <string.h>

#include "tests/crypto/emulate256.h"

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#define CPU_AVX512 CPU_AVX2

/* SIMDe 0.7 lacks the rest. */
#define __mmask16 uint16_t
#define __mmask64 uint64_t

static inline void copy_masked(void *to, uint64_t mask, const void *from, unsigned size)
{
	for (unsigned i = 0; i < 64 / size; i++)
		if (mask >> i & 1)
			memcpy((char *)to + size * i, (const char *)from + size * i, size);
}

static inline simde__m512i load_masked(uint64_t mask, const void *from, unsigned size)
{
	simde__m512i value = simde_mm512_setzero_si512();

	copy_masked(&value, mask, from, size);
	return value;
}

#define _mm512_aesenc_epi128 _mm256_aesenc_epi128
#define _mm512_aesenclast_epi128 _mm256_aesenclast_epi128
#define _mm512_aesdec_epi128 _mm256_aesdec_epi128
#define _mm512_aesdeclast_epi128 _mm256_aesdeclast_epi128
#undef _mm512_clmulepi64_epi128
#define _mm512_clmulepi64_epi128 _mm256_clmulepi64_epi128
#define SHUFFLE_WORDS(words, same, order) ((void)(same), _mm_shuffle_epi32(words, order))
#undef _mm512_shuffle_epi32
#define _mm512_shuffle_epi32(words, order) BLOCK_BY_BLOCK(SHUFFLE_WORDS, words, words, order)
#undef _mm512_ror_epi32
#define _mm512_ror_epi32(words, bits) _mm512_rol_epi32(words, 32 - (bits))
#define _mm512_zextsi128_si512(block) load_masked(1, (__m128i[]){block}, 16)
#define _mm512_maskz_loadu_epi8(mask, from) load_masked(mask, from, 1)
#define _mm512_maskz_loadu_epi32(mask, from) load_masked(mask, from, 4)
#define _mm512_mask_storeu_epi8(to, mask, value) copy_masked(to, mask, &(value), 1)
#define _mm512_mask_storeu_epi32(to, mask, value) copy_masked(to, mask, &(value), 4)
