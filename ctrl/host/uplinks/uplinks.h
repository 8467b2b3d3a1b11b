/* Has the configuration follow the ports' leases and links, and tunnels their local addresses. */
#pragma once

#include "ctrl/host/host.h"

/* Starts the DHCP clients. NULL on a fault. */
struct uplinks *uplinks_create(struct host *host, char error[CONFIG_ERROR_MAX]);
/* Takes NULL. */
void uplinks_destroy(struct uplinks *uplinks);
/* After the ports' links have been read. */
void uplinks_follow(struct uplinks *uplinks);
void uplinks_reloaded(struct uplinks *uplinks);
/* Has the tunnel call its peer if its local address has come, or is another. */
void uplinks_watch_address(struct gateway *gateway, struct gateway_tunnel *tunnel);
