/* More threads than cores, under ThreadSanitizer. The slots are plain memory, so that it sees any
 * hand-over that the ring fails to order. */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "ring/ordered_ring.h"
#include "tests/support/cmocka.h"

#define CONSUMERS_MAX 64

struct slot {
	uint64_t question, answer;
	unsigned visits;
};

struct run {
	struct ordered_ring ring;
	struct slot slots[ORDERED_RING_SLOTS];
	uint64_t total;
	unsigned stall_one_in; /* 0 for no stalls */
	_Atomic unsigned next_seed;
	_Atomic uint64_t overtakes;
};

static void *produce(void *argument)
{
	struct run *run = argument;

	for (uint64_t position, made = 0; made < run->total;) {
		if (!ordered_ring_reserve(&run->ring, &position)) {
			sched_yield();
			continue;
		}
		run->slots[ordered_ring_slot(position)] = (struct slot){.question = made++};
		ordered_ring_publish(&run->ring, position);
	}
	return NULL;
}

static void *consume(void *argument)
{
	struct run *run = argument;
	unsigned seed = atomic_fetch_add_explicit(&run->next_seed, 1, memory_order_relaxed);

	while (atomic_load_explicit(&run->ring.retired, memory_order_relaxed) < run->total) {
		uint64_t position;

		if (!ordered_ring_claim(&run->ring, &position)) {
			sched_yield();
			continue;
		}
		struct slot *slot = &run->slots[ordered_ring_slot(position)];

		if (run->stall_one_in && rand_r(&seed) % run->stall_one_in == 0)
			usleep(rand_r(&seed) % 300);
		slot->answer = slot->question * 3 + 1;
		slot->visits++;
		if (atomic_load_explicit(&run->ring.done[ordered_ring_slot(position + 1)].stamp,
					 memory_order_relaxed) == position + 2)
			atomic_fetch_add_explicit(&run->overtakes, 1, memory_order_relaxed);
		ordered_ring_finish(&run->ring, position);
	}
	return NULL;
}

static void retire_all(struct run *run)
{
	for (uint64_t position, expected = 0; expected < run->total;) {
		if (!ordered_ring_oldest(&run->ring, &position)) {
			sched_yield();
			continue;
		}
		const struct slot *slot = &run->slots[ordered_ring_slot(position)];

		assert_int_equal(slot->answer, expected++ * 3 + 1);
		assert_int_equal(slot->visits, 1);
		ordered_ring_retire(&run->ring, position);
	}
}

static void run_threads(struct run *run)
{
	long count = sysconf(_SC_NPROCESSORS_ONLN) + 4;
	pthread_t producer, consumers[CONSUMERS_MAX];

	count = count < CONSUMERS_MAX ? count : CONSUMERS_MAX;
	assert_int_equal(pthread_create(&producer, NULL, produce, run), 0);
	for (long i = 0; i < count; i++)
		assert_int_equal(pthread_create(&consumers[i], NULL, consume, run), 0);
	retire_all(run);
	pthread_join(producer, NULL);
	for (long i = 0; i < count; i++)
		pthread_join(consumers[i], NULL);
	assert_true(ordered_ring_is_empty(&run->ring));
}

static void every_slot_is_worked_once_and_retired_in_order(void **state)
{
	static struct run run = {.total = 50000};

	(void)state;
	run_threads(&run);
}

static void order_holds_while_stalled_workers_are_overtaken(void **state)
{
	static struct run run = {.total = 10000, .stall_one_in = 16, .next_seed = 2005};

	(void)state;
	run_threads(&run);
	assert_true(run.overtakes > 0);
}

static void one_frozen_worker_holds_back_the_rest_and_fills_the_ring(void **state)
{
	struct ordered_ring ring = {0};
	uint64_t position, frozen = 0;

	(void)state;
	while (ordered_ring_reserve(&ring, &position))
		ordered_ring_publish(&ring, position);
	assert_int_equal(ordered_ring_unclaimed(&ring), ORDERED_RING_SLOTS);
	assert_true(ordered_ring_claim(&ring, &frozen));
	while (ordered_ring_claim(&ring, &position))
		ordered_ring_finish(&ring, position);
	assert_false(ordered_ring_oldest(&ring, &position));
	assert_false(ordered_ring_reserve(&ring, &position));

	ordered_ring_finish(&ring, frozen);
	while (ordered_ring_oldest(&ring, &position))
		ordered_ring_retire(&ring, position);
	assert_int_equal(position, ORDERED_RING_SLOTS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_frozen_worker_holds_back_the_rest_and_fills_the_ring),
		cmocka_unit_test(every_slot_is_worked_once_and_retired_in_order),
		cmocka_unit_test(order_holds_while_stalled_workers_are_overtaken),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
