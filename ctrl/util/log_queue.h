/*
 * Stands between the daemon and whoever reads its log, so that a reader who stalls costs lines,
 * which are counted, and holds up no thread.
 */
#pragma once

#include <stdint.h>

/* From now on stdio's stderr, which DPDK and the other libraries use too, never blocks. */
void log_queue_start(void);
/* Gives the reader a second to take what is queued. Safe in a signal handler. */
void log_queue_flush(void);
/* For the output of child processes, in place of descriptors 1 and 2. */
int log_queue_child_fd(void);
uint64_t log_lines_lost(void);
