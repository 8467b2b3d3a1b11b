/* The gateway's parts as the control socket shows them. Each returns a new reference. */
#pragma once

#include "ctrl/gateway/tunnels.h"

struct gateway_sa;

/* Whether an outbound SA has used its last saved number, and the disk takes no more. */
bool sa_lacks_numbers(const struct gateway *gateway, const struct gateway_sa *sa);
/* What on this machine keeps the tunnel's packets from leaving. */
enum sa_path_fault tunnel_path_fault(const struct gateway *gateway,
				     const struct gateway_tunnel *tunnel);
/* The same in words. Returns text, or NULL if there is no fault. */
const char *describe_path_fault(const struct gateway *gateway, const struct gateway_tunnel *tunnel,
				char text[CONFIG_ERROR_MAX]);
/* What reports call up: it has an SA, numbers and a path. */
bool tunnel_can_send(const struct gateway *gateway, const struct gateway_tunnel *tunnel);

json_t *describe_tunnel(const struct gateway *gateway, const struct gateway_tunnel *tunnel);
/* One past the last rule is the default. */
json_t *describe_rule(const struct gateway *gateway, uint32_t index);
json_t *describe_port(const struct gateway *gateway, unsigned index);
/* The name of the tunnel with this id, or null. */
json_t *tunnel_name_json(const struct gateway *gateway, uint32_t id);
