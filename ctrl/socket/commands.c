/* The control socket's own commands. docs/operating.md describes them. */
#include "ctrl/report/describe.h"
#include "ctrl/report/stats.h"
#include "ctrl/socket/control.h"
#include "ctrl/util/timer.h"

#define SETTLE_TIME_MAX (5 * SECOND)

struct commands {
	struct gateway *gateway;
	/* A reload that has been made, and is answered once its SAs are all in place. */
	struct control_client *reloader;
	struct reload_summary summary;
	uint64_t reloaded;
	struct event *settle_timer;
};

static void answer_stats(void *state, __rte_unused const json_t *request,
			 struct control_client *client)
{
	control_answer(client, stats_json(((struct commands *)state)->gateway));
}

typedef json_t *describe_item(const struct gateway *gateway, uint32_t index);

/* Answers with the part of a list that "offset" and "limit" ask for. */
static void answer_list(const struct gateway *gateway, const json_t *request,
			struct control_client *client, const char *key, uint32_t total,
			describe_item *describe)
{
	uint32_t offset = 0, limit = total;

	if (!control_read_count(client, request, "offset", UINT32_MAX, &offset) ||
	    !control_read_count(client, request, "limit", UINT32_MAX, &limit))
		return;
	json_t *list = json_array();

	for (uint32_t i = offset; i < total && i - offset < limit; i++)
		json_array_append_new(list, describe(gateway, i));
	control_answer(client, json_pack("{si si so}", "version", RESULT_VERSION, "total", total,
					 key, list));
}

static json_t *describe_tunnel_at(const struct gateway *gateway, uint32_t index)
{
	return describe_tunnel(gateway, gateway->tunnels[index]);
}

static void answer_tunnels(void *state, const json_t *request, struct control_client *client)
{
	const struct gateway *gateway = ((struct commands *)state)->gateway;
	const json_t *name = json_object_get(request, "name");

	if (!name) {
		answer_list(gateway, request, client, "tunnels", gateway->config->tunnel_count,
			    describe_tunnel_at);
		return;
	}
	const char *text = json_is_string(name) ? json_string_value(name) : "";
	const struct gateway_tunnel *tunnel = gateway_find_tunnel(gateway, text);

	if (tunnel)
		control_answer(client, json_pack("{si si s[o]}", "version", RESULT_VERSION, "total",
						 1, "tunnels", describe_tunnel(gateway, tunnel)));
	else
		control_refuse(client, true, "the gateway has no tunnel \"%.64s\"", text);
}

static void answer_policies(void *state, const json_t *request, struct control_client *client)
{
	const struct gateway *gateway = ((struct commands *)state)->gateway;

	answer_list(gateway, request, client, "policies", gateway->policy->count + 1,
		    describe_rule);
}

static void answer_ports(void *state, const json_t *request, struct control_client *client)
{
	const struct gateway *gateway = ((struct commands *)state)->gateway;

	answer_list(gateway, request, client, "ports", gateway->port_count, describe_port);
}

static void finish_reload(struct commands *commands)
{
	const struct reload_summary *summary = &commands->summary;

	if (!commands->reloader)
		return;
	control_answer(commands->reloader,
		       json_pack("{si si si si so}", "version", RESULT_VERSION, "added",
				 summary->added, "removed", summary->removed, "changed",
				 summary->changed, "warnings", warnings_json(commands->gateway)));
	commands->reloader = NULL;
}

static void await_settling(TIMER_PARAMETERS, void *argument)
{
	struct commands *commands = argument;

	if (services_are_settled(commands->gateway) ||
	    clock_now() - commands->reloaded > SETTLE_TIME_MAX)
		finish_reload(commands);
	else
		timer_set(commands->settle_timer, MILLISECOND);
}

static void answer_reload(void *state, const json_t *request, struct control_client *client)
{
	struct commands *commands = state;
	const json_t *path = json_object_get(request, "path");
	char error[CONFIG_ERROR_MAX];

	if (path && !json_is_string(path)) {
		control_refuse(client, true, "\"path\" must be text");
		return;
	}
	finish_reload(commands);
	enum reload_result result = gateway_reload(
		commands->gateway, path ? json_string_value(path) : commands->gateway->config->path,
		&commands->summary, error);

	if (result != RELOAD_DONE) {
		control_refuse(client, result == RELOAD_REFUSED,
			       "%s; the running configuration stays", error);
		return;
	}
	commands->reloader = client;
	commands->reloaded = clock_now();
	timer_set(commands->settle_timer, 0);
}

static bool start(struct gateway *gateway, void **state, __rte_unused char error[CONFIG_ERROR_MAX])
{
	struct commands *commands = *state = must(calloc(1, sizeof(*commands)));

	commands->gateway = gateway;
	commands->settle_timer = must(evtimer_new(gateway->events, await_settling, commands));
	return true;
}

static void stop(void *state)
{
	struct commands *commands = state;

	finish_reload(commands);
	event_free(commands->settle_timer);
	free(commands);
}

static const struct control_command table[] = {
	{"stats", answer_stats}, {"tunnels", answer_tunnels}, {"policies", answer_policies},
	{"ports", answer_ports}, {"reload", answer_reload},   {NULL},
};

const struct service commands_service = {
	.live_only = true, .start = start, .commands = table, .stop = stop};
