/* The anti-replay window (RFC 4303 3.4.3), as a ring of bits that never shifts. */
#pragma once

#include "ipsec/drop.h"
#include "ipsec/shared.h"

struct replay_window {
	uint64_t highest;
	uint64_t *words;
	uint32_t size; /* 0: accept everything, and only follow the highest number */
	uint32_t word_mask;
};

/* Every number up to last_seen counts as received. False if memory is short. */
bool replay_window_init(struct replay_window *window, uint32_t size, uint64_t last_seen);
void replay_window_free(struct replay_window *window);
/*
 * Gives the window the size and memory of a fresh one, which gets the old. A number that was seen,
 * or that had fallen behind the window, stays refused.
 */
void replay_window_exchange(struct replay_window *window, struct replay_window *fresh);
/* Marks the numbers between the highest and this one as missing. */
void replay_window_skip_to(struct replay_window *window, uint64_t sequence);

/* Only TX calls this, and only once the ICV has passed. */
static inline enum drop_reason replay_window_accept(struct replay_window *window, uint64_t sequence)
{
	uint64_t *word = &window->words[(sequence >> 6) & window->word_mask];
	uint64_t bit = 1ull << (sequence & 63);

	if (sequence > window->highest) {
		if (RARELY(sequence != window->highest + 1))
			replay_window_skip_to(window, sequence);
		shared_store(window->highest, sequence);
	} else if (window->highest - sequence >= window->size) {
		return window->size ? DROP_TOO_LATE : DROP_NONE;
	} else if (*word & bit) {
		return DROP_REPLAYED;
	}
	*word |= bit;
	return DROP_NONE;
}

/*
 * RFC 4303 appendix A2: the first number with these low bits at or past the window's lower edge.
 * The edge is put further back than any window's, so that a late packet is named too_late and not
 * bad_icv, and so that it does no harm that a worker sees the window a few batches behind.
 */
static inline uint64_t replay_window_extend(const struct replay_window *window, uint32_t low)
{
	const uint64_t span = 1u << 24;
	uint64_t highest = shared_load(window->highest);
	uint64_t edge = highest > span ? highest - span : 0;

	return edge + (uint32_t)(low - (uint32_t)edge);
}
