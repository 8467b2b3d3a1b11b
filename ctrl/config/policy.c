/* The policies:, default: and host: sections. */
#include "ctrl/config/sections.h"

static const char *const actions[] = {[POLICY_DISCARD] = "discard",
				      [POLICY_BYPASS] = "bypass",
				      [POLICY_PROTECT] = "protect",
				      NULL};

static void read_policy_tunnel(struct reader *reader, const struct node *node, void *field)
{
	struct config_policy *policy = reader->target;

	if (policy->action != POLICY_PROTECT)
		reader_fail(reader, node->line, "tunnel goes only with action: protect");
	policy->tunnel = find_tunnel(reader, node) - reader->config->tunnels;
	*(const char **)field = reader->config->tunnels[policy->tunnel].name;
}

static const struct key policy_keys[] = {
	{"action", "What happens to a matching packet, in either direction.",
	 KEY_CHOICE(struct config_policy, action, actions), .required = true},
	{"tunnel", "The name of the tunnel that protects it.",
	 KEY_TEXT(struct config_policy, tunnel_name, read_policy_tunnel)},
	MATCH_KEYS(offsetof(struct config_policy, match)),
	{},
};
const struct section policy_section = {"policy", policy_keys};

void read_policies(struct reader *reader, const struct node *node, void *field)
{
	struct config *config = field;

	config->policy_count = node_count(reader, node, CONFIG_POLICIES_MAX);
	config->policies = reader_keep(reader, config->policy_count, sizeof(*config->policies));
	reader->subject = "policy";
	for (uint32_t i = 0; i < config->policy_count; i++) {
		const struct node *item = node_item(node, i);
		struct config_policy *policy = &config->policies[i];

		policy->line = item->line;
		read_section(reader, item, &policy_section, policy);
		if (policy->action == POLICY_PROTECT && !node_find(item, "tunnel"))
			reader_fail(reader, item->line,
				    "action: protect needs the name of a tunnel");
		policy->selectors = match_expand(reader, item->line, &policy->match);
	}
	reader->subject = NULL;
}

const char *config_action_name(enum policy_action action)
{
	return action == POLICY_HOST ? "host" : action == POLICY_ROUTED ? "route" : actions[action];
}

void read_default_action(struct reader *reader, const struct node *node, void *field)
{
	const char *text = node_text(reader, node);

	for (enum policy_action action = 0; action <= POLICY_HOST; action++)
		if (action != POLICY_PROTECT && !strcasecmp(text, config_action_name(action))) {
			*(enum policy_action *)field = action;
			return;
		}
	reader_expected(reader, node, "discard, bypass or host");
}

json_t *write_default_action(const struct value *value)
{
	return json_string(config_action_name(value->config->default_action));
}

static void append_selectors(struct selector_list *list, struct selector_list more)
{
	for (uint32_t i = 0; i < more.count; i++)
		list->items[list->count++] = more.items[i];
}

void join_policies_to_tunnels(struct reader *reader)
{
	struct config *config = reader->config;
	const struct config_policy *policies = config->policies;
	uint32_t *added = reader_scratch(reader, config->tunnel_count, sizeof(*added));

	for (uint32_t i = 0; i < config->policy_count; i++)
		if (policies[i].action == POLICY_PROTECT)
			added[policies[i].tunnel] += policies[i].selectors.count;
	for (uint32_t i = 0; i < config->tunnel_count; i++) {
		struct config_tunnel *tunnel = &config->tunnels[i];
		struct selector_list own = tunnel->selectors;

		if (!own.count && !added[i])
			reader_fail(reader, tunnel->line,
				    "%s: nothing leads into it; give it local_ts and remote_ts, an "
				    "interface, or a protect policy",
				    reader_title(reader, "tunnel", tunnel->name));
		if (!added[i])
			continue;
		tunnel->selectors = (struct selector_list){
			reader_keep(reader, own.count + added[i], sizeof(*own.items))};
		append_selectors(&tunnel->selectors, own);
	}
	for (uint32_t i = 0; i < config->policy_count; i++)
		if (policies[i].action == POLICY_PROTECT)
			append_selectors(&config->tunnels[policies[i].tunnel].selectors,
					 policies[i].selectors);
}

static const struct key allow_keys[] = {MATCH_KEYS(0), {}};
static const struct section allow_section = {"allow", allow_keys};

static void read_allow(struct reader *reader, const struct node *node, void *field)
{
	struct config *config = field;
	uint32_t count = node_count(reader, node, CONFIG_POLICIES_MAX), total = 0;
	struct selector_list *lists = reader_scratch(reader, count, sizeof(*lists));

	config->host_rules = reader_keep(reader, count, sizeof(*config->host_rules));
	config->host_rule_count = count;
	for (uint32_t i = 0; i < count; i++) {
		const struct node *item = node_item(node, i);

		if (item->kind == NODE_EMPTY)
			reader_fail(reader, item->line,
				    "an empty rule; to allow everything, write {}");
		read_section(reader, item, &allow_section, &config->host_rules[i]);
		lists[i] = match_expand(reader, item->line, &config->host_rules[i]);
		total += lists[i].count;
	}
	config->host_allow.items = reader_keep(reader, total, sizeof(struct selector));
	for (uint32_t i = 0; i < count; i++)
		append_selectors(&config->host_allow, lists[i]);
}

static const struct key host_keys[] = {
	{"allow", "What the WAN may send to the gateway itself.",
	 KEY_LIST(struct config, host_rules, host_rule_count, read_allow, &allow_section)},
	{},
};
const struct section host_section = {"host", host_keys};
