#include "ipsec/replay_window.h"

#include <string.h>

#include "memory/lines.h"

static size_t size_in_bytes(const struct replay_window *window)
{
	return (window->word_mask + 1ul) * sizeof(uint64_t);
}

bool replay_window_init(struct replay_window *window, uint32_t size, uint64_t last_seen)
{
	uint32_t count = 8; /* a cache line, so that path_counts.h sees past a small window */

	while (count * 64 < size)
		count *= 2;
	*window =
		(struct replay_window){.highest = last_seen, .size = size, .word_mask = count - 1};
	window->words = lines_take(size_in_bytes(window));
	if (window->words)
		memset(window->words, 0xff, size_in_bytes(window));
	return window->words;
}

void replay_window_free(struct replay_window *window)
{
	lines_give_back(window->words, size_in_bytes(window));
}

void replay_window_skip_to(struct replay_window *window, uint64_t sequence)
{
	uint64_t next = window->highest + 1;

	if (sequence - next >= size_in_bytes(window) * 8) {
		memset(window->words, 0, size_in_bytes(window));
		return;
	}
	while (next < sequence) {
		uint64_t in_word = 64 - (next & 63);
		uint64_t count = sequence - next < in_word ? sequence - next : in_word;

		window->words[(next >> 6) & window->word_mask] &=
			~(~0ull >> (64 - count) << (next & 63));
		next += count;
	}
}

void replay_window_exchange(struct replay_window *window, struct replay_window *fresh)
{
	const struct replay_window old = *window;
	uint64_t left = old.size < fresh->size ? old.size : fresh->size;

	/* Downwards, a word at a time. */
	for (uint64_t top = old.highest; left;) {
		uint64_t in_word = (top & 63) + 1, count = left < in_word ? left : in_word;
		uint64_t bits = ~0ull >> (64 - count) << (in_word - count);

		fresh->words[(top >> 6) & fresh->word_mask] &=
			old.words[(top >> 6) & old.word_mask] | ~bits;
		left = top < count ? 0 : left - count;
		top -= count;
	}
	window->words = fresh->words;
	window->word_mask = fresh->word_mask;
	shared_store(window->size, fresh->size);
	*fresh = old;
}
