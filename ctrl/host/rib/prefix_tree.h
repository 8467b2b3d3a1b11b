/* A map from prefixes, which have no bits set past their length: a Patricia trie for each version.
 */
#pragma once

#include "ctrl/util/prefixes.h"

struct prefix_tree {
	struct prefix_node *roots[2];
	uint32_t count;
};

/* A NULL value removes the prefix. */
void prefix_tree_set(struct prefix_tree *tree, const struct ip_prefix *prefix, void *value);
void prefix_tree_clear(struct prefix_tree *tree, void (*release)(void *value));

/* Each of these gives a value, or NULL. */

void *prefix_tree_find(const struct prefix_tree *tree, const struct ip_prefix *prefix);
/* Of the longest prefix that holds the address and is shorter than this. */
void *prefix_tree_match(const struct prefix_tree *tree, const struct ip_address *address,
			unsigned shorter_than);
/*
 * Of the first that comes after this prefix in prefix_order(), in which one is followed by those
 * within it. It need not be in the tree, and one of version 0 comes before all.
 */
void *prefix_tree_next(const struct prefix_tree *tree, const struct ip_prefix *after);
