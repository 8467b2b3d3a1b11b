/* Pings through a tunnel, measures the answers, and holds the tunnel down while none come. */
#pragma once

#include "ctrl/gateway/tunnels.h"

#define DISTRIBUTION_BOUNDS_MAX 18

/* A histogram that is small enough for each tunnel to have some. */
struct distribution {
	const uint32_t *bounds; /* each bucket's greatest value, and then 0 */
	uint32_t last, min, max;
	uint64_t count, sum;
	uint32_t buckets[DISTRIBUTION_BOUNDS_MAX + 1];
};

struct monitor {
	struct gateway *gateway;
	struct gateway_tunnel *tunnel;
	struct ip_address from, to; /* what the figures are about */
	struct event *timer;
	uint64_t sent, lost;
	struct distribution round_trips, jitter; /* in microseconds */
	struct distribution loss_bursts;	 /* pings that were lost in a row */
	uint32_t settled; /* the first ping that is neither answered nor lost */
	uint32_t lost_in_a_row;
	uint32_t answers;	    /* as of the last interval */
	uint32_t streak;	    /* intervals in a row that speak against its present verdict */
	bool has_asked, has_failed; /* in the last interval; the verdict */
	uint64_t outage; /* clock_now(), just after the first ping of the last unanswered run */
	uint64_t next_renegotiation, renegotiation_gap;
};

/* Makes, changes or ends the tunnel's monitor, as its configuration says. Returns it, or NULL. */
struct monitor *monitor_apply(struct gateway *gateway, struct gateway_tunnel *tunnel,
			      struct monitor *monitor);
/* Takes NULL. */
void monitor_destroy(struct monitor *monitor);
