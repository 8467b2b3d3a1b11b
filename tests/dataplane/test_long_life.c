/* What only weeks of running, or a machine's sleep, would show. */
#include <time.h>

#include "dataplane/core/clock.h"
#include "dataplane/tx/meter.h"
#include "tests/support/cmocka.h"

static uint64_t linux_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

/* A step of the offset is the same to clock_now() as a step of the counter. */
static void steps_of_the_counter_are_not_time(__attribute__((unused)) void **state)
{
	const int64_t steps[] = {-50 * MICROSECOND, -30 * MILLISECOND, -20 * SECOND, 3600 * SECOND};

	clock_init();
	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++) {
		uint64_t began = linux_time(), before = clock_now();

		clock_offset += steps[i];
		assert_true(clock_now() >= before);
		nanosleep(&(struct timespec){.tv_nsec = 10 * MILLISECOND}, NULL);
		uint64_t passed = clock_now() - before;

		assert_in_range(passed, 8 * MILLISECOND, linux_time() - began + 2 * MILLISECOND);
	}
}

static void the_mean_delay_outlasts_64_bits(__attribute__((unused)) void **state)
{
	static struct meter meter;
	static struct traffic_stats stats;
	const struct sample sample = {.clear_length = 100};
	const uint64_t delay = HISTOGRAM_VALUE_MAX;

	for (uint64_t i = 0; i < UINT64_MAX / delay * 5 / 2; i++)
		meter_record(&meter, &sample, 1, delay);
	meter_read(&meter, &stats);
	assert_in_range((uint64_t)size_delay_mean(&stats.by_size[size_bin(100)]), delay - 1,
			delay + 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(steps_of_the_counter_are_not_time),
		cmocka_unit_test(the_mean_delay_outlasts_64_bits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
