#include "ctrl/ike/commands.h"

#include "ctrl/gateway/suspended.h"
#include "ctrl/ike/child_sas.h"
#include "ctrl/ike/connections.h"
#include "ctrl/ike/initiate.h"
#include "ctrl/ike/waiters.h"
#include "ctrl/report/describe.h"
#include "ctrl/report/stats.h"

/* NULL once the request has been refused. */
static struct ike_tunnel *named_tunnel(const struct ike *ike, const json_t *request,
				       struct control_client *client)
{
	const char *name = json_string_value(json_object_get(request, "name")) ?: "";
	const struct gateway_tunnel *base = gateway_find_tunnel(ike->gateway, name);
	char fault[CONFIG_ERROR_MAX];

	if (!base)
		control_refuse(client, true, "the gateway has no tunnel \"%.64s\"", name);
	else if (!base->ike && describe_path_fault(ike->gateway, base, fault))
		control_refuse(client, true, "tunnel \"%s\" has manual keys, and %s", name, fault);
	else if (!base->ike)
		control_refuse(client, true, "tunnel \"%s\" has manual keys, and no ike: section",
			       name);
	return base ? base->ike : NULL;
}

static void bring_up(void *state, const json_t *request, struct control_client *client)
{
	struct ike *ike = state;
	struct ike_tunnel *tunnel = named_tunnel(ike, request, client);

	if (!tunnel)
		return;
	if (tunnel->admin_down) {
		tunnel->admin_down = false;
		suspended_set(ike->suspended, tunnel->base->config->name, false, NULL, NULL);
		tunnel->connection->stale = true;
		connections_load(ike);
	}
	if (*ike->charon.fault || tunnel->connection->refused) {
		answer_tunnel_fault(tunnel, client,
				    tunnel_reason(tunnel) ?: "strongSwan refused the settings");
	} else if (!can_initiate(tunnel->base->config) && tunnel_path_reason(tunnel)) {
		answer_tunnel_fault(tunnel, client, tunnel_reason(tunnel));
	} else if (!can_initiate(tunnel->base->config)) {
		answer_tunnel_state(tunnel, client);
	} else {
		tunnel_call_now(tunnel);
		waiters_add(tunnel, client, false);
	}
}

struct down_request {
	struct control_client *client;
	json_t *answer;
};

static void answer_down(void *argument, const char *error)
{
	struct down_request *request = argument;

	if (error)
		control_refuse(request->client, false,
			       "the tunnel is down, but only until a restart: %s", error);
	else
		control_answer(request->client, json_incref(request->answer));
	json_decref(request->answer);
	free(request);
}

static void take_down(void *state, const json_t *request, struct control_client *client)
{
	struct ike_tunnel *tunnel = named_tunnel(state, request, client);

	if (!tunnel)
		return;
	tunnel->admin_down = true;
	waiters_refuse(tunnel, tunnel_reason(tunnel));
	free(tunnel->reason);
	tunnel->reason = NULL;
	tunnel_terminate(tunnel);
	connections_load(state);
	struct down_request *waiting = must(malloc(sizeof(*waiting)));
	const char *name = tunnel->base->config->name;

	*waiting = (struct down_request){client, json_pack("{si ss sb}", "version", RESULT_VERSION,
							   "name", name, "up", false)};
	suspended_set(tunnel->ike->suspended, name, true, answer_down, waiting);
}

static void rekey(void *state, const json_t *request, struct control_client *client)
{
	struct ike_tunnel *tunnel = named_tunnel(state, request, client);

	if (!tunnel)
		return;
	if (!gateway_tunnel_is_up(tunnel->base)) {
		answer_tunnel_fault(tunnel, client, "it is down, so it has no keys to replace");
		return;
	}
	FOR_EACH_CHILD(child, tunnel)
		child->rekey_asked = child->sending;
	child_sa_rekey_all(tunnel);
	waiters_add(tunnel, client, true);
}

const struct control_command ike_commands[] = {
	{"up", bring_up},
	{"down", take_down},
	{"rekey", rekey},
	{},
};
