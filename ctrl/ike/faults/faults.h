/* Finds the tunnels that each of charon's faults is about. */
#pragma once

#include "ctrl/ike/tunnel.h"

/* The connection is NULL if charon had chosen none. */
void report_fault(struct ike *ike, struct connection *connection, const struct wire_call *call);
