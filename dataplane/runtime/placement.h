/* Which thread runs which stages, and on which CPU. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "dataplane/core/stats.h"

#define THREADS_MAX (WORKERS_MAX + 2)
#define NO_WORKER (-1)

struct thread_place {
	unsigned cpu;
	bool rx, tx;
	int worker; /* its index, or NO_WORKER */
};

struct placement {
	struct thread_place threads[THREADS_MAX];
	unsigned thread_count, worker_count;
	/* Every thread has a worker, and under load each takes its turn at RX and TX as well. */
	bool folded;
	bool crowded; /* more threads than CPUs, so an idle thread yields */
};

/*
 * With no cpus, takes those that the process may use. With workers 0, picks their number.
 * False, with the cause in error, if a CPU is neither the process's to use nor isolated.
 */
bool placement_plan(struct placement *placement, const unsigned *cpus, unsigned cpu_count,
		    unsigned workers, char *error, size_t error_size);
