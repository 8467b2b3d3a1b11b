#include "ipsec/policy.h"

#include <stdlib.h>

struct policy *policy_create(const struct policy_rule *rules, uint32_t count,
			     enum policy_action default_action)
{
	struct policy *policy = calloc(1, sizeof(*policy) + (count + 1ull) * sizeof(*rules));
	const struct tunnel *seen = NULL;

	if (!policy)
		return NULL;
	policy->count = count;
	policy->rules[count].action = default_action;
	for (uint32_t i = 0; i < count; i++) {
		policy->rules[i] = rules[i];
		policy->names_services |=
			rules[i].selector.protocol || selector_names_ports(&rules[i].selector);
		policy->has_discard_rule |= rules[i].action == POLICY_DISCARD;
		if (rules[i].action == POLICY_PROTECT) {
			policy->has_several_tunnels |= seen && seen != rules[i].tunnel;
			seen = rules[i].tunnel;
		}
	}
	if (classifier_init(&policy->classifier, &policy->rules[0].selector, sizeof(*rules), count))
		return policy;
	free(policy);
	return NULL;
}

void policy_destroy(struct policy *policy)
{
	if (policy)
		classifier_free(&policy->classifier);
	free(policy);
}

static bool surely_matches(const struct selector *selector, const struct flow *flow)
{
	return !selector_names_ports(selector) &&
	       !(selector->protocol && flow->ports == FLOW_PROTOCOL_HIDDEN);
}

/*
 * RFC 4301 7.3 and 7.4. A fragment that hides its ports may or may not belong to a rule that names
 * some, so it is protected if any such rule would protect it, and is never sent in clear past one
 * that would discard it.
 */
const struct policy_rule *policy_lookup_fragment(const struct policy *policy,
						 const struct flow *flow)
{
	const struct policy_rule *possible_discard = NULL;

	for (uint32_t index = 0;; index++) {
		index = classifier_find(&policy->classifier, flow, index);
		const struct policy_rule *rule = &policy->rules[index];

		if (rule->action == POLICY_PROTECT)
			return rule;
		if (index == policy->count || surely_matches(&rule->selector, flow))
			return possible_discard ? possible_discard : rule;
		if (rule->action == POLICY_DISCARD && !possible_discard)
			possible_discard = rule;
	}
}
