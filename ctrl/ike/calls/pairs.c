#include "ctrl/ike/calls/pairs.h"

#include "ctrl/ike/initiate.h"

#define ASK_PERIOD (10 * SECOND) /* for a pair that brought no SA for its packet */
#define USELESS_SAS_MAX 3	 /* for a pair, from a peer that ignores which packet it is for */

struct pair_record {
	uint64_t next_ask; /* clock_now() */
	unsigned useless_sas;
};

static struct pair_record *record_of(struct ike_tunnel *tunnel, uint32_t pair)
{
	if (!tunnel->pairs)
		tunnel->pairs =
			must(calloc(tunnel->base->config->selectors.count, sizeof(*tunnel->pairs)));
	return &tunnel->pairs[pair];
}

void pairs_forget(struct ike_tunnel *tunnel)
{
	free(tunnel->pairs);
	tunnel->pairs = NULL;
	FOR_EACH_CHILD(child, tunnel) {
		if (child->sending)
			child_cancel(child);
		child->offer = OFFER_ALL;
		child->pair = 0;
	}
}

static bool is_carried(const struct gateway_tunnel *tunnel, const struct flow *flow)
{
	const struct gateway_sa *sa;

	LIST_FOREACH(sa, &tunnel->sas, link)
		if (sa->sa->direction == OUTBOUND && sa_selects(sa->sa, flow))
			return true;
	return false;
}

static bool has_sa(const struct gateway_tunnel *tunnel, const struct selector *pair)
{
	const struct gateway_sa *sa;

	LIST_FOREACH(sa, &tunnel->sas, link)
		for (uint32_t i = 0; i < sa->sa->selectors->count; i++)
			if (selector_covers(pair, &sa->sa->selectors->items[i]))
				return true;
	return false;
}

void tunnel_acquire(struct ike_tunnel *tunnel, const struct flow *flow)
{
	const struct config_ike *settings = tunnel->base->config->ike;
	const struct selector_list *selectors = &tunnel->base->config->selectors;
	uint32_t i = 0;

	while (i < selectors->count && !selector_matches(&selectors->items[i], flow))
		i++;
	if (i == selectors->count || settings->start == START_NEVER || tunnel->admin_down ||
	    !can_initiate(tunnel->base->config))
		return;
	struct ike_child *child = &tunnel->children[settings->sa_per_pair ? i : 0];

	if (child_is_initiating(child) || child->offer != OFFER_ALL)
		return;
	child->pair = i;
	child->packet = *flow;
	if (!child->sending) {
		child_want(child);
	} else if (!is_carried(tunnel->base, flow) &&
		   clock_now() >= record_of(tunnel, i)->next_ask &&
		   record_of(tunnel, i)->useless_sas < USELESS_SAS_MAX) {
		record_of(tunnel, i)->next_ask = clock_now() + ASK_PERIOD;
		child_offer(child, OFFER_PAIR_AND_PACKET);
	}
}

/* With start: always, no pair waits for its first packet. Each is tried once. */
static void offer_next_pair(struct ike_child *child, uint32_t pair)
{
	const struct gateway_tunnel *base = child->tunnel->base;
	const struct selector_list *selectors = &base->config->selectors;

	child->packet = (struct flow){};
	if (base->config->ike->start != START_ALWAYS || base->config->ike->sa_per_pair ||
	    selectors->count > CONFIG_IKE_PAIRS_MAX)
		return;
	while (pair < selectors->count && has_sa(base, &selectors->items[pair]))
		pair++;
	if (pair == selectors->count)
		return;
	child->pair = pair;
	child_offer(child, OFFER_PAIR);
}

void pairs_agreed(struct ike_child *child, enum wire_offer offer)
{
	struct ike_tunnel *tunnel = child->tunnel;

	if (child->sending == 1) {
		if (tunnel->child_count == 1)
			pairs_forget(tunnel);
		offer_next_pair(child, 0);
	} else if (offer == OFFER_ALL) {
		return;
	} else if (!child->packet.version) {
		offer_next_pair(child, child->pair + 1);
	} else if (is_carried(tunnel->base, &child->packet)) {
		record_of(tunnel, child->pair)->next_ask = 0;
	} else {
		record_of(tunnel, child->pair)->useless_sas++;
		tunnel_set_reason(tunnel, "the peer agreed to only part of the selectors; check "
					  "local_ts and remote_ts");
	}
}

bool pairs_refused(struct ike_child *child)
{
	const struct config_tunnel *config = child->tunnel->base->config;

	if (child->offer == OFFER_PAIR_AND_PACKET ||
	    (child->offer == OFFER_ALL && config->selectors.count > 1 &&
	     !config->ike->sa_per_pair)) {
		child_offer(child, OFFER_PAIR);
		return true;
	}
	if (!child->sending || child->packet.version)
		return false;
	child_cancel(child); /* no packet needs that pair, so nothing is wrong yet */
	offer_next_pair(child, child->pair + 1);
	return true;
}
