/* Text, paths, numbers, rates, flags and keys: how each is read, written and compared. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "ctrl/config/reader.h"

#define HEX_DIGITS "0123456789abcdefABCDEF"
#define RATE_MIN 1e3
#define RATE_MAX 1e12

void refuse_no_value(struct reader *reader, const struct node *node)
{
	if (node->kind == NODE_EMPTY || (node->kind == NODE_TEXT && !node->count))
		reader_fail(reader, node->line, "%s has no value", reader->key->name);
}

const char *node_text(struct reader *reader, const struct node *node)
{
	if (node->kind == NODE_LIST || node->kind == NODE_MAPPING)
		reader_expected(reader, node, "one value, not a %s",
				node->kind == NODE_LIST ? "list" : "mapping");
	refuse_no_value(reader, node);
	return node->text;
}

char *node_lower_case(struct reader *reader, const struct node *node)
{
	const char *text = node_text(reader, node);
	char *lower = reader_scratch(reader, node->count + 1, 1);

	for (uint32_t i = 0; i < node->count; i++)
		lower[i] = tolower((unsigned char)text[i]);
	return lower;
}

uint64_t node_number(struct reader *reader, const struct node *node, uint64_t min, uint64_t max)
{
	const char *text = node_text(reader, node);
	char *end;

	/* YAML 1.1 reads it as octal, YAML 1.2 as decimal, and an SPI was probably meant as hex. */
	if (text[0] == '0' && isdigit((unsigned char)text[1]))
		reader_expected(reader, node, "decimal without leading zeros, or hex after 0x");
	errno = 0;
	uint64_t number = strtoull(text, &end, 0);

	if (!isdigit((unsigned char)text[0]) || *end || errno || number < min || number > max)
		reader_expected(reader, node, "a whole number from %" PRIu64 " to %" PRIu64, min,
				max);
	return number;
}

bool parse_range(const char *text, uint16_t max, struct port_range *range)
{
	char *end;
	unsigned long first = strtoul(text, &end, 10), last = first;

	end += strspn(end, " ");
	if (*end == '-')
		last = strtoul(end + 1, &end, 10);
	*range = (struct port_range){first, last};
	return isdigit((unsigned char)text[0]) && !*end && isdigit((unsigned char)end[-1]) &&
	       first <= last && last <= max;
}

size_t node_hex(struct reader *reader, const struct node *node, const uint8_t **bytes)
{
	const char *text = node_text(reader, node);
	size_t digits = 0;

	if (!strncasecmp(text, "0x", 2))
		text += 2;
	if (text[strspn(text, HEX_DIGITS ": \n")])
		reader_expected(reader, node, "hex digits, with or without 0x");
	uint8_t *decoded = reader_keep(reader, (strlen(text) + 1) / 2, 1);

	for (; *text; text++) {
		int digit = tolower((unsigned char)*text);

		if (!isxdigit(digit))
			continue;
		decoded[digits / 2] = decoded[digits / 2] << 4 |
				      (isdigit(digit) ? digit - '0' : digit - 'a' + 10);
		digits++;
	}
	if (digits % 2)
		reader_fail(reader, node->line, "%s has an odd number of hex digits (%zu)",
			    reader->key->name, digits);
	*bytes = decoded;
	return digits / 2;
}

void read_flag(struct reader *reader, const struct node *node, void *field)
{
	static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
	const char *text = node_text(reader, node);

	for (size_t i = 0; i < COUNT_OF(words); i++)
		if (!strcasecmp(text, words[i])) {
			*(bool *)field = i % 2;
			return;
		}
	reader_expected(reader, node, "true or false");
}

static void store(void *field, size_t size, uint64_t number)
{
	_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the low bytes come first");
	memcpy(field, &number, size);
}

uint64_t load_number(const void *field, size_t size)
{
	uint64_t number = 0;

	memcpy(&number, field, size);
	return number;
}

void read_number(struct reader *reader, const struct node *node, void *field)
{
	const struct key *key = reader->key;

	store(field, key->field.size, node_number(reader, node, key->min, key->max));
}

void read_choice(struct reader *reader, const struct node *node, void *field)
{
	const char *const *words = reader->key->words;
	const char *text = node_text(reader, node);
	char choices[CONFIG_ERROR_MAX] = "";

	for (size_t i = 0; words[i]; i++)
		if (!strcasecmp(text, words[i])) {
			store(field, reader->key->field.size, i);
			return;
		}
	for (size_t i = 0, used = 0; words[i]; i++, used = strlen(choices)) {
		const char *separator = words[i + 1] ? ", " : " or ";

		snprintf(choices + used, sizeof(choices) - used, "%s%s", i ? separator : "",
			 words[i]);
	}
	reader_expected(reader, node, "%s", choices);
}

void read_text(struct reader *reader, const struct node *node, void *field)
{
	*(const char **)field = reader_keep_text(reader, "%s", node_text(reader, node));
}

void read_name(struct reader *reader, const struct node *node, void *field)
{
	const unsigned char *text = (const unsigned char *)node_text(reader, node);

	if (node->count > CONFIG_NAME_MAX)
		reader_expected(reader, node, "at most %d bytes long", CONFIG_NAME_MAX);
	for (; *text; text++)
		if (iscntrl(text[0]) || (text[0] == 0xc2 && text[1] < 0xa0))
			reader_expected(reader, node, "one line, without control characters");
	read_text(reader, node, field);
}

void read_path(struct reader *reader, const struct node *node, void *field)
{
	const char *text = node_text(reader, node),
		   *file = config_place(reader->config, node->line).path;
	const char *slash = strrchr(file, '/');
	int folder_length = text[0] == '/' || !slash ? 0 : slash + 1 - file;

	if (text[0] == '~')
		reader_expected(reader, node, "written out: only a shell expands ~");
	if (folder_length + node->count >= PATH_MAX)
		reader_expected(reader, node, "shorter than %d bytes", PATH_MAX);
	*(const char **)field = reader_keep_text(reader, "%.*s%s", folder_length, file, text);
}

/* No "Mbps" or "MB": tc reads those as bytes, and most people write them for bits. */
void read_rate(struct reader *reader, const struct node *node, void *field)
{
	static const char *const prefixes[] = {"", "k", "m", "g"};
	const char *text = node_lower_case(reader, node);
	char *unit;
	double rate = strtod(text, &unit);

	unit += strspn(unit, " ");
	for (size_t i = 0; i < COUNT_OF(prefixes) && isdigit((unsigned char)*text);
	     i++, rate *= 1000) {
		const char *rest = unit + strlen(prefixes[i]);

		if (strncmp(unit, prefixes[i], rest - unit) != 0 ||
		    (strcmp(rest, "bit") != 0 && strcmp(rest, "bit/s") != 0))
			continue;
		if (rate < RATE_MIN || rate > RATE_MAX)
			reader_expected(reader, node, "from 1kbit to 1000Gbit");
		*(uint64_t *)field = llround(rate);
		return;
	}
	reader_expected(reader, node,
			"a number with a unit (bit, kbit, Mbit or Gbit), as in 100Mbit");
}

json_t *number_to_json(uint64_t number)
{
	return number <= INT64_MAX ? json_integer(number) : json_sprintf("%" PRIu64, number);
}

json_t *hex_to_json(const void *bytes, size_t length)
{
	char text[sizeof("0x") + 2 * CONFIG_PSK_MAX] = "0x";

	for (size_t i = 0; i < length; i++)
		snprintf(text + 2 + 2 * i, 3, "%02x", ((const uint8_t *)bytes)[i]);
	json_t *hex = json_string(text);

	explicit_bzero(text, sizeof(text));
	return hex;
}

json_t *write_flag(const struct value *value)
{
	return json_boolean(*(const bool *)value->field);
}

/* Only a key that was left out can be below its minimum. */
json_t *write_number(const struct value *value)
{
	uint64_t number = load_number(value->field, value->key->field.size);

	return number < value->key->min ? NULL : number_to_json(number);
}

json_t *write_choice(const struct value *value)
{
	return json_string(value->key->words[load_number(value->field, value->key->field.size)]);
}

json_t *write_text(const struct value *value)
{
	return json_string(*(const char *const *)value->field);
}

json_t *write_rate(const struct value *value)
{
	return json_sprintf("%" PRIu64 "bit", *(const uint64_t *)value->field);
}

bool texts_equal(const char *a, const char *b)
{
	return a && b ? !strcmp(a, b) : a == b;
}

/* Its folder resolved, since the path itself need not exist yet. Returns text. */
static const char *resolve(const char *path, char text[2 * PATH_MAX])
{
	const char *slash = strrchr(path, '/');
	char folder[PATH_MAX];

	snprintf(folder, sizeof(folder), "%.*s.", slash ? (int)(slash + 1 - path) : 0, path);
	if (!realpath(folder, text))
		return path;
	snprintf(text + strlen(text), PATH_MAX, "/%s", slash ? slash + 1 : path);
	return text;
}

/* Relative paths start from the configuration, which a reload may name in another way. */
bool paths_equal(const char *a, const char *b)
{
	char first[2 * PATH_MAX], second[2 * PATH_MAX];

	return texts_equal(a, b) || (a && b && !strcmp(resolve(a, first), resolve(b, second)));
}

bool same_text(const struct value *a, const struct value *b)
{
	return texts_equal(*(const char *const *)a->field, *(const char *const *)b->field);
}

bool same_path(const struct value *a, const struct value *b)
{
	return paths_equal(*(const char *const *)a->field, *(const char *const *)b->field);
}
