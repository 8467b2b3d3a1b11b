/*
 * Moves a gateway from one configuration to the next; the first comes from none. Nothing here
 * can fail: reload.c has asked all that could.
 */
#include "ctrl/gateway/private.h"

#include <malloc.h>

#include "ctrl/util/list.h"

typedef LIST_OF(struct gateway_tunnel *) tunnel_list;

static void empty_tunnel(struct gateway *gateway, struct gateway_tunnel *tunnel)
{
	TELL_SERVICES(gateway, tunnel_removed, tunnel);
	while (!LIST_EMPTY(&tunnel->sas))
		gateway_remove_sa(gateway, LIST_FIRST(&tunnel->sas));
}

/* Takes the tunnels that next does not name, emptied of their SAs. */
static tunnel_list take_removed(struct gateway *gateway, struct gateway_tunnel **kept,
				const struct config *next)
{
	const struct config *old = gateway->config;
	uint32_t old_count = old ? old->tunnel_count : 0;
	tunnel_list removed = {};
	bool *stays = must(calloc(old_count + 1, sizeof(*stays)));

	for (uint32_t i = 0; old && i < next->tunnel_count; i++)
		if (kept[i])
			stays[kept[i]->config - old->tunnels] = true;
	for (uint32_t i = 0; i < old_count; i++)
		if (!stays[i]) {
			empty_tunnel(gateway, gateway->tunnels[i]);
			*list_add(&removed) = gateway->tunnels[i];
		}
	free(stays);
	return removed;
}

static void announce_changes(struct gateway *gateway, struct reload_summary *summary)
{
	for (uint32_t i = 0; i < gateway->config->tunnel_count; i++) {
		struct gateway_tunnel *tunnel = gateway->tunnels[i];
		bool added = tunnel->generation == gateway->priv->generation;

		summary->added += added;
		summary->changed += tunnel->changed && !added;
		if (tunnel->changed)
			gateway_tunnel_changed(gateway, tunnel);
		tunnel->changed = false;
	}
}

/* Returns the tunnels that next leaves out. */
static tunnel_list switch_tunnels(struct gateway *gateway, struct config *next)
{
	struct gateway_tunnel **tunnels = must(calloc(next->tunnel_count + 1, sizeof(*tunnels)));

	for (uint32_t i = 0; i < next->tunnel_count; i++)
		tunnels[i] = gateway_find_tunnel(gateway, next->tunnels[i].name);
	tunnel_list removed = take_removed(gateway, tunnels, next);

	for (uint32_t i = 0; i < next->tunnel_count; i++) {
		if (!tunnels[i])
			tunnels[i] = tunnel_create(gateway, &next->tunnels[i]);
		tunnels[i]->config = &next->tunnels[i];
		gateway_publish_tunnel(gateway, tunnels[i], tunnels[i]->tunnel->settings.path_mtu);
	}
	free(gateway->tunnels);
	gateway->tunnels = tunnels;
	gateway->config = next;
	return removed;
}

struct reload_summary gateway_apply(struct gateway *gateway, struct config *next)
{
	struct config *old = gateway->config;

	gateway->priv->reloading = true;
	gateway->priv->generation++;
	tunnel_list removed = switch_tunnels(gateway, next);

	TELL_SERVICES(gateway, commit);
	rules_publish(gateway);
	for (uint32_t i = 0; i < removed.count; i++)
		tunnel_destroy(gateway, removed.items[i]);
	free(removed.items);

	TELL_SERVICES(gateway, reloaded, old);
	struct reload_summary summary = {.removed = removed.count};

	gateway->priv->reloading = false;
	announce_changes(gateway, &summary);
	config_free(old);
	malloc_trim(0); /* the working lists were as large as the configuration */
	gateway_reclaim_soon(gateway);
	return summary;
}

void gateway_remove_tunnels(struct gateway *gateway)
{
	dataplane_set_policy(gateway->dataplane, must(policy_create(NULL, 0, POLICY_DISCARD)));
	for (uint32_t i = 0; i < gateway->config->tunnel_count; i++) {
		empty_tunnel(gateway, gateway->tunnels[i]);
		tunnel_destroy(gateway, gateway->tunnels[i]);
	}
	free(gateway->tunnels);
	gateway->tunnels = NULL;
}
