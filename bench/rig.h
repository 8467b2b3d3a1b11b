/* What stands between the tester's source and its sink: gateways in this process, or a wire. */
#pragma once

#include <jansson.h>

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

/* A sink's delay_us and jitter_us. */
json_t *delays_json(const struct sink_counts *sink);
