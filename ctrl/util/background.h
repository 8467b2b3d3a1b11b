/* Slow work, on a thread of its own, so that the control thread never waits for it. */
#pragma once

#include <event2/event.h>
#include <pthread.h>

struct background;

/*
 * Calls work on a new thread, and then done, which may be NULL, from the event loop. The handle is
 * good until then. Whatever work reads must stay as it is meanwhile.
 */
struct background *background_start(struct event_base *events, void (*work)(void *),
				    void (*done)(void *), void *argument);
/* Waits for the work, and calls done now. */
void background_finish(struct background *task);

/* A thread that takes no signals. Aborts if Linux has none to give, as must() does. */
pthread_t thread_start(const char *name, void *(*run)(void *), void *argument);
