#include "crypto/wide/cpu.h"

#include <cpuid.h>

bool cpu_has(unsigned features)
{
	unsigned eax, ebx = 0, ecx = 0, edx, present = 0;

	/* The builtin also asks whether the operating system saves the registers. */
	present |= __builtin_cpu_supports("avx") ? CPU_AVX : 0;
	present |= __builtin_cpu_supports("avx2") ? CPU_AVX2 : 0;
	if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw"))
		present |= CPU_AVX512;
	__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx);
	present |= ecx & bit_VAES ? CPU_VAES : 0;
	present |= ecx & bit_VPCLMULQDQ ? CPU_VPCLMULQDQ : 0;
	present |= ebx & bit_SHA ? CPU_SHA : 0;
	return (present & features) == features;
}
