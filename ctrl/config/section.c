/* Walks a mapping against its table of keys. */
#include "ctrl/config/reader.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/param.h>

#define WORD_MAX 32

/* One more than the Damerau-Levenshtein distance, or 0 if that is too far for a typing slip. */
static unsigned typing_distance(const char *typed, const char *known)
{
	size_t rows = strlen(typed), columns = strlen(known);
	unsigned cost[WORD_MAX + 1][WORD_MAX + 1];

	if (rows > WORD_MAX || columns > WORD_MAX)
		return 0;
	for (size_t i = 0; i <= rows; i++)
		for (size_t j = 0; j <= columns; j++) {
			if (!i || !j) {
				cost[i][j] = i + j;
				continue;
			}
			bool differ = tolower((unsigned char)typed[i - 1]) != known[j - 1];

			cost[i][j] = MIN(cost[i - 1][j - 1] + differ,
					 MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
			if (i > 1 && j > 1 && typed[i - 1] == known[j - 2] &&
			    typed[i - 2] == known[j - 1])
				cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
		}
	return cost[rows][columns] <= (columns > 4 ? 2 : 1) ? cost[rows][columns] + 1 : 0;
}

static const char *key_names(struct reader *reader, const struct section *section)
{
	char *names = reader_scratch(reader, CONFIG_ERROR_MAX, 1);
	int used = 0;

	for (const struct key *key = section->keys; key->name && used < CONFIG_ERROR_MAX; key++)
		used += snprintf(names + used, CONFIG_ERROR_MAX - used, "%s%s", used ? ", " : "",
				 key->name);
	return names;
}

static _Noreturn void refuse_unknown_key(struct reader *reader, const struct section *section,
					 const struct node *name, const struct node *value)
{
	const struct key *nearest = NULL;
	unsigned least = UINT32_MAX;

	for (const struct key *key = section->keys; key->name; key++) {
		size_t length = strlen(key->name);
		unsigned distance = typing_distance(name->text, key->name);

		if (!strncasecmp(name->text, key->name, length) && name->text[length] &&
		    strchr(":= ", name->text[length]))
			reader_fail(reader, name->line,
				    "%s must be followed by a colon and a space", key->name);
		if (distance && distance < least) {
			least = distance;
			nearest = key;
		}
	}
	if (nearest) {
		reader->secret = false;
		reader_fail(reader, name->line, "unknown key%s; did you mean %s?",
			    reader_quote(reader, name->text), nearest->name);
	}
	if (value->kind == NODE_EMPTY && strchr(name->text, '='))
		reader_fail(reader, name->line, "between { and }, text with a comma needs quotes");
	/* A key without a value is often a value that has lost its key. */
	reader_fail(reader, name->line, "unknown key%s; the keys here are %s",
		    value->kind == NODE_EMPTY ? "" : reader_quote(reader, name->text),
		    key_names(reader, section));
}

static void check_keys(struct reader *reader, const struct node *node,
		       const struct section *section)
{
	uint64_t seen = 0; /* no table has more rows than this has bits */

	for (uint32_t i = 0; i < node->count; i += 2) {
		const struct node *name = node->items[i];
		const struct key *key = section->keys;

		if (section->templates && !strncasecmp(name->text, "x-", 2))
			continue;
		while (key->name && strcasecmp(key->name, name->text) != 0)
			key++;
		if (!key->name)
			refuse_unknown_key(reader, section, name, node->items[i + 1]);
		uint64_t bit = UINT64_C(1) << (key - section->keys);

		if ((seen & bit) && i < node->own_count)
			reader_fail(reader, name->line, "duplicate key: %s is given twice",
				    key->name);
		seen |= bit;
	}
}

void read_section(struct reader *reader, const struct node *node, const struct section *section,
		  void *target)
{
	const struct key *outer_key = reader->key;
	void *outer_target = reader->target;
	bool outer_secret = reader->secret;

	reader->secret |= section->secret;
	if (node->kind != NODE_MAPPING && node->kind != NODE_EMPTY)
		reader_expected(reader, node, "written as \"key: value\", with keys from %s",
				key_names(reader, section));
	check_keys(reader, node, section);
	for (const struct key *key = section->keys; key->name; key++) {
		struct node fallback = {.text = key->fallback, NODE_TEXT, node->line};
		const struct node *value = node_find(node, key->name);

		if (!value && key->required)
			reader_fail(reader, node->line, "%s is missing", key->name);
		if (!value && key->fallback) {
			fallback.count = strlen(key->fallback);
			value = &fallback;
		}
		reader->key = key;
		reader->target = target;
		if (value)
			key->read(reader, value,
				  (char *)target + (key->count.size ? 0 : key->field.offset));
	}
	reader->key = outer_key;
	reader->target = outer_target;
	reader->secret = outer_secret;
}

void read_nested(struct reader *reader, const struct node *node, void *field)
{
	read_section(reader, node, reader->key->section, field);
}

struct value value_member(const struct value *mapping, const struct key *key)
{
	return (struct value){key, (const char *)mapping->field + key->field.offset, mapping,
			      mapping->config};
}

/* 1 if the row names no such member. */
static uint64_t load_sibling(const struct value *value, struct member member)
{
	return member.size
		       ? load_number((const char *)value->outer->field + member.offset, member.size)
		       : 1;
}

bool value_is_set(const struct value *value)
{
	return load_sibling(value, value->key->only_if);
}

uint32_t value_count(const struct value *value)
{
	return load_sibling(value, value->key->count);
}

struct value value_item(const struct value *value, uint32_t index)
{
	const struct key *key = value->key;
	const char *first = key->indirect ? *(const char *const *)value->field : value->field;

	return (struct value){key, first + index * key->item_size, value->outer, value->config};
}
