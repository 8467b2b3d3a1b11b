/* Works out what a new configuration changes. Nothing here alters what runs. */
#include "ctrl/gateway/private.h"

#include <malloc.h>

#define TUNNELS_NAMED_MAX 20
#define TUNNELS_LISTED_MAX 1000

static bool selectors_differ(const struct selector_list *a, const struct selector_list *b)
{
	bool differ = a->count != b->count;

	for (uint32_t i = 0; !differ && i < a->count; i++)
		differ = memcmp(&a->items[i], &b->items[i], SELECTOR_BYTES) != 0;
	return differ;
}

static void list_name(struct reload_summary *summary, const char *fate,
		      const struct config_tunnel *tunnel)
{
	json_t *names = json_object_get(summary->names, fate);

	if (json_array_size(names) < TUNNELS_LISTED_MAX)
		json_array_append_new(names, json_string(tunnel->name));
}

static void note_tunnel(struct reload_summary *summary, const struct config_tunnel *old,
			const struct config_tunnel *next)
{
	struct config_changes changes;
	char keys[sizeof(changes.keys) + 2 * CONFIG_CHANGES_MAX] = "the policies that name it";

	if (summary->changed++ >= TUNNELS_NAMED_MAX)
		return;
	config_tunnel_differs(old, next, &changes);
	for (unsigned i = 0, used = 0; i < changes.count; i++)
		used += snprintf(keys + used, sizeof(keys) - used, "%s%s", i ? ", " : "",
				 changes.keys[i]);
	json_array_append_new(summary->changes,
			      json_sprintf("tunnel \"%s\": %s", next->name, keys));
}

static void note_settings(struct reload_summary *summary, const struct config *old,
			  const struct config *next, bool reordered)
{
	struct config_changes changes;

	if (summary->changed > TUNNELS_NAMED_MAX)
		json_array_append_new(
			summary->changes,
			json_sprintf("%u more tunnels", summary->changed - TUNNELS_NAMED_MAX));
	if (reordered)
		json_array_append_new(summary->changes, json_string("the order of the tunnels"));
	config_differs(old, next, &changes);
	for (unsigned i = 0; i < changes.count; i++)
		if (strcmp(changes.keys[i], "tunnels") != 0)
			json_array_append_new(summary->changes, json_string(changes.keys[i]));
}

void transition_compare(const struct gateway *gateway, struct transition *transition)
{
	const struct config *old = gateway->config, *next = transition->next;
	uint32_t old_count = old ? old->tunnel_count : 0;
	bool *stays = must(calloc(old_count + 1, sizeof(*stays)));
	const struct config_tunnel *last_kept = NULL;
	bool reordered = false;

	transition->summary.config = next;
	transition->summary.changes = must(json_array());
	transition->summary.names = must(json_pack("{s[] s[] s[]}", "added", "removed", "changed"));
	transition->tunnels = must(calloc(next->tunnel_count + 1, sizeof(*transition->tunnels)));
	for (uint32_t i = 0; i < next->tunnel_count; i++) {
		const struct config_tunnel *wanted = &next->tunnels[i];
		struct gateway_tunnel *kept =
			old ? gateway_find_tunnel(gateway, wanted->name) : NULL;

		transition->tunnels[i] = kept;
		if (kept) {
			stays[kept->config - old->tunnels] = true;
			reordered |= last_kept && kept->config < last_kept;
			last_kept = kept->config;
			if (!config_tunnel_differs(kept->config, wanted, NULL) &&
			    !selectors_differ(&kept->config->selectors, &wanted->selectors))
				continue;
			note_tunnel(&transition->summary, kept->config, wanted);
		}
		list_name(&transition->summary, kept ? "changed" : "added", wanted);
		*list_add(&transition->changed) = i;
	}
	for (uint32_t i = 0; i < old_count; i++)
		if (!stays[i]) {
			list_name(&transition->summary, "removed", &old->tunnels[i]);
			*list_add(&transition->removed) = gateway->tunnels[i];
		}
	transition->summary.removed = transition->removed.count;
	if (old)
		note_settings(&transition->summary, old, next, reordered);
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
	json_decref(transition->summary.changes);
	json_decref(transition->summary.names);
	free(transition->changed.items);
	free(transition->removed.items);
	malloc_trim(0); /* the working lists were as large as the configuration */
}
