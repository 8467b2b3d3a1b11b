/* SAs by a key, which for inbound ones is the SPI. One thread changes it while another looks up,
 * without locks. */
#pragma once

#include "ipsec/sa.h"

/* Open addressing. A removed entry leaves a mark, so that probes go on past it. */
struct sa_index {
	uint32_t shift, mask;
	uint32_t live, used; /* used counts the marks too */
	struct sa_index_slot {
		struct sa *sa; /* NULL ends a probe */
		uint32_t key;
	} slots[];
};

#define SA_INDEX_REMOVED ((struct sa *)1)

/* With the old one's entries (it may be NULL), and room for half as many again as those and more.
 * Freed with free(). */
struct sa_index *sa_index_create(const struct sa_index *old, uint32_t more);
/* False if it is too full, and a new table is due. An SA is there once under each of its keys. */
bool sa_index_add(struct sa_index *index, uint32_t key, struct sa *sa);
void sa_index_remove(struct sa_index *index, uint32_t key, const struct sa *sa);

ALWAYS_INLINE uint32_t sa_index_home(const struct sa_index *index, uint32_t key)
{
	return key * 0x9e3779b1u >> index->shift;
}

/* The next SA with this key, or NULL. *at starts as the key's home, and ends past the SA's slot. */
ALWAYS_INLINE struct sa *sa_index_next(const struct sa_index *index, uint32_t key, uint32_t *at)
{
	for (;;) {
		const struct sa_index_slot *slot = &index->slots[(*at)++ & index->mask];
		struct sa *sa = shared_acquire(slot->sa);

		if (!sa || (slot->key == key && sa != SA_INDEX_REMOVED))
			return sa;
	}
}

/*
 * RFC 4301 4.1. In transport mode the gateway may be a bump in the wire, so any destination will
 * do, and the selectors judge it.
 */
ALWAYS_INLINE struct sa *sa_index_find(const struct sa_index *index, uint32_t spi, bool ah,
				       unsigned version, union ip_bits destination)
{
	struct sa *in_passing = NULL;
	uint32_t at = sa_index_home(index, spi);

	for (struct sa *sa; (sa = sa_index_next(index, spi, &at));) {
		if (!sa->ah.key == ah)
			continue;
		const struct ip_address *local = &shared_acquire(sa->path)->ends.local;

		if (local->version == version && ip_bits_equal(local->bits, destination))
			return sa;
		if (sa->mode == MODE_TRANSPORT ||
		    (local->version == version && ip_address_is_any(local)))
			in_passing = sa;
	}
	return in_passing;
}
