/* Growing arrays, and the loop that glibc's <sys/queue.h> lacks. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "ctrl/util/log.h"

#define LIST_OF(type)           \
	struct {                \
		type *items;    \
		uint32_t count; \
	}

/* A pointer to a new, zeroed last item. The room doubles whenever the count is a power of two. */
#define list_add(list) \
	((typeof((list)->items))list_grow(&(list)->items, &(list)->count, sizeof(*(list)->items)))

#define list_sort(list, compare) \
	list_sort_items((list)->items, (list)->count, sizeof(*(list)->items), compare)

/* The body may remove and free the item. NOLINTBEGIN(bugprone-macro-parentheses): it is declared */
#define LIST_FOREACH_SAFE(item, head)                                     \
	for (typeof(LIST_FIRST(head)) item = LIST_FIRST(head), next_item; \
	     item && (next_item = LIST_NEXT(item, link), true); item = next_item)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void *list_grow(void *items_field, uint32_t *count, size_t size)
{
	char **items = items_field;

	if (!(*count & (*count - 1)))
		*items = must(reallocarray(*items, 2 * (size_t)*count + 1, size));
	return memset(*items + size * (*count)++, 0, size);
}

static inline void list_sort_items(void *items, uint32_t count, size_t size,
				   int (*compare)(const void *, const void *))
{
	if (count)
		qsort(items, count, size, compare);
}
