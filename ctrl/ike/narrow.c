#include "ctrl/ike/narrow.h"

#include <endian.h>
#include <rte_common.h>

#include "ctrl/util/list.h"

#define SELECTORS_MAX (WIRE_SELECTORS_MAX * WIRE_SELECTORS_MAX)

static int bits_order(union ip_bits a, union ip_bits b)
{
	return memcmp(a.bytes, b.bytes, sizeof(a.bytes));
}

static union ip_bits last_address(union ip_bits prefix, unsigned length, unsigned version)
{
	for (unsigned i = 0; i < RTE_DIM(prefix.words); i++)
		prefix.words[i] |= ~ip_prefix_masks[length].words[i];
	return ip_bits_mask(prefix, ip_address_bits(version));
}

/* Adds the prefixes that make up exactly the part of one side that lies in the range. */
static void add_within(struct selector_list *list, struct selector selector, bool local,
		       union ip_bits first, union ip_bits last)
{
	union ip_bits *start = local ? &selector.local : &selector.remote;
	uint8_t *length = local ? &selector.local_length : &selector.remote_length;
	union ip_bits end = last_address(*start, *length, selector.version);

	if (bits_order(end, first) < 0 || bits_order(*start, last) > 0 ||
	    list->count == SELECTORS_MAX)
		return;
	if (bits_order(*start, first) >= 0 && bits_order(end, last) <= 0) {
		*list_add(list) = selector;
		return;
	}
	unsigned bit = (*length)++;

	add_within(list, selector, local, first, last);
	start->bytes[bit / 8] |= 0x80 >> bit % 8;
	add_within(list, selector, local, first, last);
}

static void add_side(struct selector_list *list, const struct selector *selector, bool local,
		     const struct wire_selector *agreed)
{
	add_within(list, *selector, local, ip_bits_load(agreed->first.address, selector->version),
		   ip_bits_load(agreed->last.address, selector->version));
}

static bool narrow_protocol(struct selector *selector, const struct wire_selector *agreed)
{
	if (agreed->first.version != selector->version ||
	    (selector->protocol && agreed->protocol && selector->protocol != agreed->protocol))
		return false;
	selector->protocol |= agreed->protocol;
	return true;
}

static bool narrow_range(struct port_range *ports, const struct wire_selector *agreed)
{
	ports->first = RTE_MAX(ports->first, agreed->first_port);
	ports->last = RTE_MIN(ports->last, agreed->last_port);
	return ports->first <= ports->last;
}

/*
 * RFC 4301 4.4.1.3: each side's ICMP types are those that it may send. strongSwan also holds a side
 * that names none to the other's.
 */
static bool narrow_ports(struct selector *selector, const struct selector *configured,
			 const struct wire_selector *local, const struct wire_selector *remote,
			 bool inbound)
{
	const struct wire_selector *sender = inbound ? remote : local;
	const struct wire_selector *receiver = inbound ? local : remote;

	if (!selector_is_icmp(selector))
		return narrow_range(&selector->local_ports, local) &&
		       narrow_range(&selector->remote_ports, remote);
	if (!configured->protocol && selector_names_ports(configured))
		return false;
	bool sends_any = !sender->first_port && sender->last_port == UINT16_MAX;
	bool opaque = receiver->first_port > receiver->last_port;

	return narrow_range(&selector->local_ports, sends_any && !opaque ? receiver : sender);
}

/* One side of a selector, as a range. */
struct span {
	union ip_bits first, last;
};

static struct span span_of(union ip_bits prefix, unsigned length, unsigned version)
{
	return (struct span){prefix, last_address(prefix, length, version)};
}

/* With 255 networks a side, nearly all of the 33 million pairings end at this quick test. */
static bool may_overlap(const struct span *span, const struct wire_selector *agreed)
{
	uint64_t first, last;

	memcpy(&first, agreed->first.address, sizeof(first));
	memcpy(&last, agreed->last.address, sizeof(last));
	if (agreed->first.version == 4)
		first &= ip_prefix_masks[32].words[0];
	return be64toh(first) <= be64toh(span->last.words[0]) &&
	       be64toh(last) >= be64toh(span->first.words[0]);
}

static void add_agreed(struct selector_list *list, const struct selector *configured,
		       const struct wire_selector *local, const struct wire_selectors *remotes,
		       bool inbound)
{
	struct selector_list halves = {};
	struct selector wide = *configured;
	struct span far = span_of(wide.remote, wide.remote_length, wide.version);

	if (narrow_protocol(&wide, local))
		add_side(&halves, &wide, true, local);
	for (uint32_t i = 0; i < halves.count && list->count < SELECTORS_MAX; i++)
		for (unsigned r = 0; r < remotes->count; r++) {
			const struct wire_selector *remote = &remotes->items[r];

			if (!may_overlap(&far, remote))
				continue;
			struct selector half = halves.items[i];

			if (narrow_protocol(&half, remote) &&
			    narrow_ports(&half, configured, local, remote, inbound))
				add_side(list, &half, false, remote);
		}
	free(halves.items);
}

/* IKE pairs every local network with every remote one, which may be more than the policy does. */
struct selector_list agreed_selectors(const struct selector_list *configured,
				      const struct wire_keys *keys)
{
	const struct wire_selectors *locals = keys->inbound ? &keys->destination : &keys->source;
	const struct wire_selectors *remotes = keys->inbound ? &keys->source : &keys->destination;
	struct selector_list list = {};

	for (const struct selector *each = configured->items;
	     each < configured->items + configured->count; each++) {
		struct span near = span_of(each->local, each->local_length, each->version);

		for (unsigned l = 0; l < locals->count; l++)
			if (may_overlap(&near, &locals->items[l]))
				add_agreed(&list, each, &locals->items[l], remotes, keys->inbound);
	}
	return list;
}
