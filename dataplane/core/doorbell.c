#include "dataplane/core/doorbell.h"

#include <linux/futex.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "dataplane/core/clock.h"

bool doorbell_watch(struct doorbell *bell, int fd)
{
	if (!bell->watched_count)
		bell->watched[bell->watched_count++] =
			(struct pollfd){eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), POLLIN};
	if (bell->watched_count == sizeof(bell->watched) / sizeof(*bell->watched))
		return false;
	bell->watched[bell->watched_count++] = (struct pollfd){fd, POLLIN};
	return bell->watched->fd >= 0;
}

void doorbell_close(struct doorbell *bell)
{
	if (bell->watched_count)
		close(bell->watched->fd);
}

uint32_t doorbell_arm(struct doorbell *bell)
{
	uint32_t ticket = atomic_load(&bell->rings);

	atomic_fetch_add(&bell->sleepers, 1);
	return ticket;
}

void doorbell_wait(struct doorbell *bell, uint32_t ticket, uint64_t nanoseconds)
{
	struct timespec timeout = {nanoseconds / SECOND, nanoseconds % SECOND};

	if (nanoseconds && !bell->watched_count)
		syscall(SYS_futex, &bell->rings, FUTEX_WAIT_PRIVATE, ticket, &timeout);
	else if (nanoseconds && ppoll(bell->watched, bell->watched_count, &timeout, NULL) > 0 &&
		 bell->watched->revents)
		eventfd_read(bell->watched->fd, &(eventfd_t){0});
	atomic_fetch_sub(&bell->sleepers, 1);
}

void doorbell_ring(struct doorbell *bell, int sleepers)
{
	/* A read-modify-write, as the fence. */
	if (!atomic_fetch_add(&bell->sleepers, 0))
		return;
	atomic_fetch_add(&bell->rings, 1);
	if (bell->watched_count)
		eventfd_write(bell->watched->fd, 1);
	else
		syscall(SYS_futex, &bell->rings, FUTEX_WAKE_PRIVATE, sleepers);
}
