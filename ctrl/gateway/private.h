/* What the gateway's own files share, and services do not need. */
#pragma once

#include "ctrl/gateway/service.h"
#include "ctrl/util/log.h"

#define SERVICES_MAX 12
#define SPI_BUCKETS 4096

struct running_service {
	const struct service *service;
	void *state;
};

struct gateway_core {
	struct running_service services[SERVICES_MAX];
	unsigned service_count;
	struct gateway_tunnel **by_slot;
	void *by_name; /* a tsearch() tree */
	LIST_HEAD(, gateway_sa) outbound_by_spi[SPI_BUCKETS];
	struct policy *policy; /* the one in force, which belongs to the dataplane */
	struct manual *manual;
	struct event *reclaim_timer, *dataplane_events;
	uint32_t generation; /* of the configuration: 1, and one more at each reload */
	bool reloading, running;
};

/* Calls a hook of each service that has it, with the service's state and then the arguments. */
#define TELL_SERVICES(gateway, hook, ...)                                              \
	for (unsigned each = 0; each < (gateway)->core->service_count; each++) {       \
		const struct running_service *told = &(gateway)->core->services[each]; \
		if (told->service->hook)                                               \
			told->service->hook(told->state, ##__VA_ARGS__);               \
	}

extern const struct service lifetime_service, nat_service, path_mtu_service, watch_service,
	commands_service, trace_service, metrics_service;

/* gateway.c */

/* Has the dataplane's retired objects freed soon. */
void gateway_reclaim_soon(struct gateway *gateway);
/* Whether Linux's routes, and not the policy, choose this tunnel. */
bool gateway_routes_choose(const struct gateway *gateway, const struct config_tunnel *tunnel);

/* tunnels.c */

struct gateway_tunnel *tunnel_create(struct gateway *gateway, const struct config_tunnel *config);
/* Its SAs have been removed, and the policy no longer names it. */
void tunnel_destroy(struct gateway *gateway, struct gateway_tunnel *tunnel);
/* Publishes the configuration's settings, with this path MTU. */
void tunnel_publish(struct gateway *gateway, struct gateway_tunnel *tunnel, uint32_t path_mtu);
/* Tells the services: now, or at the end of the reload that is under way. */
void tunnel_announce(struct gateway *gateway, struct gateway_tunnel *tunnel);

/* sas.c */

/* As gateway_install_sa(), but in neither direction is it live before gateway_use_sa(). */
struct gateway_sa *gateway_create_sa(struct gateway *gateway, struct gateway_tunnel *tunnel,
				     const struct sa_spec *spec, const struct lifetime *soft);
struct gateway_sa *gateway_find_outbound_sa(const struct gateway *gateway, uint32_t spi,
					    const struct ip_address *peer);
bool gateway_sa_has_aged(const struct gateway_sa *sa, const struct lifetime *lifetime);
/* The last number sent or the highest seen: ESP's, or AH's if it is alone. */
uint64_t sa_position(const struct sa *sa);

/* apply.c */

/* Moves the gateway to next, which becomes its own. False if nothing has changed. */
bool gateway_apply(struct gateway *gateway, struct config *next, struct reload_summary *summary,
		   char error[CONFIG_ERROR_MAX]);
void gateway_remove_tunnels(struct gateway *gateway);

/* leak_check.c */

/* False if traffic that is meant to stay protected could leave in clear on the way to next. */
bool reload_cannot_leak(const struct gateway *gateway, const struct config *next,
			char error[CONFIG_ERROR_MAX]);

/* rules.c */

/* Its rules name no tunnel unless the configuration is the gateway's own. */
struct policy *rules_create_policy(const struct gateway *gateway, const struct config *config);
void rules_publish_policy(struct gateway *gateway);
void rules_publish_listeners(struct gateway *gateway);
