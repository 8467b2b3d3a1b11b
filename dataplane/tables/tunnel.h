/* A tunnel as the stages see it. It outlives its SAs, and a reload that keeps its name. */
#pragma once

#include "dataplane/tables/fib.h"
#include "ipsec/sa.h"

#define TUNNEL_SLOT_BITS 18
#define NO_TUNNEL 0

struct tunnel_settings {
	uint32_t mtu;	   /* the largest inner packet; 0 if the path decides */
	uint32_t path_mtu; /* of outer packets, as learned from ICMP; 0 if unknown */
	uint8_t df;	   /* enum outer_df */
	bool clamp_mss;
	bool acquires; /* a packet that finds no SA raises EVENT_ACQUIRE and waits briefly */
};

/* Immutable. A packet takes the first SA that selects it. */
struct sa_list {
	uint32_t count;
	struct sa *items[];
};

struct sa_route {
	const struct next_hop *hop;
	uint32_t outer_mtu;
	uint32_t inner_mtu; /* the largest clear packet that needs no fragmentation */
};

struct tunnel {
	/* Written by RX: what it worked out from the fields below, good for one epoch. */
	uint64_t epoch;
	const struct sa_list *usable;
	struct sa *sa; /* the first of those, unless it has expired */
	struct sa_route route;
	bool narrowed; /* sa may not select all that the policy sends here */
	uint64_t next_acquire;
	uint64_t drops[TUNNEL_DROP_REASONS];

	/* Written by the control thread. */
	uint32_t id CACHE_ALIGNED; /* a slot, and a generation above it; never NO_TUNNEL */
	struct tunnel_settings settings;
	const struct sa_list *outbound;
};
