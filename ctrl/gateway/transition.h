/* The way from the configuration in force to the next. The first comes from none. */
#pragma once

#include "ctrl/gateway/gateway.h"
#include "ctrl/util/list.h"

struct transition {
	struct config *next;
	struct gateway_tunnel *
		*tunnels;	   /* in next's order; those that stay have their old config */
	LIST_OF(uint32_t) changed; /* indexes in next, of tunnels that are new or differ */
	LIST_OF(struct gateway_tunnel *) removed;
	struct reload_summary summary;

	/* The gateway's own. */
	struct policy *policy;
	struct listeners *listeners;
	struct config *spent_config; /* whichever is not in force at the end */
	struct gateway_tunnel **spent_tunnels;
};

/*
 * Sets index to the place, in the new configuration, of each tunnel that is new or whose keys or
 * selectors differ. It serves from a service's accepts to its reloaded, and in its start.
 * NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare
 */
#define FOR_EACH_CHANGED_TUNNEL(gateway, index)                                                  \
	for (uint32_t nth = 0, index; nth < (gateway)->transition->changed.count &&              \
				      (index = (gateway)->transition->changed.items[nth], true); \
	     nth++)
/* NOLINTEND(bugprone-macro-parentheses) */
