/* The routes and routing rules that the configuration asks of Linux. For one thread at a time. */
#pragma once

#include "ctrl/config/config.h"
#include "ctrl/host/netlink.h"
#include "ctrl/util/list.h"

struct own_route {
	struct ip_prefix prefix;
	uint32_t table, metric;
	uint32_t interface; /* 0 for a guard */
	struct ip_address gateway, source;
	bool refused;
};

typedef LIST_OF(struct own_route) own_route_list;

struct own_rule {
	struct ip_address source;
	unsigned port;
};

struct own_routes {
	struct netlink netlink;
	unsigned instance;
	uint32_t twins[CONFIG_PORTS_MAX], policy_link; /* their indexes; 0 for a port with none */
	const struct config *static_routes_of; /* if not of the configuration that is applied */
	LIST_OF(struct own_rule) rules;	       /* those that have a source */
	own_route_list list;		       /* as Linux has them */
};

/* Takes over the guards that an earlier daemon left. */
void own_routes_adopt(struct own_routes *own);
/* Adds, and then removes. It takes over more. again: adds even those that Linux should have. */
bool own_routes_apply(struct own_routes *own, const struct config *config, own_route_list more,
		      bool again, char error[CONFIG_ERROR_MAX]);
void own_routes_change_rules(struct own_routes *own, const struct config *config, bool adds);
/* Whether Linux's description of a routing rule is that of any gateway's. */
bool own_routes_made_rule(const struct nlmsghdr *message);
