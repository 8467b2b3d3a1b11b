/* An immutable table of routes, each with its finished link header. */
#pragma once

#include "ipsec/classifier.h"

enum hop_kind {
	HOP_NONE,	/* no route, or a blackhole */
	HOP_READY,	/* send to the port, behind header */
	HOP_UNRESOLVED, /* as HOP_READY, once the neighbour has answered */
	HOP_HOST,	/* one of the gateway's own addresses, or a broadcast */
	HOP_TUNNEL,	/* a routed tunnel, or NO_TUNNEL where one belongs and none is there */
};

struct next_hop {
	uint8_t macs[12]; /* destination, source */
	uint16_t vlan;
	uint8_t kind; /* enum hop_kind */
	uint8_t port;
	uint32_t mtu;		   /* IP bytes */
	uint32_t tunnel;	   /* the id, for HOP_TUNNEL */
	struct ip_address gateway; /* for HOP_UNRESOLVED; version 0 if the destination is on-link */
	uint8_t prefix_length;	   /* of Linux's route; for a neighbour, of the on-link one */
};

/*
 * The longest prefix wins. A known neighbour is a host route. Routes with the same prefix share
 * the traffic by a hash of its addresses, so the caller leaves out those with a worse metric.
 */
struct route {
	struct ip_prefix prefix;
	struct next_hop hop;
	bool spare; /* takes no traffic: it only tells of a port's default route or a tunnel's route
		     */
	bool connected; /* the subnet of the interface's own address */
};

struct fib;

/* Copies the list, which may be in any order. NULL if memory is short. */
struct fib *fib_create(const struct route *list, uint32_t count);
void fib_destroy(struct fib *routes);
/* Never NULL. */
const struct next_hop *fib_lookup(const struct fib *routes, unsigned version, union ip_bits source,
				  union ip_bits destination);
/* The best default route through the port, even if another wins. Of kind HOP_NONE without one. */
const struct next_hop *fib_port_default(const struct fib *routes, unsigned port, unsigned version);
/*
 * RFC 3704's feasible path, for an address that is routed into another tunnel: its longest prefix
 * has a route of any metric through this one too, or this one is a standby with no routes.
 */
bool fib_tunnel_is_feasible(const struct fib *routes, unsigned version, union ip_bits address,
			    uint32_t tunnel);
