/* A tunnel as the stages see it. It outlives its SAs, and a reload that keeps its name. */
#pragma once

#include "dataplane/tables/fib.h"
#include "ipsec/lookup/policy.h"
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

/* How well a tunnel can stand in for others with its selectors, the best first. */
enum tunnel_standing {
	STANDING_USABLE,
	STANDING_HEARD, /* its monitor has failed, but packets still come out of it */
	STANDING_UNHEARD,
	STANDING_NONE, /* it cannot send */
};

struct tunnel {
	/* Written by the control thread. */
	struct sa_set outbound;
	uint64_t epoch; /* that began with the last change to its settings or outbound SAs */
	uint32_t id;	/* a slot, and a generation above it; never NO_TUNNEL */
	struct tunnel_settings settings;
	uint8_t standing;	   /* enum tunnel_standing */
	struct ping_record *pings; /* NULL without a monitor */

	/* Written by RX. */
	uint64_t next_acquire CACHE_ALIGNED;
	uint64_t drops[TUNNEL_DROP_REASONS];
};

/* The first tunnel of the best standing, among a protect rule's and those of its backups. */
ALWAYS_INLINE struct tunnel *tunnel_for_rule(const struct policy *policy,
					     const struct policy_rule *rule)
{
	struct tunnel *best = rule->tunnel;

	while (RARELY(rule->has_backup) && shared_load(best->standing) != STANDING_USABLE) {
		rule = policy_backup_of(policy, rule);
		if (shared_load(rule->tunnel->standing) < shared_load(best->standing))
			best = rule->tunnel;
	}
	return best;
}

/* The same among those that have an SA for the flow, if any has: a peer may agree to only a part.
 */
static inline struct tunnel *tunnel_for_flow(const struct policy *policy,
					     const struct policy_rule *rule,
					     const struct flow *flow)
{
	struct tunnel *best = tunnel_for_rule(policy, rule);

	for (unsigned least = STANDING_NONE; rule; rule = policy_backup_of(policy, rule)) {
		unsigned standing = shared_load(rule->tunnel->standing);

		if (standing < least && sa_set_find(&rule->tunnel->outbound, flow)) {
			best = rule->tunnel;
			least = standing;
		}
	}
	return best;
}
