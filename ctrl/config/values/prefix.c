/* Addresses, prefixes and ranges of addresses. */
#include <stdio.h>

#include "ctrl/config/reader.h"

typedef unsigned __int128 address_number;

static struct ip_prefix both_versions[] = {{.address.version = 4}, {.address.version = 6}};
const struct config_prefixes every_network = {both_versions, COUNT_OF(both_versions)};

static bool parse_part(const char *text, size_t length, struct ip_address *address)
{
	char part[IP_ADDRESS_TEXT_MAX];

	while (length && text[length - 1] == ' ')
		length--;
	return snprintf(part, sizeof(part), "%.*s", (int)length, text) < (int)sizeof(part) &&
	       ip_address_parse(part + strspn(part, " "), address);
}

static _Noreturn void refuse(struct reader *reader, const struct node *node, const char *wanted)
{
	const char *quoted = reader_quote(reader, node->text);

	if (strchr(node->text, ','))
		reader_expected(reader, node, "%s; a list goes in [brackets]", wanted);
	reader_expected(reader, node, "%s%s%s", wanted, *quoted ? ", not" : "", quoted);
}

void read_address(struct reader *reader, const struct node *node, void *field)
{
	struct ip_address *address = field;

	if (!ip_address_parse(node_text(reader, node), address) ||
	    ip_bits_equal(address->bits, (union ip_bits){}))
		refuse(reader, node, "one IPv4 or IPv6 address, such as 203.0.113.1");
}

struct ip_prefix node_prefix(struct reader *reader, const struct node *node)
{
	const char *text = node_text(reader, node), *slash = strchrnul(text, '/');
	struct ip_prefix prefix;
	struct port_range length;

	if (!parse_part(text, slash - text, &prefix.address))
		refuse(reader, node, "an address or a prefix, such as 192.0.2.0/24");
	prefix.length = ip_address_bits(prefix.address.version);
	if (!*slash)
		return prefix;
	if (!parse_range(slash + 1, prefix.length, &length) || length.first != length.last)
		refuse(reader, node,
		       prefix.address.version == 4 ? "a prefix with a length from 0 to 32"
						   : "a prefix with a length from 0 to 128");
	prefix.length = length.first;
	return prefix;
}

void read_addresses(struct reader *reader, const struct node *node, void *field)
{
	struct config_prefixes *prefixes = field;

	prefixes->count = node_count(reader, node, PREFIXES_MAX);
	prefixes->items = reader_keep(reader, prefixes->count, sizeof(*prefixes->items));
	for (uint32_t i = 0; i < prefixes->count; i++)
		prefixes->items[i] = node_prefix(reader, node_item(node, i));
}

/* Only counts while there is nowhere to put it. */
static void append(struct config_prefixes *prefixes, struct ip_prefix prefix)
{
	prefix.address.bits = ip_bits_mask(prefix.address.bits, prefix.length);
	if (prefixes->items)
		prefixes->items[prefixes->count] = prefix;
	prefixes->count++;
}

static address_number number_of(union ip_bits bits)
{
	return (address_number)be64toh(bits.words[0]) << 64 | be64toh(bits.words[1]);
}

static address_number host_bits(unsigned length)
{
	return ~number_of(ip_prefix_masks[length]);
}

/* The fewest prefixes that make up "first-last". */
static void append_range(struct reader *reader, const struct node *node,
			 struct config_prefixes *prefixes)
{
	const char *dash = strchr(node->text, '-');
	struct ip_address first, last;

	if (!parse_part(node->text, dash - node->text, &first) ||
	    !parse_part(dash + 1, strlen(dash + 1), &last) || first.version != last.version ||
	    number_of(first.bits) > number_of(last.bits))
		refuse(reader, node, "a prefix, or a rising range such as 192.0.2.10-192.0.2.19");
	address_number next = number_of(first.bits);
	address_number end = number_of(last.bits) | host_bits(ip_address_bits(last.version));

	do {
		unsigned length = 0;

		while ((next & host_bits(length)) || (next | host_bits(length)) > end)
			length++;
		first.bits = (union ip_bits){.words = {htobe64(next >> 64), htobe64(next)}};
		append(prefixes, (struct ip_prefix){first, length});
		next |= host_bits(length);
	} while (next++ != end);
}

static void append_networks(struct reader *reader, const struct node *node,
			    struct config_prefixes *prefixes)
{
	for (uint32_t i = 0; i < node_count(reader, node, PREFIXES_MAX); i++) {
		const struct node *item = node_item(node, i);

		if (!strcasecmp(node_text(reader, item), "any")) {
			append(prefixes, both_versions[0]);
			append(prefixes, both_versions[1]);
		} else if (strchr(item->text, '-')) {
			append_range(reader, item, prefixes);
		} else {
			append(prefixes, node_prefix(reader, item));
		}
		if (prefixes->count > PREFIXES_MAX)
			reader_expected(reader, item, "at most %d prefixes", PREFIXES_MAX);
	}
}

void read_networks(struct reader *reader, const struct node *node, void *field)
{
	struct config_prefixes counted = {}, *prefixes = field;

	refuse_no_value(reader, node);
	append_networks(reader, node, &counted);
	reader->prefix_count += counted.count;
	if (reader->prefix_count > 2 * CONFIG_SELECTORS_MAX)
		reader_fail(reader, node->line, "the file passes the limit of %d selectors",
			    CONFIG_SELECTORS_MAX);
	prefixes->items = reader_keep(reader, counted.count, sizeof(*prefixes->items));
	prefixes->count = 0;
	append_networks(reader, node, prefixes);
}

json_t *address_to_json(const struct ip_address *address)
{
	char text[IP_ADDRESS_TEXT_MAX];

	return json_string(ip_address_format(address, text));
}

json_t *prefixes_to_json(const struct config_prefixes *prefixes)
{
	json_t *list = json_array();
	char text[IP_ADDRESS_TEXT_MAX];

	for (uint32_t i = 0; i < prefixes->count; i++) {
		const struct ip_prefix *prefix = &prefixes->items[i];

		ip_address_format(&prefix->address, text);
		json_array_append_new(list, json_sprintf("%s/%u", text, prefix->length));
	}
	return list;
}

json_t *write_address(const struct value *value)
{
	return address_to_json(value->field);
}

json_t *write_prefixes(const struct value *value)
{
	return prefixes_to_json(value->field);
}

bool same_address(const struct value *a, const struct value *b)
{
	return ip_address_equal(a->field, b->field);
}

bool same_prefixes(const struct value *a, const struct value *b)
{
	const struct config_prefixes *x = a->field, *y = b->field;
	bool same = x->count == y->count;

	for (uint32_t i = 0; same && i < x->count; i++)
		same = x->items[i].length == y->items[i].length &&
		       ip_address_equal(&x->items[i].address, &y->items[i].address);
	return same;
}
