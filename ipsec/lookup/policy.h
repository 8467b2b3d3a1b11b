/* The ordered security policy database (RFC 4301 4.4.1). Immutable. */
#pragma once

#include "ipsec/lookup/classifier.h"
#include "ipsec/terms.h"

#define POLICY_BACKUPS_MAX 15 /* of one rule, since a packet may have to look at each */

struct tunnel;

struct policy_rule {
	struct selector selector;
	struct tunnel *tunnel; /* for POLICY_PROTECT and POLICY_ROUTED; opaque here */
	uint32_t line;	       /* in the configuration; 0 for the default */
	uint8_t action;	       /* enum policy_action */
	bool conclusive; /* policy_create()'s: it is first for any flow between its prefixes */
	bool breaks_out; /* what its tunnel brings may go on to the WAN in clear */
	bool has_backup; /* policy_create()'s: a later one protects the same by another tunnel */
};

struct tunnel_rules {
	const struct tunnel *tunnel;
	struct classifier_tree tree;
	const struct policy_rule *primary; /* see policy_primary_of() */
};

struct policy {
	struct classifier classifier;
	uint32_t count;
	uint32_t tunnel_count;
	bool has_discard_rule;
	bool has_several_tunnels;
	bool names_services; /* some rule names a protocol or ports */
	bool has_rivals;     /* its maker's: two tunnels may claim one remote address */
	struct classifier_tree protecting, discarding; /* of the rules that name a service */
	struct classifier_tree claiming;	       /* the rules that name any tunnel */
	struct tunnel_rules *by_tunnel;		       /* open addressing */
	uint32_t by_tunnel_mask;
	uint32_t *backups;			  /* for each rule that has one, its index */
	struct policy_rule rules[] CACHE_ALIGNED; /* the default is rules[count] */
};

/* NULL if memory is short. */
struct policy *policy_create(const struct policy_rule *rules, uint32_t count,
			     enum policy_action default_action);
void policy_destroy(struct policy *policy);
const struct policy_rule *policy_lookup_fragment(const struct policy *policy, struct flow flow);
/* The first rule for the flow that names this tunnel, or any for NULL. NULL if there is none. */
const struct policy_rule *policy_first_claim(const struct policy *policy, const struct flow *flow,
					     const struct tunnel *tunnel);

/* The first rule with a backup that leads to the tunnel, by itself or by a backup, or NULL. */
const struct policy_rule *policy_primary_of(const struct policy *policy,
					    const struct tunnel *tunnel);

/* NULL if it has none. The backup may have one in turn. */
ALWAYS_INLINE const struct policy_rule *policy_backup_of(const struct policy *policy,
							 const struct policy_rule *rule)
{
	return rule->has_backup ? &policy->rules[policy->backups[rule - policy->rules]] : NULL;
}

/* Whether the rule or one of its backups names the tunnel. */
ALWAYS_INLINE bool policy_leads_to(const struct policy *policy, const struct policy_rule *rule,
				   const struct tunnel *tunnel)
{
	while (rule && rule->tunnel != tunnel)
		rule = policy_backup_of(policy, rule);
	return rule;
}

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

/* No flow fits it any more, but it keeps its rule. */
ALWAYS_INLINE void policy_memo_forget(struct policy_memo *memo)
{
	memo->remote_mask.words[0] = 0;
	memo->remote.words[0] = 1;
}

ALWAYS_INLINE bool policy_memo_holds(const struct policy_memo *memo, const struct flow *flow)
{
	return ip_bits_same(ip_bits_and(flow->remote, memo->remote_mask), memo->remote,
			    flow->version) &&
	       ip_bits_same(ip_bits_and(flow->local, memo->local_mask), memo->local, flow->version);
}

/* For flows of one IP version that hide nothing. Sets memo->rule. */
ALWAYS_INLINE void policy_memo_look_up(struct policy_memo *memo, const struct policy *policy,
				       const struct flow *flow)
{
	const struct classifier *classifier = &policy->classifier;
	const struct policy_rule *rule = &policy->rules[classifier_search(
		classifier, classifier->all.sure[flow->version == 6], flow, 0)];
	const struct selector *selector = &rule->selector;

	if (rule->conclusive)
		*memo = (struct policy_memo){NULL, selector->local, selector->remote,
					     ip_prefix_masks[selector->local_length],
					     ip_prefix_masks[selector->remote_length]};
	else if (!policy->names_services)
		*memo = (struct policy_memo){NULL, flow->local, flow->remote, ip_prefix_masks[128],
					     ip_prefix_masks[128]};
	else
		*memo = policy_memo_empty();
	memo->rule = rule;
}

ALWAYS_INLINE const struct policy_rule *policy_lookup(const struct policy *policy,
						      const struct flow *flow)
{
	if (RARELY(flow->ports >= FLOW_PORTS_HIDDEN))
		return policy_lookup_fragment(policy, *flow);
	return &policy->rules[classifier_find(&policy->classifier, flow)];
}
