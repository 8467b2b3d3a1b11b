/* The gateway's counters on DPDK's telemetry socket, which is one for the whole process. */
#pragma once

#include "ctrl/gateway/gateway.h"

/* Returns the timer that keeps them fresh, to be freed before the gateway. */
struct event *telemetry_start(struct gateway *gateway);
