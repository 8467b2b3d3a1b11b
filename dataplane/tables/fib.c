#include "dataplane/tables/fib.h"

#include <stdlib.h>

/* The routes of one prefix. */
struct destination {
	struct selector selector;
	uint32_t first, count;
};

struct fib {
	struct classifier classifier;
	struct destination *destinations; /* the longest prefixes first, then one with no routes */
	struct route *list, *spares;
	uint32_t spare_count;
};

static int longest_first(const void *left, const void *right)
{
	const struct route *a = left, *b = right;
	int order = b->prefix.length - a->prefix.length;

	if (!order)
		order = a->prefix.address.version - b->prefix.address.version;
	if (!order)
		order = memcmp(a->prefix.address.bits.bytes, b->prefix.address.bits.bytes, 16);
	return order;
}

/* Ties are broken the same way in every table, so that a flow keeps its path. */
static int longest_first_then_by_hop(const void *left, const void *right)
{
	const struct route *a = left, *b = right;
	int order = longest_first(a, b);

	if (!order)
		order = (a->hop.tunnel > b->hop.tunnel) - (a->hop.tunnel < b->hop.tunnel);
	if (!order)
		order = a->hop.port - b->hop.port;
	return order ? order : memcmp(a->hop.macs, b->hop.macs, sizeof(a->hop.macs));
}

static bool index_routes(struct fib *routes, uint32_t count)
{
	uint32_t made = 0;

	qsort(routes->list, count, sizeof(*routes->list), longest_first_then_by_hop);
	for (uint32_t i = 0; i < count; i++) {
		const struct ip_prefix *prefix = &routes->list[i].prefix;
		struct ip_prefix anywhere = {.address.version = prefix->address.version};

		if (!i || longest_first(&routes->list[i - 1], &routes->list[i]))
			routes->destinations[made++] = (struct destination){
				.selector = selector_between(&anywhere, prefix), .first = i};
		routes->destinations[made - 1].count++;
	}
	routes->destinations[made] = (struct destination){.first = count, .count = 1};
	return classifier_init(&routes->classifier, &routes->destinations->selector,
			       sizeof(*routes->destinations), made);
}

struct fib *fib_create(const struct route *list, uint32_t count)
{
	struct fib *routes = calloc(1, sizeof(*routes));

	if (!routes)
		return NULL;
	routes->list = calloc(count + 1, sizeof(*list));
	routes->destinations = calloc(count + 1, sizeof(*routes->destinations));
	routes->spares = calloc(count + 1, sizeof(*list));
	if (routes->list && routes->destinations && routes->spares) {
		for (uint32_t i = 0; i < count; i++) {
			struct route *copy = list[i].spare ? &routes->spares[routes->spare_count++]
							   : &routes->list[i - routes->spare_count];

			*copy = list[i];
			copy->prefix.address.bits =
				ip_bits_mask(list[i].prefix.address.bits, list[i].prefix.length);
		}
		if (index_routes(routes, count - routes->spare_count))
			return routes;
	}
	fib_destroy(routes);
	return NULL;
}

void fib_destroy(struct fib *routes)
{
	if (!routes)
		return;
	classifier_free(&routes->classifier);
	free(routes->destinations);
	free(routes->list);
	free(routes->spares);
	free(routes);
}

const struct next_hop *fib_lookup(const struct fib *routes, unsigned version, union ip_bits source,
				  union ip_bits destination)
{
	struct flow v4 = {.remote = destination, .version = 4};
	struct flow v6 = {.remote = destination, .version = 6};
	const struct destination *found =
		&routes->destinations[version == 4 ? classifier_find(&routes->classifier, &v4, 0)
						   : classifier_find(&routes->classifier, &v6, 0)];

	if (found->count == 1)
		return &routes->list[found->first].hop;
	uint64_t hash = (source.words[0] + source.words[1]) * 0xd6e8feb86659fd93 +
			destination.words[0] + destination.words[1];

	hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
	return &routes->list[found->first + ((hash >> 32) * found->count >> 32)].hop;
}

const struct next_hop *fib_port_default(const struct fib *routes, unsigned port, unsigned version)
{
	static const struct next_hop none;

	for (const struct route *r = routes->spares; r < routes->spares + routes->spare_count; r++)
		if (r->hop.kind != HOP_TUNNEL && r->hop.port == port &&
		    r->prefix.address.version == version)
			return &r->hop;
	return &none;
}

bool fib_tunnel_is_feasible(const struct fib *routes, unsigned version, union ip_bits address,
			    uint32_t tunnel)
{
	unsigned length = fib_lookup(routes, version, address, address)->prefix_length;
	bool standby = true;

	for (const struct route *r = routes->spares; r < routes->spares + routes->spare_count;
	     r++) {
		if (r->hop.kind != HOP_TUNNEL || r->hop.tunnel != tunnel)
			continue;
		if (r->prefix.address.version == version && r->prefix.length == length &&
		    ip_bits_equal(r->prefix.address.bits, ip_bits_mask(address, length)))
			return true;
		standby &= r->connected;
	}
	return standby;
}
