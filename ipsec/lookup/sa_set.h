/*
 * A tunnel's outbound SAs, of which a packet takes the newest that selects it. One thread adds and
 * removes them one at a time while another looks up, without locks.
 *
 * A hub has an SA for each spoke, so SAs are hashed by their selectors' prefixes. A lookup costs a
 * probe for each pair of prefix lengths in use.
 */
#pragma once

#include "ipsec/lookup/sa_index.h"

struct sa_shape {
	uint8_t local_length, remote_length;
};

struct sa_table {
	struct sa_index *index;
	uint32_t shape_count, shape_room;
	struct sa_shape shapes[];
};

struct sa_set {
	struct sa *newest;
	struct sa_table *table; /* NULL until there have been two */
};

/*
 * Both may replace the table. The caller destroys the old one once no reader can hold it.
 * False if memory is short, which leaves the set unusable.
 */
bool sa_set_add(struct sa_set *set, struct sa *sa);
/* Does nothing if the SA is not in the set. Its selectors must be those that it was added with. */
void sa_set_remove(struct sa_set *set, struct sa *sa);
/* Takes NULL. */
void sa_table_destroy(struct sa_table *table);

static inline bool sa_set_has(const struct sa_set *set, const struct sa *sa)
{
	return sa->newer || set->newest == sa;
}

ALWAYS_INLINE uint32_t sa_shape_key(struct sa_shape shape, union ip_bits local,
				    union ip_bits remote)
{
	local = ip_bits_mask(local, shape.local_length);
	remote = ip_bits_mask(remote, shape.remote_length);
	uint64_t sum = be64toh(remote.words[0]) * 0x9e3779b97f4a7c15 +
		       be64toh(local.words[0]) * 0xd6e8feb86659fd93 +
		       be64toh(remote.words[1]) * 0xa0761d6478bd642f +
		       be64toh(local.words[1]) * 0xe7037ed1a0b428db;

	return (sum >> 32 ^ sum) + (shape.local_length << 8 | shape.remote_length);
}

ALWAYS_INLINE bool sa_takes(const struct sa *sa, const struct flow *flow)
{
	return !sa->negotiated || sa_selects(sa, flow);
}

/* The newest SA that takes the flow and has not expired, or else one that has, or NULL. */
ALWAYS_INLINE struct sa *sa_set_find(const struct sa_set *set, const struct flow *flow)
{
	struct sa *best = shared_acquire(set->newest);
	const struct sa_table *table = shared_acquire(set->table); /* so it has those before that */

	if (!best || !sa_takes(best, flow))
		best = NULL;
	else if (!RARELY(shared_load(best->expired)))
		return best;
	for (uint32_t i = 0, shapes = table ? shared_acquire(table->shape_count) : 0; i < shapes;
	     i++) {
		uint32_t key = sa_shape_key(table->shapes[i], flow->local, flow->remote);
		uint32_t at = sa_index_home(table->index, key);

		for (struct sa *sa; (sa = sa_index_next(table->index, key, &at));)
			if ((!best || shared_load(best->expired) ||
			     (sa->serial > best->serial && !shared_load(sa->expired))) &&
			    sa_takes(sa, flow))
				best = sa;
	}
	return best;
}
