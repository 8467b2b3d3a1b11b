/* A token bucket kept as one time (the generic cell rate algorithm). One thread's. */
#pragma once

#include <stdbool.h>

#include "dataplane/core/clock.h"

struct rate_limit {
	uint64_t next;
};

static inline bool rate_limit_allows(struct rate_limit *limit, uint64_t per_second, uint64_t burst,
				     uint64_t now)
{
	uint64_t interval = SECOND / per_second;

	if (limit->next >= now + burst * interval)
		return false;
	limit->next = (limit->next > now ? limit->next : now) + interval;
	return true;
}
