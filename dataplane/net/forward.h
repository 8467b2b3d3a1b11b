/* The forwarding decision. Every path asks these functions for a packet's hop, TTL and MTU. */
#pragma once

#include "dataplane/core/port.h"
#include "dataplane/tables/tunnel.h"
#include "ipsec/ip.h"

/* Constant while the dataplane runs. */
struct port_table {
	struct port *items[PORTS_MAX];
	unsigned count;
	bool of_linux;			      /* one is, only if all are */
	uint8_t roles[PORTS_MAX];	      /* each item's, at hand */
	uint8_t wholes[PORTS_MAX];	      /* each one's own index, or a LAN half's port */
	struct next_hop port_hops[PORTS_MAX]; /* to each port's peer_mac */
	struct next_hop
		role_hops[PORT_ROLES]; /* HOP_READY if the role's first port has no address */
};

/* A hash of the neighbour that a packet for this destination is handed to. */
static inline uint64_t hop_neighbour_hash(const struct next_hop *hop, union ip_bits destination)
{
	union ip_bits bits = hop->gateway.version ? hop->gateway.bits : destination;

	return be64toh(bits.words[0]) >> 32 ^ be64toh(bits.words[1]);
}

ALWAYS_INLINE bool hop_faces(const struct port_table *ports, const struct next_hop *hop,
			     enum port_role side)
{
	return hop_is_port(hop) && ports->roles[hop->port] == side;
}

/* A side whose port has no address takes whatever is not for Linux or a tunnel. */
ALWAYS_INLINE const struct next_hop *hop_or_fixed(const struct port_table *ports,
						  enum port_role side, const struct next_hop *hop)
{
	const struct next_hop *fixed = &ports->role_hops[side];

	return fixed->kind == HOP_READY && hop->kind < HOP_HOST ? fixed : hop;
}

/* The way to a destination that is expected on one side. The FIB may say otherwise. */
ALWAYS_INLINE const struct next_hop *forward_next_hop(const struct port_table *ports,
						      const struct fib *fib, enum port_role side,
						      unsigned version, union ip_bits source,
						      union ip_bits destination)
{
	return fib ? hop_or_fixed(ports, side, fib_lookup(fib, version, source, destination))
		   : &ports->role_hops[side];
}

/* The same for a flow in that direction, whose ports may choose among a route's hops. */
ALWAYS_INLINE const struct next_hop *forward_flow_hop(const struct port_table *ports,
						      const struct fib *fib, enum port_role side,
						      const struct flow *flow,
						      enum direction direction)
{
	const struct flow sent = direction == OUTBOUND ? *flow : flow_mirror(flow);
	const struct next_hop *hop =
		forward_next_hop(ports, fib, side, sent.version, sent.local, sent.remote);
	uint32_t mask = fib ? fib_hashed_ports(fib, hop, sent.version) : 0;

	if (!RARELY(mask) || sent.ports != FLOW_PORTS_KNOWN)
		return hop;
	return hop_or_fixed(
		ports, side,
		fib_lookup_ports(fib, sent.version, sent.local, sent.remote,
				 ((uint32_t)sent.local_port << 16 | sent.remote_port) & mask));
}

ALWAYS_INLINE bool hop_is_address_on(const struct port_table *ports, const struct next_hop *hop,
				     enum port_role side)
{
	return hop->kind == HOP_HOST && hop->port < ports->count && ports->roles[hop->port] == side;
}

/*
 * The way from a tunnel's local address to its peer. Providers drop foreign sources (BCP 38), so it
 * is by the port that has the address, and there is none while the machine lacks it.
 */
static inline const struct next_hop *forward_outer_hop(const struct port_table *ports,
						       const struct fib *fib, unsigned version,
						       union ip_bits local, union ip_bits remote)
{
	if (ports->of_linux)
		return &ports->role_hops[PORT_WAN];
	const struct next_hop *hop = forward_next_hop(ports, fib, PORT_WAN, version, local, remote);

	if (!fib || ports->role_hops[PORT_WAN].kind == HOP_READY)
		return hop;
	const struct next_hop *home = fib_lookup(fib, version, remote, local);

	if (home->kind != HOP_HOST)
		return &ports->role_hops[PORT_WAN];
	if (!hop_is_address_on(ports, home, PORT_WAN) ||
	    (hop_is_port(hop) ? ports->wholes[hop->port] == home->port
			      : hop->kind != HOP_TUNNEL && hop->prefix_length))
		return hop;
	return fib_port_default(fib, home->port, version);
}

/* How an SA's packets reach the peer. It holds until the next epoch. */
static inline struct sa_route forward_route_sa(const struct port_table *ports,
					       const struct fib *fib, const struct sa *sa)
{
	const struct endpoints *ends = &shared_acquire(sa->path)->ends;
	unsigned version = ends->remote.version;

	if (fib) {
		fib_watch(fib, &ends->local);
		fib_watch(fib, &ends->remote);
	}
	bool is_bump_in_the_wire =
		fib && sa->mode == MODE_TRANSPORT &&
		fib_lookup(fib, version, ends->remote.bits, ends->local.bits)->kind != HOP_HOST;
	const struct next_hop *hop =
		is_bump_in_the_wire ? forward_next_hop(ports, fib, PORT_WAN, version,
						       ends->local.bits, ends->remote.bits)
				    : forward_outer_hop(ports, fib, version, ends->local.bits,
							ends->remote.bits);
	uint32_t path_mtu = shared_load(sa->tunnel->settings.path_mtu);
	uint32_t tunnel_mtu = shared_load(sa->tunnel->settings.mtu);
	struct sa_route route = {
		.hop = hop,
		.outer_mtu = hop_is_port(hop) ? hop->mtu : ports->role_hops[PORT_WAN].mtu,
	};

	if (path_mtu && path_mtu < route.outer_mtu)
		route.outer_mtu = path_mtu;
	route.inner_mtu = sa_largest_clear_length(sa, route.outer_mtu);
	if (tunnel_mtu && tunnel_mtu < route.inner_mtu)
		route.inner_mtu = tunnel_mtu;
	return route;
}

enum forwarding {
	FORWARD_SEND,
	FORWARD_FRAGMENT,
	FORWARD_RESOLVE, /* once the neighbour has answered, ask again */
	/* The rest are drops, and have their values. */
	FORWARD_TTL_EXCEEDED = DROP_TTL_EXCEEDED,
	FORWARD_TOO_BIG = DROP_TOO_BIG,
	FORWARD_NO_ROUTE = DROP_NO_ROUTE,
};

enum {
	FORWARD_KEEP_TTL = 1,  /* the gateway is no hop for this packet */
	FORWARD_IGNORE_DF = 2, /* it is the packet around this one that would be cut */
};

/* RFC 1812 5.2.1.2 has the order: the route, the TTL, the MTU, and only then the neighbour. */
ALWAYS_INLINE enum forwarding forward_check(const uint8_t *ip, uint32_t length,
					    const struct next_hop *hop, uint32_t mtu,
					    unsigned flags)
{
	if (RARELY(!hop_is_port(hop)))
		return FORWARD_NO_ROUTE;
	if (RARELY(ip_ttl(ip) <= 1) && !(flags & FORWARD_KEEP_TTL))
		return FORWARD_TTL_EXCEEDED;
	if (RARELY(length > mtu) && !(flags & FORWARD_IGNORE_DF) && !ip_may_fragment(ip))
		return FORWARD_TOO_BIG;
	if (RARELY(hop->kind != HOP_READY))
		return FORWARD_RESOLVE;
	return RARELY(length > mtu) ? FORWARD_FRAGMENT : FORWARD_SEND;
}
