/* Paces packets to a rate, by keeping the time at which the link will be free. */
#pragma once

#include "dataplane/core/clock.h"
#include "ipsec/shared.h"

/* How much lost time a busy shaper makes up. More would queue in the NIC, ahead of priority. */
#define SHAPER_CATCH_UP (4 * MILLISECOND)
#define SHAPER_FRACTION_BITS 20

struct shaper {
	uint64_t free_at;
	uint64_t byte_time; /* nanoseconds, in fixed point; 0 for no limit */
	uint32_t fraction;
	uint32_t credit_max; /* how far free_at may fall behind the clock */
};

static inline struct shaper shaper_for(uint64_t bits_per_second, uint32_t credit_max)
{
	uint64_t scaled = 8 * SECOND << SHAPER_FRACTION_BITS;

	return (struct shaper){
		.byte_time = bits_per_second ? (scaled - 1) / bits_per_second + 1 : 0,
		.credit_max = credit_max,
	};
}

static inline uint64_t shaper_time(const struct shaper *shaper, uint32_t bytes)
{
	return shaper->byte_time * bytes >> SHAPER_FRACTION_BITS;
}

/* A packet has come to an idle link, which cannot save up the time that it has not used. */
ALWAYS_INLINE void shaper_wake(struct shaper *shaper, uint64_t now)
{
	if (shaper->free_at < now)
		shaper->free_at = now;
}

ALWAYS_INLINE void shaper_add(struct shaper *shaper, uint32_t bytes)
{
	uint64_t time = shaper->byte_time * bytes + shaper->fraction;

	shaper->free_at += time >> SHAPER_FRACTION_BITS;
	shaper->fraction = time & ((1u << SHAPER_FRACTION_BITS) - 1);
}

ALWAYS_INLINE void shaper_spend(struct shaper *shaper, uint32_t bytes, uint64_t now)
{
	if (!shaper->byte_time)
		return;
	if (RARELY(shaper->free_at + shaper->credit_max < now))
		shaper->free_at = now - shaper->credit_max;
	shaper_add(shaper, bytes);
}
