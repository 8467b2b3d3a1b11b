/* A parse's memory and messages, and which of the file's own words those may repeat. */
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include "ctrl/config/reader.h"

#define WARNINGS_MAX 100
#define PATH_SHOWN_MAX 240
#define WORD_MAX 32
#define KEY_DIGITS 16 /* of the shortest key, DES's */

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

static void compose(const struct reader *reader, unsigned line, char message[CONFIG_ERROR_MAX],
		    const char *format, va_list arguments)
{
	struct config_place place = config_place(reader->config, line);
	const char *path = place.path;
	size_t excess = MAX(strlen(path), PATH_SHOWN_MAX) - PATH_SHOWN_MAX;
	int used = snprintf(message, CONFIG_ERROR_MAX, "%s%s:%u: %s%s", excess ? "..." : "",
			    path + excess, place.line, reader->subject ? reader->subject : "",
			    reader->subject ? ": " : "");

	vsnprintf(message + used, CONFIG_ERROR_MAX - used, format, arguments);
}

void reader_fail(struct reader *reader, unsigned line, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	compose(reader, line, reader->error, format, arguments);
	va_end(arguments);
	longjmp(reader->failed, 1);
}

void reader_expected(struct reader *reader, const struct node *node, const char *format, ...)
{
	char wanted[CONFIG_ERROR_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(wanted, sizeof(wanted), format, arguments);
	va_end(arguments);
	reader_fail(reader, node->line, "%s must be %s",
		    reader->key ? reader->key->name : "the configuration", wanted);
}

void reader_warn(struct reader *reader, unsigned line, const char *format, ...)
{
	struct config *config = reader->config;
	char message[CONFIG_ERROR_MAX];
	va_list arguments;

	if (config->warning_count > WARNINGS_MAX)
		return;
	if (!config->warnings)
		config->warnings = reader_keep(reader, WARNINGS_MAX + 1, sizeof(*config->warnings));
	if (config->warning_count == WARNINGS_MAX)
		format = "this and later warnings are left out";
	va_start(arguments, format);
	compose(reader, line, message, format, arguments);
	va_end(arguments);
	config->warnings[config->warning_count++] = reader_keep_text(reader, "%s", message);
}

const char *reader_line(struct reader *reader, unsigned line)
{
	struct config_place place = config_place(reader->config, line);
	char *text = reader_scratch(reader, CONFIG_ERROR_MAX, 1);

	snprintf(text, CONFIG_ERROR_MAX,
		 reader->config->included_count ? "line %u of %s" : "line %u", place.line,
		 place.path);
	return text;
}

/* The most hex digits in a row, not counting what people put between the bytes of a key. */
static size_t longest_hex_run(const char *text)
{
	size_t longest = 0, run = 0;

	for (; *text; text++) {
		if (isxdigit((unsigned char)*text))
			run++;
		else if (!strchr(" :,-_xX", *text))
			run = 0;
		longest = MAX(longest, run);
	}
	return longest;
}

static bool is_plain_word(const char *text)
{
	size_t length = strlen(text);

	return length <= WORD_MAX && longest_hex_run(text) < KEY_DIGITS / 2 &&
	       strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_-") == length;
}

static bool resembles_address(const char *text)
{
	size_t length = strlen(text);

	return length < IP_ADDRESS_TEXT_MAX && longest_hex_run(text) < KEY_DIGITS &&
	       strspn(text, "0123456789abcdefABCDEF.:/-") == length && strpbrk(text, ".:");
}

static const char *join_quoted(struct reader *reader, const char *before, const char *text)
{
	size_t size = strlen(before) + strlen(text) + sizeof(" \"\"");
	char *joined = reader_scratch(reader, size, 1);

	snprintf(joined, size, "%s \"%s\"", before, text);
	return joined;
}

const char *reader_quote(struct reader *reader, const char *text)
{
	if (reader->secret || !(is_plain_word(text) || resembles_address(text)))
		return "";
	return join_quoted(reader, "", text);
}

const char *reader_title(struct reader *reader, const char *kind, const char *name)
{
	return longest_hex_run(name) < KEY_DIGITS ? join_quoted(reader, kind, name) : kind;
}

/* A hash table in the scratch arena, so that the keys that it has seen are wiped with it. */
struct lookup_entry {
	struct lookup_entry *next;
	const void *value;
	uint32_t hash, length;
	uint8_t key[];
};

/* FNV-1a, folded because only its high bits are well mixed. */
static uint32_t hash_of(const uint8_t *key, size_t length)
{
	uint64_t hash = 0xcbf29ce484222325;

	for (size_t i = 0; i < length; i++)
		hash = (hash ^ key[i]) * 0x100000001b3;
	return hash ^ hash >> 32;
}

static struct lookup_entry *find_entry(const struct lookup *lookup, const void *key, size_t length)
{
	uint32_t hash = hash_of(key, length);
	struct lookup_entry *entry = lookup->size ? lookup->buckets[hash % lookup->size] : NULL;

	while (entry && (entry->hash != hash || entry->length != length ||
			 memcmp(entry->key, key, length) != 0))
		entry = entry->next;
	return entry;
}

static void link_entry(struct lookup *lookup, struct lookup_entry *entry)
{
	entry->next = lookup->buckets[entry->hash % lookup->size];
	lookup->buckets[entry->hash % lookup->size] = entry;
}

static void grow(struct reader *reader, struct lookup *lookup)
{
	struct lookup old = *lookup;

	lookup->size = old.size * 4 + 61;
	lookup->buckets = reader_scratch(reader, lookup->size, sizeof(*lookup->buckets));
	for (size_t i = 0; i < old.size; i++)
		for (struct lookup_entry *entry = old.buckets[i], *next; entry; entry = next) {
			next = entry->next;
			link_entry(lookup, entry);
		}
}

const void *lookup_find(const struct lookup *lookup, const void *key, size_t length)
{
	const struct lookup_entry *entry = find_entry(lookup, key, length);

	return entry ? entry->value : NULL;
}

const void **lookup_place(struct reader *reader, struct lookup *lookup, const void *key,
			  size_t length)
{
	struct lookup_entry *entry = find_entry(lookup, key, length);

	if (entry)
		return &entry->value;
	if (lookup->count++ >= lookup->size)
		grow(reader, lookup);
	entry = reader_scratch(reader, 1, sizeof(*entry) + length);
	entry->hash = hash_of(key, length);
	entry->length = length;
	memcpy(entry->key, key, length);
	link_entry(lookup, entry);
	return &entry->value;
}
