/* The anti-replay window, from a table and against a model that forgets nothing. */
#include <stdlib.h>

#include "ipsec/replay_window.h"
#include "ipsec/terms.h"
#include "tests/support/cmocka.h"

#define WRAP (1ull << 32)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static void test_table(void **state)
{
	(void)state;
	static const struct {
		uint64_t sequence;
		enum drop_reason verdict;
	} steps[] = {
		{0, DROP_REPLAYED}, /* no sender uses it */
		{1, DROP_NONE},
		{1, DROP_REPLAYED},
		{100, DROP_NONE},
		{1, DROP_REPLAYED},
		{101, DROP_NONE},
		{1, DROP_TOO_LATE},
		{2, DROP_NONE},
		{2, DROP_REPLAYED},
		{356, DROP_NONE}, /* takes the bit that 100 had */
		{357, DROP_NONE},
		{258, DROP_NONE},
		{257, DROP_TOO_LATE},
		{WRAP + 1, DROP_NONE},
		{WRAP - 98, DROP_NONE},
		{WRAP - 99, DROP_TOO_LATE},
		{WRAP, DROP_NONE},
		{UINT64_MAX, DROP_NONE},
		{UINT64_MAX, DROP_REPLAYED},
		{UINT64_MAX - 99, DROP_NONE},
		{0, DROP_TOO_LATE},
	};
	struct replay_window window;

	assert_true(replay_window_init(&window, 100, 0));
	for (size_t i = 0; i < COUNT_OF(steps); i++)
		if (replay_window_accept(&window, steps[i].sequence) != steps[i].verdict)
			fail_msg("step %zu", i);
	replay_window_free(&window);
}

/* Near the highest number, near either edge of the window, or anywhere in it. */
static int64_t random_step(unsigned short seed[3], int64_t size)
{
	int64_t jitter = nrand48(seed) % 7 - 3;

	switch (nrand48(seed) % 64) {
	case 0:
		return size + jitter;
	case 1:
		return nrand48(seed) % (2 * size + 200);
	case 2 ... 15:
		return jitter - size;
	case 16 ... 30:
		return -(nrand48(seed) % size);
	default:
		return jitter;
	}
}

static void compare_with_model(uint32_t size, uint64_t last_seen)
{
	const int64_t span = 16 << 20;
	unsigned short seed[3] = {size, last_seen, 1};
	uint8_t *seen = calloc(span, 1); /* by distance from last_seen */
	struct replay_window window;
	int64_t highest = 0;

	assert_non_null(seen);
	assert_true(replay_window_init(&window, size, last_seen));
	for (unsigned i = 0; i < 200000; i++) {
		int64_t number = highest + random_step(seed, size);
		enum drop_reason expected = DROP_NONE;

		if (number >= span)
			break;
		if (number <= highest - size)
			expected = DROP_TOO_LATE;
		else if (number <= 0 || seen[number])
			expected = DROP_REPLAYED;
		else
			seen[number] = true;
		if (number > highest)
			highest = number;
		assert_int_equal(replay_window_accept(&window, last_seen + number), expected);
	}
	replay_window_free(&window);
	free(seen);
}

static void test_against_model(void **state)
{
	(void)state;
	static const uint32_t sizes[] = {1,   2,   32,	 63,   64,    65,
					 128, 192, 1000, 1024, 65536, REPLAY_WINDOW_MAX};

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		compare_with_model(sizes[i], 2 * REPLAY_WINDOW_MAX + 63);
		compare_with_model(sizes[i], WRAP - 1000);
	}
}

/* RFC 4303 appendix A2: whatever the window could accept must get its own high bits back. */
static void test_high_bits_are_inferred(void **state)
{
	(void)state;
	static const uint64_t highests[] = {0, 5, WRAP - 1, WRAP, WRAP + 5, 7 * WRAP + (1u << 31)};
	static const int64_t steps[] = {1 - (int64_t)REPLAY_WINDOW_MAX, -6, -1, 0, 1, 6, 1ll << 31};

	for (size_t i = 0; i < COUNT_OF(highests); i++) {
		struct replay_window window;

		assert_true(replay_window_init(&window, REPLAY_WINDOW_MAX, highests[i]));
		for (size_t j = 0; j < COUNT_OF(steps); j++) {
			int64_t sequence = (int64_t)highests[i] + steps[j];

			if (sequence >= 0)
				assert_int_equal(replay_window_extend(&window, sequence), sequence);
		}
		replay_window_free(&window);
	}
}

/* Every third number has come. Of the rest, just those inside both windows may still come. */
static void check_exchange(uint32_t before, uint32_t after, uint64_t highest)
{
	struct replay_window window, fresh;

	assert_true(replay_window_init(&window, before, 0) && replay_window_init(&fresh, after, 0));
	for (uint64_t n = 3; n <= highest; n += 3)
		assert_int_equal(replay_window_accept(&window, n), DROP_NONE);
	replay_window_exchange(&window, &fresh);
	for (uint64_t n = 0; n <= highest + 200; n++) {
		bool may_come =
			n > highest || (n % 3 && highest - n < before && highest - n < after);

		assert_int_equal(replay_window_accept(&window, n) == DROP_NONE, may_come);
	}
	replay_window_free(&window);
	replay_window_free(&fresh);
}

static void test_a_new_size_forgets_nothing(void **state)
{
	(void)state;
	static const uint32_t sizes[] = {0, 1, 63, 64, 65, 128, 1000, 1024};

	for (size_t i = 0; i < COUNT_OF(sizes); i++)
		for (size_t j = 1; j < COUNT_OF(sizes); j++)
			for (uint64_t highest = 0; highest < 1500; highest += 21)
				check_exchange(sizes[i], sizes[j], highest);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_table),
		cmocka_unit_test(test_against_model),
		cmocka_unit_test(test_a_new_size_forgets_nothing),
		cmocka_unit_test(test_high_bits_are_inferred),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
