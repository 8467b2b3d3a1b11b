/* Keeps out of a replay what a live gateway with the same addresses would not forward. */
#pragma once

#include "ctrl/config/config.h"
#include "dataplane/ports/capture.h"

struct replay_host {
	const struct config *config;
	bool addressed[PORT_ROLES];
	uint8_t esp_ports[(UINT16_MAX + 1) / 8]; /* a bit for each that takes ESP in UDP */
	uint64_t withheld;			 /* RX's: frames that it dropped as not_for_us */
	uint64_t delivered CACHE_ALIGNED; /* TX's: packets for the gateway that left on the LAN */
};

/* Sets the plan's hooks, if a port has an address. */
void replay_host_init(struct replay_host *host, const struct config *config,
		      struct capture_plan *plan);
