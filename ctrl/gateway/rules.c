/* Turns a configuration into the dataplane's policy and listeners. */
#include "ctrl/gateway/private.h"
#include "ctrl/util/list.h"
#include "ctrl/util/prefixes.h"

bool gateway_routes_choose(const struct gateway *gateway, const struct config_tunnel *tunnel)
{
	for (unsigned i = 0; tunnel->interface && i < gateway->port_count; i++)
		if (gateway->ports[i]->addressed || gateway->ports[i]->of_linux)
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

static int longest_remote_first(const void *left, const void *right)
{
	const struct policy_rule *a = left, *b = right;

	return ORDER(b->selector.remote_length, a->selector.remote_length)
		       ?: ORDER(a->line, b->line);
}

/*
 * A tunnel's own rules. Those of a routed one only keep the networks that it names out of the clear
 * and from other peers, so "everything" makes none. Returns whether it has such a selector.
 */
static bool add_tunnel_rules(rule_list *rules, struct policy_rule model,
			     const struct config_tunnel *tunnel)
{
	bool takes_anything = false;

	for (uint32_t i = 0; i < tunnel->own_selector_count; i++) {
		model.selector = tunnel->selectors.items[i];
		model.breaks_out = tunnel->names_local_ts && selector_breaks_out(&model.selector);
		if (model.action == POLICY_ROUTED && !model.selector.remote_length)
			takes_anything = true;
		else
			*list_add(rules) = model;
	}
	return takes_anything;
}

static struct ip_prefix remote_of(const struct policy_rule *rule)
{
	return (struct ip_prefix){{rule->selector.remote, rule->selector.version},
				  rule->selector.remote_length};
}

static int by_remote(const void *a, const void *b)
{
	struct ip_prefix left = remote_of(a), right = remote_of(b);

	return prefix_order(&left, &right);
}

/* Whether two tunnels may claim one remote address. It sorts the rules. */
static bool has_rivals(rule_list *rules, bool one_takes_anything)
{
	const struct policy_rule *widest = NULL;

	list_sort(rules, by_remote);
	for (const struct policy_rule *rule = rules->items; rule < rules->items + rules->count;
	     rule++) {
		if (!rule->tunnel)
			continue;
		struct ip_prefix remote = remote_of(rule), around = remote_of(widest ?: rule);

		if (!widest || !prefix_holds(&around, &remote.address))
			widest = rule;
		if (one_takes_anything || widest->tunnel != rule->tunnel)
			return true;
	}
	return false;
}

static struct policy *create_policy(const struct gateway *gateway, const struct config *config,
				    struct gateway_tunnel *const *tunnels)
{
	rule_list rules = {}, routed = {};
	bool one_takes_anything = false;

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
					    .action = gateway_routes_choose(gateway, tunnel)
							      ? POLICY_ROUTED
							      : POLICY_PROTECT};

		/* A replay has no routes, so there the selectors choose, as late as routes would.
		 */
		bool last = model.action == POLICY_ROUTED ||
			    (tunnel->interface && !gateway->live && config_has_routes(config));

		one_takes_anything |= add_tunnel_rules(last ? &routed : &rules, model, tunnel);
	}
	list_sort(&routed, longest_remote_first);
	for (uint32_t i = 0; i < routed.count; i++)
		*list_add(&rules) = routed.items[i];
	struct policy *policy =
		must(policy_create(rules.items, rules.count, config->default_action));

	policy->has_rivals = has_rivals(&rules, one_takes_anything);
	free(routed.items);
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
