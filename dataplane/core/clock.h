/* Nanoseconds from the time-stamp counter, the same on every core. */
#pragma once

#include <stdint.h>
#include <x86intrin.h>

#define MICROSECOND 1000ull
#define MILLISECOND 1000000ull
#define SECOND 1000000000ull
#define NEVER UINT64_MAX

extern uint64_t clock_scale; /* nanoseconds a cycle, times 2^32 */

/* Once, after the EAL has started. */
void clock_init(void);

static inline uint64_t clock_now(void)
{
	return (unsigned __int128)__rdtsc() * clock_scale >> 32;
}
