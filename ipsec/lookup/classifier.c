/* The lookups that are not inlined. classifier_build.c makes the trees. */
#include "ipsec/lookup/classifier.h"

static uint32_t search(const struct classifier *classifier, const uint32_t roots[2],
		       const struct flow *flow, uint32_t from)
{
	uint32_t root = roots[flow->version == 6];

	return root ? classifier_search(classifier, root, flow, from) : classifier->count;
}

uint32_t classifier_find_ipv4(const struct classifier *classifier, uint32_t local, uint32_t remote,
			      uint32_t ports, uint8_t protocol, enum flow_ports kind)
{
	const struct flow flow = {
		{.words = {local}}, {.words = {remote}}, ports, ports >> 16, 4, protocol, kind};

	return classifier_search(classifier, classifier->all.sure[0], &flow, 0);
}

static struct flow without_what_it_hides(struct flow flow)
{
	if (flow.ports == FLOW_PROTOCOL_HIDDEN)
		flow.protocol = 0;
	if (flow.ports >= FLOW_PORTS_HIDDEN)
		flow.ports = FLOW_PORTS_NONE;
	return flow;
}

uint32_t classifier_find_in(const struct classifier *classifier, const struct classifier_tree *tree,
			    struct flow flow)
{
	if (flow.ports < FLOW_PORTS_HIDDEN)
		return search(classifier, tree->sure, &flow, 0);
	struct flow shown = without_what_it_hides(flow);
	uint32_t sure = search(classifier, tree->sure, &shown, 0);
	uint32_t possible =
		search(classifier,
		       flow.ports == FLOW_PORTS_HIDDEN ? tree->ports_hidden : tree->protocol_hidden,
		       &flow, 0);

	return sure < possible ? sure : possible;
}

uint32_t classifier_find_sure(const struct classifier *classifier, struct flow flow)
{
	return classifier_find_from(classifier, without_what_it_hides(flow), 0);
}

uint32_t classifier_find_from(const struct classifier *classifier, struct flow flow, uint32_t from)
{
	return search(classifier, classifier->all.sure, &flow, from);
}
