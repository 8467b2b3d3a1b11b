/* A tunnel as the stages see it. It outlives its SAs, and a reload that keeps its name. */
#pragma once

#include "dataplane/tables/fib.h"
#include "ipsec/lookup/sa_set.h"

#define TUNNEL_SLOT_BITS 18
#define NO_TUNNEL 0

struct tunnel_settings {
	uint32_t mtu;	   /* the largest inner packet; 0 if the path decides */
	uint32_t path_mtu; /* of outer packets, as learned from ICMP; 0 if unknown */
	uint8_t df;	   /* enum outer_df */
	bool clamp_mss;
	bool acquires; /* a packet that finds no SA raises EVENT_ACQUIRE and waits briefly */
};

struct tunnel {
	/* Written by the control thread. */
	struct sa_set outbound;
	uint64_t epoch; /* that began with the last change to its settings or outbound SAs */
	uint32_t id;	/* a slot, and a generation above it; never NO_TUNNEL */
	struct tunnel_settings settings;

	/* Written by RX. */
	uint64_t next_acquire CACHE_ALIGNED;
	uint64_t drops[TUNNEL_DROP_REASONS];
};
