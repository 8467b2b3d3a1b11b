/*
 * With `ports: linux`, what makes Linux send protected traffic into the gateway's TUN, and nowhere
 * else. Routing rules lead it there and a firewall checks the outcome, so that either holds it if
 * the other is lost. Both outlive the daemon.
 */
#pragma once

#include "ctrl/host/own_routes.h"

/* The gateway's routing tables. Those from TABLE_FIRST_LOCAL up are for a local network each. */
enum {
	TABLE_MARKED = 50000, /* everything, to the TUN */
	TABLE_SOURCES,	      /* the far networks, each with a source that its tunnel carries */
	TABLE_OUTER,	      /* the machine's routes, less those into tunnels */
	TABLE_FIRST_LOCAL,
};

struct firewall;
struct port;

/* Looks at the machine, and brings it in line with the configuration. It may take a while. */
bool steering_apply(struct own_routes *own, struct firewall *firewall, const struct port *sockets,
		    const struct config *config, bool rules_again, bool routes_again,
		    char error[CONFIG_ERROR_MAX]);
/* Whether an announcement of an address or a route may change what steering_apply() does. */
bool steering_depends_on(const struct nlmsghdr *message);
