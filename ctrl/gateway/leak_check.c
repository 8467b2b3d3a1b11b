/*
 * One policy replaces another in a single step, but a new interface has no routes until someone
 * adds them after the reload. Traffic that is handed over to it would meet the default meanwhile.
 * Nobody can tell which traffic that will be, so a reload that makes an interface must either
 * take protection from nothing, or let nothing out in clear.
 */
#include "ctrl/gateway/private.h"

static bool passes_cleartext(const struct config *config)
{
	for (uint32_t i = 0; i < config->policy_count; i++)
		if (config->policies[i].action == POLICY_BYPASS)
			return true;
	return config->default_action != POLICY_DISCARD || config->host_allow.count;
}

/* The index of the first rule that matches all that the selector does, or of the default. */
static uint32_t first_cover(const struct classifier *rules, const struct selector *selector)
{
	const struct flow corner = {
		.local = selector->local,
		.remote = selector->remote,
		.local_port = selector->local_ports.first,
		.remote_port = selector->remote_ports.first,
		.version = selector->version,
		.protocol = selector->protocol,
		.ports = selector_is_icmp(selector) ? FLOW_PORTS_ICMP : FLOW_PORTS_KNOWN,
	};
	uint32_t index = classifier_find_from(rules, corner, 0);

	while (index < rules->count &&
	       !selector_covers(classifier_selector(rules, index), selector))
		index = classifier_find_from(rules, corner, index + 1);
	return index;
}

static struct classifier for_walks(const struct policy *policy)
{
	struct classifier rules;

	must(classifier_init_for_walks(&rules, &policy->rules[0].selector, sizeof(*policy->rules),
				       policy->count)
		     ? &rules
		     : NULL);
	return rules;
}

/*
 * The line of a protect rule of the old policy that the next one may not make up for, or 0. It
 * does if a rule covers the old one, and every bypass up to there came before the old one too.
 */
static unsigned line_of_lost_rule(const struct policy *old, const struct policy *next)
{
	/* For each of next's rules: how many of the old ones it takes to cover those bypasses. */
	uint32_t *needed = must(calloc(next->count + 1, sizeof(*needed)));
	struct classifier old_rules = for_walks(old), next_rules = for_walks(next);
	unsigned line = 0;

	for (uint32_t i = 0, most = 0; i < next->count; i++) {
		if (next->rules[i].action == POLICY_BYPASS)
			most = RTE_MAX(most, first_cover(&old_rules, &next->rules[i].selector) + 1);
		needed[i] = most;
	}
	needed[next->count] = UINT32_MAX;
	for (uint32_t i = 0; i < old->count && !line; i++) {
		const struct policy_rule *rule = &old->rules[i];

		if (rule->action == POLICY_PROTECT &&
		    first_cover(&old_rules, &rule->selector) == i &&
		    needed[first_cover(&next_rules, &rule->selector)] > i)
			line = rule->line;
	}
	classifier_free(&old_rules);
	classifier_free(&next_rules);
	free(needed);
	return line;
}

/* The running tunnel that has this one's name and interface, and so keeps its routes, or NULL. */
static const struct config_tunnel *predecessor(const struct gateway *gateway,
					       const struct config_tunnel *tunnel)
{
	const struct gateway_tunnel *running = gateway_find_tunnel(gateway, tunnel->name);
	const char *interface = running ? running->config->interface : NULL;

	return interface && !strcmp(interface, tunnel->interface) ? running->config : NULL;
}

static bool has_ipv4_address(const struct config_tunnel *tunnel)
{
	for (uint32_t i = 0; i < tunnel->interface_addresses.count; i++)
		if (tunnel->interface_addresses.items[i].address.version == 4)
			return true;
	return false;
}

/* The line of a running tunnel whose interface is not in next, or 0. */
static unsigned line_of_lost_interface(const struct gateway *gateway, const struct config *next)
{
	const struct config *old = gateway->config;
	bool *stays = must(calloc(old->tunnel_count + 1, sizeof(*stays)));
	unsigned line = 0;

	for (uint32_t i = 0; i < next->tunnel_count; i++) {
		const struct config_tunnel *before =
			next->tunnels[i].interface ? predecessor(gateway, &next->tunnels[i]) : NULL;

		if (before)
			stays[before - old->tunnels] = true;
	}
	for (uint32_t i = 0; i < old->tunnel_count && !line; i++)
		if (old->tunnels[i].interface && !stays[i])
			line = old->tunnels[i].line;
	free(stays);
	return line;
}

static unsigned line_of_lost_protection(const struct gateway *gateway,
					const struct transition *transition)
{
	unsigned line = line_of_lost_rule(gateway->policy, transition->policy);

	return line ? line : line_of_lost_interface(gateway, transition->next);
}

bool reload_cannot_leak(const struct gateway *gateway, const struct transition *transition,
			char error[CONFIG_ERROR_MAX])
{
	const struct config *next = transition->next;
	const struct config_tunnel *unrouted = NULL;

	if (!passes_cleartext(next))
		return true;
	for (uint32_t i = 0; i < next->tunnel_count; i++) {
		const struct config_tunnel *tunnel = &next->tunnels[i];

		if (!gateway_routes_choose(gateway, tunnel))
			continue;
		const struct config_tunnel *before = predecessor(gateway, tunnel);

		if (!before)
			unrouted = tunnel;
		else if (has_ipv4_address(before) && !has_ipv4_address(tunnel))
			return fail(
				error,
				"%s:%u: tunnel \"%s\": Linux drops an interface's routes with "
				"its last IPv4 address, and their traffic could leave in clear; "
				"keep an address, or restart",
				CONFIG_PLACE(next, tunnel->line), tunnel->name);
	}
	unsigned lost = unrouted ? line_of_lost_protection(gateway, transition) : 0;

	return !lost ||
	       fail(error,
		    "%s:%u: tunnel \"%s\": until %s has routes, what %s:%u of the running "
		    "configuration protects could leave in clear; add the interface in a reload "
		    "of its own, and then its routes",
		    CONFIG_PLACE(next, unrouted->line), unrouted->name, unrouted->interface,
		    CONFIG_PLACE(gateway->config, lost));
}
