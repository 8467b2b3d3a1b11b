#include "ctrl/charon/charon.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ctrl/util/timer.h"

#define CONNECT_PERIOD (5 * MILLISECOND)
#define START_TIME_MAX (30 * SECOND)
#define RESTART_DELAY (50 * MILLISECOND) /* doubled by each failure in a row */
#define RESTART_DOUBLINGS_MAX 5
#define STEADY_TIME (10 * SECOND)
#define PROBE_PERIOD (5 * SECOND)
/* Probes and not seconds, so that a machine that was suspended loses no SA. */
#define SILENT_PROBES_MAX 12
#define SHUTDOWN_TIME_MAX (3 * SECOND)
#define LAST_PACKETS_TIME (20 * MILLISECOND)

/* Returns its wait status. A process that has closed its sockets does not take long. */
static int reap(struct charon *charon)
{
	int status = 0;

	kill(charon->process.pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(charon->process.pid, &status, 0));
	event_free(charon->calls);
	event_free(charon->notices);
	close(charon->process.call_fd);
	close(charon->process.notice_fd);
	evbuffer_drain(charon->unsent, SIZE_MAX);
	vici_close(charon->vici);
	unlink(charon->vici_path);
	charon->vici = NULL;
	charon->process.pid = 0;
	charon->ready = charon->open = false;
	return status;
}

static void retry_later(struct charon *charon)
{
	if (strcmp(charon->fault, charon->logged_fault) != 0)
		log_warning("%s", charon->fault);
	memcpy(charon->logged_fault, charon->fault, CONFIG_ERROR_MAX);
	charon->callbacks->failed(charon->owner);
	timer_set(charon->timer, RESTART_DELAY << charon->failures);
	charon->failures += charon->failures < RESTART_DOUBLINGS_MAX;
}

static void handle_death(struct charon *charon)
{
	bool was_ready = charon->ready;
	int status = reap(charon);

	charon->callbacks->died(charon->owner);
	if (charon->stopping)
		return;
	if (was_ready)
		fail(charon->fault, "charon ended with %s %d, and is being restarted",
		     WIFSIGNALED(status) ? "signal" : "status",
		     WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
	else if (!*charon->fault)
		fail(charon->fault,
		     "charon did not start: it needs libstrongswan-standard-plugins, "
		     "libstrongswan-extra-plugins, and a plugin "
		     "of esplane's that was built for its version; `make` sees to both");
	if (was_ready && clock_now() - charon->started > STEADY_TIME)
		charon->failures = 0;
	retry_later(charon);
}

static void take_call(evutil_socket_t fd, __rte_unused short what, void *argument)
{
	struct charon *charon = argument;
	struct wire_reply reply = {};
	struct wire_call call = {};
	ssize_t length = recv(fd, &call, sizeof(call), MSG_DONTWAIT);

	if (length < 0 && (errno == EAGAIN || errno == EINTR))
		return;
	if (length != sizeof(call)) {
		handle_death(charon);
		return;
	}
	charon->callbacks->call(charon->owner, &call, &reply);
	/* There is room, since the plugin makes one call at a time. */
	send(fd, &reply, sizeof(reply), MSG_DONTWAIT | MSG_NOSIGNAL);
	explicit_bzero(&call, sizeof(call));
	explicit_bzero(&reply, sizeof(reply));
}

static void send_notices(evutil_socket_t fd, __rte_unused short what, void *argument)
{
	struct charon *charon = argument;
	struct wire_notice notice;

	while (evbuffer_copyout(charon->unsent, &notice, sizeof(notice)) > 0) {
		if (send(fd, &notice, sizeof(notice), MSG_DONTWAIT | MSG_NOSIGNAL) < 0 &&
		    errno == EAGAIN) {
			event_add(charon->notices, NULL);
			return;
		}
		evbuffer_drain(charon->unsent, sizeof(notice));
	}
}

void charon_notify(struct charon *charon, const struct wire_notice *notice)
{
	evbuffer_add(charon->unsent, notice, sizeof(*notice));
	event_add(charon->notices, NULL);
}

static void open_to_peers(void *context, const struct vici_answer *answer)
{
	struct charon *charon = context;

	log_info("IKE: strongSwan %s runs as process %d, with vici at %s", answer->version,
		 charon->process.pid, charon->vici_path);
	charon_notify(charon, &(struct wire_notice){WIRE_OPEN});
	charon->open = true;
	charon->callbacks->ready(charon->owner);
}

static void check_version(void *context, const struct vici_answer *answer)
{
	struct charon *charon = context;

	if (strcmp(answer->version, charon->built_for) != 0) {
		fail(charon->fault,
		     "esplane's plugin was built for strongSwan %.32s, and this is %.32s; `make` "
		     "builds it again",
		     charon->built_for, answer->version);
		kill(charon->process.pid, SIGKILL);
		return;
	}
	timer_set(charon->timer, PROBE_PERIOD);
	charon->silent_probes = 0;
	*charon->fault = *charon->logged_fault = '\0';
	charon->ready = true;
	charon->callbacks->ready(charon->owner);
	/* Its answer comes after those of the connections. */
	vici_request(charon->vici, "version", must(evbuffer_new()), open_to_peers, charon);
}

static void start(struct charon *charon)
{
	if (!charon_spawn(&charon->process, charon->vici_path, charon->fault)) {
		retry_later(charon);
		return;
	}
	charon->started = clock_now();
	charon->calls = must(event_new(charon->events, charon->process.call_fd,
				       EV_READ | EV_PERSIST, take_call, charon));
	charon->notices = must(event_new(charon->events, charon->process.notice_fd, EV_WRITE,
					 send_notices, charon));
	event_add(charon->calls, NULL);
	timer_set(charon->timer, CONNECT_PERIOD);
}

/* One that hangs would let every SA expire. Any answer counts, since a probe waits its turn. */
static void probe(struct charon *charon)
{
	uint64_t answer_count = vici_answer_count(charon->vici);

	charon->silent_probes =
		answer_count == charon->answer_count ? charon->silent_probes + 1 : 0;
	charon->answer_count = answer_count;
	if (charon->silent_probes == SILENT_PROBES_MAX) {
		log_warning("charon has stopped answering");
		handle_death(charon);
		return;
	}
	vici_request(charon->vici, "version", must(evbuffer_new()), NULL, NULL);
	timer_set(charon->timer, PROBE_PERIOD);
}

static void step(TIMER_PARAMETERS, void *argument)
{
	struct charon *charon = argument;

	if (charon->stopping)
		return;
	if (!charon->process.pid) {
		start(charon);
		return;
	}
	if (charon->ready) {
		probe(charon);
		return;
	}
	if (clock_now() - charon->started > START_TIME_MAX) {
		handle_death(charon);
		return;
	}
	if (!charon->vici && (charon->vici = vici_connect(charon->events, charon->vici_path)))
		vici_request(charon->vici, "version", must(evbuffer_new()), check_version, charon);
	timer_set(charon->timer, CONNECT_PERIOD);
}

void charon_init(struct charon *charon, const char *control_socket)
{
	if (asprintf(&charon->vici_path, "%s.vici", control_socket) < 0)
		charon->vici_path = NULL;
	must(charon->vici_path);
	charon->unsent = must(evbuffer_new());
	charon->timer = must(evtimer_new(charon->events, step, charon));
}

void charon_start(struct charon *charon)
{
	if (!charon->process.pid && !charon->stopping)
		start(charon);
}

/* The timer wakes the loop once the time is up. */
static void run_events(struct charon *charon, uint64_t time, bool until_death)
{
	uint64_t deadline = clock_now() + time;

	while (clock_now() < deadline && (charon->process.pid || !until_death)) {
		timer_set(charon->timer, CONNECT_PERIOD);
		event_base_loop(charon->events, EVLOOP_ONCE);
	}
}

void charon_shutdown(struct charon *charon)
{
	charon->stopping = true;
	if (!charon->ready)
		return;
	charon->ready = charon->open = false;
	kill(charon->process.pid, SIGTERM);
	run_events(charon, SHUTDOWN_TIME_MAX, true);
	run_events(charon, LAST_PACKETS_TIME, false);
}

void charon_destroy(struct charon *charon)
{
	if (charon->process.pid)
		reap(charon);
	event_free(charon->timer);
	evbuffer_free(charon->unsent);
	free(charon->vici_path);
}
