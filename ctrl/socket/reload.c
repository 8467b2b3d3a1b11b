/* "reload" is answered once every service has the configuration in force, and "dry_run" at once. */
#include "ctrl/report/stats.h"
#include "ctrl/report/values.h"
#include "ctrl/socket/control.h"
#include "ctrl/util/timer.h"

#define SETTLE_TIME_MAX (20 * SECOND)
#define LOOK_PERIOD (2 * MILLISECOND)

struct request {
	struct requests *requests;
	struct control_client *client;
	bool dry_run;
	json_t *answer;
	uint64_t deadline;
	STAILQ_ENTRY(request) link;
};

struct requests {
	struct gateway *gateway;
	STAILQ_HEAD(, request) settling; /* the oldest first */
	struct event *timer;
};

static void answer_oldest(struct requests *requests, bool settled, const char *fault)
{
	struct request *request = STAILQ_FIRST(&requests->settling);

	STAILQ_REMOVE_HEAD(&requests->settling, link);
	if (settled) {
		if (*fault)
			json_array_append_new(json_object_get(request->answer, "warnings"),
					      text_json(fault));
		control_answer(request->client, request->answer);
	} else {
		control_refuse(request->client, false,
			       "the gateway has taken the new configuration, but %s", fault);
		json_decref(request->answer);
	}
	free(request);
}

static void await_settling(TIMER_PARAMETERS, void *argument)
{
	struct requests *requests = argument;
	char fault[CONFIG_ERROR_MAX];
	bool settled = services_are_settled(requests->gateway, fault);

	while (!STAILQ_EMPTY(&requests->settling) &&
	       (settled || clock_now() > STAILQ_FIRST(&requests->settling)->deadline))
		answer_oldest(requests, settled, fault);
	if (!STAILQ_EMPTY(&requests->settling))
		timer_set(requests->timer, LOOK_PERIOD);
}

static void take_outcome(void *argument, enum reload_result result,
			 const struct reload_summary *summary, const char *error)
{
	struct request *request = argument;
	struct requests *requests = request->requests;

	if (result != RELOAD_DONE) {
		control_refuse(request->client, result == RELOAD_REFUSED,
			       "%s; the running configuration stays", error);
		free(request);
		return;
	}
	request->answer = json_pack("{si si si si so so so}", "version", RESULT_VERSION, "added",
				    summary->added, "removed", summary->removed, "changed",
				    summary->changed, "changes", json_deep_copy(summary->changes),
				    "tunnels", json_deep_copy(summary->names), "warnings",
				    warnings_json(requests->gateway, summary->config));
	if (request->dry_run) {
		control_answer(request->client, request->answer);
		free(request);
		return;
	}
	request->deadline = clock_now() + SETTLE_TIME_MAX;
	STAILQ_INSERT_TAIL(&requests->settling, request, link);
	timer_set(requests->timer, 0);
}

static void reload(void *state, const json_t *message, struct control_client *client)
{
	struct requests *requests = state;
	const char *command = json_string_value(json_object_get(message, "command"));
	const json_t *path = json_object_get(message, "path");

	if (path && !json_is_string(path)) {
		control_refuse(client, true, "\"path\" must be text");
		return;
	}
	struct request *request = must(malloc(sizeof(*request)));

	*request = (struct request){requests, client, !strcmp(command, "dry_run")};
	gateway_reload(requests->gateway, json_string_value(path),
		       request->dry_run ? RELOAD_DRY_RUN : RELOAD_FILE, take_outcome, request);
}

static bool start(struct gateway *gateway, void **state, __rte_unused char error[CONFIG_ERROR_MAX])
{
	struct requests *requests = *state = must(malloc(sizeof(*requests)));

	requests->gateway = gateway;
	requests->timer = must(evtimer_new(gateway->events, await_settling, requests));
	STAILQ_INIT(&requests->settling);
	return true;
}

static void stop(void *state)
{
	struct requests *requests = state;

	while (!STAILQ_EMPTY(&requests->settling))
		answer_oldest(requests, false, "it is stopping");
	event_free(requests->timer);
	free(requests);
}

static const struct control_command commands[] = {{"reload", reload}, {"dry_run", reload}, {NULL}};

const struct service reload_service = {
	.live_only = true, .start = start, .commands = commands, .stop = stop};
