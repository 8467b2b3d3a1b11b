/* What stands between the tester's source and its sink: gateways in this process, or a wire. */
#pragma once

#include "bench/tester.h"
#include "ctrl/gateway/gateway.h"

#define GATEWAYS_MAX 2
#define CABLE_FRAMES 4096
#define WIRE_ENDS 2

struct rig {
	struct tester tester;
	struct buffers buffers;
	struct event_base *events;
	struct gateway *gateways[GATEWAYS_MAX];
	unsigned gateway_count;
	struct port *wire[WIRE_ENDS]; /* it sends on the first, and receives on the second */
};

/* Ends the program if no "open" request has made one. */
struct rig *the_rig(void);
/* Makes every SA of one direction as it was when new. The gateways must be empty. */
void rig_rewind(enum direction direction);

/* The WAN ports of two gateways, joined by a queue of CABLE_FRAMES. */
void cable_create(struct port **sending, struct port **receiving, uint32_t mtu);

/* Runs a trial that has begun, on the calling thread, until the wire has gone quiet. */
void wire_run(struct rig *rig);
