/*
 * Finds the first of an ordered list of selectors that matches a flow, with a decision tree.
 *
 * A node cuts the range of one field into equal slots, and gives each slot the selectors that
 * overlap it. Those that would have to be copied into too many go to the node's rest, which is
 * searched as well. So a lookup takes a few steps however many selectors there are, and memory and
 * the time to build grow in step with their number. DPDK's rte_acl bounds neither of those two.
 */
#pragma once

#include <stddef.h>

#include "ipsec/selector.h"
#include "ipsec/shared.h"

#define CLASSIFIER_DEPTH_MAX 16

enum classifier_field {
	FIELD_REMOTE,
	FIELD_LOCAL,
	FIELD_REMOTE_PORT,
	FIELD_LOCAL_PORT,
	FIELD_PROTOCOL,
	FIELD_REMOTE_LOW, /* the second halves of IPv6 addresses */
	FIELD_LOCAL_LOW,
	FIELDS,
	FIELD_NONE = FIELDS, /* the node's links are selectors to try in turn */
};

/* A port field's values: the ports, then ICMP's types and codes, then one for having neither. */
enum {
	PORT_FIELD_ICMP = 1 << 16,
	PORT_FIELD_NONE = 2 << 16,
};

/* A link is 0 for nothing, twice a selector's index plus one, or a node's place in the memory. */
struct classifier_node {
	uint64_t base; /* where the first slot starts */
	uint32_t count, rest;
	uint32_t first; /* the least index under it */
	uint8_t field, shift;
	uint32_t links[];
};

/*
 * Some of the selectors, by IP version. A fragment may match more than it surely does, so two more
 * trees hold the selectors that ask for what it hides.
 */
struct classifier_tree {
	uint32_t sure[2], ports_hidden[2], protocol_hidden[2];
};

struct classifier {
	const char *selectors;
	char *nodes;
	uint32_t stride, count;
	struct classifier_tree all;
	uint32_t used, room; /* bytes of nodes */
	bool keeps_shadowed;
};

/* The selectors lie stride bytes apart, and stay the caller's. False if memory is short. */
bool classifier_init(struct classifier *classifier, const struct selector *selectors, size_t stride,
		     uint32_t count);
/* The same, but for classifier_find_from(). */
bool classifier_init_for_walks(struct classifier *classifier, const struct selector *selectors,
			       size_t stride, uint32_t count);
/* A tree of the selectors with these indexes, which rise. False if memory is short. */
bool classifier_add_tree(struct classifier *classifier, const uint32_t *indexes, uint32_t count,
			 struct classifier_tree *tree);
void classifier_free(struct classifier *classifier);

/* Each gives the least matching index, or the count if there is none. */

/* What a fragment hides counts as matching. */
uint32_t classifier_find_in(const struct classifier *classifier, const struct classifier_tree *tree,
			    struct flow flow);
/* For classifier_find(). The flow comes in registers, since reading a fresh copy would stall. */
uint32_t classifier_find_ipv4(const struct classifier *classifier, uint32_t local, uint32_t remote,
			      uint32_t ports, uint8_t protocol, enum flow_ports kind);
/* What a fragment hides counts as not matching. */
uint32_t classifier_find_sure(const struct classifier *classifier, struct flow flow);
/* Leaves out the indexes below from. The flow hides nothing. */
uint32_t classifier_find_from(const struct classifier *classifier, struct flow flow, uint32_t from);

ALWAYS_INLINE const struct selector *classifier_selector(const struct classifier *classifier,
							 uint32_t index)
{
	return (const void *)(classifier->selectors + (size_t)index * classifier->stride);
}

ALWAYS_INLINE const struct classifier_node *classifier_node(const struct classifier *classifier,
							    uint32_t link)
{
	return (const void *)(classifier->nodes + link);
}

ALWAYS_INLINE void classifier_read_fields(const struct flow *flow, uint64_t fields[FIELDS])
{
	fields[FIELD_REMOTE] = be64toh(flow->remote.words[0]);
	fields[FIELD_LOCAL] = be64toh(flow->local.words[0]);
	fields[FIELD_REMOTE_PORT] = flow->remote_port;
	fields[FIELD_LOCAL_PORT] = flow->local_port;
	fields[FIELD_PROTOCOL] = flow->protocol;
	if (flow->version == 6) {
		fields[FIELD_REMOTE_LOW] = be64toh(flow->remote.words[1]);
		fields[FIELD_LOCAL_LOW] = be64toh(flow->local.words[1]);
	}
	if (RARELY(flow->ports != FLOW_PORTS_KNOWN))
		fields[FIELD_REMOTE_PORT] = fields[FIELD_LOCAL_PORT] =
			flow->ports == FLOW_PORTS_NONE	   ? PORT_FIELD_NONE
			: protocol_is_icmp(flow->protocol) ? PORT_FIELD_ICMP + flow->local_port
							   : 0;
}

ALWAYS_INLINE uint32_t classifier_follow(const struct classifier_node *node,
					 const uint64_t fields[FIELDS])
{
	uint64_t slot = (fields[node->field] - node->base) >> node->shift;

	return slot < node->count ? node->links[slot] : 0;
}

/* From a root of the flow's IP version. */
ALWAYS_INLINE uint32_t classifier_search(const struct classifier *classifier, uint32_t link,
					 const struct flow *flow, uint32_t from)
{
	uint32_t best = classifier->count, rests[CLASSIFIER_DEPTH_MAX + 1], waiting = 0;
	uint64_t fields[FIELDS];

	classifier_read_fields(flow, fields);
	for (;; link = rests[--waiting]) {
		const uint32_t *next = NULL, *end = NULL;

		while (link && !(link & 1)) {
			const struct classifier_node *node = classifier_node(classifier, link);

			if (node->first >= best) {
				link = 0;
			} else if (node->field == FIELD_NONE) {
				link = node->links[0];
				next = node->links + 1;
				end = node->links + node->count;
			} else {
				rests[waiting] = node->rest;
				waiting += node->rest != 0;
				link = classifier_follow(node, fields);
			}
		}
		for (; link && link / 2 < best; link = next != end ? *next++ : 0)
			if (link / 2 >= from &&
			    selector_matches(classifier_selector(classifier, link / 2), flow)) {
				best = link / 2;
				break;
			}
		if (!waiting)
			return best;
	}
}

/* The first selector that a search would try, or the count. For prefetching. */
ALWAYS_INLINE uint32_t classifier_guess(const struct classifier *classifier,
					const struct flow *flow)
{
	uint32_t link = classifier->all.sure[flow->version == 6];
	uint64_t fields[FIELDS];

	classifier_read_fields(flow, fields);
	while (link && !(link & 1)) {
		const struct classifier_node *node = classifier_node(classifier, link);

		link = node->field == FIELD_NONE ? node->links[0] : classifier_follow(node, fields) ?: node->rest;
	}
	return link ? link / 2 : classifier->count;
}

/* What a fragment hides counts as matching. */
ALWAYS_INLINE uint32_t classifier_find(const struct classifier *classifier, const struct flow *flow)
{
	if (flow->version == 6 || RARELY(flow->ports >= FLOW_PORTS_HIDDEN))
		return classifier_find_in(classifier, &classifier->all, *flow);
	return classifier_find_ipv4(classifier, flow->local.v4, flow->remote.v4,
				    flow->local_port | (uint32_t)flow->remote_port << 16,
				    flow->protocol, flow->ports);
}
