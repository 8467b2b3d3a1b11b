#include "dataplane/tables/fib.h"

#include <stdlib.h>

#include "dataplane/tables/tunnel.h"
#include "memory/lines.h"

#define ROOT_SLOTS (1u << 8 * FIB_ROOT_BYTES)
#define NODE_SLOTS 256
#define NODE_SIZE (sizeof(struct fib_node) + NODE_SLOTS * sizeof(uintptr_t))
#define TUNNEL_SLOTS (1u << TUNNEL_SLOT_BITS)
#define GARBAGE_MAX 256

struct garbage {
	struct garbage *next;
	void *lines;
	size_t size;
};

/* Only the pages that are used of these arrays, and of the roots, take memory. */
struct fib_private {
	uint32_t tunnel_routes[TUNNEL_SLOTS]; /* how many hops lead into each */
	bool watched[2][ROOT_SLOTS];
	LIST_HEAD(, fib_group) groups;
	struct fib_group *no_route;
	struct fib_news news;
	struct garbage *garbage;
	uint32_t garbage_count;
};

static const struct next_hop no_hop;

static void *or_abort(void *memory)
{
	if (!memory)
		abort();
	return memory;
}

static size_t set_size(uint32_t total)
{
	return sizeof(struct hop_set) + total * sizeof(struct next_hop);
}

static struct fib_node *node_in(uintptr_t slot)
{
	return slot & FIB_IS_NODE ? (struct fib_node *)(slot - FIB_IS_NODE) : NULL;
}

static unsigned root_index(union ip_bits bits)
{
	return be32toh(bits.v4) >> 16;
}

const struct next_hop *fib_port_default(const struct fib *fib, unsigned port, unsigned version)
{
	const struct fib_group *group =
		(const struct fib_group *)shared_acquire(fib->roots[version == 6]->cover);
	const struct hop_set *set = shared_acquire(group->set);

	for (const struct next_hop *hop = set->hops; hop < set->hops + set->total; hop++)
		if (hop_is_port(hop) && hop->port == port)
			return hop;
	return &no_hop;
}

bool fib_tunnel_is_feasible(const struct fib *fib, unsigned version, union ip_bits address,
			    uint32_t tunnel)
{
	bool is_standby = !shared_acquire(fib->priv->tunnel_routes[tunnel % TUNNEL_SLOTS]);
	const struct hop_set *set = fib_match(fib, version, address);

	for (const struct next_hop *hop = set->hops; hop < set->hops + set->total; hop++)
		if (hop->kind == HOP_TUNNEL && hop->tunnel == tunnel)
			return true;
	return is_standby;
}

/* With the fence in note_change(): either the lookup sees a change, or the change sees the mark. */
void fib_watch(const struct fib *fib, const struct ip_address *address)
{
	bool *mark = &fib->priv->watched[address->version == 6][root_index(address->bits)];

	if (shared_load(*mark))
		return;
	shared_store(*mark, true);
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
}

static void count_change(struct fib *fib)
{
	shared_publish(fib->changes, fib->changes + 1);
	fib->priv->news.any = true;
}

static void discard(struct fib *fib, const void *lines, size_t size)
{
	struct garbage *garbage = or_abort(malloc(sizeof(*garbage)));

	*garbage = (struct garbage){fib->priv->garbage, (void *)lines, size};
	fib->priv->garbage = garbage;
	fib->priv->news.garbage = ++fib->priv->garbage_count >= GARBAGE_MAX;
}

static uint32_t count_ports(const struct hop_set *set, uint32_t among)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < among; i++)
		count += hop_is_port(&set->hops[i]);
	return count;
}

static void count_tunnel_routes(struct fib *fib, const struct hop_set *set, int amount)
{
	for (const struct next_hop *hop = set->hops; hop < set->hops + set->total; hop++)
		if (hop->kind == HOP_TUNNEL && hop->tunnel != NO_TUNNEL && !hop->connected)
			shared_add(fib->priv->tunnel_routes[hop->tunnel % TUNNEL_SLOTS], amount);
}

static struct hop_set *make_set(const struct next_hop *hops, uint32_t count, uint32_t total)
{
	struct hop_set *set = or_abort(lines_take(set_size(total)));

	set->count = count;
	set->total = total;
	memcpy(set->hops, hops, total * sizeof(*hops));
	return set;
}

struct fib_group *fib_group_create(struct fib *fib, unsigned length, const struct next_hop *hops,
				   uint32_t count, uint32_t total)
{
	struct fib_group *group = or_abort(lines_take(sizeof(*group)));

	group->set = make_set(hops, count, total);
	group->length = length;
	count_tunnel_routes(fib, group->set, 1);
	LIST_INSERT_HEAD(&fib->priv->groups, group, link);
	return group;
}

void fib_group_set(struct fib *fib, struct fib_group *group, const struct next_hop *hops,
		   uint32_t count, uint32_t total)
{
	const struct hop_set *old = group->set;

	if (old->count == count && old->total == total &&
	    !memcmp(old->hops, hops, total * sizeof(*hops)))
		return;
	const struct hop_set *set = make_set(hops, count, total);

	count_tunnel_routes(fib, set, 1);
	count_change(fib);
	shared_publish(group->set, set);
	count_change(fib);
	count_tunnel_routes(fib, old, -1);
	fib->priv->news.watched |= count_ports(old, old->total) || count_ports(set, total);
	fib->priv->news.protection |= count_ports(set, count) < count;
	discard(fib, old, set_size(old->total));
}

void fib_group_destroy(struct fib *fib, struct fib_group *group)
{
	count_tunnel_routes(fib, group->set, -1);
	LIST_REMOVE(group, link);
	discard(fib, group->set, set_size(group->set->total));
	discard(fib, group, sizeof(*group));
}

/* Gives the group those of the slots that no longer prefix has. */
static void paint(uintptr_t *slots, unsigned count, unsigned length, const struct fib_group *group)
{
	for (uintptr_t *slot = slots; slot < slots + count; slot++) {
		uintptr_t *word = node_in(*slot) ? &node_in(*slot)->cover : slot;

		if (!*word || ((const struct fib_group *)*word)->length <= length)
			shared_publish(*word, (uintptr_t)group);
	}
}

/* The node in this slot that is on the way to the prefix. Making it changes no lookup's result. */
static struct fib_node *node_towards(struct fib *fib, uintptr_t *slot, unsigned least_depth,
				     const struct ip_prefix *prefix)
{
	struct fib_node *old = node_in(*slot);
	unsigned most_depth =
		prefix->address.version == 4 ? least_depth : (prefix->length - 1u) / 8;
	unsigned depth = least_depth;

	while (depth < most_depth &&
	       (!old || (depth < old->depth &&
			 old->bits.bytes[depth] == prefix->address.bits.bytes[depth])))
		depth++;
	if (old && old->depth == depth)
		return old;
	struct fib_node *node = or_abort(lines_take(NODE_SIZE));

	node->cover = old ? old->cover : *slot;
	node->bits = ip_bits_mask(prefix->address.bits, 8 * depth);
	node->depth = depth;
	if (old)
		node->slots[old->bits.bytes[depth]] = *slot;
	shared_publish(*slot, (uintptr_t)node + FIB_IS_NODE);
	if (old) {
		/* A reader that came straight to the old node must start again. */
		shared_publish(fib->changes, fib->changes + 2);
		shared_publish(old->cover, 0);
	}
	return node;
}

static bool is_empty(const struct fib_node *node)
{
	for (unsigned i = 0; i < NODE_SLOTS; i++)
		if (node->slots[i])
			return false;
	return true;
}

static void set_below(struct fib *fib, struct fib_node *node, const struct ip_prefix *prefix,
		      const struct fib_group *group)
{
	union ip_bits bits = prefix->address.bits;
	unsigned end = node->depth ? node->depth + 1 : FIB_ROOT_BYTES;
	uintptr_t *slot = &node->slots[node->depth ? bits.bytes[node->depth] : root_index(bits)];

	if (prefix->length <= 8 * end) {
		paint(slot, 1u << (8 * end - prefix->length), prefix->length,
		      group->length > 8 * node->depth ? group : NULL);
		return;
	}
	struct fib_node *child = node_towards(fib, slot, end, prefix);

	set_below(fib, child, prefix, group);
	if (is_empty(child)) {
		shared_publish(*slot, child->cover);
		discard(fib, child, NODE_SIZE);
	}
}

/* Those who still care mark their addresses again when they see the new epoch. */
static void note_change(struct fib *fib, const struct ip_prefix *prefix, const struct hop_set *set)
{
	struct fib_private *priv = fib->priv;
	bool *marks =
		&priv->watched[prefix->address.version == 6][root_index(prefix->address.bits)];
	unsigned count = prefix->length < 8 * FIB_ROOT_BYTES ? ROOT_SLOTS >> prefix->length : 1;

	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	for (bool *mark = marks; mark < marks + count; mark++)
		if (shared_load(*mark)) {
			shared_store(*mark, false);
			priv->news.watched = true;
		}
	priv->news.protection |= count_ports(set, set->count) < set->count;
}

void fib_set(struct fib *fib, const struct ip_prefix *prefix, const struct fib_group *group)
{
	struct fib_node *root = fib->roots[prefix->address.version == 6];
	struct ip_prefix masked = *prefix;

	masked.address.bits = ip_bits_mask(prefix->address.bits, prefix->length);
	group = group ?: fib->priv->no_route;
	count_change(fib);
	if (prefix->length)
		set_below(fib, root, &masked, group);
	else
		shared_publish(root->cover, (uintptr_t)group);
	count_change(fib);
	note_change(fib, &masked, group->set);
}

struct fib_news fib_take_news(struct fib *fib)
{
	struct fib_news news = fib->priv->news;

	fib->priv->news = (struct fib_news){};
	return news;
}

void *fib_take_garbage(struct fib *fib)
{
	struct garbage *garbage = fib->priv->garbage;

	fib->priv->garbage = NULL;
	fib->priv->garbage_count = 0;
	return garbage;
}

void fib_free_garbage(void *garbage)
{
	for (struct garbage *each = garbage, *next; each; each = next) {
		next = each->next;
		lines_give_back(each->lines, each->size);
		free(each);
	}
}

struct fib *fib_create(const struct route *routes, uint32_t count)
{
	struct fib *fib = or_abort(lines_take(sizeof(*fib)));

	fib->priv = or_abort(calloc(1, sizeof(*fib->priv)));
	fib->priv->no_route = fib_group_create(fib, 0, &no_hop, 1, 1);
	for (unsigned i = 0; i < 2; i++) {
		fib->roots[i] = or_abort(
			calloc(1, sizeof(struct fib_node) + ROOT_SLOTS * sizeof(uintptr_t)));
		fib->roots[i]->cover = (uintptr_t)fib->priv->no_route;
	}
	for (const struct route *route = routes; route < routes + count; route++)
		fib_set(fib, &route->prefix,
			fib_group_create(fib, route->prefix.length, &route->hop, 1, 1));
	return fib;
}

static void free_below(const struct fib_node *node)
{
	for (unsigned i = 0; i < (node->depth ? NODE_SLOTS : ROOT_SLOTS); i++) {
		struct fib_node *child = node_in(node->slots[i]);

		if (child) {
			free_below(child);
			lines_give_back(child, NODE_SIZE);
		}
	}
}

void fib_destroy(struct fib *fib)
{
	if (!fib)
		return;
	for (unsigned i = 0; i < 2; i++) {
		free_below(fib->roots[i]);
		free(fib->roots[i]);
	}
	while (!LIST_EMPTY(&fib->priv->groups))
		fib_group_destroy(fib, LIST_FIRST(&fib->priv->groups));
	fib_free_garbage(fib_take_garbage(fib));
	free(fib->priv);
	lines_give_back(fib, sizeof(*fib));
}
