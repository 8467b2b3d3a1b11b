#include "dataplane/core/doorbell.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "dataplane/core/clock.h"

uint32_t doorbell_arm(struct doorbell *bell)
{
	uint32_t ticket = atomic_load(&bell->rings);

	atomic_fetch_add(&bell->sleepers, 1);
	return ticket;
}

void doorbell_wait(struct doorbell *bell, uint32_t ticket, uint64_t nanoseconds)
{
	struct timespec timeout = {nanoseconds / SECOND, nanoseconds % SECOND};

	if (nanoseconds)
		syscall(SYS_futex, &bell->rings, FUTEX_WAIT_PRIVATE, ticket, &timeout);
	atomic_fetch_sub(&bell->sleepers, 1);
}

void doorbell_ring(struct doorbell *bell, int sleepers)
{
	/* A read-modify-write, as the fence. */
	if (!atomic_fetch_add(&bell->sleepers, 0))
		return;
	atomic_fetch_add(&bell->rings, 1);
	syscall(SYS_futex, &bell->rings, FUTEX_WAKE_PRIVATE, sleepers);
}
