#include "dataplane/core/clock.h"

#include <time.h>

#define CALIBRATION (4 * MILLISECOND)
#define CHECK_PERIOD SECOND
#define READING_ERROR_MAX MILLISECOND
#define DRIFT_MAX 1000 /* one part in so many, between the counter and Linux's clock */

uint64_t clock_scale;
_Atomic uint64_t clock_offset;
_Thread_local struct clock_window clock_window;

/* Our time and Linux's, at this thread's last check. */
static _Thread_local struct {
	uint64_t ours, linux_time;
} anchor;

struct reading {
	uint64_t cycles, nanoseconds;
};

/* The tightest of a few tries, since any one may be interrupted. */
static struct reading read_both_clocks(clockid_t clock)
{
	struct reading best = {0};
	uint64_t best_spread = UINT64_MAX;

	for (int i = 0; i < 16; i++) {
		struct timespec now;
		uint64_t before = __rdtsc();

		clock_gettime(clock, &now);
		uint64_t spread = __rdtsc() - before;

		if (spread < best_spread) {
			best_spread = spread;
			best = (struct reading){before + spread / 2,
						now.tv_sec * SECOND + now.tv_nsec};
		}
	}
	return best;
}

/* DPDK rounds its own estimate to 10 MHz, which would put a long replay and the shaper off. */
void clock_init(void)
{
	struct reading first = read_both_clocks(CLOCK_MONOTONIC_RAW);

	nanosleep(&(struct timespec){.tv_nsec = CALIBRATION}, NULL);
	struct reading last = read_both_clocks(CLOCK_MONOTONIC_RAW);

	clock_scale = ((unsigned __int128)(last.nanoseconds - first.nanoseconds) << 32) /
		      (last.cycles - first.cycles);
}

void clock_detach(void)
{
	clock_offset = clock_now();
	clock_scale = 0;
}

/*
 * Sleep resets even an invariant counter, and a virtual machine that moves may get another. The
 * first thread to notice moves the offset, by which the others then agree with Linux again. A step
 * forward is undone only if it is so long that no thread can have taken it for time.
 */
uint64_t clock_check(void)
{
	uint64_t offset = clock_offset;

	if (!clock_scale) {
		clock_window.due = NEVER;
		return offset;
	}
	struct reading reading = read_both_clocks(CLOCK_BOOTTIME);
	uint64_t now = clock_from(reading.cycles, offset);
	uint64_t elapsed = reading.nanoseconds - anchor.linux_time;
	int64_t step = now - (anchor.ours + elapsed),
		slack = READING_ERROR_MAX + elapsed / DRIFT_MAX;

	if (anchor.linux_time && (step < -slack || step > slack + (int64_t)(2 * CHECK_PERIOD))) {
		if (!atomic_compare_exchange_strong(&clock_offset, &offset, offset - step))
			return clock_check();
		now -= step;
	}
	anchor.ours = now;
	anchor.linux_time = reading.nanoseconds;
	if (now < clock_window.last)
		now = clock_window.last;
	clock_window.due = now + CHECK_PERIOD;
	return now;
}
