/* BusyBox's DHCP client on one interface. It is started again if it ends. */
#pragma once

#include <event2/event.h>

#include "ctrl/config/config.h"

struct dhcp;

/* The lease's address has version 0 when it is lost. link_up is not set. */
typedef void dhcp_callback(void *argument, const struct config_uplink *lease);

/* The interface's name stays the caller's. NULL on a fault. */
struct dhcp *dhcp_start(struct event_base *events, const char *interface, bool broadcast,
			dhcp_callback *callback, void *argument, char error[CONFIG_ERROR_MAX]);
void dhcp_renew(const struct dhcp *dhcp);
/* Takes NULL. The lease is not given back, so that a restart gets the same address. */
void dhcp_stop(struct dhcp *dhcp);
