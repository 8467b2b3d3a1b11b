/* The instructions that kernels need, beyond the AES-NI, PCLMULQDQ and SSE4.2 of every CPU. */
#pragma once

#include <stdbool.h>

enum cpu_feature {
	CPU_AVX = 1 << 0,
	CPU_AVX2 = 1 << 1,
	CPU_AVX512 = 1 << 2, /* F and BW */
	CPU_VAES = 1 << 3,
	CPU_VPCLMULQDQ = 1 << 4,
	CPU_SHA = 1 << 5,
};

/* Whether it has all of them. */
bool cpu_has(unsigned features);
