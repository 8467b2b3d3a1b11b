#include "ipsec/lookup/sa_index.h"

#include <stdlib.h>

struct sa_index *sa_index_create(const struct sa_index *old, uint32_t more)
{
	unsigned bits = 2;

	while ((1u << bits) < 3 * ((old ? old->live : 0) + more))
		bits++;
	struct sa_index *index = calloc(1, sizeof(*index) + (sizeof(index->slots[0]) << bits));

	if (!index)
		return NULL;
	index->shift = 32 - bits;
	index->mask = (1u << bits) - 1;
	for (uint32_t i = 0; old && i <= old->mask; i++)
		if (old->slots[i].sa && old->slots[i].sa != SA_INDEX_REMOVED)
			sa_index_add(index, old->slots[i].key, old->slots[i].sa);
	return index;
}

/* The SA's slot under this key, or else the free one that ends the probe. */
static struct sa_index_slot *find_slot(struct sa_index *index, uint32_t key, const struct sa *sa)
{
	uint32_t at = sa_index_home(index, key);
	const struct sa *found;

	do
		found = sa_index_next(index, key, &at);
	while (found && found != sa);
	return &index->slots[(at - 1) & index->mask];
}

/* A marked slot is never used again, since a reader may still pair it with its old key. */
bool sa_index_add(struct sa_index *index, uint32_t key, struct sa *sa)
{
	struct sa_index_slot *slot = find_slot(index, key, sa);

	if (slot->sa)
		return true;
	if (index->used > index->mask / 2)
		return false;
	slot->key = key;
	shared_publish(slot->sa, sa);
	index->live++;
	index->used++;
	return true;
}

void sa_index_remove(struct sa_index *index, uint32_t key, const struct sa *sa)
{
	struct sa_index_slot *slot = find_slot(index, key, sa);

	if (slot->sa) {
		shared_publish(slot->sa, SA_INDEX_REMOVED);
		index->live--;
	}
}
