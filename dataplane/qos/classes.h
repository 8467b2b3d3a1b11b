/* Finds a packet's class: the first whose match it meets. Immutable. */
#pragma once

#include "dataplane/qos/plan.h"
#include "dataplane/qos/scheduler.h"
#include "ipsec/lookup/classifier.h"

struct classes {
	uint16_t by_dscp[DSCP_VALUES]; /* a bit for each class that takes the value */
	uint16_t by_protocol[256];     /* likewise */
	uint16_t by_local_port[2][256], by_remote_port[2][256]; /* by each byte: a first sieve */
	uint32_t picky; /* a bit for each class that looks at more than that */
	struct qos_match matches[TRAFFIC_CLASSES_MAX];
	struct classifier classifiers[TRAFFIC_CLASSES_MAX]; /* of their selectors */
};

/* False if memory is short. classes_free() is due either way. */
bool classes_init(struct classes *classes, const struct qos_plan *plan);
void classes_free(struct classes *classes);
bool classes_match_rest(const struct classes *classes, unsigned class,
			const struct qos_facts *facts);

ALWAYS_INLINE uint32_t classes_by_port(const uint16_t sieve[2][256], uint16_t port)
{
	return sieve[0][port & 0xff] & sieve[1][port >> 8];
}

/* A bit for each class that may take the packet. Only the picky ones may yet refuse it. */
ALWAYS_INLINE uint32_t classes_sieve(const struct classes *classes, unsigned dscp,
				     const struct flow *flow)
{
	return classes->by_dscp[dscp] & classes->by_protocol[flow->protocol] &
	       classes_by_port(classes->by_local_port, flow->local_port) &
	       classes_by_port(classes->by_remote_port, flow->remote_port);
}

ALWAYS_INLINE unsigned classes_find(const struct classes *classes, unsigned dscp,
				    const struct qos_facts *facts)
{
	for (uint32_t left = classes_sieve(classes, dscp, facts->flow);; left &= left - 1) {
		unsigned class = __builtin_ctz(left);

		if (!(classes->picky >> class & 1) || classes_match_rest(classes, class, facts))
			return class;
	}
}
