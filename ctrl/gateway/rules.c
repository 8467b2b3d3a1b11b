/* Turns a configuration into the dataplane's policy and listeners. */
#include "ctrl/gateway/private.h"
#include "ctrl/util/list.h"

bool gateway_routes_choose(const struct gateway *gateway, const struct config_tunnel *tunnel)
{
	for (unsigned i = 0; tunnel->interface && i < gateway->port_count; i++)
		if (gateway->ports[i]->addressed)
			return true;
	return false;
}

typedef LIST_OF(struct policy_rule) rule_list;

/* One rule like the model for each selector. */
static void add_rules(rule_list *rules, struct policy_rule model, const struct selector *selectors,
		      uint32_t count)
{
	for (uint32_t i = 0; i < count; i++) {
		model.selector = selectors[i];
		*list_add(rules) = model;
	}
}

static struct policy *create_policy(const struct gateway *gateway, const struct config *config,
				    struct gateway_tunnel *const *tunnels)
{
	rule_list rules = {};

	for (uint32_t i = 0; i < config->policy_count; i++) {
		const struct config_policy *policy = &config->policies[i];
		struct policy_rule model = {.line = policy->line, .action = policy->action};

		if (policy->action == POLICY_PROTECT)
			model.tunnel = tunnels[policy->tunnel]->tunnel;
		add_rules(&rules, model, policy->selectors.items, policy->selectors.count);
	}
	for (uint32_t i = 0; i < config->tunnel_count; i++) {
		const struct config_tunnel *tunnel = &config->tunnels[i];
		struct policy_rule model = {.tunnel = tunnels[i]->tunnel,
					    .line = tunnel->line,
					    .action = POLICY_PROTECT};

		if (!gateway_routes_choose(gateway, tunnel))
			add_rules(&rules, model, tunnel->selectors.items,
				  tunnel->own_selector_count);
	}
	struct policy *policy =
		must(policy_create(rules.items, rules.count, config->default_action));

	free(rules.items);
	return policy;
}

static struct listeners *create_listeners(const struct config *config)
{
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
	struct listeners *listeners = must(listeners_create(ends, count));

	free(ends);
	return listeners;
}

void rules_build(const struct gateway *gateway, struct transition *transition)
{
	transition->policy = create_policy(gateway, transition->next, transition->tunnels);
	transition->listeners = create_listeners(transition->next);
}

void rules_publish(struct gateway *gateway, struct transition *transition)
{
	dataplane_set_listeners(gateway->dataplane, transition->listeners);
	dataplane_set_policy(gateway->dataplane, transition->policy);
	gateway->policy = transition->policy;
	transition->listeners = NULL;
	transition->policy = NULL;
	dataplane_set_host_allow(gateway->dataplane, &gateway->config->host_allow);
}
