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
};

struct gateway_private {
	struct running_service services[SERVICES_MAX];
	unsigned service_count;
	struct gateway_tunnel **by_slot;
	void *by_name; /* a tsearch() tree */
	LIST_HEAD(, gateway_sa) outbound_by_spi[SPI_BUCKETS];
	struct event *reclaim_timer, *dataplane_events;
	uint32_t generation; /* of the configuration: 1, and one more at each reload */
	bool reloading;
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
/* Its SAs have been removed, and the policy no longer names it. */
void tunnel_destroy(struct gateway *gateway, struct gateway_tunnel *tunnel);

/* sas.c: has the dataplane's retired objects freed soon. */
void gateway_reclaim_soon(struct gateway *gateway);

/* rules.c */
/* Whether Linux's routes, and not the policy, choose this tunnel. */
bool gateway_routes_choose(const struct gateway *gateway, const struct config_tunnel *tunnel);
/* Its rules name no tunnel unless the configuration is the gateway's own. */
struct policy *rules_create_policy(const struct gateway *gateway, const struct config *config);
void rules_publish(struct gateway *gateway);

/* apply.c */
/* Moves the gateway to next, which becomes its own. */
struct reload_summary gateway_apply(struct gateway *gateway, struct config *next);
void gateway_remove_tunnels(struct gateway *gateway);

/* leak_check.c: false if traffic that is meant to stay protected could leave in clear. */
bool reload_cannot_leak(const struct gateway *gateway, const struct config *next,
			char error[CONFIG_ERROR_MAX]);
