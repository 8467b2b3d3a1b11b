/* The scheduler's promises, on a virtual clock. */
#include "tests/qos/link.h"

#define VOICE 200
#define FULL 1436 /* 1500 bytes once encapsulated */
#define ECT 2

#define CLASS(...) link_class(link, (struct qos_class_plan){__VA_ARGS__})
#define SOURCE(...) link_source(link, (struct source){__VA_ARGS__})
#define assert_near(value, expected, percent)                        \
	assert_in_range(value, (expected) * (1 - (percent) / 100.0), \
			(expected) * (1 + (percent) / 100.0))

static void assert_none_lost(const struct source *source)
{
	assert_true(source->sent > 0);
	assert_int_equal(source->full + source->late, 0);
}

/* Calls take a tenth of the link, and bulk is offered at twice its rate. */
static void check_voice_beside_bulk(struct link *link, uint64_t rate)
{
	uint64_t packet_time = link_packet_time(link, FULL, rate), duration = 20000 * packet_time;

	link->plan.rate = rate;
	link->delay_bound = 2 * packet_time + 50 * MICROSECOND;
	CLASS(.priority = true);
	CLASS(.weight = 1);
	struct source *voice = SOURCE(0, .size = VOICE, .rate = rate / 10, .random = true);
	struct source *bulk = SOURCE(1, .size = FULL, .rate = 2 * rate, .random = true);

	link_run(link, duration);
	assert_none_lost(voice);
	assert_true(voice->over_bound < voice->sent / 100);
	assert_near(voice->bits + bulk->bits, (double)rate * duration / SECOND, 0.1);
	/* Waiting happens in the scheduler, and not on the way to the wire. */
	assert_in_range(link->wire_queue_max, 0, 20 * MICROSECOND);
}

static void test_voice_beside_bulk_at_1_mbit(void **state)
{
	check_voice_beside_bulk(*state, MBIT);
}

static void test_voice_beside_bulk_at_100_mbit(void **state)
{
	check_voice_beside_bulk(*state, 100 * MBIT);
}

static void test_voice_beside_bulk_at_10_gbit(void **state)
{
	check_voice_beside_bulk(*state, 10000 * MBIT);
}

static void test_the_earlier_priority_class_goes_first(void **state)
{
	struct link *link = *state;

	CLASS(.priority = true);
	CLASS(.priority = true);
	CLASS(.weight = 10000);
	struct source *first = SOURCE(0, .size = VOICE, .rate = 70 * MBIT);
	struct source *second = SOURCE(1, .size = VOICE, .rate = 70 * MBIT);
	struct source *bulk = SOURCE(2, .size = FULL, .rate = 70 * MBIT, .start = MILLISECOND);

	link_run(link, SECOND);
	assert_none_lost(first);
	assert_near(second->bits, 30 * MBIT, 0.1);
	assert_int_equal(bulk->sent, 0);
}

static void test_a_cap_keeps_priority_from_starving_the_rest(void **state)
{
	struct link *link = *state;

	CLASS(.priority = true, .rate = 30 * MBIT);
	CLASS(.weight = 1);
	struct source *flood = SOURCE(0, .size = VOICE, .rate = 200 * MBIT);
	struct source *bulk = SOURCE(1, .size = FULL, .rate = 200 * MBIT);

	link_run(link, 4 * SECOND);
	assert_near(flood->bits, 4 * 30 * MBIT, 0.6);
	assert_near(bulk->bits, 4 * 70 * MBIT, 0.6);
}

static void test_calls_within_their_cap_never_wait_for_it(void **state)
{
	struct link *link = *state;

	CLASS(.priority = true, .rate = MBIT);
	CLASS(.weight = 1);
	struct source *calls = SOURCE(0, .size = VOICE, .rate = 9 * MBIT / 10, .burst = 8);

	SOURCE(1, .size = FULL, .rate = 200 * MBIT);
	link_run(link, SECOND);
	assert_none_lost(calls);
	assert_in_range(calls->delay_max, 0,
			link_packet_time(link, FULL, 100 * MBIT) +
				8 * link_packet_time(link, VOICE, 100 * MBIT) + MICROSECOND);
}

static void test_weights_share_bytes_whatever_the_packet_sizes(void **state)
{
	static const uint32_t weights[] = {1, 3, 6, 40}, sizes[] = {FULL, 40, 576, 9000};
	struct link *link = *state;

	for (unsigned i = 0; i < RTE_DIM(weights); i++) {
		CLASS(.weight = weights[i]);
		SOURCE(i, .size = sizes[i], .rate = 200 * MBIT, .random = true);
	}
	link_run(link, 3 * SECOND);
	for (unsigned i = 0; i < RTE_DIM(weights); i++)
		assert_near(link->sources[i].bits, 3 * 2 * MBIT * weights[i], 1);
}

static void test_what_a_light_or_capped_class_leaves_is_shared_by_weight(void **state)
{
	struct link *link = *state;

	CLASS(.weight = 50);
	CLASS(.weight = 50, .rate = 10 * MBIT);
	CLASS(.weight = 3);
	CLASS(.weight = 1);
	struct source *light = SOURCE(0, .size = FULL, .rate = 10 * MBIT);

	for (unsigned i = 1; i < 4; i++)
		SOURCE(i, .size = FULL, .rate = 200 * MBIT);
	link_run(link, SECOND);
	assert_none_lost(light);
	assert_near(link->sources[1].bits, 10 * MBIT, 1);
	assert_near(link->sources[2].bits, 60 * MBIT, 1);
	assert_near(link->sources[3].bits, 20 * MBIT, 1);
}

static void test_a_class_saves_nothing_up_while_it_is_away(void **state)
{
	struct link *link = *state;

	CLASS(.weight = 1);
	CLASS(.weight = 1);
	SOURCE(0, .size = FULL, .rate = 200 * MBIT);
	struct source *late = SOURCE(1, .size = FULL, .rate = 200 * MBIT, .start = SECOND);

	link_run(link, SECOND + SECOND / 10);
	assert_near(late->bits, 5 * MBIT, 1);
}

static void test_the_shaper_counts_encapsulation_and_overhead(void **state)
{
	struct link *link = *state;

	link->plan.rate = 8 * MBIT;
	link->plan.overhead = 38;
	CLASS(.weight = 1);
	struct source *small = SOURCE(0, .size = 200 - ENCAPSULATION - 38, .rate = 16 * MBIT);

	link_run(link, SECOND);
	assert_int_equal(small->sent, 5000);
}

static void test_a_late_rx_still_fills_the_link(void **state)
{
	struct link *link = *state;

	link->poll = 3 * MILLISECOND;
	CLASS(.weight = 1);
	struct source *bulk = SOURCE(0, .size = FULL, .rate = 200 * MBIT);

	link_run(link, 3 * SECOND);
	assert_near(bulk->bits, 300 * MBIT, 0.3);
}

static void test_time_that_a_replay_skips_frees_the_link(void **state)
{
	struct link *link = *state;

	link->plan.rate = MBIT;
	CLASS(.weight = 1);
	struct source *first = SOURCE(0, .size = FULL, .rate = 1000);
	struct source *second = SOURCE(0, .size = FULL, .rate = 1000, .burst = 2, .start = 1000);

	link_run(link, 1000);
	qos_age(link->qos, SECOND);
	link_run(link, link_packet_time(link, FULL, MBIT));
	assert_int_equal(first->sent + second->sent, 2);
	link_run(link, 1000);
	assert_int_equal(second->sent, 2);
}

static void test_priority_and_weights_hold_inside_a_slow_tunnel(void **state)
{
	static const struct qos_tunnel_rate rates[] = {{7, 10 * MBIT}, {3, 5 * MBIT}};
	struct link *link = *state;

	link->plan.tunnel_rates = rates;
	link->plan.tunnel_rate_count = RTE_DIM(rates);
	CLASS(.priority = true);
	CLASS(.weight = 2);
	CLASS(.weight = 1);
	struct source *voice = SOURCE(0, .size = VOICE, .tunnel = 7, .rate = MBIT);
	struct source *heavy = SOURCE(1, .size = 500, .tunnel = 7, .rate = 20 * MBIT);
	struct source *light = SOURCE(2, .size = FULL, .tunnel = 7, .rate = 20 * MBIT);
	struct source *other = SOURCE(2, .size = FULL, .tunnel = 3, .rate = 20 * MBIT);
	struct source *free_tunnel = SOURCE(2, .size = FULL, .tunnel = 5, .rate = 80 * MBIT);

	link_run(link, 2 * SECOND);
	assert_none_lost(voice);
	assert_in_range(voice->delay_max, 0, 2 * link_packet_time(link, FULL, 10 * MBIT));
	assert_near(heavy->bits, 2 * 6 * MBIT, 1);
	assert_near(light->bits, 2 * 3 * MBIT, 1);
	assert_near(other->bits, 2 * 5 * MBIT, 1);
	assert_none_lost(free_tunnel);
	assert_in_range(free_tunnel->delay_max, 0, MILLISECOND);
}

static void test_flooded_slow_tunnels_leave_room_for_the_others(void **state)
{
	struct qos_tunnel_rate rates[40];
	struct link *link = *state;

	link->plan.tunnel_rates = rates;
	link->plan.tunnel_rate_count = RTE_DIM(rates);
	CLASS(.weight = 1);
	for (unsigned i = 0; i < RTE_DIM(rates); i++) {
		rates[i] = (struct qos_tunnel_rate){i, MBIT + i * MBIT / 40};
		SOURCE(0, .size = FULL, .tunnel = i, .rate = 20 * MBIT);
	}
	struct source *other = SOURCE(0, .size = FULL, .tunnel = 99, .rate = 10 * MBIT, .burst = 8);

	link_run(link, 2 * SECOND);
	assert_none_lost(other);
	assert_in_range(link->held_max, 12000, link->plan.capacity);
	for (unsigned i = 0; i < RTE_DIM(rates); i++)
		assert_near(link->sources[i].bits, 2 * rates[i].rate, 1);
}

static void test_priority_is_spared_when_the_workers_are_the_bottleneck(void **state)
{
	struct link *link = *state;

	link->plan.rate = 0;
	link->poll = 100 * MICROSECOND;
	link->room = 16;
	CLASS(.priority = true);
	CLASS(.weight = 1);
	struct source *voice = SOURCE(0, .size = VOICE, .rate = 100 * MBIT);
	struct source *bulk = SOURCE(1, .size = FULL, .rate = 4000 * MBIT);

	link_run(link, SECOND / 2);
	assert_none_lost(voice);
	assert_in_range(voice->delay_max, 0, link->poll);
	assert_true(bulk->full > bulk->sent);
}

/* RFC 8289: the first signal comes an interval after the target is passed, then as 1/sqrt(n). */
static struct source *overload_by_a_tenth(struct link *link, uint8_t ecn)
{
	CLASS(.limit = 8000);
	struct source *source = SOURCE(0, ecn, .size = FULL, .rate = 110 * MBIT);

	link_run(link, SECOND);
	assert_near(source->first_signal, 55 * MILLISECOND + 100 * MILLISECOND, 1);
	/* The sum of 100 ms / sqrt(n) passes the remaining 845 ms at n = 25. */
	assert_int_equal(source->late + source->marked, 25);
	assert_int_equal(link->counters[0].queue_delay, source->late);
	assert_int_equal(link->counters[0].marked, source->marked);
	return source;
}

static void test_codel_holds_a_queue_whose_sender_never_slows(void **state)
{
	struct source *source = overload_by_a_tenth(*state, 0);

	assert_int_equal(source->marked, 0);
	link_run(*state, 29 * SECOND);
	assert_int_equal(source->full, 0);
	assert_near(source->delay_max, 500 * MILLISECOND, 0.1);
	assert_true(source->delay_last < source->delay_max / 2);
	assert_near(source->bits, 30 * 100 * MBIT, 0.1);
}

static void test_codel_marks_what_can_be_marked(void **state)
{
	struct source *source = overload_by_a_tenth(*state, ECT);

	assert_none_lost(source);
	/* Until it is plain that the sender ignores the marks. */
	link_run(*state, 9 * SECOND);
	assert_true(source->late > 0);
	assert_near(source->delay_max, 500 * MILLISECOND, 0.1);
}

static void test_codel_lets_a_burst_through(void **state)
{
	struct link *link = *state;

	CLASS(.weight = 1);
	struct source *bursts = SOURCE(0, .size = FULL, .rate = 50 * MBIT, .burst = 800);

	link_run(link, 2 * SECOND);
	assert_none_lost(bursts);
	assert_true(bursts->delay_max > 90 * MILLISECOND);
}

static void test_a_queue_is_bounded_and_a_flush_gives_all_back_in_order(void **state)
{
	static const struct qos_tunnel_rate rate = {1, MBIT};
	struct link *link = *state;

	link->plan.tunnel_rates = &rate;
	link->plan.tunnel_rate_count = 1;
	CLASS(.limit = 20);
	CLASS(.limit = 30);
	struct source *slow = SOURCE(0, .size = FULL, .tunnel = 1, .rate = 200 * MBIT);
	struct source *fast = SOURCE(1, .size = FULL, .rate = 400 * MBIT);

	link_run(link, 10 * MILLISECOND);
	assert_int_equal(link->held_max, 50);
	assert_int_equal(link->counters[0].queued + link->counters[1].queued, link->held);
	assert_in_range(link_flush(link), 49, 50);
	assert_int_equal(qos_next_due(link->qos), NEVER);
	assert_int_equal(slow->sent + link->counters[0].queue_full, slow->offered);
	assert_int_equal(fast->sent + link->counters[1].queue_full, fast->offered);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, link_create, link_destroy)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_voice_beside_bulk_at_1_mbit),
		TEST(test_voice_beside_bulk_at_100_mbit),
		TEST(test_voice_beside_bulk_at_10_gbit),
		TEST(test_the_earlier_priority_class_goes_first),
		TEST(test_a_cap_keeps_priority_from_starving_the_rest),
		TEST(test_calls_within_their_cap_never_wait_for_it),
		TEST(test_weights_share_bytes_whatever_the_packet_sizes),
		TEST(test_what_a_light_or_capped_class_leaves_is_shared_by_weight),
		TEST(test_a_class_saves_nothing_up_while_it_is_away),
		TEST(test_the_shaper_counts_encapsulation_and_overhead),
		TEST(test_a_late_rx_still_fills_the_link),
		TEST(test_time_that_a_replay_skips_frees_the_link),
		TEST(test_priority_and_weights_hold_inside_a_slow_tunnel),
		TEST(test_flooded_slow_tunnels_leave_room_for_the_others),
		TEST(test_priority_is_spared_when_the_workers_are_the_bottleneck),
		TEST(test_codel_holds_a_queue_whose_sender_never_slows),
		TEST(test_codel_marks_what_can_be_marked),
		TEST(test_codel_lets_a_burst_through),
		TEST(test_a_queue_is_bounded_and_a_flush_gives_all_back_in_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
