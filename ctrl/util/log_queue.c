/* The queue is a pipe, which takes a line whole or not at all. One thread empties it. */
#include "ctrl/util/log_queue.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "ctrl/util/background.h"
#include "ctrl/util/log.h"

#define LOG_QUEUE_BYTES (256 << 10)
#define FLUSH_TIME_MAX_MS 1000

enum {
	READ_END,
	WRITE_END
};

static int queue[2], children[2] = {-1, STDERR_FILENO};
static _Atomic uint64_t lost;
static _Atomic int64_t queued; /* bytes */

static void lose(const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++)
		lost += text[i] == '\n';
}

static ssize_t enqueue(__attribute__((unused)) void *cookie, const char *text, size_t length)
{
	int cause = errno;
	ssize_t taken = write(queue[WRITE_END], text, length);

	taken = taken < 0 ? 0 : taken;
	queued += taken;
	lose(text + taken, length - taken);
	errno = cause;
	return length;
}

static bool deliver(const char *text, size_t length)
{
	while (length) {
		ssize_t written = write(STDERR_FILENO, text, length);

		if (written > 0) {
			text += written;
			length -= written;
		} else if (written < 0 && errno == EAGAIN) {
			poll(&(struct pollfd){STDERR_FILENO, POLLOUT}, 1, -1);
		} else {
			return false;
		}
	}
	return true;
}

static void *empty_queue(__attribute__((unused)) void *argument)
{
	char text[PIPE_BUF];
	uint64_t told = 0;

	for (ssize_t length; (length = read(queue[READ_END], text, sizeof(text))) > 0;) {
		bool delivered = deliver(text, length);
		uint64_t untold = lost - told;

		if (!delivered)
			lose(text, length);
		if (delivered && untold && queued <= length) {
			told += untold;
			log_warning("the log was blocked, and lost %" PRIu64 " lines", untold);
		}
		queued -= length;
	}
	return NULL;
}

/* A child's writes block, so this takes them at once and loses them as it would our own. */
static void *take_from_children(__attribute__((unused)) void *argument)
{
	FILE *lines = must(fdopen(children[READ_END], "r"));

	/* Unlocked, or exit() would wait for this stream for ever, from glibc 2.38 on. */
	for (char line[PIPE_BUF]; fgets_unlocked(line, sizeof(line), lines);)
		log_info("%.*s", (int)strcspn(line, "\n"), line);
	return NULL;
}

void log_queue_flush(void)
{
	for (unsigned waited = 0; queued > 0 && waited < FLUSH_TIME_MAX_MS; waited++)
		poll(NULL, 0, 1);
}

/* The last words before an abort are the ones that matter. */
static void flush_and_end(int number)
{
	log_queue_flush();
	raise(number);
}

void log_queue_start(void)
{
	if (pipe2(queue, O_CLOEXEC) || pipe2(children, O_CLOEXEC))
		must(NULL);
	fcntl(queue[WRITE_END], F_SETFL, O_NONBLOCK);
	fcntl(queue[WRITE_END], F_SETPIPE_SZ, LOG_QUEUE_BYTES);
	stderr = must(fopencookie(NULL, "w", (cookie_io_functions_t){.write = enqueue}));
	setlinebuf(stderr);
	pthread_detach(thread_start("log", empty_queue, NULL));
	pthread_detach(thread_start("log-children", take_from_children, NULL));
	sigaction(SIGABRT,
		  &(struct sigaction){.sa_handler = flush_and_end, .sa_flags = SA_RESETHAND}, NULL);
}

int log_queue_child_fd(void)
{
	return children[WRITE_END];
}

uint64_t log_lines_lost(void)
{
	return lost;
}
