/*
 * Turns libyaml's events into a tree. Its own loader is not used because that has no limit on
 * nesting, takes quadratic time over anchors, knows no merges and leaves keys in freed memory.
 */
#include <yaml.h>

#include "ctrl/config/reader.h"

#define BYTES_PER_VALUE 32 /* so that aliases of long text count too */

/* The library exports this, though yaml.h leaves it out. */
int yaml_parser_update_buffer(yaml_parser_t *parser, size_t length);

struct builder {
	struct reader *reader;
	yaml_parser_t parser;
	yaml_event_t event;
	struct lookup anchors;
	const struct node **pending; /* the items of the collections that are still open */
	size_t pending_count, pending_size;
};

static unsigned line_at(const struct builder *builder, yaml_mark_t mark)
{
	return builder->reader->lines + mark.line + 1;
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

/* libyaml's messages are fixed text, so they cannot hold a key. */
static _Noreturn void refuse_syntax(const struct builder *builder)
{
	const yaml_parser_t *parser = &builder->parser;
	unsigned line = line_at(builder, parser->problem_mark);

	if (parser->error == YAML_MEMORY_ERROR)
		reader_fail(builder->reader, line, "not enough memory to read the file");
	if (strstr(parser->problem, "tab character") ||
	    (parser->buffer.pointer < parser->buffer.last && *parser->buffer.pointer == '\t'))
		reader_fail(builder->reader, line,
			    "a tab indents this line; YAML takes only spaces");
	if (parser->context)
		reader_fail(builder->reader, line, "bad YAML: %s (%s that starts on line %zu)",
			    parser->problem, parser->context, parser->context_mark.line + 1);
	reader_fail(builder->reader, line, "bad YAML: %s", parser->problem);
}

static void drop_event(yaml_event_t *event)
{
	if (event->type == YAML_SCALAR_EVENT)
		explicit_bzero(event->data.scalar.value, event->data.scalar.length);
	yaml_event_delete(event);
}

static yaml_event_type_t next_event(struct builder *builder)
{
	drop_event(&builder->event);
	if (!yaml_parser_parse(&builder->parser, &builder->event))
		refuse_syntax(builder);
	return builder->event.type;
}

static void add_weight(struct builder *builder, uint64_t weight)
{
	builder->reader->weight += weight;
	if (builder->reader->weight > CONFIG_VALUES_MAX)
		reader_fail(builder->reader, line_at(builder, builder->event.start_mark),
			    "with its aliases expanded, the file passes the limit of %d values",
			    CONFIG_VALUES_MAX);
}

static void push(struct builder *builder, const struct node *node)
{
	if (builder->pending_count == builder->pending_size) {
		const struct node **old = builder->pending;

		builder->pending_size = builder->pending_size * 2 + 64;
		builder->pending =
			reader_scratch(builder->reader, builder->pending_size, sizeof(*old));
		if (old)
			memcpy(builder->pending, old, builder->pending_count * sizeof(*old));
	}
	builder->pending[builder->pending_count++] = node;
}

static void build_scalar(struct builder *builder, struct node *node)
{
	const char *value = (const char *)builder->event.data.scalar.value;
	size_t length = builder->event.data.scalar.length;
	bool plain = builder->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;

	add_weight(builder, length / BYTES_PER_VALUE);
	if (strlen(value) != length)
		reader_fail(builder->reader, node->line, "text cannot hold a NUL character");
	if (plain && (!strncmp(value, "\u201c", 3) || !strncmp(value, "\u2018", 3)))
		reader_fail(builder->reader, node->line,
			    "these are curly quotes; use straight ones");
	node->text = memcpy(reader_scratch(builder->reader, length + 1, 1), value, length);
	node->kind = plain && (!length || !strcmp(value, "~")) ? NODE_EMPTY : NODE_TEXT;
	node->count = node->kind == NODE_TEXT ? length : 0;
}

static void push_merged(struct builder *builder, const struct node *merge)
{
	for (uint32_t i = 0; i < (merge->kind == NODE_LIST ? merge->count : 1); i++) {
		const struct node *source = node_item(merge, i);

		if (source->kind != NODE_MAPPING)
			reader_fail(
				builder->reader, merge->line,
				"<< must be followed by an alias of a mapping, or a list of them");
		for (uint32_t j = 0; j < source->count; j++)
			push(builder, source->items[j]);
	}
}

/* Takes "<<" out of the pending items from first on, and puts what it names after them. */
static void resolve_merge(struct builder *builder, struct node *mapping, size_t first)
{
	const struct node *merge = NULL;
	size_t kept = first;

	for (size_t i = first; i < builder->pending_count; i += 2) {
		const struct node *name = builder->pending[i], *value = builder->pending[i + 1];

		if (name->kind != NODE_TEXT)
			reader_fail(builder->reader, name->line, "a key must be a word");
		if (strcmp(name->text, "<<") != 0) {
			builder->pending[kept++] = name;
			builder->pending[kept++] = value;
		} else if (merge) {
			reader_fail(builder->reader, name->line,
				    "duplicate key: to merge several, write <<: [*one, *two]");
		} else {
			merge = value;
		}
	}
	builder->pending_count = kept;
	mapping->own_count = kept - first;
	if (merge)
		push_merged(builder, merge);
}

static const struct node *build_node(struct builder *builder, unsigned depth);

static void build_collection(struct builder *builder, struct node *node, unsigned depth)
{
	bool mapping = builder->event.type == YAML_MAPPING_START_EVENT;
	size_t first = builder->pending_count;

	if (depth == CONFIG_NESTING_MAX)
		reader_fail(builder->reader, node->line, "nesting passes the limit of %d levels",
			    CONFIG_NESTING_MAX);
	while (next_event(builder) != (mapping ? YAML_MAPPING_END_EVENT : YAML_SEQUENCE_END_EVENT))
		push(builder, build_node(builder, depth + 1));
	if (mapping)
		resolve_merge(builder, node, first);
	node->kind = mapping ? NODE_MAPPING : NODE_LIST;
	node->count = builder->pending_count - first;
	node->items = reader_scratch(builder->reader, node->count, sizeof(*node->items));
	for (uint32_t i = 0; i < node->count; i++)
		node->items[i] = builder->pending[first + i];
	builder->pending_count = first;
}

static const struct node *follow_alias(struct builder *builder)
{
	const char *name = (const char *)builder->event.data.alias.anchor;
	const struct node *node =
		lookup_find(&builder->anchors, name, strlen(name))
			?: lookup_find(&builder->reader->anchors, name, strlen(name));

	if (!node)
		reader_fail(
			builder->reader, line_at(builder, builder->event.start_mark),
			"this alias has no anchor before it; text that begins with * needs quotes");
	add_weight(builder, node->weight);
	return node;
}

static const struct node *build_node(struct builder *builder, unsigned depth)
{
	const yaml_event_t *event = &builder->event;

	if (event->type == YAML_ALIAS_EVENT)
		return follow_alias(builder);
	/* Scalars, lists and mappings all begin with these two members. */
	const char *anchor = (const char *)event->data.scalar.anchor;
	const char *tag = (const char *)event->data.scalar.tag;
	const void **anchored =
		anchor ? lookup_place(builder->reader, &builder->anchors, anchor, strlen(anchor))
		       : NULL;
	struct node *node = reader_scratch(builder->reader, 1, sizeof(*node));
	uint64_t weight_before = builder->reader->weight;

	node->line = line_at(builder, event->start_mark);
	if (tag && (tag[0] == '!' || !strcmp(tag, "tag:yaml.org,2002:binary")))
		reader_fail(builder->reader, node->line,
			    "YAML tags are not supported; text that begins with ! needs quotes");
	add_weight(builder, 1);
	if (event->type == YAML_SCALAR_EVENT)
		build_scalar(builder, node);
	else
		build_collection(builder, node, depth);
	node->weight = builder->reader->weight - weight_before;
	/* Only now, so that nothing can contain itself. */
	if (anchored)
		*anchored = node;
	return node;
}

static const struct node *build_stream(struct builder *builder)
{
	const struct node *root = NULL;

	next_event(builder);
	while (next_event(builder) == YAML_DOCUMENT_START_EVENT) {
		next_event(builder);
		const struct node *node = build_node(builder, 0);

		if (node->kind != NODE_EMPTY && root)
			reader_fail(builder->reader, node->line,
				    "a second YAML document starts here; remove the --- before it");
		if (node->kind != NODE_EMPTY)
			root = node;
		next_event(builder);
	}
	if (!builder->reader->lines)
		builder->reader->anchors = builder->anchors;
	builder->reader->lines = line_at(builder, builder->event.start_mark);
	return root;
}

static void close_parser(struct builder *builder)
{
	yaml_parser_t *parser = &builder->parser;

	drop_event(&builder->event);
	explicit_bzero(parser->buffer.start, parser->buffer.end - parser->buffer.start);
	explicit_bzero(parser->raw_buffer.start, parser->raw_buffer.end - parser->raw_buffer.start);
	yaml_parser_delete(parser);
}

static void open_parser(struct builder *builder, const char *text, size_t length)
{
	if (!yaml_parser_initialize(&builder->parser))
		reader_fail(builder->reader, 1, "not enough memory to read the file");
	yaml_parser_set_input_string(&builder->parser, (const unsigned char *)text, length);
}

/* The text as libyaml decodes it, since tidy_text() must come between that and its scanner. */
static const char *decode(struct builder *builder, size_t length)
{
	yaml_parser_t *parser = &builder->parser;
	char *text = reader_scratch(builder->reader, length + length / 2 + 1, 1), *end = text;
	unsigned line = builder->reader->lines + 1;

	while (!parser->eof && !parser->error) {
		yaml_parser_update_buffer(parser, 1);
		end = mempcpy(end, parser->buffer.pointer,
			      parser->buffer.last - parser->buffer.pointer);
		parser->buffer.pointer = parser->buffer.last;
		parser->unread = 0;
	}
	if (!parser->error)
		return text;
	for (; text < end; text++)
		line += *text == '\n';
	reader_fail(builder->reader, line, "this is not UTF-8 text (%s); save the file as UTF-8",
		    parser->problem);
}

static const struct node *build_document(struct builder *builder, const char *text, size_t length)
{
	open_parser(builder, text, length);
	const char *tidy = tidy_text(builder->reader, decode(builder, length));

	close_parser(builder);
	open_parser(builder, tidy, strlen(tidy));
	return build_stream(builder);
}

const struct node *document_parse(struct reader *reader, const char *text, size_t length)
{
	struct builder *builder = reader_scratch(reader, 1, sizeof(*builder));
	jmp_buf outer;

	reader->bytes += length;
	if (reader->bytes > CONFIG_FILE_MAX)
		reader_fail(reader, reader->lines + 1, "%s the limit of %d MiB",
			    reader->lines ? "together, the files pass" : "the file passes",
			    CONFIG_FILE_MAX >> 20);
	builder->reader = reader;
	/* The parser is the one thing outside the arenas, so a failure must pass through here. */
	memcpy(outer, reader->failed, sizeof(outer));
	const struct node *volatile root = NULL;
	volatile bool valid = false;

	if (!setjmp(reader->failed)) {
		root = build_document(builder, text, length);
		valid = true;
	}
	close_parser(builder);
	memcpy(reader->failed, outer, sizeof(outer));
	if (!valid)
		longjmp(reader->failed, 1);
	return root;
}
