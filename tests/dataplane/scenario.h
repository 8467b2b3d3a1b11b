/* A configuration and its traffic, drawn from a seed. */
#pragma once

#include "dataplane/runtime/state.h"

#define SCENARIO_TUNNELS 4

struct scenario {
	uint64_t state;
	struct port *ports[PORT_ROLES];
	struct tunnel *tunnels[SCENARIO_TUNNELS];
	struct sa *sas[SCENARIO_TUNNELS][DIRECTIONS], *peers[SCENARIO_TUNNELS];
	struct transformer *transformer; /* the peers' */
	unsigned burst_max;
	uint64_t train; /* the state from which the last packet's hosts were drawn */
};

/* A number below the bound. */
uint32_t draw(struct scenario *scenario, uint32_t bound);
/* Fills in the two ports, which the dataplane needs first. */
void scenario_draw_ports(struct scenario *scenario);
void scenario_draw_tables(struct scenario *scenario, struct dataplane *dataplane);
struct rte_mbuf *scenario_draw_frame(struct scenario *scenario, const struct buffers *buffers,
				     enum port_role side);
void scenario_free(struct scenario *scenario, struct dataplane *dataplane);
