#include "dataplane/runtime/placement.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#define USUAL_WORKERS 6

/* With up to three CPUs all do crypto. From there RX and TX get one, and from eight, one each. */
static unsigned workers_for(unsigned cpu_count, bool chosen)
{
	if (cpu_count <= 3)
		return cpu_count;
	if (cpu_count < USUAL_WORKERS + 2)
		return cpu_count - 1;
	return chosen ? cpu_count - 2 : USUAL_WORKERS;
}

static void add_thread(struct placement *placement, bool rx, int worker, bool tx)
{
	placement->threads[placement->thread_count++] =
		(struct thread_place){.rx = rx, .tx = tx, .worker = worker};
}

static void assign_stages(struct placement *placement, unsigned cpu_count, unsigned workers)
{
	bool apart = workers + 2 <= cpu_count || workers > cpu_count;
	bool rx_works = !apart && (workers == cpu_count || workers == 1);

	add_thread(placement, true, rx_works ? 0 : NO_WORKER, !apart);
	for (unsigned worker = rx_works; worker < workers; worker++)
		add_thread(placement, false, worker, false);
	if (apart)
		add_thread(placement, false, NO_WORKER, true);
	placement->folded = rx_works && workers > 1;
}

/* isolcpus= takes CPUs out of every inherited mask, but a thread may still pin itself to them. */
static void add_isolated(cpu_set_t *allowed)
{
	FILE *file = fopen("/sys/devices/system/cpu/isolated", "re");
	cpu_set_t wanted = *allowed, inherited = *allowed;
	char range[32], *end;

	if (!file)
		return;
	while (fscanf(file, "%31[-0-9],", range) == 1) {
		unsigned long cpu = strtoul(range, &end, 10),
			      last = *end ? strtoul(end + 1, NULL, 10) : cpu;

		for (; cpu <= last && cpu < CPU_SETSIZE; cpu++)
			CPU_SET(cpu, &wanted);
	}
	fclose(file);
	/* Linux leaves out those that are offline, or outside the process's cpuset. */
	sched_setaffinity(0, sizeof(wanted), &wanted);
	sched_getaffinity(0, sizeof(*allowed), allowed);
	sched_setaffinity(0, sizeof(inherited), &inherited);
}

bool placement_plan(struct placement *placement, const unsigned *cpus, unsigned cpu_count,
		    unsigned workers, char *error, size_t error_size)
{
	unsigned usable[THREADS_MAX], count = 0;
	cpu_set_t allowed;

	CPU_ZERO(&allowed);
	sched_getaffinity(0, sizeof(allowed), &allowed);
	if (cpu_count)
		add_isolated(&allowed);
	for (unsigned i = 0; i < cpu_count; i++) {
		if (cpus[i] >= CPU_SETSIZE || !CPU_ISSET(cpus[i], &allowed)) {
			snprintf(error, error_size,
				 "cores: this process may not use CPU %u (see taskset -cp $$)",
				 cpus[i]);
			return false;
		}
		if (count < THREADS_MAX)
			usable[count++] = cpus[i];
	}
	for (unsigned cpu = 0; !cpu_count && cpu < CPU_SETSIZE && count < THREADS_MAX; cpu++)
		if (CPU_ISSET(cpu, &allowed))
			usable[count++] = cpu;
	if (!count || workers > WORKERS_MAX) {
		snprintf(error, error_size, "there must be a CPU, and at most %u workers",
			 WORKERS_MAX);
		return false;
	}
	*placement = (struct placement){.worker_count =
						workers ? workers : workers_for(count, cpu_count)};
	assign_stages(placement, count, placement->worker_count);
	placement->crowded = placement->thread_count > count;
	/* Where there is a choice, CPU 0 is left to Linux and the control thread. */
	unsigned first = !cpu_count && count > 3 && count > placement->thread_count;

	for (unsigned i = 0; i < placement->thread_count; i++)
		placement->threads[i].cpu = usable[(first + i) % count];
	return true;
}
