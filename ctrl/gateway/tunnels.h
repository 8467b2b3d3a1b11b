/* The gateway's tunnels. One that keeps its name through a reload keeps its object. */
#pragma once

#include <sys/queue.h>

#include "ctrl/gateway/gateway.h"

/* What a service may hold against a tunnel that has SAs. The first one is named as the reason. */
enum obstacle {
	OBSTACLE_INACTIVE, /* this machine lacks something that the tunnel needs */
	OBSTACLE_MONITOR,
	OBSTACLES,
};

struct gateway_tunnel {
	const struct config_tunnel *config; /* replaced at each reload */
	struct tunnel *tunnel;
	LIST_HEAD(, gateway_sa) sas;

	/* Each of these is one service's own. */
	void *host;
	struct ip_address active_local; /* the host's too: local, while the machine has it */
	bool was_watched;
	uint8_t linux_fault; /* with `ports: linux`: enum sa_path_fault, while it has an SA */
	struct ike_tunnel *ike;
	struct manual_tunnel *manual;
	struct tunnel_health *health;
	uint64_t path_mtu_learned, last_keepalive; /* clock_now() */
	bool is_heard;				   /* lately; the monitor's, for tunnel_review() */

	/* The rest is the gateway's own. */
	char *obstacles[OBSTACLES];
	bool was_usable;		 /* as last announced */
	LIST_HEAD(, gateway_sa) retired; /* removed, but packets may still hold them */
	struct traffic_counts *past;	 /* of SAs that have gone; NULL until one has */
	uint32_t generation;		 /* of the configuration that added it */
	bool changed;			 /* during the reload that is under way */
};

struct gateway_tunnel *gateway_find_tunnel(const struct gateway *gateway, const char *name);
struct gateway_tunnel *gateway_tunnel_by_id(const struct gateway *gateway, uint32_t id);
/* Gives the dataplane the configuration's settings, with this path MTU. */
void gateway_publish_tunnel(struct gateway *gateway, struct gateway_tunnel *tunnel,
			    uint32_t path_mtu);
/* Calls the services' tunnel_changed: now, or at the end of the reload that is under way. */
void gateway_tunnel_changed(struct gateway *gateway, struct gateway_tunnel *tunnel);
