/*
 * A remote_ts may be wider than the far site: a full tunnel's covers the LAN itself. What is on
 * this side is cut out of it, which leaves plain prefixes that routes and sets can both hold.
 */
#include "ctrl/host/linux/private.h"

/* No router forwards to these. */
static const struct ip_prefix unroutable[] = {
	{{{{0}}, 4}, 8},   {{{{127}}, 4}, 8},	      {{{{169, 254}}, 4}, 16},
	{{{{224}}, 4}, 3}, {{{{0xfe, 0x80}}, 6}, 10}, {{{{0xff}}, 6}, 8},
};

static bool covers(const struct ip_prefix *wide, const struct ip_prefix *narrow)
{
	return wide->length <= narrow->length && prefix_holds(wide, &narrow->address);
}

bool prefix_is_on_one_link(const struct ip_prefix *prefix)
{
	for (unsigned i = 0; i < RTE_DIM(unroutable); i++)
		if (covers(&unroutable[i], prefix))
			return true;
	return false;
}

static void add_holes(prefix_list *holes, const struct ip_prefix *remote,
		      const struct ip_prefix *candidates, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		if (candidates[i].length > remote->length && covers(remote, &candidates[i]))
			*list_add(holes) = candidates[i];
}

/* The holes are sorted, and all lie in the claim's remote network. */
static void add_around(claim_list *claims, struct claim claim, const struct ip_prefix *holes,
		       uint32_t count)
{
	if (!count)
		*list_add(claims) = claim;
	if (!count || holes->length == claim.remote.length)
		return;
	unsigned bit = claim.remote.length++;
	uint32_t lower = 0;

	while (lower < count && covers(&claim.remote, &holes[lower]))
		lower++;
	add_around(claims, claim, holes, lower);
	claim.remote.address.bits.bytes[bit / 8] |= 0x80 >> bit % 8;
	add_around(claims, claim, holes + lower, count - lower);
}

static void add_selector(claim_list *claims, const struct config_tunnel *tunnel,
			 const struct selector *selector, const struct survey *survey)
{
	struct claim claim = {selector_local(selector), selector_remote(selector)};
	prefix_list holes = {};

	/* The way to the peer, and to its name's server, must not depend on the tunnel. */
	claim.gives_source = claim.remote.length && !prefix_holds(&claim.remote, &tunnel->remote);
	add_holes(&holes, &claim.remote, unroutable, RTE_DIM(unroutable));
	add_holes(&holes, &claim.remote, tunnel->local_ts.items, tunnel->local_ts.count);
	if (!claim.remote.length)
		add_holes(&holes, &claim.remote, survey->inside.items, survey->inside.count);
	list_sort(&holes, compare_prefixes);
	add_around(claims, claim, holes.items, holes.count);
	free(holes.items);
}

static int compare_claims(const void *left, const void *right)
{
	const struct claim *a = left, *b = right;

	return prefix_order(&a->local, &b->local) ?: prefix_order(&a->remote, &b->remote);
}

claim_list claims_find(const struct config *config, const struct survey *survey, bool routed)
{
	claim_list claims = {};

	for (const struct config_tunnel *tunnel = config->tunnels;
	     tunnel < config->tunnels + config->tunnel_count; tunnel++)
		for (uint32_t i = 0; !tunnel->interface != routed && i < tunnel->own_selector_count;
		     i++)
			if (!routed || tunnel->selectors.items[i].remote_length)
				add_selector(&claims, tunnel, &tunnel->selectors.items[i], survey);
	list_sort(&claims, compare_claims);
	return claims;
}

const struct claim *claims_next_local(const claim_list *claims, const struct claim *first)
{
	const struct claim *next = first;

	while (next < claims->items + claims->count && !prefix_order(&next->local, &first->local))
		next++;
	return next;
}
