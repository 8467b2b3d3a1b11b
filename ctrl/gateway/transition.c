/* Works out what a new configuration changes. Nothing here alters what runs. */
#include "ctrl/gateway/private.h"

#include <malloc.h>

/* A difference in padding would only cost a needless look at the tunnel. */
static bool selectors_differ(const struct selector_list *a, const struct selector_list *b)
{
	return a->count != b->count ||
	       (a->count && memcmp(a->items, b->items, a->count * sizeof(*a->items)) != 0);
}

void transition_compare(const struct gateway *gateway, struct transition *transition)
{
	const struct config *old = gateway->config, *next = transition->next;
	uint32_t old_count = old ? old->tunnel_count : 0;
	bool *stays = must(calloc(old_count + 1, sizeof(*stays)));

	transition->tunnels = must(calloc(next->tunnel_count + 1, sizeof(*transition->tunnels)));
	for (uint32_t i = 0; i < next->tunnel_count; i++) {
		const struct config_tunnel *wanted = &next->tunnels[i];
		struct gateway_tunnel *kept =
			old ? gateway_find_tunnel(gateway, wanted->name) : NULL;

		transition->tunnels[i] = kept;
		if (kept)
			stays[kept->config - old->tunnels] = true;
		if (!kept || config_tunnel_differs(kept->config, wanted, NULL) ||
		    selectors_differ(&kept->config->selectors, &wanted->selectors))
			*list_add(&transition->changed) = i;
	}
	for (uint32_t i = 0; i < old_count; i++)
		if (!stays[i])
			*list_add(&transition->removed) = gateway->tunnels[i];
	transition->summary.removed = transition->removed.count;
	free(stays);
}

void transition_create_tunnels(struct gateway *gateway, struct transition *transition)
{
	gateway->transition = transition;
	FOR_EACH_CHANGED_TUNNEL(gateway, i)
		if (!transition->tunnels[i]) {
			transition->tunnels[i] =
				tunnel_create(gateway, &transition->next->tunnels[i]);
			transition->summary.added++;
		}
}

void transition_abandon(struct gateway *gateway, struct transition *transition)
{
	if (gateway->transition)
		FOR_EACH_CHANGED_TUNNEL(gateway, i)
			if (transition->tunnels[i]->generation > gateway->generation)
				tunnel_destroy(gateway, transition->tunnels[i]);
	transition->spent_config = transition->next;
	transition->spent_tunnels = transition->tunnels;
}

void transition_free(struct transition *transition)
{
	policy_destroy(transition->policy);
	listeners_destroy(transition->listeners);
	config_free(transition->spent_config);
	free(transition->spent_tunnels);
	free(transition->changed.items);
	free(transition->removed.items);
	malloc_trim(0); /* the working lists were as large as the configuration */
}
