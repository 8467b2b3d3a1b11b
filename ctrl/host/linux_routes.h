/* A copy of Linux's local and main routing tables. */
#pragma once

#include "ctrl/host/host.h"

enum path_kind {
	PATH_LOCAL,
	PATH_FORWARD,
	PATH_REJECT,
	PATH_GUARD, /* the prefix belongs in a tunnel */
};

/* One next hop of one route. */
struct path {
	struct ip_prefix prefix;
	struct ip_address gateway; /* version 0 if the destination is on the link */
	uint32_t metric;
	uint32_t route; /* the same for one route's paths, and rising in Linux's order */
	uint32_t interface, mtu;
	uint16_t weight;
	uint8_t kind; /* enum path_kind */
	bool dead, connected;
};

struct linux_routes {
	LIST_OF(struct path) paths; /* by prefix, and then from the most preferred */
	bool has_length[2][129];    /* IPv4, IPv6 */
};

/* 0, or an errno with the copy left as it was. */
int linux_routes_read(struct linux_routes *routes, struct host *host);
/* The first path of the longest prefix that holds the address and is shorter than this, or NULL. */
const struct path *linux_routes_match(const struct linux_routes *routes,
				      const struct ip_address *address, unsigned shorter_than);
