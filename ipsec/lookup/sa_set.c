#include "ipsec/lookup/sa_set.h"

#include <stdlib.h>

/* An SA's places in the table: one for each selector, or a single one if it takes every flow. */
struct places {
	const struct selector *selectors;
	uint32_t count;
	bool by_local; /* not where there are several, since each would repeat every remote prefix
			*/
};

static struct places places_of(const struct sa *sa)
{
	static const struct selector anything;
	const struct sa_selectors *own = sa->selectors;
	struct places places = {own->items, own->count, true};

	if (!sa->negotiated)
		return (struct places){&anything, 1, false};
	for (const struct selector *item = own->items; item < own->items + own->count; item++)
		places.by_local &= item->local_length == own->items->local_length &&
				   ip_bits_equal(item->local, own->items->local);
	return places;
}

static struct sa_shape shape_at(struct places places, uint32_t i)
{
	return (struct sa_shape){places.by_local ? places.selectors[i].local_length : 0,
				 places.selectors[i].remote_length};
}

static uint32_t key_at(struct places places, uint32_t i)
{
	return sa_shape_key(shape_at(places, i), places.selectors[i].local,
			    places.selectors[i].remote);
}

static bool add_shape(struct sa_table *table, struct sa_shape shape)
{
	for (uint32_t i = 0; i < table->shape_count; i++)
		if (!memcmp(&table->shapes[i], &shape, sizeof(shape)))
			return true;
	if (table->shape_count == table->shape_room)
		return false;
	table->shapes[table->shape_count] = shape;
	shared_publish(table->shape_count, table->shape_count + 1);
	return true;
}

/* False if it is too full, and a new table is due. */
static bool table_add(struct sa_table *table, struct sa *sa)
{
	struct places places = places_of(sa);

	for (uint32_t i = 0; i < places.count; i++)
		if (!add_shape(table, shape_at(places, i)) ||
		    !sa_index_add(table->index, key_at(places, i), sa))
			return false;
	return true;
}

/* With as much room to spare as these SAs take, so that the work is spread over many changes. */
static struct sa_table *table_create(struct sa *newest, uint32_t room)
{
	for (;; room *= 2) {
		struct sa_table *table = malloc(sizeof(*table) + room * sizeof(*table->shapes));
		struct sa *sa = newest;

		if (table)
			*table = (struct sa_table){sa_index_create(NULL, room), .shape_room = room};
		if (!table || !table->index) {
			free(table);
			return NULL;
		}
		while (sa && table_add(table, sa))
			sa = sa->older;
		if (!sa && table->index->live <= room)
			return table;
		sa_table_destroy(table);
	}
}

void sa_table_destroy(struct sa_table *table)
{
	if (table)
		free(table->index);
	free(table);
}

bool sa_set_add(struct sa_set *set, struct sa *sa)
{
	sa->older = set->newest;
	if (sa->older) {
		sa->older->newer = sa;
		sa->serial = sa->older->serial + 1;
	}
	if (sa->older && !(set->table && table_add(set->table, sa))) {
		struct sa_table *table =
			table_create(sa, set->table ? set->table->index->live + 1 : 2);

		if (!table)
			return false;
		shared_publish(set->table, table);
	}
	shared_publish(set->newest, sa);
	return true;
}

void sa_set_remove(struct sa_set *set, struct sa *sa)
{
	if (!sa_set_has(set, sa))
		return;
	struct places places = places_of(sa);

	if (sa->older)
		sa->older->newer = sa->newer;
	if (sa->newer)
		sa->newer->older = sa->older;
	else
		shared_publish(set->newest, sa->older);
	sa->older = sa->newer = NULL;
	for (uint32_t i = 0; set->table && i < places.count; i++)
		sa_index_remove(set->table->index, key_at(places, i), sa);
	if (!set->newest)
		shared_publish(set->table, NULL);
}
