#include "dataplane/qos/classes.h"

#include <stdlib.h>

static int compare_ids(const void *left, const void *right)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return (a > b) - (a < b);
}

static void *copy_of(const void *items, size_t count, size_t size)
{
	void *copy = calloc(count + 1, size);

	return copy && count ? memcpy(copy, items, count * size) : copy;
}

static bool takes_protocol(const struct selector_list *list, unsigned protocol)
{
	for (uint32_t i = 0; i < list->count; i++)
		if (!list->items[i].protocol || list->items[i].protocol == protocol)
			return true;
	return !list->count;
}

static void let_ports_through(uint16_t sieve[2][256], struct port_range ports, unsigned class)
{
	for (unsigned port = ports.first; port <= ports.last && port < ports.first + 256u; port++)
		sieve[0][port & 0xff] |= 1u << class;
	for (unsigned high = ports.first >> 8; high <= (unsigned)ports.last >> 8; high++)
		sieve[1][high] |= 1u << class;
}

static void fill_sieves(struct classes *classes, const struct selector_list *list, unsigned class)
{
	if (!list->count) {
		let_ports_through(classes->by_local_port, PORTS_ANY, class);
		let_ports_through(classes->by_remote_port, PORTS_ANY, class);
	}
	for (uint32_t i = 0; i < list->count; i++) {
		let_ports_through(classes->by_local_port, list->items[i].local_ports, class);
		let_ports_through(classes->by_remote_port, list->items[i].remote_ports, class);
	}
}

bool classes_init(struct classes *classes, const struct qos_plan *plan)
{
	*classes = (struct classes){0};
	for (unsigned i = 0; i < plan->class_count; i++) {
		struct qos_match *match = &classes->matches[i];

		*match = plan->classes[i].match;
		match->selectors.items = copy_of(match->selectors.items, match->selectors.count,
						 sizeof(struct selector));
		match->tunnels.items =
			copy_of(match->tunnels.items, match->tunnels.count, sizeof(uint32_t));
		if (!match->selectors.items || !match->tunnels.items ||
		    !classifier_init(&classes->classifiers[i], match->selectors.items,
				     sizeof(struct selector), match->selectors.count))
			return false;
		qsort(match->tunnels.items, match->tunnels.count, sizeof(uint32_t), compare_ids);
		for (unsigned dscp = 0; dscp < DSCP_VALUES; dscp++)
			classes->by_dscp[dscp] |= (match->dscps >> dscp & 1) << i;
		for (unsigned protocol = 0; protocol < RTE_DIM(classes->by_protocol); protocol++)
			classes->by_protocol[protocol] |=
				takes_protocol(&match->selectors, protocol) << i;
		fill_sieves(classes, &match->selectors, i);
		if (match->selectors.count || match->tunnels.count || match->sizes.first ||
		    match->sizes.last < UINT16_MAX)
			classes->picky |= 1u << i;
	}
	return true;
}

void classes_free(struct classes *classes)
{
	for (unsigned i = 0; i < TRAFFIC_CLASSES_MAX; i++) {
		classifier_free(&classes->classifiers[i]);
		free(classes->matches[i].selectors.items);
		free(classes->matches[i].tunnels.items);
	}
}

/* A fragment that hides its ports meets no match on ports, or bulk could pass for voice. */
static bool is_selected(const struct classifier *classifier, const struct flow *flow)
{
	if (!classifier->count)
		return true;
	return (flow->ports < FLOW_PORTS_HIDDEN
			? classifier_find(classifier, flow)
			: classifier_find_sure(classifier, *flow)) < classifier->count;
}

bool classes_match_rest(const struct classes *classes, unsigned class,
			const struct qos_facts *facts)
{
	const struct qos_match *match = &classes->matches[class];

	return port_in_range(facts->length, match->sizes) &&
	       is_selected(&classes->classifiers[class], facts->flow) &&
	       (!match->tunnels.count ||
		bsearch(&facts->tunnel, match->tunnels.items, match->tunnels.count,
			sizeof(uint32_t), compare_ids));
}
