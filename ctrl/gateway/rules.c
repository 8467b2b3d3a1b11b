/* Turns a configuration into the dataplane's policy and listeners. */
#include "ctrl/gateway/private.h"

bool gateway_routes_choose(const struct gateway *gateway, const struct config_tunnel *tunnel)
{
	for (unsigned i = 0; tunnel->interface && i < gateway->port_count; i++)
		if (gateway->ports[i]->addressed)
			return true;
	return false;
}

/* One rule like the model for each selector. Returns their number, and only counts for NULL. */
static uint32_t write_rules(struct policy_rule *rules, uint32_t at, struct policy_rule model,
			    const struct selector_list *selectors)
{
	for (uint32_t i = 0; rules && i < selectors->count; i++) {
		model.selector = selectors->items[i];
		rules[at + i] = model;
	}
	return selectors->count;
}

static struct tunnel *tunnel_at(const struct gateway *gateway, const struct config *config,
				uint32_t index)
{
	return config == gateway->config ? gateway->tunnels[index]->tunnel : NULL;
}

static uint32_t list_rules(const struct gateway *gateway, const struct config *config,
			   struct policy_rule *rules)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < config->policy_count; i++) {
		const struct config_policy *policy = &config->policies[i];
		struct policy_rule model = {.line = policy->line, .action = policy->action};

		if (policy->action == POLICY_PROTECT)
			model.tunnel = tunnel_at(gateway, config, policy->tunnel);
		count += write_rules(rules, count, model, &policy->selectors);
	}
	for (uint32_t i = 0; i < config->tunnel_count; i++) {
		const struct config_tunnel *tunnel = &config->tunnels[i];
		struct policy_rule model = {.tunnel = tunnel_at(gateway, config, i),
					    .line = tunnel->line,
					    .action = POLICY_PROTECT};
		const struct selector_list own = {tunnel->selectors.items,
						  tunnel->own_selector_count};

		if (!gateway_routes_choose(gateway, tunnel))
			count += write_rules(rules, count, model, &own);
	}
	return count;
}

struct policy *rules_create_policy(const struct gateway *gateway, const struct config *config)
{
	uint32_t count = list_rules(gateway, config, NULL);
	struct policy_rule *rules = must(calloc(count + 1, sizeof(*rules)));

	list_rules(gateway, config, rules);
	struct policy *policy = must(policy_create(rules, count, config->default_action));

	free(rules);
	return policy;
}

void rules_publish_policy(struct gateway *gateway)
{
	struct policy *policy = rules_create_policy(gateway, gateway->config);

	gateway->policy = policy;
	dataplane_set_policy(gateway->dataplane, policy);
	dataplane_set_host_allow(gateway->dataplane, &gateway->config->host_allow);
}

void rules_publish_listeners(struct gateway *gateway)
{
	const struct config *config = gateway->config;
	struct endpoints *ends = must(calloc(2 * config->tunnel_count + 1, sizeof(*ends)));
	uint32_t count = 0;

	for (uint32_t i = 0; i < config->tunnel_count; i++) {
		const struct config_tunnel *tunnel = &config->tunnels[i];

		ends[count].local = tunnel->local;
		ends[count++].local_port = tunnel->udp_encap ? tunnel->local_port : 0;
		if (tunnel->ike) {
			ends[count].local = tunnel->local;
			ends[count++].local_port = NAT_T_PORT;
		}
	}
	dataplane_set_listeners(gateway->dataplane, ends, count);
	free(ends);
}
