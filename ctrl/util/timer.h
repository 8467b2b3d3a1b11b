/* libevent's timers, in the dataplane's nanoseconds. */
#pragma once

#include <event2/event.h>
#include <rte_common.h>

#include "ctrl/util/log.h"
#include "dataplane/core/clock.h"

static inline void timer_set(struct event *timer, uint64_t delay)
{
	struct timeval span = {delay / SECOND, delay % SECOND / MICROSECOND};

	event_add(timer, &span);
}

/* Runs until event_free(). timer_set() gives it a new period. */
static inline struct event *timer_every(struct event_base *events, uint64_t period,
					event_callback_fn callback, void *argument)
{
	struct event *timer = must(event_new(events, -1, EV_PERSIST, callback, argument));

	timer_set(timer, period);
	return timer;
}

/* For a callback's first two parameters, which a timer does not use. */
#define TIMER_PARAMETERS __rte_unused evutil_socket_t unused_fd, __rte_unused short unused_what
