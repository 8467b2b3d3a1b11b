/* What the path did to an inbound SA's packets, as their sequence numbers tell it. */
#pragma once

#include "ipsec/replay_window.h"

/* With manual keys, a peer that has crashed skips at least so many numbers (as in RFC 3550 A.1). */
#define PATH_RESTART_GAP 32768

struct path_counts {
	uint64_t lost;	    /* falls again when a missing packet comes after all */
	uint64_t reordered; /* RFC 4737 3.3: after one with a higher number */
	uint64_t duplicated;
};

/*
 * For an authentic packet, just before replay_window_accept(). One that is further behind than the
 * window's memory could be late or a copy, so it changes no count.
 */
ALWAYS_INLINE void path_counts_note(struct path_counts *counts, struct replay_window *window,
				    uint64_t sequence, bool negotiated)
{
	if (sequence > window->highest) {
		uint64_t gap = sequence - window->highest - 1;

		if (negotiated || gap < PATH_RESTART_GAP)
			shared_add(counts->lost, gap);
		return;
	}
	uint64_t behind = window->highest - sequence, bit = 1ull << (sequence & 63);
	uint64_t *word = &window->words[(sequence >> 6) & window->word_mask];

	if (behind >> 6 > window->word_mask)
		return;
	if (*word & bit) {
		shared_add(counts->duplicated, 1);
		return;
	}
	shared_add(counts->reordered, 1);
	shared_store(counts->lost, counts->lost - !!counts->lost);
	if (behind >= window->size) /* the window itself will not note it */
		*word |= bit;
}
