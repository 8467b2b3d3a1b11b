/* Walks a mapping against its table of keys. */
#include "ctrl/config/reader.h"

#include <stdarg.h>
#include <stdio.h>

static void *allocate(struct reader *reader, struct arena *arena, size_t size)
{
	void *memory = arena_allocate(arena, size);

	if (!memory)
		reader_fail(reader, 1, "not enough memory to read the file");
	return memory;
}

void *reader_keep(struct reader *reader, size_t count, size_t size)
{
	return allocate(reader, reader->kept, count * size);
}

void *reader_scratch(struct reader *reader, size_t count, size_t size)
{
	return allocate(reader, &reader->scratch, count * size);
}

char *reader_keep_text(struct reader *reader, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	size_t size = vsnprintf(NULL, 0, format, arguments) + 1;

	va_end(arguments);
	char *text = reader_keep(reader, size, 1);

	va_start(arguments, format);
	vsnprintf(text, size, format, arguments);
	va_end(arguments);
	return text;
}

const struct node *node_find(const struct node *mapping, const char *name)
{
	for (uint32_t i = 0; mapping->kind == NODE_MAPPING && i < mapping->count; i += 2)
		if (!strcasecmp(mapping->items[i]->text, name))
			return mapping->items[i + 1];
	return NULL;
}

const struct node *node_at(const struct node *mapping, const char *name)
{
	const struct node *value = node_find(mapping, name);

	return value ? value : mapping;
}

uint32_t node_count(struct reader *reader, const struct node *node, uint32_t max)
{
	if (node->kind != NODE_LIST)
		return node->kind != NODE_EMPTY;
	if (node->count > max)
		reader_fail(reader, node->items[max]->line,
			    "%s has %u entries, and the limit is %u", reader->key->name,
			    node->count, max);
	return node->count;
}

const struct node *node_item(const struct node *node, uint32_t index)
{
	return node->kind == NODE_LIST ? node->items[index] : node;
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
		if (value)
			key->read(reader, value, (char *)target + key->offset);
	}
	reader->key = outer_key;
	reader->secret = outer_secret;
}

void read_nested(struct reader *reader, const struct node *node, void *field)
{
	read_section(reader, node, reader->key->section, field);
}
