/* The ordered security policy database (RFC 4301 4.4.1). Immutable. */
#pragma once

#include "ipsec/classifier.h"
#include "ipsec/terms.h"

struct tunnel;

struct policy_rule {
	struct selector selector;
	struct tunnel *tunnel; /* for POLICY_PROTECT and POLICY_ROUTED; opaque here */
	uint32_t line;	       /* in the configuration; 0 for the default */
	uint8_t action;	       /* enum policy_action */
	bool breaks_out;       /* what its tunnel brings may go on to the WAN in clear */
};

struct policy {
	struct classifier classifier;
	uint32_t count;
	bool has_discard_rule;
	bool has_several_tunnels;
	bool names_services;	    /* some rule names a protocol or ports */
	bool has_rivals;	    /* its maker's: two tunnels may claim one remote address */
	struct policy_rule rules[]; /* the default is rules[count] */
};

/* NULL if memory is short. */
struct policy *policy_create(const struct policy_rule *rules, uint32_t count,
			     enum policy_action default_action);
void policy_destroy(struct policy *policy);
const struct policy_rule *policy_lookup_fragment(const struct policy *policy,
						 const struct flow *flow);

/* A hub's, for a spoke that sends it everything. */
static inline bool selector_breaks_out(const struct selector *selector)
{
	return !selector->local_length && selector->remote_length;
}

static inline bool policy_is_default(const struct policy *policy, const struct policy_rule *rule)
{
	return rule == &policy->rules[policy->count];
}

/*
 * Packets come in trains, and the rule that took the last one is two comparisons away where the
 * classifier is a chain of loads. Start with policy_memo_empty().
 */
struct policy_memo {
	const struct policy_rule *rule;
	union ip_bits local, remote, local_mask, remote_mask;
};

/* Under a mask of zero, no address has that bit. */
ALWAYS_INLINE struct policy_memo policy_memo_empty(void)
{
	return (struct policy_memo){.remote.words = {1}};
}

ALWAYS_INLINE bool policy_memo_holds(const struct policy_memo *memo, const struct flow *flow)
{
	unsigned version = flow->version;

	return classifier_same(classifier_mask(flow->remote, memo->remote_mask, version),
			       memo->remote, version) &&
	       classifier_same(classifier_mask(flow->local, memo->local_mask, version), memo->local,
			       version);
}

/* For flows of one IP version that hide nothing. Sets memo->rule. */
ALWAYS_INLINE void policy_memo_look_up(struct policy_memo *memo, const struct policy *policy,
				       const struct flow *flow)
{
	uint32_t index = classifier_find(&policy->classifier, flow, 0);
	const struct classifier_entry *entry = &policy->classifier.entries[index];
	const struct classifier_group *group = policy->classifier.groups[flow->version == 6];

	*memo = entry->conclusive
			? (struct policy_memo){NULL, entry->selector.local, entry->selector.remote,
					       group->local_mask, group->remote_mask}
			: policy_memo_empty();
	memo->rule = &policy->rules[index];
}

ALWAYS_INLINE const struct policy_rule *policy_lookup(const struct policy *policy,
						      const struct flow *flow)
{
	if (RARELY(flow->ports >= FLOW_PORTS_HIDDEN)) {
		struct flow copy = *flow; /* so that the caller's can stay in registers */

		return policy_lookup_fragment(policy, &copy);
	}
	return &policy->rules[classifier_find(&policy->classifier, flow, 0)];
}
