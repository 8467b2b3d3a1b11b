/* SAs whose keys are in the configuration, and a replay's stand-ins for those of IKE. */
#pragma once

#include "ctrl/gateway/gateway.h"

struct manual_keys;

bool manual_start(struct gateway *gateway, const struct config *config,
		  char error[CONFIG_ERROR_MAX]);
/* Once every SA has been released. Records the exact numbers. */
void manual_stop(struct gateway *gateway);

/* Reserves numbers for next's SAs, and changes nothing else. NULL if the disk fails. */
struct manual_keys *manual_prepare(struct gateway *gateway, const struct config *next,
				   char error[CONFIG_ERROR_MAX]);
/* Once the gateway has next's tunnels. Frees keys. */
void manual_apply(struct gateway *gateway, struct manual_keys *keys);
/* Installs the SAs that waited for their predecessors to be released. */
void manual_resume(struct gateway *gateway);

void manual_tunnel_removed(struct gateway *gateway, struct gateway_tunnel *tunnel);
void manual_sa_released(struct gateway_sa *sa);
/* Follows a peer behind a NAT. Does nothing unless spi is the tunnel's inbound manual SA's. */
void manual_follow_peer(struct gateway *gateway, struct gateway_tunnel *tunnel, uint32_t spi,
			const struct ip_address *address, uint16_t port);
/* Why numbers cannot be reserved just now, or NULL. */
const char *manual_fault(const struct gateway *gateway);
