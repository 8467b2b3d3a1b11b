/* Names the keys in which two configurations differ, and so tells what needs a restart. */
#include <stdio.h>

#include "ctrl/config/sections.h"

static bool mappings_differ(const struct value *a, const struct value *b,
			    struct config_changes *changes);

/* Returns the length of the name, which has a dot after each outer key. */
static int name_key(const struct value *value, char *name, size_t size)
{
	int used = value->outer->outer ? name_key(value->outer, name, size) : 0;

	return used + snprintf(name + used, size - used, "%s%s", used ? "." : "", value->key->name);
}

/* Too slow for a key that each tunnel or policy has. */
static bool written_differently(const struct value *a, const struct value *b)
{
	json_t *x = a->key->write(a), *y = b->key->write(b);
	bool differ = x != y && !json_equal(x, y);

	json_decref(x);
	json_decref(y);
	return differ;
}

/* Of two values that are both set. */
static bool values_differ(const struct value *a, const struct value *b)
{
	const struct key *key = a->key;

	if (key->same)
		return !key->same(a, b);
	if (!key->section)
		return key->field.size ? memcmp(a->field, b->field, key->field.size) != 0
				       : written_differently(a, b);
	bool differ = value_count(a) != value_count(b);

	for (uint32_t i = 0; !differ && i < value_count(a); i++) {
		struct value x = value_item(a, i), y = value_item(b, i);

		differ = (key->named && !same_text(&x, &y)) || mappings_differ(&x, &y, NULL);
	}
	return differ;
}

static bool key_differs(const struct value *old, const struct value *next, const struct key *key,
			struct config_changes *changes)
{
	struct value a = value_member(old, key), b = value_member(next, key);
	bool in_old = value_is_set(&a), in_both = in_old && value_is_set(&b);

	if (in_both && key->section && !key->count.size) {
		a = value_item(&a, 0);
		b = value_item(&b, 0);
		return mappings_differ(&a, &b, changes);
	}
	bool differs = in_both ? values_differ(&a, &b) : in_old || value_is_set(&b);

	if (differs && changes && changes->count < CONFIG_CHANGES_MAX)
		name_key(&a, changes->keys[changes->count++], sizeof(*changes->keys));
	return differs;
}

static bool mappings_differ(const struct value *a, const struct value *b,
			    struct config_changes *changes)
{
	bool differ = false;

	for (const struct key *key = a->key->section->keys; key->name; key++)
		differ |= key_differs(a, b, key, changes);
	return differ;
}

/* No key of a tunnel or a port looks at the configuration around it. */
static bool targets_differ(const struct section *section, const void *a, const void *b,
			   struct config_changes *changes)
{
	const struct key top = {.section = section};
	bool whole = section == &gateway_section;

	if (changes)
		changes->count = 0;
	return mappings_differ(&(struct value){&top, a, .config = whole ? a : NULL},
			       &(struct value){&top, b, .config = whole ? b : NULL}, changes);
}

bool config_differs(const struct config *a, const struct config *b, struct config_changes *changes)
{
	return targets_differ(&gateway_section, a, b, changes);
}

bool config_tunnel_differs(const struct config_tunnel *a, const struct config_tunnel *b,
			   struct config_changes *changes)
{
	return targets_differ(&tunnel_section, a, b, changes);
}

bool config_port_differs(const struct config_port *a, const struct config_port *b,
			 struct config_changes *changes)
{
	return targets_differ(&port_section, a, b, changes);
}

bool config_needs_no_restart(const struct config *old, const struct config *next,
			     char error[CONFIG_ERROR_MAX])
{
	const struct value a = {.field = old, .config = old}, b = {.field = next, .config = next};
	struct config_changes changes;

	for (unsigned i = 0; old->port_count == next->port_count && i < next->port_count; i++) {
		const struct config_port *port = &next->ports[i];

		if (strcmp(old->ports[i].name, port->name) != 0 ||
		    !config_port_differs(&old->ports[i], port, &changes))
			continue;
		snprintf(error, CONFIG_ERROR_MAX,
			 "%s:%u: port \"%s\": a change to %s needs a restart", next->path,
			 port->line, port->name, changes.keys[0]);
		return false;
	}
	for (const struct key *key = gateway_section.keys; key->name; key++)
		if (key->restart && key_differs(&a, &b, key, NULL)) {
			snprintf(error, CONFIG_ERROR_MAX, "%s: a change to %s needs a restart",
				 next->path, key->name);
			return false;
		}
	return true;
}
