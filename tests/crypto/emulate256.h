/*
 * Read ahead of a kernel's own source, this makes it run on AVX2 alone. The object then stands in
 * for the library's, under the same names.
 */
#pragma once

#include <immintrin.h>

#include "crypto/wide/cpu.h"

#define CPU_VAES 0
#define CPU_VPCLMULQDQ 0

#define BLOCK_BY_BLOCK(operation, first, second, ...)                                   \
	({                                                                              \
		__auto_type left = (first);                                             \
		__auto_type right = (second);                                           \
		__m128i *lefts = (__m128i *)&left, *rights = (__m128i *)&right;         \
                                                                                        \
		for (unsigned nth = 0; nth < sizeof(left) / 16; nth++)                  \
			lefts[nth] = operation(lefts[nth], rights[nth], ##__VA_ARGS__); \
		left;                                                                   \
	})

#define _mm256_aesenc_epi128(...) BLOCK_BY_BLOCK(_mm_aesenc_si128, __VA_ARGS__)
#define _mm256_aesenclast_epi128(...) BLOCK_BY_BLOCK(_mm_aesenclast_si128, __VA_ARGS__)
#define _mm256_aesdec_epi128(...) BLOCK_BY_BLOCK(_mm_aesdec_si128, __VA_ARGS__)
#define _mm256_aesdeclast_epi128(...) BLOCK_BY_BLOCK(_mm_aesdeclast_si128, __VA_ARGS__)
#undef _mm256_clmulepi64_epi128
#define _mm256_clmulepi64_epi128(...) BLOCK_BY_BLOCK(_mm_clmulepi64_si128, __VA_ARGS__)

/* Unrolled, the emulation would take minutes to compile. */
#define INLINE static inline
#define UNROLLED
#define IN_ORDER(value) (void)(value)
#define COMPUTED(value) (void)(value)
