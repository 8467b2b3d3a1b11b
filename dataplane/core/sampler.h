/*
 * Samples of the flows in the tunnels. RX takes the outbound ones and TX the inbound ones, where
 * each has a batch in clear. The fuller their queue, the fewer they take, so the cost stays small
 * at any rate and whether or not the control thread reads them.
 */
#pragma once

#include <rte_ring.h>

#include "dataplane/core/batch.h"

#define FLOW_SAMPLE_SLOTS 1024

/* random is the caller's state, of any value. */
void sample_flows(struct rte_ring *queue, uint64_t *random, const struct batch *batch,
		  enum direction direction);
