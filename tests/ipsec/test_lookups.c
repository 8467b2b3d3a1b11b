/* Each lookup against a plain walk through the rules, on seeded tables of many kinds. */
#include <stdlib.h>

#include "ipsec/ip.h"
#include "ipsec/lookup/policy.h"
#include "ipsec/lookup/sa_set.h"
#include "tests/support/cmocka.h"

#define SEEDS 120
#define FLOWS 200
#define RULES_MAX 1500
#define TUNNELS 5
#define SAS 60
#define PICK(...)            \
	((const unsigned[]){ \
		__VA_ARGS__}[draw(sizeof((const unsigned[]){__VA_ARGS__}) / sizeof(unsigned))])

static uint64_t state;

/* How a table's selectors vary. Few bits and ports make them overlap. */
static struct {
	unsigned varying_bits, shortest, ports, services;
} kind;

static uint32_t draw(uint32_t bound)
{
	state = state * 6364136223846793005 + 1442695040888963407;
	return (state >> 32) * bound >> 32;
}

static void start(uint64_t seed)
{
	state = seed;
	kind.varying_bits = PICK(2, 6, 12, 40);
	kind.shortest = PICK(0, 0, 50, 90);
	kind.ports = PICK(4, 300, 65536);
	kind.services = PICK(0, 1, 2, 4);
}

static struct ip_prefix draw_prefix(unsigned version)
{
	unsigned bits = ip_address_bits(version), shortest = bits * kind.shortest / 100;
	struct ip_prefix prefix = {{.version = version}, shortest + draw(bits - shortest + 1)};

	memset(prefix.address.bits.bytes, draw(8) ? 10 : 0xff, bits / 8);
	for (unsigned i = 0; i < kind.varying_bits; i++) {
		unsigned bit = bits - 1 - i * 11 % bits;

		prefix.address.bits.bytes[bit / 8] ^= draw(2) << (7 - bit % 8);
	}
	return prefix;
}

static struct port_range draw_ports(void)
{
	unsigned first = draw(kind.ports), last = first + PICK(0, 0, 3, draw(kind.ports));

	return draw(3) ? (struct port_range){first, last > UINT16_MAX ? UINT16_MAX : last}
		       : PORTS_ANY;
}

static struct selector draw_selector(void)
{
	unsigned version = PICK(4, 4, 6);
	struct ip_prefix local = draw_prefix(version), remote = draw_prefix(version);
	struct selector selector = selector_between(&local, &remote);

	if (draw(4) >= kind.services)
		return selector;
	selector.protocol = PICK(0, IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP, IPPROTO_GRE);
	if (selector.protocol != IPPROTO_GRE)
		selector.local_ports = draw_ports();
	if (selector.protocol != IPPROTO_GRE && !selector_is_icmp(&selector))
		selector.remote_ports = draw_ports();
	return selector;
}

static union ip_bits address_near(union ip_bits prefix, unsigned length, unsigned version)
{
	union ip_bits bits = draw_prefix(version).address.bits;
	const union ip_bits *mask = &ip_prefix_masks[length - (length && !draw(8))];

	for (unsigned i = 0; i < 2; i++)
		bits.words[i] =
			(prefix.words[i] & mask->words[i]) | (bits.words[i] & ~mask->words[i]);
	return bits;
}

static uint16_t port_near(struct port_range range)
{
	return PICK(range.first, range.last, range.first - 1, range.last + 1, draw(kind.ports));
}

/* In the selector, or just outside it. */
static struct flow flow_near(const struct selector *selector)
{
	struct flow flow = {
		address_near(selector->local, selector->local_length, selector->version),
		address_near(selector->remote, selector->remote_length, selector->version),
		port_near(selector->local_ports),
		port_near(selector->remote_ports),
		selector->version,
		selector->protocol && draw(4)
			? selector->protocol
			: PICK(0, IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP, IPPROTO_GRE),
	};

	flow.ports = ip_protocol_ports(flow.protocol);
	if (flow.ports == FLOW_PORTS_ICMP)
		flow.remote_port = flow.local_port;
	if (flow.ports == FLOW_PORTS_NONE || draw(4))
		return flow;
	flow.local_port = flow.remote_port = 0;
	flow.ports = PICK(FLOW_PORTS_HIDDEN, FLOW_PROTOCOL_HIDDEN);
	if (flow.ports == FLOW_PROTOCOL_HIDDEN)
		flow.protocol = IPPROTO_DSTOPTS;
	return flow;
}

static uint32_t walk(const struct policy *policy, const struct flow *flow, uint32_t from)
{
	while (from < policy->count && !selector_matches(&policy->rules[from].selector, flow))
		from++;
	return from;
}

/* RFC 4301 7.3: a rule that may match protects a fragment, or keeps it from leaving in clear. */
static const struct policy_rule *walk_to_rule(const struct policy *policy, const struct flow *flow)
{
	const struct policy_rule *discard = NULL;

	for (uint32_t i = walk(policy, flow, 0);; i = walk(policy, flow, i + 1)) {
		const struct policy_rule *rule = &policy->rules[i];
		bool unsure = i < policy->count && flow->ports >= FLOW_PORTS_HIDDEN &&
			      (selector_names_ports(&rule->selector) ||
			       (flow->ports == FLOW_PROTOCOL_HIDDEN && rule->selector.protocol));

		if (rule->action == POLICY_PROTECT)
			return rule;
		if (!unsure)
			return discard ?: rule;
		if (rule->action == POLICY_DISCARD && !discard)
			discard = rule;
	}
}

static const struct policy_rule *walk_to_claim(const struct policy *policy, const struct flow *flow,
					       const struct tunnel *tunnel)
{
	for (uint32_t i = walk(policy, flow, 0); i < policy->count; i = walk(policy, flow, i + 1))
		if (tunnel ? policy->rules[i].tunnel == tunnel : !!policy->rules[i].tunnel)
			return &policy->rules[i];
	return NULL;
}

static struct tunnel *draw_tunnel(unsigned bound)
{
	static char tunnels[TUNNELS + 1];

	return (struct tunnel *)&tunnels[draw(bound)];
}

static struct policy *draw_policy(void)
{
	static struct policy_rule rules[RULES_MAX];
	uint32_t count = 1 + draw(PICK(8, 100, RULES_MAX));

	for (uint32_t i = 0; i < count; i++) {
		rules[i] = (struct policy_rule){draw_selector(), .action = draw(POLICY_HOST)};
		if (rules[i].action == POLICY_PROTECT)
			rules[i].tunnel = draw_tunnel(TUNNELS);
	}
	return policy_create(rules, count, PICK(POLICY_DISCARD, POLICY_BYPASS));
}

static void check_flow(const struct policy *policy, const struct classifier *for_walks,
		       struct policy_memo *memo, const struct flow *flow)
{
	const struct policy_rule *rule = walk_to_rule(policy, flow);
	const struct tunnel *tunnel = draw(3) ? draw_tunnel(TUNNELS + 1) : NULL;
	uint32_t first = walk(policy, flow, 0);

	assert_int_equal(classifier_find(&policy->classifier, flow), first);
	assert_ptr_equal(policy_lookup(policy, flow), rule);
	assert_ptr_equal(policy_first_claim(policy, flow, tunnel),
			 walk_to_claim(policy, flow, tunnel));
	if (flow->ports >= FLOW_PORTS_HIDDEN)
		return;
	if (first < policy->count)
		assert_int_equal(classifier_find_from(for_walks, *flow, first + 1),
				 walk(policy, flow, first + 1));
	if (!policy_memo_holds(memo, flow))
		policy_memo_look_up(memo, policy, flow);
	assert_ptr_equal(memo->rule, rule);
}

static void test_policies(void **unused)
{
	(void)unused;
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		start(seed);
		struct policy *policy = draw_policy();
		struct policy_memo memos[2] = {policy_memo_empty(), policy_memo_empty()};
		struct classifier for_walks;

		assert_true(classifier_init_for_walks(&for_walks, &policy->rules->selector,
						      sizeof(*policy->rules), policy->count));
		for (unsigned i = 0; i < FLOWS; i++) {
			struct flow flow = flow_near(&policy->rules[draw(policy->count)].selector);

			check_flow(policy, &for_walks, &memos[flow.version == 6], &flow);
		}
		classifier_free(&for_walks);
		policy_destroy(policy);
	}
}

static struct sa *draw_sa(void)
{
	struct selector selectors[40];
	struct sa_spec spec = {.ends = {{.version = 4}, {.version = 4}},
			       .selectors = {selectors, PICK(1, 1, 2, 5, 40)},
			       .negotiated = draw(40)};

	for (uint32_t i = 0; i < spec.selectors.count; i++)
		selectors[i] = draw_selector();
	struct sa *sa = sa_create(&spec, NULL);

	sa->expired = !draw(6);
	return sa;
}

/* The SAs are oldest first. */
static void check_set(const struct sa_set *set, struct sa **sas, unsigned count, struct flow flow)
{
	const struct sa *found = sa_set_find(set, &flow), *live = NULL;
	bool any = false;

	for (struct sa **sa = sas; sa < sas + count; sa++) {
		bool selects = false;

		for (uint32_t i = 0; i < (*sa)->selectors->count; i++)
			selects |= selector_matches(&(*sa)->selectors->items[i], &flow);
		assert_int_equal(sa_selects(*sa, &flow), selects);
		selects |= !(*sa)->negotiated;
		any |= selects;
		if (selects && !(*sa)->expired)
			live = *sa;
	}
	assert_int_equal(found != NULL, any);
	assert_ptr_equal(found && !found->expired ? found : NULL, live);
}

static void change_set(struct sa_set *set, struct sa **sas, unsigned *count, bool adds)
{
	struct sa_table *table = set->table;

	if (adds) {
		assert_true(sa_set_add(set, sas[(*count)++] = draw_sa()));
	} else {
		struct sa **sa = &sas[draw((*count)--)];

		sa_set_remove(set, *sa);
		sa_destroy(*sa);
		memmove(sa, sa + 1, (sas + *count - sa) * sizeof(*sa));
	}
	if (table != set->table)
		sa_table_destroy(table);
}

static void test_sas_that_come_and_go(void **unused)
{
	(void)unused;
	for (uint64_t seed = 1; seed <= SEEDS / 4; seed++) {
		struct sa_set set = {0};
		struct sa *sas[SAS];
		unsigned count = 0;

		start(seed);
		for (unsigned step = 0; step < FLOWS || count; step++) {
			change_set(&set, sas, &count,
				   step < FLOWS && count < SAS && (!count || draw(5) < 3));
			for (unsigned i = 0; count && i < 4; i++) {
				const struct sa_selectors *own = sas[draw(count)]->selectors;

				check_set(&set, sas, count,
					  flow_near(&own->items[draw(own->count)]));
			}
		}
		assert_null(set.newest);
		assert_null(set.table);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_policies),
		cmocka_unit_test(test_sas_that_come_and_go),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
