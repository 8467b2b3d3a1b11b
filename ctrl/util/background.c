#include "ctrl/util/background.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "ctrl/util/log.h"

struct background {
	void (*work)(void *), (*done)(void *);
	void *argument;
	pthread_t thread;
	int ended; /* an eventfd */
	struct event *event;
};

pthread_t thread_start(const char *name, void *(*run)(void *), void *argument)
{
	pthread_attr_t attributes;
	pthread_t thread;
	sigset_t all;

	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setsigmask_np(&attributes, &all);
	int fault = pthread_create(&thread, &attributes, run, argument);

	pthread_attr_destroy(&attributes);
	if (fault) {
		log_info("cannot start a thread: %s", strerror(fault));
		abort();
	}
	pthread_setname_np(thread, name);
	return thread;
}

static void *run(void *argument)
{
	const struct background *task = argument;

	task->work(task->argument);
	eventfd_write(task->ended, 1);
	return NULL;
}

void background_finish(struct background *task)
{
	if (task->ended >= 0) {
		pthread_join(task->thread, NULL);
		event_del(task->event);
		close(task->ended);
	}
	event_free(task->event);
	if (task->done)
		task->done(task->argument);
	free(task);
}

static void take_result(__attribute__((unused)) evutil_socket_t fd,
			__attribute__((unused)) short what, void *task)
{
	background_finish(task);
}

struct background *background_start(struct event_base *events, void (*work)(void *),
				    void (*done)(void *), void *argument)
{
	struct background *task = must(malloc(sizeof(*task)));

	*task = (struct background){work, done, argument, .ended = eventfd(0, EFD_CLOEXEC)};
	task->event = must(event_new(events, task->ended, EV_READ, take_result, task));
	if (task->ended < 0) { /* out of descriptors: a stall is better than an end */
		work(argument);
		event_active(task->event, EV_READ, 0);
		return task;
	}
	event_add(task->event, NULL);
	task->thread = thread_start("background", run, task);
	return task;
}
