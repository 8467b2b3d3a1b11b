/* Shares each choice among its prefixes, and makes it again when what it depends on changes. */
#include <search.h>

#include "ctrl/host/rib/rib.h"

struct subject {
	enum subject_kind kind;
	uint32_t number;
	struct ip_address address;
	LIST_HEAD(, dependency) dependents;
};

struct dependency {
	struct choice *choice;
	struct subject *subject;
	struct dependency *next; /* of the choice */
	LIST_ENTRY(dependency) link;
};

static int compare_subjects(const void *left, const void *right)
{
	const struct subject *a = left, *b = right;

	return ORDER(a->kind, b->kind) ?: ORDER(a->number, b->number) ?: address_order(&a->address, &b->address);
}

static int compare_choices(const void *left, const void *right)
{
	const struct choice *a = left, *b = right;

	return ORDER(a->length, b->length) ?: ORDER(a->route_length, b->route_length) ?: ORDER(a->is_lan, b->is_lan)
		?: address_order(&a->neighbour, &b->neighbour) ?: paths_order(&a->paths, &b->paths);
}

static void *copy_of(const void *original, size_t size)
{
	return memcpy(must(malloc(size)), original, size);
}

void choice_depend(struct rib *rib, struct choice *choice, enum subject_kind kind, uint32_t number,
		   const struct ip_address *address)
{
	struct subject key = {kind, number, address ? *address : (struct ip_address){}};
	struct subject **subject = must(tsearch(&key, &rib->subjects, compare_subjects));
	struct dependency *dependency = must(malloc(sizeof(*dependency)));

	if (*subject == &key)
		*subject = copy_of(&key, sizeof(key));
	*dependency = (struct dependency){choice, *subject, choice->dependencies};
	choice->dependencies = dependency;
	LIST_INSERT_HEAD(&(*subject)->dependents, dependency, link);
}

static void forget_dependencies(struct rib *rib, struct choice *choice)
{
	for (struct dependency *each = choice->dependencies, *next; each; each = next) {
		next = each->next;
		LIST_REMOVE(each, link);
		if (LIST_EMPTY(&each->subject->dependents)) {
			tdelete(each->subject, &rib->subjects, compare_subjects);
			free(each->subject);
		}
		free(each);
	}
	choice->dependencies = NULL;
	if (choice->outdated)
		LIST_REMOVE(choice, link);
	choice->outdated = false;
}

struct choice *choice_take(struct rib *rib, const struct choice *key)
{
	struct choice **found = must(tsearch(key, &rib->choices, compare_choices));

	if (*found == key) {
		*found = copy_of(key, sizeof(*key));
		(*found)->paths.items =
			copy_of(key->paths.items, key->paths.count * sizeof(struct path));
		best_path_choose(rib, *found);
	}
	(*found)->users++;
	return *found;
}

static void destroy(struct rib *rib, struct choice *choice)
{
	forget_dependencies(rib, choice);
	tdelete(choice, &rib->choices, compare_choices);
	free(choice->paths.items);
	free(choice);
}

void choice_release(struct rib *rib, struct choice *choice)
{
	if (!choice || --choice->users)
		return;
	fib_group_destroy(rib->fib, choice->group);
	destroy(rib, choice);
}

static void outdate(struct rib *rib, struct choice *choice)
{
	if (!choice->outdated)
		LIST_INSERT_HEAD(&rib->outdated, choice, link);
	choice->outdated = true;
}

bool choices_outdate(struct rib *rib, enum subject_kind kind, uint32_t number,
		     const struct ip_address *address)
{
	struct subject key = {kind, number, address ? *address : (struct ip_address){}};
	struct subject **subject = tfind(&key, &rib->subjects, compare_subjects);
	struct dependency *dependency;

	if (subject)
		LIST_FOREACH(dependency, &(*subject)->dependents, link)
			outdate(rib, dependency->choice);
	return subject;
}

static void outdate_node(const void *node, VISIT visit, void *rib)
{
	if (visit == postorder || visit == leaf)
		outdate(rib, *(struct choice *const *)node);
}

void choices_outdate_all(struct rib *rib)
{
	twalk_r(rib->choices, outdate_node, rib);
}

bool choices_step(struct rib *rib)
{
	struct choice *choice = LIST_FIRST(&rib->outdated);

	if (!choice)
		return false;
	forget_dependencies(rib, choice);
	best_path_choose(rib, choice);
	return true;
}

void choices_free(struct rib *rib)
{
	while (rib->choices)
		destroy(rib, *(struct choice **)rib->choices);
}
