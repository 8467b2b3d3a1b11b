/* The control socket's own commands. docs/operating.md describes them. */
#include "ctrl/report/describe.h"
#include "ctrl/report/stats.h"
#include "ctrl/socket/control.h"

static void answer_stats(void *gateway, __rte_unused const json_t *request,
			 struct control_client *client)
{
	control_answer(client, stats_json(gateway));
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
	const struct gateway *gateway = state;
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
	const struct gateway *gateway = state;

	answer_list(gateway, request, client, "policies", gateway->policy->count + 1,
		    describe_rule);
}

static void answer_ports(void *state, const json_t *request, struct control_client *client)
{
	const struct gateway *gateway = state;

	answer_list(gateway, request, client, "ports", gateway->port_count, describe_port);
}

static const struct control_command table[] = {
	{"stats", answer_stats},
	{"tunnels", answer_tunnels},
	{"policies", answer_policies},
	{"ports", answer_ports},
	{NULL},
};

const struct service commands_service = {.live_only = true, .commands = table};
