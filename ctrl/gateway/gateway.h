/* The control thread's state, and how the services around the dataplane use it. */
#pragma once

#include <event2/event.h>
#include <jansson.h>
#include <sys/queue.h>

#include "ctrl/config/config.h"
#include "dataplane/runtime/dataplane.h"

struct gateway_tunnel;
struct gateway_core;
struct ledger_entry;
struct manual_tunnel;

/* Of clear packets that were sent, and of those dropped. */
struct traffic_counts {
	uint64_t packets[DIRECTIONS], bytes[DIRECTIONS];
	uint64_t drops[TUNNEL_DROP_REASONS];
};

struct gateway_sa {
	struct sa *sa;
	struct gateway_tunnel *tunnel;
	struct lifetime soft, hard;
	uint64_t installed; /* clock_now() */
	bool in_use;
	void *owner; /* for the service that installed it; NULL for manual keys */
	LIST_ENTRY(gateway_sa) link;

	/* Services only read the rest. */
	bool soft_reached, hard_reached, removed;
	uint64_t earlier_packets, earlier_bytes; /* under the same keys, before a reload */
	struct ledger_entry *entries[2];	 /* ESP's and AH's, with manual keys */
	struct gateway *gateway;
	LIST_ENTRY(gateway_sa) spi_link;
};

struct gateway_tunnel {
	const struct config_tunnel *config; /* replaced at each reload */
	struct tunnel *tunnel;
	LIST_HEAD(, gateway_sa) sas;
	void *host, *ike; /* those services' own */

	/* Services only read the rest. */
	struct manual_tunnel *manual;
	LIST_HEAD(, gateway_sa) retired;	   /* removed, but packets may still hold them */
	struct traffic_counts *past;		   /* of SAs that have gone; NULL until one has */
	uint64_t path_mtu_learned, last_keepalive; /* clock_now() */
	uint32_t generation;			   /* of the configuration that added it */
	bool changed;				   /* during the reload that is under way */
};

struct gateway {
	struct config *config;
	struct event_base *events;
	struct buffers buffers;
	struct dataplane *dataplane;
	struct port *ports[PORTS_MAX]; /* on a live gateway, in the configuration's order */
	unsigned port_count;
	struct gateway_tunnel **tunnels; /* in the configuration's order */
	bool live;			 /* false in a replay, which has no host and no IKE */
	struct placement placement;
	bool profile;
	struct gateway_core *core;
};

struct gateway_plan {
	/* The gateway takes the configuration, even if it fails. The rest stays the caller's. */
	struct config *config;
	struct event_base *events; /* the caller runs it, on the thread that makes these calls */
	struct buffers buffers;
	struct port *ports[PORTS_MAX];
	unsigned port_count;
	struct placement placement;
	bool live, profile;
	uint64_t stall_seed;
};

/* What one gateway needs, with an ethdev port for each of the configuration's if it is live. */
struct buffer_plan gateway_buffer_plan(const struct config *config,
				       const struct placement *placement, bool live);

/* Applies the configuration and starts the services. NULL on a fault. */
struct gateway *gateway_create(const struct gateway_plan *plan, char error[CONFIG_ERROR_MAX]);
/* Starts the stages. */
bool gateway_start(struct gateway *gateway, char error[CONFIG_ERROR_MAX]);
/* Drains and stops the stages. The counters can still be read. */
void gateway_stop(struct gateway *gateway);
/* Stops it first, if need be. Takes NULL. */
void gateway_destroy(struct gateway *gateway);

enum reload_result {
	RELOAD_DONE,
	RELOAD_REFUSED, /* the file is at fault */
	RELOAD_FAILED,
};

struct reload_summary {
	uint32_t added, removed, changed; /* tunnels; a changed one has a new or altered SA */
};

/* Unless the result is RELOAD_DONE, nothing has changed. It logs either way. */
enum reload_result gateway_reload(struct gateway *gateway, const char *path,
				  struct reload_summary *summary, char error[CONFIG_ERROR_MAX]);
/* False while a reload's new SA waits for the last packets of the one that it replaces. */
bool gateway_is_settled(const struct gateway *gateway);

struct gateway_tunnel *gateway_find_tunnel(const struct gateway *gateway, const char *name);
struct gateway_tunnel *gateway_tunnel_by_id(const struct gateway *gateway, uint32_t id);
/* Whether an outbound SA is in use and has not expired. */
bool gateway_tunnel_is_up(const struct gateway_tunnel *tunnel);

/* Inbound it is live at once, outbound after gateway_use_sa(). NULL if memory is short. */
struct gateway_sa *gateway_install_sa(struct gateway *gateway, struct gateway_tunnel *tunnel,
				      const struct sa_spec *spec, const struct lifetime *soft,
				      void *owner);
void gateway_use_sa(struct gateway *gateway, struct gateway_sa *sa);
/* Its counts go to its tunnel's totals, and it is wiped once no packet holds it. */
void gateway_remove_sa(struct gateway *gateway, struct gateway_sa *sa);
/* Gives the SA new endpoints, and forgets the tunnel's path MTU if the peer's address is new. */
void gateway_move_sa(struct gateway *gateway, struct gateway_sa *sa, const struct endpoints *ends);

/* The SA that the tunnel's packets take first, or NULL. */
struct gateway_sa *gateway_outbound_sa(const struct gateway_tunnel *tunnel);
/* Over every SA that the tunnel has had. */
struct traffic_counts gateway_tunnel_counts(const struct gateway_tunnel *tunnel);
