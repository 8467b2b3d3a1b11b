/* The 512-bit kernel's own source on SIMDe's portable intrinsics, for CPUs without AVX-512. */
#include <immintrin.h>
#include <string.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* SIMDe 0.7 lacks these. */
typedef unsigned short __mmask16;
#define BLOCK_BY_BLOCK(operation)                                                                  \
	static simde__m512i emulated_##operation(simde__m512i blocks, simde__m512i keys)           \
	{                                                                                          \
		for (unsigned i = 0; i < 4; i++)                                                   \
			((__m128i *)&blocks)[i] = _mm_##operation##_si128(((__m128i *)&blocks)[i], \
									  ((__m128i *)&keys)[i]);  \
		return blocks;                                                                     \
	}
BLOCK_BY_BLOCK(aesenc)
BLOCK_BY_BLOCK(aesenclast)
BLOCK_BY_BLOCK(aesdec)
BLOCK_BY_BLOCK(aesdeclast)

static void copy_words(void *to, __mmask16 mask, const void *from)
{
	for (unsigned i = 0; i < 16; i++)
		if (mask >> i & 1)
			memcpy((char *)to + 4 * i, (const char *)from + 4 * i, 4);
}

static simde__m512i emulated_masked_load(__mmask16 mask, const void *from)
{
	simde__m512i words = simde_mm512_setzero_si512();

	copy_words(&words, mask, from);
	return words;
}

#define _mm512_aesenc_epi128 emulated_aesenc
#define _mm512_aesenclast_epi128 emulated_aesenclast
#define _mm512_aesdec_epi128 emulated_aesdec
#define _mm512_aesdeclast_epi128 emulated_aesdeclast
#define _mm512_maskz_loadu_epi32 emulated_masked_load
#define _mm512_mask_storeu_epi32(to, mask, words) copy_words(to, mask, &(words))

/* Unrolled, the emulation would take minutes to compile. */
#define INLINE static inline
#define UNROLLED
#define IN_ORDER(value) (void)(value)
#define wide_kernel_512 wide_kernel_512_emulated
#define hmac_sha1_streams streams_emulated
#include "crypto/wide/kernel512.c" // NOLINT(bugprone-suspicious-include)

/* So the lanes get every number of jobs, and the CPU needs no SHA instructions. */
void streams_emulated(struct crypto_job *const *jobs, unsigned count, __m128i *macs)
{
	hmac_sha1_lanes(jobs, count, macs);
}
