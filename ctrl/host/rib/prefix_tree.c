#include "ctrl/host/rib/prefix_tree.h"

#include <stdlib.h>

#include "ctrl/util/log.h"

/* One with no value has both children. */
struct prefix_node {
	union ip_bits bits;
	struct prefix_node *children[2];
	void *value;
	uint8_t length;
};

static unsigned bit_at(union ip_bits bits, unsigned index)
{
	return bits.bytes[index / 8] >> (7 - index % 8) & 1;
}

/* How many leading bits the node has in common with the prefix. */
static unsigned common_length(const struct prefix_node *node, union ip_bits bits, unsigned length)
{
	uint64_t high = be64toh(node->bits.words[0] ^ bits.words[0]);
	uint64_t low = be64toh(node->bits.words[1] ^ bits.words[1]);
	unsigned same = high ? __builtin_clzll(high) : low ? 64 + __builtin_clzll(low) : 128;

	if (node->length < length)
		length = node->length;
	return same < length ? same : length;
}

/* Whether it is a shorter prefix that holds this one. */
static bool is_above(const struct prefix_node *node, union ip_bits bits, unsigned length)
{
	return node && node->length < length && common_length(node, bits, length) == node->length;
}

static void drop_if_needless(struct prefix_node **place)
{
	struct prefix_node *node = *place;

	if (node->value || (node->children[0] && node->children[1]))
		return;
	*place = node->children[0] ?: node->children[1];
	free(node);
}

void prefix_tree_set(struct prefix_tree *tree, const struct ip_prefix *prefix, void *value)
{
	struct prefix_node **place = &tree->roots[prefix->address.version == 6], **above = NULL;
	union ip_bits bits = prefix->address.bits;

	for (;; above = place, place = &(*place)->children[bit_at(bits, (*place)->length)]) {
		struct prefix_node *old = *place;
		unsigned length = old ? common_length(old, bits, prefix->length) : prefix->length;

		if (!old || length < old->length) {
			*place = must(malloc(sizeof(**place)));
			**place =
				(struct prefix_node){ip_bits_mask(bits, length), .length = length};
			if (old)
				(*place)->children[bit_at(old->bits, length)] = old;
		}
		if (length == prefix->length)
			break;
	}
	tree->count += !!value - !!(*place)->value;
	(*place)->value = value;
	drop_if_needless(place);
	if (above)
		drop_if_needless(above);
}

static void free_from(struct prefix_node *node, void (*release)(void *value))
{
	if (!node)
		return;
	free_from(node->children[0], release);
	free_from(node->children[1], release);
	if (node->value)
		release(node->value);
	free(node);
}

void prefix_tree_clear(struct prefix_tree *tree, void (*release)(void *value))
{
	free_from(tree->roots[0], release);
	free_from(tree->roots[1], release);
	*tree = (struct prefix_tree){};
}

void *prefix_tree_find(const struct prefix_tree *tree, const struct ip_prefix *prefix)
{
	const struct prefix_node *node = tree->roots[prefix->address.version == 6];

	while (node && node->length < prefix->length)
		node = node->children[bit_at(prefix->address.bits, node->length)];
	return node && node->length == prefix->length &&
			       ip_bits_equal(node->bits, prefix->address.bits)
		       ? node->value
		       : NULL;
}

void *prefix_tree_match(const struct prefix_tree *tree, const struct ip_address *address,
			unsigned shorter_than)
{
	void *best = NULL;

	for (const struct prefix_node *node = tree->roots[address->version == 6];
	     is_above(node, address->bits, shorter_than);
	     node = node->length < 128 ? node->children[bit_at(address->bits, node->length)] : NULL)
		best = node->value ?: best;
	return best;
}

static void *first_from(const struct prefix_node *node)
{
	while (node && !node->value)
		node = node->children[0];
	return node ? node->value : NULL;
}

void *prefix_tree_next(const struct prefix_tree *tree, const struct ip_prefix *after)
{
	if (!after->address.version)
		return first_from(tree->roots[0] ?: tree->roots[1]);
	const struct prefix_node *node = tree->roots[after->address.version == 6];
	const struct prefix_node *later = after->address.version == 4 ? tree->roots[1] : NULL;
	union ip_bits bits = after->address.bits;

	for (; is_above(node, bits, after->length);
	     node = node->children[bit_at(bits, node->length)])
		if (!bit_at(bits, node->length))
			later = node->children[1] ?: later;
	if (!node)
		return first_from(later);
	int order = memcmp(node->bits.bytes, bits.bytes, sizeof(bits))
			    ?: ORDER(node->length, after->length);

	if (order)
		return first_from(order > 0 ? node : later);
	return first_from(node->children[0] ?: node->children[1] ?: later);
}
