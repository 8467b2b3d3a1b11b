/* Reads netlink's messages about routes and next-hop objects. */
#pragma once

#include "ctrl/host/host.h"

enum path_kind {
	PATH_LOCAL,
	PATH_FORWARD,
	PATH_REJECT,
	PATH_GUARD, /* the prefix belongs in a tunnel */
	PATH_RULED, /* into a tunnel, in a table that only a routing rule leads to */
};

/* Routes whose identity is no digest. IPv6 joins all of one metric that have gateways. */
enum {
	ROUTE_JOINED,
	ROUTE_GUARD,
	ROUTE_IMPLIED, /* Linux does not have it. Plus the port. */
};

/* One next hop of one route. */
struct path {
	struct ip_address gateway; /* version 0 if the destination is on the link */
	uint32_t metric;
	uint32_t route;	    /* tells apart the routes of one prefix and metric */
	uint32_t interface; /* 0 for a way that the dataplane cannot take, such as MPLS */
	uint32_t nexthop;   /* the id of an object that holds the gateway and interface, or 0 */
	uint32_t mtu;
	uint32_t seen; /* the dump during or after which Linux last spoke of it */
	uint16_t weight;
	uint8_t kind; /* enum path_kind */
	bool dead;
	bool connected; /* Linux made it for one of the interface's addresses */
	bool tunnel;	/* the interface is a tunnel's, or was until it went */
};

typedef LIST_OF(struct path) path_list;

struct linux_route {
	struct ip_prefix prefix;
	struct path common; /* what its paths share */
	path_list paths;    /* none if the dataplane is to ignore it. The caller frees them. */
	uint32_t table;
};

/* False for all but unicast routes of the main and local tables, and those that are PATH_RULED. */
bool linux_route_read(struct linux_route *route, const struct host *host,
		      const struct nlmsghdr *message);
/* Returns its id, or 0. Adds its one path, or for a group a path that names each member. */
uint32_t linux_nexthop_read(path_list *paths, const struct host *host,
			    const struct nlmsghdr *message);
/* By all but when they were seen. */
int paths_order(const path_list *a, const path_list *b);
