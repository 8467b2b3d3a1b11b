/* Makes a classifier's trees. Each node takes the cut that leaves a flow the least to try. */
#include <stdlib.h>
#include <sys/param.h>

#include "ipsec/lookup/classifier.h"

#define LIST_MAX 3	   /* selectors that are quicker to try than to cut apart */
#define SLOTS_PER_BOX 4	   /* at most, in one cut */
#define COPIES_PER_CUT 6.0 /* of each box, on average */
#define COPIES_IN_ALL 24.0 /* likewise, through all the cuts on its way down */
#define SHADOWS_CHECKED 8  /* how many of a node's first boxes may hide later ones */
#define NODE_BYTES_MAX (1u << 31)

struct span {
	uint64_t first, last;
};

/* A selector, or a node's region, as a span of each field. */
struct box {
	struct span spans[FIELDS];
	uint32_t index;
};

/* In the order of their selectors. */
struct boxes {
	const struct box **items;
	uint32_t count;
};

struct cut {
	uint64_t base;
	uint64_t slots_max; /* a box that overlaps more goes to the rest */
	uint32_t slots, copies, rest;
	unsigned field, shift;
	double cost; /* how many boxes a flow would still have to try */
};

struct builder {
	struct classifier *classifier;
	unsigned fields;
	int32_t *steps; /* scratch: by how much each slot's count exceeds the one before */
	bool failed;
};

static struct span address_span(union ip_bits bits, unsigned length, unsigned half)
{
	return (struct span){be64toh(bits.words[half]),
			     be64toh(bits.words[half] | ~ip_prefix_masks[length].words[half])};
}

static struct span port_span(const struct selector *selector, struct port_range ports,
			     enum flow_ports view)
{
	uint64_t base = selector_is_icmp(selector) ? PORT_FIELD_ICMP : 0;

	if (view == FLOW_PROTOCOL_HIDDEN || (!ports.first && ports.last == UINT16_MAX))
		return (struct span){0, PORT_FIELD_NONE};
	if (view == FLOW_PORTS_HIDDEN)
		ports = PORTS_ANY;
	return (struct span){base + ports.first, base + ports.last};
}

/* Exactly the flows of this view that the selector matches. */
static struct box box_of(const struct selector *selector, uint32_t index, enum flow_ports view)
{
	uint8_t protocol = view == FLOW_PROTOCOL_HIDDEN ? 0 : selector->protocol;

	return (struct box){
		{
			[FIELD_REMOTE] = address_span(selector->remote, selector->remote_length, 0),
			[FIELD_LOCAL] = address_span(selector->local, selector->local_length, 0),
			[FIELD_REMOTE_PORT] = port_span(selector, selector->remote_ports, view),
			[FIELD_LOCAL_PORT] = port_span(selector, selector->local_ports, view),
			[FIELD_PROTOCOL] = {protocol, protocol ?: UINT8_MAX},
			[FIELD_REMOTE_LOW] =
				address_span(selector->remote, selector->remote_length, 1),
			[FIELD_LOCAL_LOW] =
				address_span(selector->local, selector->local_length, 1),
		},
		index,
	};
}

static struct span clip(struct span span, struct span to)
{
	return (struct span){MAX(span.first, to.first), MIN(span.last, to.last)};
}

static struct span join(struct span a, struct span b)
{
	return (struct span){MIN(a.first, b.first), MAX(a.last, b.last)};
}

static bool holds(struct span wide, struct span narrow)
{
	return wide.first <= narrow.first && wide.last >= narrow.last;
}

static bool hides(const struct builder *builder, const struct box *wide, const struct box *narrow,
		  const struct box *region)
{
	for (unsigned field = 0; field < builder->fields; field++)
		if (!holds(wide->spans[field], clip(narrow->spans[field], region->spans[field])))
			return false;
	return true;
}

static void shrink_region(const struct builder *builder, struct boxes boxes, struct box *region)
{
	struct box hull = *boxes.items[0];

	for (uint32_t i = 1; i < boxes.count; i++)
		for (unsigned field = 0; field < builder->fields; field++)
			hull.spans[field] = join(hull.spans[field], boxes.items[i]->spans[field]);
	for (unsigned field = 0; field < builder->fields; field++)
		region->spans[field] = clip(region->spans[field], hull.spans[field]);
}

/* Leaves out boxes that no flow in the region would match first. */
static void drop_shadowed(const struct builder *builder, struct boxes *boxes,
			  const struct box *region)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < boxes->count; i++) {
		const struct box *box = boxes->items[i];
		bool hidden = false;

		for (uint32_t k = 0; k < MIN(kept, SHADOWS_CHECKED) && !hidden; k++)
			hidden = hides(builder, boxes->items[k], box, region);
		if (!hidden)
			boxes->items[kept++] = box;
		if (hides(builder, box, region, region))
			break;
	}
	boxes->count = kept;
}

/* The slots that the box overlaps. False if it goes to the rest. */
static bool find_slots(const struct cut *cut, const struct box *box, const struct box *region,
		       struct span *slots)
{
	struct span whole = region->spans[cut->field], span = clip(box->spans[cut->field], whole);

	*slots = (struct span){(span.first - cut->base) >> cut->shift,
			       (span.last - cut->base) >> cut->shift};
	return !holds(span, whole) && slots->last - slots->first < cut->slots_max;
}

/* Lets the narrowest boxes into the slots, for as long as the copies stay within the budget. */
static void limit_copies(struct cut *cut, struct boxes boxes, const struct box *region,
			 double budget)
{
	uint64_t copies[33] = {0},
		 total = 0; /* by the logarithm of how many slots a box overlaps */
	struct span slots;
	unsigned order = 0;

	cut->slots_max = UINT64_MAX;
	for (uint32_t i = 0; i < boxes.count; i++)
		if (find_slots(cut, boxes.items[i], region, &slots)) {
			uint32_t more = slots.last - slots.first;

			copies[more ? 32 - __builtin_clz(more) : 0] += more + 1;
		}
	for (total = copies[0]; order < 32 && total + copies[order + 1] <= MAX(budget, boxes.count);
	     order++)
		total += copies[order + 1];
	cut->slots_max = order < 32 ? 1ull << order : UINT64_MAX;
	cut->copies = total;
}

static void weigh(const struct builder *builder, struct cut *cut, struct boxes boxes,
		  const struct box *region)
{
	int32_t *steps = memset(builder->steps, 0, (cut->slots + 1) * sizeof(*steps));
	uint64_t squares = 0;
	struct span slots;

	cut->rest = 0;
	for (uint32_t i = 0; i < boxes.count; i++) {
		if (find_slots(cut, boxes.items[i], region, &slots)) {
			steps[slots.first]++;
			steps[slots.last + 1]--;
		} else {
			cut->rest++;
		}
	}
	for (int64_t slot = 0, count = 0; slot < cut->slots; slot++) {
		count += steps[slot];
		squares += count * count;
	}
	cut->cost = cut->rest + (double)squares / MAX(cut->copies, 1);
}

/* Tries ever wider slots on one field, from the narrowest that are of any use. */
static void try_field(const struct builder *builder, unsigned field, struct boxes boxes,
		      const struct box *region, double budget, struct cut *best)
{
	struct span whole = region->spans[field], hull = {UINT64_MAX, 0};
	uint64_t edges = 1ull << 63;

	for (uint32_t i = 0; i < boxes.count; i++) {
		struct span span = clip(boxes.items[i]->spans[field], whole);

		if (!holds(span, whole)) {
			hull = join(hull, span);
			edges |= span.first | (span.last + 1);
		}
	}
	struct cut cut = {.field = field, .shift = __builtin_ctzll(edges)};

	if (hull.first > hull.last)
		return;
	while ((hull.last - hull.first) >> cut.shift >= SLOTS_PER_BOX * boxes.count)
		cut.shift++;
	for (; cut.shift < 64 && cut.slots_max != UINT64_MAX; cut.shift += 2) {
		cut.base = hull.first >> cut.shift << cut.shift;
		cut.slots = ((hull.last - cut.base) >> cut.shift) + 1;
		limit_copies(&cut, boxes, region, budget);
		weigh(builder, &cut, boxes, region);
		if (cut.cost < best->cost)
			*best = cut;
	}
}

static struct classifier_node *node_at(const struct builder *builder, uint32_t link)
{
	return (void *)(builder->classifier->nodes + link);
}

/* It may move the other nodes. 0 if memory is short. */
static uint32_t add_node(struct builder *builder, const struct classifier_node *node)
{
	struct classifier *classifier = builder->classifier;
	uint32_t link = MAX(classifier->used, sizeof(uint64_t));
	size_t end = link + sizeof(*node) + roundup(node->count, 2) * sizeof(*node->links);

	if (end > classifier->room) {
		char *nodes = end < NODE_BYTES_MAX ? realloc(classifier->nodes, 2 * end) : NULL;

		builder->failed |= !nodes;
		if (!nodes)
			return 0;
		classifier->nodes = nodes;
		classifier->room = 2 * end;
	}
	classifier->used = end;
	*node_at(builder, link) = *node;
	return link;
}

static uint32_t add_list(struct builder *builder, struct boxes boxes)
{
	if (boxes.count == 1)
		return 2 * boxes.items[0]->index + 1;
	uint32_t link = add_node(builder, &(struct classifier_node){.count = boxes.count,
								    .first = boxes.items[0]->index,
								    .field = FIELD_NONE});

	for (uint32_t i = 0; link && i < boxes.count; i++)
		node_at(builder, link)->links[i] = 2 * boxes.items[i]->index + 1;
	return link;
}

/* Gives each slot its boxes, and the rest's to one more. The first's items are to be freed too. */
static struct boxes *deal(const struct cut *cut, struct boxes boxes, const struct box *region)
{
	struct boxes *shares = calloc(cut->slots + 1, sizeof(*shares));
	const struct box **items = calloc(cut->copies + cut->rest, sizeof(*items));
	struct span slots;

	if (!shares || !items) {
		free(shares);
		free(items);
		return NULL;
	}
	for (unsigned filling = 0; filling < 2; filling++) {
		for (uint32_t i = 0; i < boxes.count; i++) {
			if (!find_slots(cut, boxes.items[i], region, &slots))
				slots = (struct span){cut->slots, cut->slots};
			for (uint64_t slot = slots.first; slot <= slots.last; slot++) {
				if (filling)
					shares[slot].items[shares[slot].count] = boxes.items[i];
				shares[slot].count++;
			}
		}
		for (uint32_t slot = 0; !filling && slot <= cut->slots; slot++) {
			shares[slot].items = items;
			items += shares[slot].count;
			shares[slot].count = 0;
		}
	}
	return shares;
}

static uint32_t build(struct builder *builder, struct boxes boxes, const struct box *around,
		      double copies, unsigned depth);

// NOLINTNEXTLINE(misc-no-recursion): CLASSIFIER_DEPTH_MAX bounds it
static uint32_t add_cut(struct builder *builder, const struct cut *cut, struct boxes boxes,
			const struct box *region, double copies, unsigned depth)
{
	uint32_t link = add_node(builder, &(struct classifier_node){cut->base, cut->slots, 0,
								    boxes.items[0]->index,
								    cut->field, cut->shift});
	struct boxes *shares = link ? deal(cut, boxes, region) : NULL;
	struct box part = *region;

	builder->failed |= !shares;
	if (!shares)
		return 0;
	copies *= (double)boxes.count / (cut->copies + cut->rest);
	for (uint64_t slot = 0; slot < cut->slots; slot++) {
		uint64_t first = cut->base + (slot << cut->shift);

		part.spans[cut->field] =
			clip(region->spans[cut->field],
			     (struct span){first, first + (1ull << cut->shift) - 1});
		uint32_t child = build(builder, shares[slot], &part, copies, depth + 1);

		node_at(builder, link)->links[slot] = child;
	}
	uint32_t rest = build(builder, shares[cut->slots], region, copies, depth + 1);

	node_at(builder, link)->rest = rest;
	free(shares->items);
	free(shares);
	return link;
}

/* copies is how many may yet be made of each box. */
// NOLINTNEXTLINE(misc-no-recursion)
static uint32_t build(struct builder *builder, struct boxes boxes, const struct box *around,
		      double copies, unsigned depth)
{
	if (boxes.count < 2)
		return boxes.count ? add_list(builder, boxes) : 0;
	struct box region = *around;

	copies *= boxes.count;
	shrink_region(builder, boxes, &region);
	if (!builder->classifier->keeps_shadowed)
		drop_shadowed(builder, &boxes, &region);
	copies = MIN(copies / boxes.count, COPIES_IN_ALL);
	struct cut cut = {.cost = boxes.count - 0.5};

	for (unsigned field = 0;
	     boxes.count > LIST_MAX && depth < CLASSIFIER_DEPTH_MAX && field < builder->fields;
	     field++)
		try_field(builder, field, boxes, &region, boxes.count * MIN(copies, COPIES_PER_CUT),
			  &cut);
	return cut.slots ? add_cut(builder, &cut, boxes, &region, copies, depth)
			 : add_list(builder, boxes);
}

static bool is_in_view(const struct selector *selector, enum flow_ports view)
{
	return view == FLOW_PORTS_KNOWN || selector_names_ports(selector) ||
	       (view == FLOW_PROTOCOL_HIDDEN && selector->protocol);
}

/* Without indexes, it takes every selector. */
bool classifier_add_tree(struct classifier *classifier, const uint32_t *indexes, uint32_t count,
			 struct classifier_tree *tree)
{
	static const enum flow_ports views[] = {FLOW_PORTS_KNOWN, FLOW_PORTS_HIDDEN,
						FLOW_PROTOCOL_HIDDEN};
	uint32_t *roots[] = {tree->sure, tree->ports_hidden, tree->protocol_hidden};
	struct box *store = malloc((count + 1ull) * sizeof(*store)), everywhere;
	struct boxes boxes = {malloc((count + 1ull) * sizeof(*boxes.items))};
	struct builder builder = {
		classifier, .steps = malloc((SLOTS_PER_BOX * (size_t)count + 2) * sizeof(int32_t))};

	builder.failed = !store || !boxes.items || !builder.steps;
	for (unsigned field = 0; field < FIELDS; field++)
		everywhere.spans[field] = (struct span){0, UINT64_MAX};
	for (unsigned root = 0; root < 2 * 3 && !builder.failed; root++) {
		unsigned view = root / 2, v6 = root % 2;

		boxes.count = 0;
		for (uint32_t i = 0; i < count; i++) {
			uint32_t index = indexes ? indexes[i] : i;
			const struct selector *selector = classifier_selector(classifier, index);

			if (selector->version != (v6 ? 6 : 4) || !is_in_view(selector, views[view]))
				continue;
			store[boxes.count] = box_of(selector, index, views[view]);
			boxes.items[boxes.count] = &store[boxes.count];
			boxes.count++;
		}
		builder.fields = v6 ? FIELDS : FIELD_REMOTE_LOW;
		roots[view][v6] = build(&builder, boxes, &everywhere, COPIES_IN_ALL, 0);
	}
	free(builder.steps);
	free(boxes.items);
	free(store);
	return !builder.failed;
}

static bool init(struct classifier *classifier, const struct selector *selectors, size_t stride,
		 uint32_t count, bool keeps_shadowed)
{
	*classifier = (struct classifier){(const char *)selectors, .stride = stride, .count = count,
					  .keeps_shadowed = keeps_shadowed};
	if (classifier_add_tree(classifier, NULL, count, &classifier->all))
		return true;
	classifier_free(classifier);
	return false;
}

bool classifier_init(struct classifier *classifier, const struct selector *selectors, size_t stride,
		     uint32_t count)
{
	return init(classifier, selectors, stride, count, false);
}

bool classifier_init_for_walks(struct classifier *classifier, const struct selector *selectors,
			       size_t stride, uint32_t count)
{
	return init(classifier, selectors, stride, count, true);
}

void classifier_free(struct classifier *classifier)
{
	free(classifier->nodes);
	*classifier = (struct classifier){0};
}
