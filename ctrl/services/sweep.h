/* A service that does no more than visit every tunnel now and then. */
#pragma once

#include "ctrl/gateway/private.h"

typedef void tunnel_visitor(struct gateway *gateway, struct gateway_tunnel *tunnel, uint64_t now);

struct sweep {
	struct gateway *gateway;
	struct event *timer;
	tunnel_visitor *visit;
	uint64_t period;
};

/* The period stretches with the number of tunnels, so that an idle gateway stays idle. */
struct sweep *sweep_start(struct gateway *gateway, uint64_t period, tunnel_visitor *visit);
void sweep_stop(void *state);
