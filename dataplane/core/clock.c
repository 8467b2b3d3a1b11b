#include "dataplane/core/clock.h"

#include <time.h>

#define CALIBRATION (4 * MILLISECOND)

uint64_t clock_scale;

struct reading {
	uint64_t cycles, nanoseconds;
};

/* The tightest of a few tries, since any one may be interrupted. */
static struct reading read_both_clocks(void)
{
	struct reading best = {0};
	uint64_t best_spread = UINT64_MAX;

	for (int i = 0; i < 16; i++) {
		struct timespec now;
		uint64_t before = __rdtsc();

		clock_gettime(CLOCK_MONOTONIC_RAW, &now);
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
	struct reading first = read_both_clocks();

	nanosleep(&(struct timespec){.tv_nsec = CALIBRATION}, NULL);
	struct reading last = read_both_clocks();

	clock_scale = ((unsigned __int128)(last.nanoseconds - first.nanoseconds) << 32) /
		      (last.cycles - first.cycles);
}
