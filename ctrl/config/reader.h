/*
 * A key is one row of its section's table:
 *
 *	{"start", "Connect at once.", KEY_FLAG(struct thing, start), .fallback = "false"},
 *	{"peer", "Whom to call.", KEY(struct thing, peer, read_peer, write_text, same_text)},
 *
 * From the rows, section.c reads a file, json.c prints it and the reference, and compare.c names
 * what differs. Keys are read in the table's order, so one may rely on those above it. No reader
 * returns an error or frees anything: reader_fail() jumps out, and all memory is in two arenas.
 */
#pragma once

#include <setjmp.h>

#include "ctrl/config/arena.h"
#include "ctrl/config/config.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum node_kind {
	NODE_EMPTY, /* a key with nothing after it */
	NODE_TEXT,
	NODE_LIST,
	NODE_MAPPING,
};

/* A YAML value, with its aliases and merges resolved. It lasts until the parse ends. */
struct node {
	union {
		const char *text;
		const struct node **items; /* of a mapping: key, value, key, value, ... */
	};
	enum node_kind kind;
	unsigned line;
	uint32_t count;	    /* of items, or of bytes of text */
	uint32_t own_count; /* of a mapping: later items were merged in, and yield to these */
	uint32_t weight;    /* the values in it, with aliases expanded */
};

/* A hash table from bytes to a pointer, which lasts until the parse ends. Zeroed, it is empty. */
struct lookup {
	struct lookup_entry **buckets;
	size_t size, count;
};

struct reader {
	struct config *config; /* as far as it has been read */
	enum config_use use;
	const struct key *key;			/* whose value is being read */
	void *target;				/* the struct that its section fills */
	const struct config_tunnel *tunnel;	/* the last one begun */
	const struct config_protocol *protocol; /* likewise */
	const char *subject; /* such as 'tunnel "branch"', to begin messages with; or NULL */
	bool secret;	     /* any text here may be part of a password */
	struct arena *kept, scratch;
	struct lookup tunnel_names, interface_names, inbound_spis, keys, proposals, addresses;
	struct lookup secret_files;
	struct lookup bundle_names, bundles;
	struct bundle *newest_bundle;
	uint64_t prefix_count, selector_count;
	/* Of the files that have been parsed. The anchors are the main file's. */
	uint64_t bytes, weight;
	unsigned lines;
	struct lookup anchors;
	char *error;
	jmp_buf failed;
};

/* A key's value in a configuration that has been read. */
struct value {
	const struct key *key;
	const void *field;
	const struct value *outer; /* the mapping that holds it, whose field is the target */
	const struct config *config;
};

/* The field is the row's member of the target; with none, or to read a list, the target itself. */
typedef void key_reader(struct reader *reader, const struct node *node, void *field);
/* NULL leaves the key out of the JSON. */
typedef json_t *key_writer(const struct value *value);
typedef bool key_comparer(const struct value *a, const struct value *b);

struct member {
	size_t offset, size;
};

struct key {
	const char *name, *help;
	key_reader *read;
	key_writer *write; /* not needed with a section */
	key_comparer
		*same; /* by default, the field's bytes are compared, or with no field the JSON */
	struct member field;
	struct member only_if; /* the key counts as left out while this member is zero */
	const char *fallback;  /* read in place of the value if the key is left out */
	bool required;
	bool secret;		       /* printed only on request */
	bool restart;		       /* a reload cannot change it; for keys of the top level */
	uint64_t min, max;	       /* for KEY_NUMBER */
	const char *const *words;      /* for KEY_CHOICE */
	const struct section *section; /* of the mapping, or mappings, under this key */
	struct member count;	       /* of those, if they are a list */
	size_t item_size;
	bool indirect;	/* the field points to them */
	bool shorthand; /* one word may stand for the mapping */
	bool named;	/* each begins with its name, which is its key in the file */
};

struct section {
	const char *name;
	const struct key *keys; /* ended by {} */
	bool secret;		/* sets reader.secret */
	bool templates;		/* keys that begin with "x-" are skipped: a place for anchors */
};

// clang-format off
#define MEMBER(type, member) {offsetof(type, member), sizeof(((type *)0)->member)}
// clang-format on
/* After the member come the row's read, write and same functions. */
#define KEY(type, member, ...) .field = MEMBER(type, member), .read = __VA_ARGS__
#define ONLY_IF(type, member) .only_if = MEMBER(type, member)
#define KEY_FLAG(type, member) KEY(type, member, read_flag, write_flag)
#define KEY_TEXT(type, member, reader) KEY(type, member, reader, write_text, same_text)
#define KEY_PATH(type, member) KEY(type, member, read_path, write_text, same_path)
#define KEY_PREFIXES(type, member, reader) KEY(type, member, reader, write_prefixes, same_prefixes)
#define KEY_RATE(type, member) KEY(type, member, read_rate, write_rate), ONLY_IF(type, member)
#define KEY_NUMBER(type, member, low, high) \
	KEY(type, member, read_number, write_number), .min = (low), .max = (high)
/* The member is an enum that indexes the words, which end with NULL. */
#define KEY_CHOICE(type, member, list) KEY(type, member, read_choice, write_choice), .words = (list)
#define KEY_SECTION(type, member, reader, inner) KEY(type, member, reader), .section = (inner)
#define KEY_POINTER(type, member, reader, inner) \
	KEY_SECTION(type, member, reader, inner), .indirect = true, ONLY_IF(type, member)
#define KEY_ARRAY(type, member, length, reader, inner)                           \
	KEY_SECTION(type, member, reader, inner), .count = MEMBER(type, length), \
						  .item_size = sizeof(*((type *)0)->member)
#define KEY_LIST(...) KEY_ARRAY(__VA_ARGS__), .indirect = true

/* reader.c. Zeroed memory that lasts as long as the configuration, or until the parse ends. */
void *reader_keep(struct reader *reader, size_t count, size_t size);
void *reader_scratch(struct reader *reader, size_t count, size_t size);
char *reader_keep_text(struct reader *reader, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/* Text from the file goes into a message only through reader_quote(). */
_Noreturn void reader_fail(struct reader *reader, unsigned line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* "KEY must be ...", of the key being read. */
_Noreturn void reader_expected(struct reader *reader, const struct node *node, const char *format,
			       ...) __attribute__((format(printf, 3, 4)));
void reader_warn(struct reader *reader, unsigned line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* A fault for a live gateway, and a warning for a replay, which can do no harm with it. */
#define reader_refuse_live(reader, ...) \
	((reader)->use == CONFIG_FOR_RUN ? reader_fail : reader_warn)(reader, __VA_ARGS__)
/* A space and the text in quotes, or "" if the text could be a key or a password. */
const char *reader_quote(struct reader *reader, const char *text);
/* "line 12", and of which file if there are several. */
const char *reader_line(struct reader *reader, unsigned line);
/* Such as 'tunnel "branch"', for reader.subject or a message. */
const char *reader_title(struct reader *reader, const char *kind, const char *name);

/* The place of the key's value, which is NULL at first. The key is copied. */
const void **lookup_place(struct reader *reader, struct lookup *lookup, const void *key,
			  size_t length);
const void *lookup_find(const struct lookup *lookup, const void *key, size_t length);

/* tidy.c */
const char *tidy_text(struct reader *reader, const char *text);

/* document.c. Its lines follow those of the last call. NULL if it is empty. */
const struct node *document_parse(struct reader *reader, const char *text, size_t length);
/* The value of a key in a mapping, or NULL. */
const struct node *node_find(const struct node *mapping, const char *name);
/* The same or else the mapping itself: the best place to blame. */
const struct node *node_at(const struct node *mapping, const char *name);
/* One value counts as a list of one. Refuses more than max. */
uint32_t node_count(struct reader *reader, const struct node *node, uint32_t max);
const struct node *node_item(const struct node *node, uint32_t index);

/* value.c. The node_ functions return a value, and the read_ ones store it in a field. */
void refuse_no_value(struct reader *reader, const struct node *node);
const char *node_text(struct reader *reader, const struct node *node);
char *node_lower_case(struct reader *reader, const struct node *node);
uint64_t node_number(struct reader *reader, const struct node *node, uint64_t min, uint64_t max);
/* "5" or "5-9". False if it is neither, or past max. */
bool parse_range(const char *text, uint16_t max, struct port_range *range);
/* Returns the number of bytes, which are kept with the configuration. */
size_t node_hex(struct reader *reader, const struct node *node, const uint8_t **bytes);
key_reader read_flag, read_number, read_choice, read_text, read_rate;
key_reader read_name; /* printable text of at most CONFIG_NAME_MAX bytes */
key_reader read_path; /* a relative one starts at the configuration's folder */
key_writer write_flag, write_number, write_choice, write_text, write_rate;
key_comparer same_text, same_path;
bool texts_equal(const char *a, const char *b); /* either may be NULL */
bool paths_equal(const char *a, const char *b);
uint64_t load_number(const void *field, size_t size);
/* A number, or past JSON's integers a string. */
json_t *number_to_json(uint64_t number);
json_t *hex_to_json(const void *bytes, size_t length);

/* prefix.c */
#define PREFIXES_MAX 65536 /* under one key */
struct ip_prefix node_prefix(struct reader *reader,
			     const struct node *node); /* with its host bits */
key_reader read_address;			       /* struct ip_address */
key_reader read_addresses; /* struct config_prefixes, with their host bits */
key_reader read_networks;  /* struct config_prefixes, from prefixes, ranges and "any" */
key_writer write_address, write_prefixes;
key_comparer same_address, same_prefixes;
extern const struct config_prefixes every_network;
json_t *address_to_json(const struct ip_address *address);

/* section.c */
void read_section(struct reader *reader, const struct node *node, const struct section *section,
		  void *target);
key_reader read_nested;
struct value value_member(const struct value *mapping, const struct key *key);
bool value_is_set(const struct value *value);
/* The mappings under a key that has a section: one, unless they are a list. */
uint32_t value_count(const struct value *value);
struct value value_item(const struct value *value, uint32_t index);
