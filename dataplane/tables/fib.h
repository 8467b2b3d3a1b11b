/*
 * The routes, each with its finished link header. The control thread changes them in place, and
 * the stages read them without a lock.
 *
 * A prefix leads to a group, which all prefixes of one length and with the same ways share. A new
 * MAC or a lost carrier replaces a group's hops and touches no prefix.
 *
 * The trie takes 16 bits at its root and a byte in each node below. A prefix is written only to
 * the node in which it ends, so no change costs more than one node. Readers keep the last group
 * that they passed. DPDK 22.11's rte_fib would not do: it reuses its nodes under a reader.
 */
#pragma once

#include <stddef.h>
#include <sys/queue.h>

#include "ipsec/address.h"
#include "ipsec/shared.h"

#define NO_PORT 0xff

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
	uint8_t kind;	 /* enum hop_kind */
	uint8_t port;	 /* for HOP_HOST, the one whose twin has the address, or NO_PORT */
	uint32_t mtu;	 /* IP bytes */
	uint32_t tunnel; /* the id, for HOP_TUNNEL */
	struct ip_address gateway; /* for HOP_UNRESOLVED; version 0 if the destination is on-link */
	uint8_t prefix_length;	   /* of Linux's route; for a neighbour, of the on-link one */
	bool connected;		   /* that route is the subnet of the interface's own address */
	bool elsewhere; /* HOP_NONE, since it leads to an interface that is not the gateway's */
	bool multipath; /* it shares its prefix's traffic with others */
};

/* Immutable. The first count hops share the traffic. The rest are spares, the best first. */
struct hop_set {
	uint32_t count, total;
	struct next_hop hops[];
};

struct fib_group {
	const struct hop_set *set;
	uint8_t length; /* of its prefixes */
	LIST_ENTRY(fib_group) link;
};

#define FIB_ROOT_BYTES 2
#define FIB_IS_NODE 1

/* A slot holds a group, 0, or a node's address plus FIB_IS_NODE. */
struct fib_node {
	uintptr_t cover;    /* the group whose slot this node took, or 0; the default, in a root */
	union ip_bits bits; /* what its addresses begin with */
	uint8_t depth;	    /* in bytes. IPv6 skips those at which no prefixes part. */
	uintptr_t slots[];
};

struct fib {
	uint64_t changes;	   /* odd during one */
	struct fib_node *roots[2]; /* IPv4, IPv6 */
	struct fib_private *priv;
	uint32_t hashed_ports[2]; /* a mask of source << 16 | destination, for each root */
};

/* Reading. What these return is good until the reader has seen another epoch. */

static inline bool hop_is_port(const struct next_hop *hop)
{
	return hop->kind == HOP_READY || hop->kind == HOP_UNRESOLVED;
}

/* Takes NULL. */
ALWAYS_INLINE uint64_t fib_changes(const struct fib *fib)
{
	return fib ? shared_acquire(fib->changes) : 0;
}

/* Whether a lookup may have seen more than it could when fib_changes() gave this. */
ALWAYS_INLINE bool fib_changed_since(const struct fib *fib, uint64_t changes)
{
	return changes & 1 || fib_changes(fib) != changes;
}

ALWAYS_INLINE bool fib_node_holds(const struct fib_node *node, union ip_bits address)
{
	return ip_bits_equal(ip_bits_mask(address, 8 * node->depth), node->bits);
}

/*
 * Leaves the last node in *node. Only a wary descent checks the bytes that IPv6 skips. A node's
 * cover is in another cache line than most of its slots, so it is read only if it may be needed.
 */
ALWAYS_INLINE const struct fib_group *fib_descend(const struct fib_node **node, unsigned version,
						  union ip_bits address, bool wary)
{
	uint32_t v4 = be32toh((uint32_t)address.words[0]);
	uintptr_t best = 0, slot = shared_acquire((*node)->slots[v4 >> 16]);

	for (; !slot || slot & FIB_IS_NODE; v4 <<= 8) {
		best = shared_acquire((*node)->cover) ?: best;
		if (!slot)
			return (const struct fib_group *)best;
		*node = (const struct fib_node *)(slot - FIB_IS_NODE);
		unsigned index = version == 4 ? v4 >> 8 & 0xff : address.bytes[(*node)->depth];

		slot = wary && !fib_node_holds(*node, address)
			       ? 0
			       : shared_acquire((*node)->slots[index]);
	}
	return (const struct fib_group *)slot;
}

/* If the last node holds the address, so do all above it. */
ALWAYS_INLINE const struct fib_group *fib_find(const struct fib *fib, unsigned version,
					       union ip_bits address)
{
	const struct fib_node *node = fib->roots[version == 6];
	const struct fib_group *group = fib_descend(&node, version, address, false);

	if (version == 4 || fib_node_holds(node, address))
		return group;
	node = fib->roots[1];
	return fib_descend(&node, 6, address, true);
}

/* A descent across two changes could miss both a new route and the one that it relieves. */
ALWAYS_INLINE const struct hop_set *fib_match(const struct fib *fib, unsigned version,
					      union ip_bits address)
{
	const struct hop_set *set;
	uint64_t changes;

	do {
		changes = shared_acquire(fib->changes);
		set = shared_acquire(fib_find(fib, version, address)->set);
	} while (RARELY(shared_acquire(fib->changes) != changes));
	return set;
}

/* The longest prefix wins, and a hash of addresses and ports chooses among its hops. Never NULL. */
ALWAYS_INLINE const struct next_hop *fib_lookup_ports(const struct fib *fib, unsigned version,
						      union ip_bits source,
						      union ip_bits destination, uint32_t ports)
{
	const struct hop_set *set = fib_match(fib, version, destination);

	if (!RARELY(set->count > 1))
		return set->hops;
	uint64_t hash = (source.words[0] + source.words[1]) * 0xd6e8feb86659fd93 +
			destination.words[0] + destination.words[1] + ports * 0xa0761d6478bd642f;

	hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
	return &set->hops[(hash >> 32) * set->count >> 32];
}

ALWAYS_INLINE const struct next_hop *fib_lookup(const struct fib *fib, unsigned version,
						union ip_bits source, union ip_bits destination)
{
	return fib_lookup_ports(fib, version, source, destination, 0);
}

/* Which bits of a flow's ports would have had a say in the choice of this hop. */
ALWAYS_INLINE uint32_t fib_hashed_ports(const struct fib *fib, const struct next_hop *hop,
					unsigned version)
{
	return RARELY(hop->multipath) ? shared_load(fib->hashed_ports[version == 6]) : 0;
}

/* The best default route through the port, even if another wins. Of kind HOP_NONE without one. */
const struct next_hop *fib_port_default(const struct fib *fib, unsigned port, unsigned version);
/*
 * RFC 3704's feasible path, for an address that is routed into another tunnel: its longest prefix
 * has a route of any metric through this one too, or this one is a standby with no routes.
 */
bool fib_tunnel_is_feasible(const struct fib *fib, unsigned version, union ip_bits address,
			    uint32_t tunnel);
/* Call it before a lookup whose result is to be kept. A change near it then raises the epoch. */
void fib_watch(const struct fib *fib, const struct ip_address *address);

/* Changing. The process aborts if memory is short, since half a change cannot be undone. */

struct route {
	struct ip_prefix prefix;
	struct next_hop hop;
};

/* Starts with these routes, each for a prefix of its own. */
struct fib *fib_create(const struct route *routes, uint32_t count);
/* With its groups. Takes NULL. */
void fib_destroy(struct fib *fib);

/* These copy the hops, of which count, at least one, take the traffic. */
struct fib_group *fib_group_create(struct fib *fib, unsigned length, const struct next_hop *hops,
				   uint32_t count, uint32_t total);
void fib_group_set(struct fib *fib, struct fib_group *group, const struct next_hop *hops,
		   uint32_t count, uint32_t total);
/* No prefix may lead to it any more. */
void fib_group_destroy(struct fib *fib, struct fib_group *group);
/*
 * Adds or replaces a prefix, given a group of its length. Removes it, given the group of the next
 * shorter prefix that holds it, or NULL if there is none.
 */
void fib_set(struct fib *fib, const struct ip_prefix *prefix, const struct fib_group *group);

/* What the changes since the last call mean for decisions that were made before them. */
struct fib_news {
	bool any;
	bool watched;	 /* the way to a watched address may be another */
	bool protection; /* a packet that has been routed may now belong in a tunnel, or nowhere */
	bool garbage;	 /* much waits to be freed */
};

struct fib_news fib_take_news(struct fib *fib);
/* What the changes have replaced, or NULL. Free it once no reader can hold it. */
void *fib_take_garbage(struct fib *fib);
void fib_free_garbage(void *garbage);
