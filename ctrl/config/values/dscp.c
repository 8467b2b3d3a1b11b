/* Sets of DSCP values, and mappings from inner values to outer ones. */
#include "ctrl/config/sections.h"

/* RFC 2474, 2597, 3246, 5865 and 8622. -1 if it is no name. */
static int dscp_by_name(const char *name)
{
	static const struct {
		const char *name;
		int value;
	} singles[] = {{"be", 0}, {"df", 0}, {"le", 1}, {"va", 44}, {"ef", 46}};

	for (size_t i = 0; i < COUNT_OF(singles); i++)
		if (!strcmp(name, singles[i].name))
			return singles[i].value;
	if (strlen(name) == 3 && !strncmp(name, "cs", 2) && strchr("01234567", name[2]))
		return (name[2] - '0') * 8;
	if (strlen(name) == 4 && !strncmp(name, "af", 2) && strchr("1234", name[2]) &&
	    strchr("123", name[3]))
		return (name[2] - '0') * 8 + (name[3] - '0') * 2;
	return -1;
}

static struct port_range node_dscps(struct reader *reader, const struct node *node)
{
	const char *text = node_lower_case(reader, node);
	int named = dscp_by_name(text);
	struct port_range range = {named, named};

	if (named < 0 && !parse_range(text, CONFIG_DSCP_VALUES - 1, &range))
		reader_expected(reader, node,
				"a DSCP from 0 to 63, or a name such as ef, af41 or cs3");
	return range;
}

static uint8_t node_dscp(struct reader *reader, const struct node *node)
{
	struct port_range range = node_dscps(reader, node);

	if (range.first != range.last)
		reader_expected(reader, node, "one DSCP, not a range");
	return range.first;
}

void read_dscps(struct reader *reader, const struct node *node, void *field)
{
	uint64_t *dscps = field;

	*dscps = 0;
	for (uint32_t i = 0, count = node_count(reader, node, CONFIG_DSCP_VALUES); i < count; i++) {
		struct port_range range = node_dscps(reader, node_item(node, i));

		for (unsigned dscp = range.first; dscp <= range.last; dscp++)
			*dscps |= 1ull << dscp;
	}
	if (!*dscps)
		reader_expected(reader, node, "at least one DSCP");
}

static void map_dscps(struct reader *reader, struct port_range inner, const struct node *node,
		      uint8_t *outer)
{
	bool copy = !strcmp(node_lower_case(reader, node), "copy");

	for (unsigned dscp = inner.first; dscp <= inner.last; dscp++)
		outer[dscp] = copy ? dscp : node_dscp(reader, node);
}

void read_outer_dscp(struct reader *reader, const struct node *node, void *field)
{
	const struct port_range every = {0, CONFIG_DSCP_VALUES - 1};
	uint8_t *outer = field;

	if (node->kind != NODE_MAPPING) {
		map_dscps(reader, every, node, outer);
		return;
	}
	for (unsigned dscp = 0; dscp < CONFIG_DSCP_VALUES; dscp++)
		outer[dscp] = dscp;
	if (node_find(node, "default"))
		map_dscps(reader, every, node_find(node, "default"), outer);
	/* Backwards, since merged keys come last and yield to the mapping's own. */
	for (uint32_t i = node->count; i; i -= 2)
		if (strcmp(node_lower_case(reader, node->items[i - 2]), "default") != 0)
			map_dscps(reader, node_dscps(reader, node->items[i - 2]),
				  node->items[i - 1], outer);
}

json_t *write_dscps(const struct value *value)
{
	uint64_t dscps = *(const uint64_t *)value->field;
	json_t *list = dscps == EVERY_DSCP ? NULL : json_array();

	for (; list && dscps; dscps &= dscps - 1)
		json_array_append_new(list, json_integer(__builtin_ctzll(dscps)));
	return list;
}

json_t *write_outer_dscp(const struct value *value)
{
	const uint8_t *outer = value->field;

	if (!memcmp(outer, outer + 1, CONFIG_DSCP_VALUES - 1))
		return json_integer(outer[0]);
	json_t *map = json_object();

	for (unsigned dscp = 0; dscp < CONFIG_DSCP_VALUES; dscp++) {
		char name[4];

		snprintf(name, sizeof(name), "%u", dscp);
		if (outer[dscp] != dscp)
			json_object_set_new(map, name, json_integer(outer[dscp]));
	}
	if (json_object_size(map))
		return map;
	json_decref(map);
	return json_string("copy");
}
