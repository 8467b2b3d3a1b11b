/* Keeps DPDK's log off the terminal, and puts its errors in plain words. */
#pragma once

#include <stdbool.h>

/* With echo, the log goes to stderr as well. */
void eal_errors_start(bool echo);
/*
 * The cause of DPDK's errors since the last call, with its cure and then DPDK's own words. Where
 * they name no known cause, guess stands for it. Only the control thread calls this.
 */
const char *eal_take_errors(const char *guess);
/* Whether a driver has said that its device cannot work, though it reported success. */
bool eal_has_fatal_error(void);
/* A guess from the errno that a call on a device returned, of either sign. */
const char *eal_guess(int fault);
