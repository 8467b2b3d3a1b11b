/* Pre-shared keys and post-quantum ones, spelled as in swanctl.conf(5). */
#include <ctype.h>

#include "ctrl/config/ike/private.h"

#define HEX "0123456789abcdef"
#define BASE64 "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

static bool has_prefix(const char *text)
{
	return !strncasecmp(text, "0x", 2) || !strncasecmp(text, "0s", 2);
}

/* Colons are skipped, and an odd digit is the first byte's. Returns -1 if it is not hex. */
static ssize_t from_hex(const char *text, uint8_t *bytes)
{
	size_t digits = 0;

	if (text[strspn(text, HEX "ABCDEF:")])
		return -1;
	for (const char *c = text; *c; c++)
		digits += *c != ':';
	for (size_t at = digits % 2; *text; text++) {
		if (*text == ':')
			continue;
		bytes[at / 2] = bytes[at / 2] << 4 | (strchr(HEX, tolower(*text)) - HEX);
		at++;
	}
	return (ssize_t)(digits + 1) / 2;
}

/* strongSwan takes the alphabet of URLs too, and leaves out a last group that lacks its padding. */
static ssize_t from_base64(const char *text, uint8_t *bytes)
{
	size_t digits = strspn(text, BASE64 "-_"), whole = strlen(text) / 4 * 4;
	uint32_t bits = 0;
	ssize_t length = 0;

	if (text[digits + strspn(text + digits, "=")])
		return -1;
	for (size_t i = 0; i < digits && i < whole; i++) {
		int digit = text[i] == '-' ? '+' : text[i] == '_' ? '/' : text[i];

		bits = bits << 6 | (strchr(BASE64, digit) - BASE64);
		if (i % 4)
			bytes[length++] = bits >> (6 - i % 4 * 2);
	}
	return length;
}

static void decode(struct reader *reader, const struct node *node, struct config_bytes *key)
{
	if (has_prefix(key->data) && key->length > 2) {
		bool hex = tolower(key->data[1]) == 'x';
		uint8_t *bytes = reader_keep(reader, key->length, 1);
		ssize_t length = (hex ? from_hex : from_base64)(key->data + 2, bytes);

		if (length >= 0)
			*key = (struct config_bytes){(const char *)bytes, length, key->path};
		else
			reader_warn(
				reader, node->line,
				"the key begins with %.2s but is not %s, so it is taken as text; "
				"a strongSwan peer would read it otherwise",
				key->data, hex ? "hex" : "base64");
	}
	if (!key->length || key->length > CONFIG_PSK_MAX)
		reader_fail(reader, node->line, "the key must have from 1 to %d bytes",
			    CONFIG_PSK_MAX);
	check_secret(reader, node->line, key->data, key->length, key->path);
}

static void read_key(struct reader *reader, const struct node *node, void *field)
{
	struct config_bytes *key = field;

	read_text(reader, node, &key->data);
	key->length = strlen(key->data);
	decode(reader, node, key);
}

static void read_key_file(struct reader *reader, const struct node *node, struct config_bytes *key)
{
	if (!read_credential_file(reader, node, key))
		return;
	const char *text = key->data;
	size_t line = strcspn(text, "\r\n");

	if (line + strspn(text + line, "\r\n") != key->length)
		reader_fail(reader, node->line,
			    "the file of psk_file must hold the key alone, as one line of UTF-8");
	bool quoted = line > 1 && strchr("\"'", *text) && text[line - 1] == *text;

	if (quoted || (line && (isblank((uint8_t)*text) || isblank((uint8_t)text[line - 1]))))
		reader_fail(reader, node->line,
			    "the file of psk_file has %s around the key; remove that, or write the "
			    "key in hex after 0x if it is part of it",
			    quoted ? "quotes" : "a space");
	key->data = reader_keep_text(reader, "%.*s", (int)line, text);
	key->length = line;
	decode(reader, node, key);
}

static void read_psks(struct reader *reader, const struct node *node, bool from_files)
{
	struct config_ike *ike = reader->target;

	refuse_no_value(reader, node);
	uint32_t count = node_count(reader, node, 2);

	if (ike->psk.data)
		reader_fail(reader, node->line, "remove either psk or psk_file");
	if (!count)
		reader_expected(reader, node, "one key, or two");
	for (uint32_t i = 0; i < count; i++) {
		struct config_bytes *key = i ? &ike->second_psk : &ike->psk;

		if (from_files)
			read_key_file(reader, node_item(node, i), key);
		else
			read_key(reader, node_item(node, i), key);
	}
}

void read_psk(struct reader *reader, const struct node *node, void *field)
{
	(void)field;
	read_psks(reader, node, false);
}

void read_psk_file(struct reader *reader, const struct node *node, void *field)
{
	(void)field;
	read_psks(reader, node, true);
}

static json_t *key_to_json(const struct config_bytes *key)
{
	if (key->path)
		return json_string(key->path);
	bool plain = !has_prefix(key->data);

	for (size_t i = 0; i < key->length; i++)
		plain &= key->data[i] >= ' ' && key->data[i] <= '~';
	return plain ? json_stringn(key->data, key->length) : hex_to_json(key->data, key->length);
}

static json_t *write_key(const struct value *value)
{
	return key_to_json(value->field);
}

json_t *write_psk_file(const struct value *value)
{
	const struct config_ike *ike = value->outer->field;

	if (!ike->second_psk.data && !ike->second_psk.path)
		return key_to_json(&ike->psk);
	return json_pack("[oo]", key_to_json(&ike->psk), key_to_json(&ike->second_psk));
}

json_t *write_psk(const struct value *value)
{
	const struct config_bytes *psk = value->field;

	return psk->data && !psk->path ? write_psk_file(value) : NULL;
}

static bool is_same_key(const struct config_bytes *a, const struct config_bytes *b)
{
	return a->length == b->length && (!a->length || !memcmp(a->data, b->data, a->length)) &&
	       paths_equal(a->path, b->path);
}

static bool same_key(const struct value *a, const struct value *b)
{
	return is_same_key(a->field, b->field);
}

bool same_psk_file(const struct value *a, const struct value *b)
{
	const struct config_ike *x = a->outer->field, *y = b->outer->field;

	return is_same_key(&x->psk, &y->psk) && is_same_key(&x->second_psk, &y->second_psk);
}

/* Between two files, the difference is psk_file's. */
bool same_psk(const struct value *a, const struct value *b)
{
	const struct config_bytes *x = a->field, *y = b->field;

	return ((x->path || !x->data) && (y->path || !y->data)) || same_psk_file(a, b);
}

static void read_ppk_id(struct reader *reader, const struct node *node, void *field)
{
	if (strlen(node_text(reader, node)) > CONFIG_IDENTITY_MAX)
		reader_expected(reader, node, "at most %d bytes long", CONFIG_IDENTITY_MAX);
	read_text(reader, node, field);
}

static const struct key ppk_keys[] = {
	{"id", "The name by which both ends know the key.",
	 KEY_TEXT(struct config_ppk, id, read_ppk_id), .required = true},
	{"key", "The key, spelled like `psk`.",
	 KEY(struct config_ppk, key, read_key, write_key, same_key), .required = true,
	 .secret = true},
	{"required", "Refuse a peer that has no such key.", KEY_FLAG(struct config_ppk, required),
	 .fallback = "true"},
	{},
};
const struct section ppk_section = {"ppk", ppk_keys, .secret = true};
