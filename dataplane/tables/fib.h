/* An immutable table of routes, each with its finished link header. */
#pragma once

#include "ipsec/classifier.h"

enum hop_kind {
	HOP_NONE,	/* no route, or a blackhole */
	HOP_READY,	/* send to the port, behind header */
	HOP_UNRESOLVED, /* as HOP_READY, once the neighbour has answered */
	HOP_HOST,	/* one of the gateway's own addresses, or a broadcast */
	HOP_TUNNEL,	/* a routed tunnel */
};

struct next_hop {
	uint8_t macs[12]; /* destination, source */
	uint16_t vlan;
	uint8_t kind; /* enum hop_kind */
	uint8_t port;
	uint32_t mtu;		   /* IP bytes */
	uint32_t tunnel;	   /* the id, for HOP_TUNNEL */
	struct ip_address gateway; /* for HOP_UNRESOLVED; version 0 if the destination is on-link */
};

/*
 * The longest prefix wins. A known neighbour is a host route. Routes with the same prefix share
 * the traffic by a hash of its addresses, so the caller leaves out those with a worse metric.
 */
struct route {
	struct ip_prefix prefix;
	struct next_hop hop;
};

struct fib;

/* Copies the list, which may be in any order. NULL if memory is short. */
struct fib *fib_create(const struct route *list, uint32_t count);
void fib_destroy(struct fib *routes);
/* Never NULL. */
const struct next_hop *fib_lookup(const struct fib *routes, unsigned version, union ip_bits source,
				  union ip_bits destination);
