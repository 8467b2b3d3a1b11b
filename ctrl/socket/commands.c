/* The control socket's own commands. docs/operating.md describes them. */
#include "ctrl/report/describe.h"
#include "ctrl/report/stats.h"
#include "ctrl/report/values.h"
#include "ctrl/socket/control.h"

static void answer_stats(void *gateway, __rte_unused const json_t *request,
			 struct control_client *client)
{
	control_answer(client, stats_json(gateway));
}

/* The part of a list that "offset" and "limit" ask for. */
struct cursor {
	const struct gateway *gateway;
	uint32_t generation, next, end;
	const char *list;      /* of the configuration */
	uint32_t tunnel_ids[]; /* which outlast a reload, as indexes do not */
};

static bool read_range(const struct gateway *gateway, const json_t *request,
		       struct control_client *client, uint32_t total, struct cursor *cursor)
{
	uint32_t offset = 0, limit = total;

	if (!control_read_count(client, request, "offset", UINT32_MAX, &offset) ||
	    !control_read_count(client, request, "limit", UINT32_MAX, &limit))
		return false;
	offset = RTE_MIN(offset, total);
	*cursor = (struct cursor){gateway, gateway->generation, offset,
				  offset + RTE_MIN(limit, total - offset)};
	return true;
}

static json_t *head_json(uint32_t total)
{
	return json_pack("{si si}", "version", RESULT_VERSION, "total", total);
}

static json_t *next_tunnel(void *argument, __rte_unused const char **fault)
{
	struct cursor *cursor = argument;
	const struct gateway_tunnel *tunnel = NULL;

	while (!tunnel && cursor->next < cursor->end)
		tunnel = gateway_tunnel_by_id(cursor->gateway, cursor->tunnel_ids[cursor->next++]);
	return tunnel ? describe_tunnel(cursor->gateway, tunnel) : NULL;
}

static void list_tunnels(const struct gateway *gateway, const json_t *request,
			 struct control_client *client)
{
	uint32_t total = gateway->config->tunnel_count;
	struct cursor range;

	if (!read_range(gateway, request, client, total, &range))
		return;
	size_t size = sizeof(range) + (range.end - range.next) * sizeof(*range.tunnel_ids);
	struct cursor *cursor = must(malloc(size));

	*cursor = (struct cursor){gateway};
	for (uint32_t i = range.next; i < range.end; i++)
		cursor->tunnel_ids[cursor->end++] = gateway->tunnels[i]->tunnel->id;
	control_answer_list(client, head_json(total), "tunnels", next_tunnel, cursor, size);
	free(cursor);
}

static void answer_tunnels(void *state, const json_t *request, struct control_client *client)
{
	const struct gateway *gateway = state;
	const json_t *name = json_object_get(request, "name");

	if (!name) {
		list_tunnels(gateway, request, client);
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

static bool has_more(const struct cursor *cursor, const char **fault)
{
	if (cursor->next < cursor->end && cursor->generation != cursor->gateway->generation)
		*fault = "a reload replaced the policy while it was being listed; ask again";
	return cursor->next < cursor->end && cursor->generation == cursor->gateway->generation;
}

static json_t *next_rule(void *argument, const char **fault)
{
	struct cursor *cursor = argument;

	return has_more(cursor, fault) ? describe_rule(cursor->gateway, cursor->next++) : NULL;
}

static void answer_policies(void *state, const json_t *request, struct control_client *client)
{
	const struct gateway *gateway = state;
	uint32_t total = gateway->policy->count + 1;
	struct cursor cursor;

	if (read_range(gateway, request, client, total, &cursor))
		control_answer_list(client, head_json(total), "policies", next_rule, &cursor,
				    sizeof(cursor));
}

static json_t *next_item(void *argument, const char **fault)
{
	struct cursor *cursor = argument;

	return has_more(cursor, fault)
		       ? config_item_to_json(cursor->gateway->config, cursor->list, cursor->next++)
		       : NULL;
}

/* Its two long lists are asked for apart, and "generation" tells whether the parts belong together.
 */
static void answer_config(void *state, const json_t *request, struct control_client *client)
{
	const struct gateway *gateway = state;
	const struct config *config = gateway->config;
	const char *list = json_string_value(json_object_get(request, "list")) ?: "";
	struct cursor cursor = {gateway, gateway->generation};
	json_t *head = json_pack("{si si so}", "version", RESULT_VERSION, "generation",
				 gateway->generation, "path", text_json(config->path));

	if (!strcmp(list, "tunnels")) {
		cursor.list = "tunnels";
		cursor.end = config->tunnel_count;
	} else if (!strcmp(list, "policies")) {
		cursor.list = "policies";
		cursor.end = config->policy_count;
	} else {
		json_object_set_new(head, "config", config_settings_to_json(config));
		control_answer(client, head);
		return;
	}
	control_answer_list(client, head, cursor.list, next_item, &cursor, sizeof(cursor));
}

static json_t *next_port(void *argument, __rte_unused const char **fault)
{
	struct cursor *cursor = argument;

	return cursor->next < cursor->end ? describe_port(cursor->gateway, cursor->next++) : NULL;
}

static void answer_ports(void *state, const json_t *request, struct control_client *client)
{
	const struct gateway *gateway = state;
	struct cursor cursor;

	if (read_range(gateway, request, client, gateway->port_count, &cursor))
		control_answer_list(client, head_json(gateway->port_count), "ports", next_port,
				    &cursor, sizeof(cursor));
}

static const struct control_command table[] = {
	{"stats", answer_stats}, {"tunnels", answer_tunnels}, {"policies", answer_policies},
	{"ports", answer_ports}, {"config", answer_config},   {NULL},
};

const struct service commands_service = {.live_only = true, .commands = table};
