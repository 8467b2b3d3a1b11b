/* Nanoseconds from the time-stamp counter, the same on every core. They never step back. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <x86intrin.h>

#define MICROSECOND 1000ull
#define MILLISECOND 1000000ull
#define SECOND 1000000000ull
#define NEVER UINT64_MAX

extern uint64_t clock_scale;	      /* nanoseconds a cycle, times 2^32 */
extern _Atomic uint64_t clock_offset; /* makes up for the counter's steps */

/* A thread's last reading, and the one past which it next compares the counter with Linux. */
extern _Thread_local struct clock_window {
	uint64_t last, due;
} clock_window __attribute__((tls_model("initial-exec")));

/* Once, after the EAL has started. */
void clock_init(void);
/* For a replay in virtual time, before the stages start. Only clock_advance() moves it then. */
void clock_detach(void);
/* For clock_now(), when a reading is outside the window. Returns the true time. */
__attribute__((cold)) uint64_t clock_check(void);

static inline uint64_t clock_from(uint64_t cycles, uint64_t offset)
{
	return (uint64_t)((unsigned __int128)cycles * clock_scale >> 32) + offset;
}

static inline void clock_advance(uint64_t time)
{
	if (time > clock_offset)
		clock_offset = time;
}

static inline uint64_t clock_now(void)
{
	uint64_t now =
		clock_from(__rdtsc(), atomic_load_explicit(&clock_offset, memory_order_relaxed));

	if (__builtin_expect(now < clock_window.last || now > clock_window.due, 0))
		now = clock_check();
	return clock_window.last = now;
}
