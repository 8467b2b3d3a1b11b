/* For the files of ctrl/gateway/ only. */
#pragma once

#include "ctrl/gateway/sas.h"
#include "ctrl/gateway/service.h"
#include "ctrl/util/log.h"

#define SPI_BUCKETS 4096

struct running_service {
	const struct service *service;
	void *state;
	struct gateway *gateway;
	struct event *poll_timer;
	uint32_t polled; /* tunnels, in this round */
};

struct gateway_private {
	struct running_service services[SERVICES_MAX];
	unsigned service_count;
	struct gateway_tunnel **by_slot;
	void *by_name; /* a tsearch() tree */
	LIST_HEAD(, gateway_sa) outbound_by_spi[SPI_BUCKETS];
	struct event *reclaim_timer, *dataplane_events;
	struct reload *reloads; /* the first is under way */
	unsigned reload_askers;
	LIST_OF(uint32_t) touched; /* the ids of the tunnels that have changed while applying */
	bool applying;
	bool told_of_ah; /* that it runs on no crypto device */
	_Atomic bool stopping;
};

/* Sets "each" to every running service that has the hook. */
#define FOR_EACH_SERVICE(gateway, hook)                                                 \
	for (const struct running_service *each = (gateway)->priv->services;            \
	     each < (gateway)->priv->services + (gateway)->priv->service_count; each++) \
		if (each->service->hook)

/* Calls the hook of each, with the service's state and then the arguments. */
#define TELL_SERVICES(gateway, hook, ...) \
	FOR_EACH_SERVICE(gateway, hook)   \
	each->service->hook(each->state, ##__VA_ARGS__)

/* service.c */
bool services_start(struct gateway *gateway, const struct service *const *services,
		    char error[CONFIG_ERROR_MAX]);
void services_stop(struct gateway *gateway);

/* tunnels.c */
struct gateway_tunnel *tunnel_create(struct gateway *gateway, const struct config_tunnel *config);
/* From now on it is found by its name and its id. Twice is as once. */
void tunnel_list(struct gateway *gateway, struct gateway_tunnel *tunnel);
/* Its SAs have been removed, and the policy no longer names it. */
void tunnel_destroy(struct gateway *gateway, struct gateway_tunnel *tunnel);

/* sas.c: has the dataplane's retired objects freed soon. */
void gateway_reclaim_soon(struct gateway *gateway);

/* rules.c */
/* Whether Linux's routes, and not the policy, choose this tunnel. */
bool gateway_routes_choose(const struct gateway *gateway, const struct config_tunnel *tunnel);
/* For any thread. Gives the transition its policy and listeners. */
void rules_build(const struct gateway *gateway, struct transition *transition);
void rules_publish(struct gateway *gateway, struct transition *transition);

/* transition.c, in the order of their calls. The first and the last are for any thread. */
void transition_compare(const struct gateway *gateway, struct transition *transition);
void transition_create_tunnels(struct gateway *gateway, struct transition *transition);
/* In place of transition_apply(), after any step. */
void transition_abandon(struct gateway *gateway, struct transition *transition);
void transition_free(struct transition *transition);

/* reload.c: ends the reloads that are under way or waiting, and refuses any more. */
void reloads_stop(struct gateway *gateway);

/* apply.c */
void transition_apply(struct gateway *gateway, struct transition *transition);
void gateway_remove_tunnels(struct gateway *gateway);

/* key_files.c: takes other users' access from the files that hold keys. */
void guard_key_files(const struct config *config);

/* leak_check.c: false if traffic that is meant to stay protected could leave in clear. */
bool reload_cannot_leak(const struct gateway *gateway, const struct transition *transition,
			char error[CONFIG_ERROR_MAX]);
