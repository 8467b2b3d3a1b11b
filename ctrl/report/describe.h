/* The gateway's parts as the control socket shows them. Each returns a new reference. */
#pragma once

#include "ctrl/gateway/usable.h"

json_t *describe_tunnel(const struct gateway *gateway, const struct gateway_tunnel *tunnel);
/* One past the last rule is the default. */
json_t *describe_rule(const struct gateway *gateway, uint32_t index);
json_t *describe_port(const struct gateway *gateway, unsigned index);
/* The name of the tunnel with this id, or null. */
json_t *tunnel_name_json(const struct gateway *gateway, uint32_t id);
