/* Starts DPDK: on hugepages where there are enough, and on ordinary memory otherwise. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "crypto/cryptodev/cryptodev.h"
#include "dataplane/core/port.h"

struct eal_plan {
	const char *const *devices; /* PCI addresses, or vdevs with their arguments */
	unsigned device_count;
	size_t memory_bytes;
	unsigned queues[PORTS_MAX]; /* of each device; 0 stands for 1 */
	const unsigned *rx_cpu;	    /* memory comes from its NUMA node; NULL for the caller's */
	bool telemetry;
	struct cryptodev_plan crypto;
};

/* How much DPDK takes for the plan. */
size_t eal_megabytes(const struct eal_plan *plan);
/* Also starts the clock, and leaves the calling thread's CPUs as they were. */
bool eal_start(const struct eal_plan *plan, char *error, size_t error_size);
bool eal_uses_hugepages(void);
/* Whether the plan has the device of this name more than once. */
bool eal_device_is_shared(const char *name);
/* Of all AF_XDP devices in the plan. */
unsigned eal_xdp_queues(void);
/* Has eal_stop() leave everything to the end of the process. */
void eal_forgo_cleanup(void);
void eal_stop(void);
