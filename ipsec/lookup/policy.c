#include "ipsec/lookup/policy.h"

#include <stdlib.h>

#define CONCLUSIVE_MAX 64 /* each is compared with all before it */

static bool names_service(const struct policy_rule *rule)
{
	return rule->selector.protocol || selector_names_ports(&rule->selector);
}

static bool prefixes_overlap(union ip_bits a, unsigned a_length, union ip_bits b, unsigned b_length)
{
	return ip_bits_equal(ip_bits_mask(a, b_length), ip_bits_mask(b, a_length));
}

static bool is_conclusive(const struct policy_rule *rules, uint32_t index)
{
	const struct selector *own = &rules[index].selector;

	if (index >= CONCLUSIVE_MAX || names_service(&rules[index]))
		return false;
	for (uint32_t i = 0; i < index; i++) {
		const struct selector *other = &rules[i].selector;

		if (other->version == own->version &&
		    prefixes_overlap(other->local, other->local_length, own->local,
				     own->local_length) &&
		    prefixes_overlap(other->remote, other->remote_length, own->remote,
				     own->remote_length))
			return false;
	}
	return true;
}

static bool may_protect(const struct policy_rule *rule)
{
	return rule->action == POLICY_PROTECT && names_service(rule);
}

static bool may_discard(const struct policy_rule *rule)
{
	return rule->action == POLICY_DISCARD && names_service(rule);
}

static bool claims(const struct policy_rule *rule)
{
	return rule->tunnel;
}

static uint32_t pick(const struct policy *policy, bool (*wanted)(const struct policy_rule *),
		     uint32_t *indexes)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < policy->count; i++)
		if (wanted(&policy->rules[i]))
			indexes[count++] = i;
	return count;
}

static bool add_tree(struct policy *policy, bool (*wanted)(const struct policy_rule *),
		     uint32_t *indexes, struct classifier_tree *tree)
{
	uint32_t count = pick(policy, wanted, indexes);

	*tree = policy->classifier.all;
	return count == policy->count ||
	       classifier_add_tree(&policy->classifier, indexes, count, tree);
}

/* The tunnel's entry, or an empty one. */
static struct tunnel_rules *rules_of(const struct policy *policy, const struct tunnel *tunnel)
{
	for (uint32_t at = (uintptr_t)tunnel * 0x9e3779b97f4a7c15 >> 32;; at++) {
		struct tunnel_rules *entry = &policy->by_tunnel[at & policy->by_tunnel_mask];

		if (!entry->tunnel || entry->tunnel == tunnel)
			return entry;
	}
}

static int by_tunnel_then_index(const void *left, const void *right, void *context)
{
	const struct policy_rule *rules = context;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	if (rules[a].tunnel != rules[b].tunnel)
		return (uintptr_t)rules[a].tunnel < (uintptr_t)rules[b].tunnel ? -1 : 1;
	return a < b ? -1 : 1;
}

static bool add_tunnel_trees(struct policy *policy, uint32_t *indexes)
{
	const struct policy_rule *rules = policy->rules;
	uint32_t count = pick(policy, claims, indexes);

	qsort_r(indexes, count, sizeof(*indexes), by_tunnel_then_index, policy->rules);
	for (uint32_t i = 0; i < count; i++)
		policy->tunnel_count +=
			!i || rules[indexes[i]].tunnel != rules[indexes[i - 1]].tunnel;
	while (policy->by_tunnel_mask < policy->tunnel_count * 3 / 2)
		policy->by_tunnel_mask = 2 * policy->by_tunnel_mask + 1;
	policy->by_tunnel = calloc(policy->by_tunnel_mask + 1, sizeof(*policy->by_tunnel));
	for (uint32_t first = 0, end = 0; policy->by_tunnel && first < count; first = end) {
		struct tunnel_rules *entry = rules_of(policy, rules[indexes[first]].tunnel);

		entry->tunnel = rules[indexes[first]].tunnel;
		while (end < count && rules[indexes[end]].tunnel == entry->tunnel)
			end++;
		if (!classifier_add_tree(&policy->classifier, indexes + first, end - first,
					 &entry->tree))
			return false;
	}
	return policy->by_tunnel;
}

static bool protects(const struct policy_rule *rule)
{
	return rule->action == POLICY_PROTECT;
}

static int by_selector_then_index(const void *left, const void *right, void *context)
{
	const struct policy_rule *rules = context;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return memcmp(&rules[a].selector, &rules[b].selector, SELECTOR_BYTES) ?: a < b ? -1 : 1;
}

static void note_primary(struct policy *policy, const struct tunnel *tunnel,
			 const struct policy_rule *primary)
{
	struct tunnel_rules *entry = rules_of(policy, tunnel);

	if (!entry->primary || primary < entry->primary)
		entry->primary = primary;
}

/* Chains the protect rules that have one selector, in their order, with each tunnel once. */
static bool link_backups(struct policy *policy, uint32_t *indexes)
{
	uint32_t count = pick(policy, protects, indexes), backups = 0;
	struct policy_rule *primary = NULL, *last = NULL;

	policy->backups = calloc(policy->count + 1ull, sizeof(*policy->backups));
	qsort_r(indexes, count, sizeof(*indexes), by_selector_then_index, policy->rules);
	for (uint32_t i = 0; policy->backups && i < count; i++) {
		struct policy_rule *rule = &policy->rules[indexes[i]];

		if (!primary || memcmp(&rule->selector, &primary->selector, SELECTOR_BYTES) != 0) {
			primary = last = rule;
			backups = 0;
		} else if (backups < POLICY_BACKUPS_MAX &&
			   !policy_leads_to(policy, primary, rule->tunnel)) {
			last->has_backup = true;
			policy->backups[last - policy->rules] = indexes[i];
			last = rule;
			backups++;
			note_primary(policy, primary->tunnel, primary);
			note_primary(policy, rule->tunnel, primary);
		}
	}
	return policy->backups;
}

static bool index_rules(struct policy *policy)
{
	uint32_t *indexes = calloc(policy->count + 1ull, sizeof(*indexes));
	bool made = indexes &&
		    classifier_init(&policy->classifier, &policy->rules[0].selector,
				    sizeof(*policy->rules), policy->count) &&
		    add_tree(policy, may_protect, indexes, &policy->protecting) &&
		    add_tree(policy, may_discard, indexes, &policy->discarding) &&
		    add_tree(policy, claims, indexes, &policy->claiming) &&
		    add_tunnel_trees(policy, indexes) && link_backups(policy, indexes);

	free(indexes);
	return made;
}

struct policy *policy_create(const struct policy_rule *rules, uint32_t count,
			     enum policy_action default_action)
{
	struct policy *policy;
	const struct tunnel *seen = NULL;

	if (posix_memalign((void **)&policy, _Alignof(struct policy),
			   sizeof(*policy) + (count + 1ull) * sizeof(*rules)))
		return NULL;
	*policy = (struct policy){.count = count};
	policy->rules[count] = (struct policy_rule){.action = default_action};
	for (uint32_t i = 0; i < count; i++) {
		policy->rules[i] = rules[i];
		policy->rules[i].conclusive = is_conclusive(rules, i);
		policy->names_services |= names_service(&rules[i]);
		policy->has_discard_rule |= rules[i].action == POLICY_DISCARD;
		if (rules[i].action == POLICY_PROTECT) {
			policy->has_several_tunnels |= seen && seen != rules[i].tunnel;
			seen = rules[i].tunnel;
		}
	}
	if (index_rules(policy))
		return policy;
	policy_destroy(policy);
	return NULL;
}

void policy_destroy(struct policy *policy)
{
	if (!policy)
		return;
	classifier_free(&policy->classifier);
	free(policy->by_tunnel);
	free(policy->backups);
	free(policy);
}

/*
 * RFC 4301 7.3 and 7.4. A fragment that hides its ports may or may not belong to a rule that names
 * some, so it is protected if any such rule would protect it, and is never sent in clear past one
 * that would discard it.
 */
const struct policy_rule *policy_lookup_fragment(const struct policy *policy, struct flow flow)
{
	const struct classifier *classifier = &policy->classifier;
	uint32_t sure = classifier_find_sure(classifier, flow);
	uint32_t protecting = classifier_find_in(classifier, &policy->protecting, flow);

	if (protecting < sure)
		return &policy->rules[protecting];
	if (policy->rules[sure].action == POLICY_PROTECT)
		return &policy->rules[sure];
	uint32_t discarding = classifier_find_in(classifier, &policy->discarding, flow);

	return &policy->rules[discarding < sure ? discarding : sure];
}

const struct policy_rule *policy_first_claim(const struct policy *policy, const struct flow *flow,
					     const struct tunnel *tunnel)
{
	uint32_t index = classifier_find_in(
		&policy->classifier, tunnel ? &rules_of(policy, tunnel)->tree : &policy->claiming,
		*flow);

	return index < policy->count ? &policy->rules[index] : NULL;
}

const struct policy_rule *policy_primary_of(const struct policy *policy,
					    const struct tunnel *tunnel)
{
	return rules_of(policy, tunnel)->primary;
}
