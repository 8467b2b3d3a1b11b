/*
 * Lets an idle thread sleep until there is work. The sleeper arms the bell, looks for work once
 * more, and waits. The other side makes the work visible, then rings. Each side has a full fence
 * between its write and its read, so at least one of them sees the other.
 */
#pragma once

#include <poll.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "ipsec/shared.h"

struct doorbell {
	_Atomic uint32_t rings CACHE_ALIGNED;
	_Atomic uint32_t sleepers;
	unsigned watched_count;
	struct pollfd watched[3]; /* the first is an eventfd, which rings in the futex's place */
};

/* Before any thread sleeps: the bell's one sleeper also wakes while this is readable. */
bool doorbell_watch(struct doorbell *bell, int fd);
void doorbell_close(struct doorbell *bell);
/* Returns the ticket for doorbell_wait(), which must follow. */
uint32_t doorbell_arm(struct doorbell *bell);
/* Returns at once for 0 nanoseconds. */
void doorbell_wait(struct doorbell *bell, uint32_t ticket, uint64_t nanoseconds);
void doorbell_ring(struct doorbell *bell, int sleepers);
