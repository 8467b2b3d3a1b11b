/* The qos: section, and a tunnel's part in it. */
#include <stdlib.h>

#include "ctrl/config/sections.h"

#define LIMIT_MAX 8192
#define WEIGHT_MAX 10000
#define CLASS_SELECTORS_MAX 1024

static const struct config_class_match everything = {.dscps = EVERY_DSCP, .sizes = {0, UINT16_MAX}};

static int compare_indexes(const void *left, const void *right)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return (a > b) - (a < b);
}

static void read_match_tunnels(struct reader *reader, const struct node *node, void *field)
{
	struct config_class_match *match = field;

	match->tunnel_count = node_count(reader, node, CONFIG_TUNNELS_MAX);
	if (!match->tunnel_count)
		reader_expected(reader, node, "at least one tunnel's name");
	match->tunnels = reader_keep(reader, match->tunnel_count, sizeof(*match->tunnels));
	for (uint32_t i = 0; i < match->tunnel_count; i++)
		match->tunnels[i] =
			find_tunnel(reader, node_item(node, i)) - reader->config->tunnels;
	qsort(match->tunnels, match->tunnel_count, sizeof(*match->tunnels), compare_indexes);
}

static json_t *write_match_tunnels(const struct value *value)
{
	const struct config_class_match *match = value->field;
	json_t *names = json_array();

	for (uint32_t i = 0; i < match->tunnel_count; i++)
		json_array_append_new(names,
				      json_string(value->config->tunnels[match->tunnels[i]].name));
	return names;
}

static void read_sizes(struct reader *reader, const struct node *node, void *field)
{
	if (!parse_range(node_text(reader, node), UINT16_MAX, field))
		reader_expected(reader, node, "a number of IP bytes or a range, as in 0-200");
}

static json_t *write_sizes(const struct value *value)
{
	const struct port_range *sizes = value->field;

	return sizes->first || sizes->last < UINT16_MAX
		       ? json_sprintf("%u-%u", sizes->first, sizes->last)
		       : NULL;
}

static const struct key match_keys[] = {
	{"dscp", "DSCP values of the inner packet.",
	 KEY(struct config_class_match, dscps, read_dscps, write_dscps)},
	MATCH_KEYS(offsetof(struct config_class_match, written)),
	{"size", "Inner IP bytes, as a range.",
	 KEY(struct config_class_match, sizes, read_sizes, write_sizes)},
	{"tunnel", "Names of the tunnels that carry the packet.", read_match_tunnels,
	 write_match_tunnels, ONLY_IF(struct config_class_match, tunnel_count)},
	{},
};
static const struct section match_section = {"qos_match", match_keys};

static void read_match(struct reader *reader, const struct node *node, void *field)
{
	struct config_class_match *match = field;
	const struct config_match *written = &match->written;

	match->present = true;
	read_section(reader, node, &match_section, match);
	if (written->local.count || written->remote.count || written->protocols.count ||
	    written->local_ports.count || written->remote_ports.count ||
	    written->icmp_types.count || written->icmp_codes.count)
		match->selectors = match_expand(reader, node->line, written);
	if (match->selectors.count > CLASS_SELECTORS_MAX)
		reader_fail(reader, node->line,
			    "its addresses, protocols and ports make more than %u combinations",
			    CLASS_SELECTORS_MAX);
}

static json_t *write_weight(const struct value *value)
{
	return ((const struct config_class *)value->outer->field)->priority ? NULL
									    : write_number(value);
}

static const struct key class_keys[] = {
	{"name", "For counters and reports.", KEY_TEXT(struct config_class, name, read_name),
	 .required = true},
	{"match", "What belongs to it. Left out, everything that no earlier class takes.",
	 KEY_SECTION(struct config_class, match, read_match, &match_section),
	 ONLY_IF(struct config_class, match.present)},
	{"priority", "Send it before all other classes, bar earlier ones with priority.",
	 KEY_FLAG(struct config_class, priority), .fallback = "false"},
	{"weight", "Its share of what the priority classes leave.",
	 KEY(struct config_class, weight, read_number, write_weight), .min = 1, .max = WEIGHT_MAX,
	 .fallback = "1"},
	{"rate", "The most that it may send, after encapsulation.",
	 KEY_RATE(struct config_class, rate)},
	{"limit", "Packets in its queue, in place of the section's.",
	 KEY_NUMBER(struct config_class, limit, 1, LIMIT_MAX)},
	{"outer_dscp", "In place of the section's.",
	 KEY(struct config_class, outer_dscp, read_outer_dscp, write_outer_dscp)},
	{},
};
static const struct section class_section = {"qos_class", class_keys};

static bool covers_selectors(const struct selector_list *wide, const struct selector_list *narrow)
{
	for (uint32_t n = 0; wide->count && n < narrow->count; n++) {
		uint32_t w = 0;

		while (w < wide->count && !selector_covers(&wide->items[w], &narrow->items[n]))
			w++;
		if (w == wide->count)
			return false;
	}
	return !wide->count || narrow->count;
}

static bool covers_tunnels(const struct config_class_match *wide,
			   const struct config_class_match *narrow)
{
	for (uint32_t n = 0; wide->tunnel_count && n < narrow->tunnel_count; n++)
		if (!bsearch(&narrow->tunnels[n], wide->tunnels, wide->tunnel_count,
			     sizeof(*wide->tunnels), compare_indexes))
			return false;
	return !wide->tunnel_count || narrow->tunnel_count;
}

/* In everything but the DSCP. */
static bool covers(const struct config_class_match *wide, const struct config_class_match *narrow)
{
	return wide->sizes.first <= narrow->sizes.first && wide->sizes.last >= narrow->sizes.last &&
	       covers_selectors(&wide->selectors, &narrow->selectors) &&
	       covers_tunnels(wide, narrow);
}

static void check_class(struct reader *reader, const struct node *node,
			const struct config_qos *qos, const struct config_class *class)
{
	uint64_t left = class->match.dscps;

	if (class->priority && node_find(node, "weight"))
		reader_fail(
			reader, node_at(node, "weight")->line,
			"a class has priority or a weight, not both; to bound it, give it a rate");
	if (qos->rate && class->rate > qos->rate)
		reader_fail(reader, node_at(node, "rate")->line,
			    "its rate is more than the link's");
	for (const struct config_class *earlier = qos->classes; earlier < class; earlier++) {
		if (!strcmp(earlier->name, class->name))
			reader_fail(reader, node->line, "line %u has a class of this name too",
				    earlier->line);
		if (covers(&earlier->match, &class->match))
			left &= ~earlier->match.dscps;
		if (!left)
			reader_fail(reader, node->line,
				    "no packet can reach it past the class on line %u; put the "
				    "narrower class first",
				    earlier->line);
	}
}

static struct config_class *add_class(struct config_qos *qos)
{
	struct config_class *class = &qos->classes[qos->class_count++];

	*class = (struct config_class){.match = everything, .weight = 1, .limit = qos->limit};
	memcpy(class->outer_dscp, qos->outer_dscp, sizeof(class->outer_dscp));
	return class;
}

static void read_classes(struct reader *reader, const struct node *node, void *field)
{
	struct config_qos *qos = field;

	qos->written_class_count = node_count(reader, node, CONFIG_CLASSES_MAX - 1);
	for (uint32_t i = 0; i < qos->written_class_count; i++) {
		const struct node *item = node_item(node, i);
		struct config_class *class = add_class(qos);

		reader->subject = "class";
		class->line = item->line;
		read_section(reader, item, &class_section, class);
		reader->subject = reader_title(reader, "class", class->name);
		check_class(reader, item, qos, class);
	}
	reader->subject = NULL;
}

static const struct key qos_keys[] = {
	{"rate", "Of the WAN link, after encapsulation.", KEY_RATE(struct config_qos, rate)},
	{"overhead", "Bytes that the link adds to each IP packet.",
	 KEY_NUMBER(struct config_qos, overhead, 0, 256), .fallback = "14"},
	{"target_ms", "The standing delay at which a queue starts to mark or drop.",
	 KEY_NUMBER(struct config_qos, target_ms, 1, 10000), .fallback = "5"},
	{"limit", "Packets in each class's queue.",
	 KEY_NUMBER(struct config_qos, limit, 1, LIMIT_MAX), .fallback = "1000"},
	{"outer_dscp", "copy, one value, or a mapping from inner values to outer ones.",
	 KEY(struct config_qos, outer_dscp, read_outer_dscp, write_outer_dscp), .fallback = "copy"},
	{"classes", "A packet takes the first that it matches.",
	 KEY_ARRAY(struct config_qos, classes, written_class_count, read_classes, &class_section)},
	{},
};
const struct section qos_section = {"qos", qos_keys};

static const struct key tunnel_qos_keys[] = {
	{"rate", "The most that the tunnel may send, after encapsulation.",
	 KEY_RATE(struct config_tunnel_qos, rate)},
	{},
};
const struct section tunnel_qos_section = {"tunnel_qos", tunnel_qos_keys};

static bool takes_everything(const struct config_class_match *match)
{
	return match->dscps == EVERY_DSCP && covers(match, &everything);
}

static void add_last_class(struct reader *reader, struct config_qos *qos)
{
	if (qos->class_count && takes_everything(&qos->classes[qos->class_count - 1].match))
		return;
	for (unsigned i = 0; i < qos->class_count; i++)
		if (!strcmp(qos->classes[i].name, "default"))
			reader_fail(
				reader, qos->classes[i].line,
				"\"default\" is the class for everything else: rename this one, or "
				"end the list with a class that has no match");
	add_class(qos)->name = "default";
}

void read_qos(struct reader *reader, const struct node *node, void *field)
{
	struct config_qos *qos = reader_keep(reader, 1, sizeof(*qos));

	read_section(reader, node, &qos_section, qos);
	add_last_class(reader, qos);
	*(const struct config_qos **)field = qos;
}

/* A tunnel's rate alone turns QoS on. A qos: section, which is read later, replaces this one. */
void read_tunnel_qos(struct reader *reader, const struct node *node, void *field)
{
	static const struct node defaults = {.kind = NODE_MAPPING};

	read_section(reader, node, &tunnel_qos_section, field);
	if (!reader->config->qos)
		read_qos(reader, &defaults, &reader->config->qos);
}
