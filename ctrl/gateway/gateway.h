/* A gateway: a dataplane, the configuration that it runs, and the services around it. */
#pragma once

#include <event2/event.h>

#include "ctrl/config/config.h"
#include "dataplane/runtime/dataplane.h"

struct service;

struct gateway {
	struct config *config;
	struct event_base *events;
	struct buffers buffers;
	struct cryptodev *cryptodev; /* or NULL */
	struct dataplane *dataplane;
	struct port *ports[PORTS_MAX]; /* on a live gateway, in the configuration's order */
	unsigned port_count;
	struct gateway_tunnel **tunnels; /* in the configuration's order */
	bool live;			 /* false in a replay, which has no host and no IKE */
	struct placement placement;
	struct config_uplink uplinks[CONFIG_PORTS_MAX]; /* as the host last found them */
	bool profile;
	bool running;			   /* the stages */
	const struct policy *policy;	   /* the one in force, which belongs to the dataplane */
	char disk_fault[CONFIG_ERROR_MAX]; /* why state cannot be saved just now, or "" */
	char failure[CONFIG_ERROR_MAX];	   /* why a service has ended the event loop, or "" */
	uint32_t generation; /* of the configuration: 1, and one more at each reload */
	const struct transition *transition; /* while services start or take a reload */
	struct gateway_private *priv;
};

struct gateway_plan {
	/* The gateway takes the configuration, even if it fails. The rest stays the caller's. */
	struct config *config;
	struct event_base *events; /* the caller runs it, on the thread that makes these calls */
	const struct service *const *services; /* in starting order, ended by NULL */
	struct buffers buffers;
	struct cryptodev *cryptodev; /* if the configuration has crypto devices */
	struct port *ports[PORTS_MAX];
	unsigned port_count;
	struct placement placement;
	bool live, profile;
	uint64_t stall_seed;
};

/* What one gateway needs, with an ethdev port for each of the configuration's if it is live. */
struct buffer_plan gateway_buffer_plan(const struct config *config,
				       const struct placement *placement, bool live);
struct cryptodev_plan gateway_cryptodev_plan(const struct config *config,
					     const struct placement *placement);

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
	uint32_t added, removed, changed; /* tunnels */
	json_t *changes; /* text for each key that differs, and for the first few tunnels that do */
	json_t *names;	 /* of the first tunnels that are "added", "removed" and "changed" */
	const struct config *config; /* the one that was read */
};

/* With RELOAD_DONE comes the summary. With any other comes the error, and nothing has changed. */
typedef void reload_callback(void *argument, enum reload_result result,
			     const struct reload_summary *summary, const char *error);

enum reload_kind {
	RELOAD_FILE,
	RELOAD_DRY_RUN, /* stops short of any change */
	RELOAD_UPLINKS, /* reads no file, and binds the configuration in force to the uplinks anew
			 */
};

/*
 * Reads the file, or with NULL the one in force, logs the outcome, and tells it to the callback if
 * there is one. Calls that come during a reload share one more.
 */
void gateway_reload(struct gateway *gateway, const char *path, enum reload_kind kind,
		    reload_callback *callback, void *argument);
