/*
 * Whether a tunnel can carry traffic now, and if not, why. Reports, events, the carrier of a routed
 * tunnel's interface and the choice among backups all follow from this.
 */
#pragma once

#include "ctrl/gateway/sas.h"

/* Whether an outbound SA has used its last saved number, and the disk takes no more. */
bool sa_lacks_numbers(const struct gateway *gateway, const struct gateway_sa *sa);
/* What on this machine keeps the tunnel's packets from leaving. */
enum sa_path_fault tunnel_path_fault(const struct gateway *gateway,
				     const struct gateway_tunnel *tunnel);
/* The same in words. Returns text, or NULL if there is no fault. */
const char *describe_path_fault(const struct gateway *gateway, const struct gateway_tunnel *tunnel,
				char text[CONFIG_ERROR_MAX]);
/* It has an SA, numbers and a path. */
bool tunnel_can_send(const struct gateway *gateway, const struct gateway_tunnel *tunnel);
/* What reports call up: it can send, and no service has put an obstacle in its way. */
bool tunnel_is_usable(const struct gateway *gateway, const struct gateway_tunnel *tunnel);

/* The tunnel is down for this reason, which is copied, until a call with NULL. */
void tunnel_set_obstacle(struct gateway *gateway, struct gateway_tunnel *tunnel,
			 enum obstacle obstacle, const char *reason);
/* Acts on any change in the above, or in the tunnel's standing among its backups. */
void tunnel_review(struct gateway *gateway, struct gateway_tunnel *tunnel);

/* Whichever of the tunnel, its primary and its backups takes their traffic. NULL if it has none. */
struct gateway_tunnel *tunnel_carrier(const struct gateway *gateway,
				      const struct gateway_tunnel *tunnel);
/* "up", "state", "reason", "carrier", and what the services add. A new reference. */
json_t *tunnel_status(const struct gateway *gateway, const struct gateway_tunnel *tunnel);
/* For a service's describe_tunnel: puts this ahead of any reason that the status has. */
void tunnel_status_add_reason(json_t *status, const char *reason);
