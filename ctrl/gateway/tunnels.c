/* The gateway's tunnels, by name and by id. */
#include "ctrl/gateway/private.h"

#include <search.h>

#define SLOT_MASK ((1u << TUNNEL_SLOT_BITS) - 1)

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct gateway_tunnel *)a)->config->name,
		      ((const struct gateway_tunnel *)b)->config->name);
}

struct gateway_tunnel *gateway_find_tunnel(const struct gateway *gateway, const char *name)
{
	struct config_tunnel config = {.name = name};
	struct gateway_tunnel wanted = {.config = &config};
	struct gateway_tunnel **found = tfind(&wanted, &gateway->priv->by_name, compare_names);

	return found ? *found : NULL;
}

struct gateway_tunnel *gateway_tunnel_by_id(const struct gateway *gateway, uint32_t id)
{
	struct gateway_tunnel *tunnel = gateway->priv->by_slot[id & SLOT_MASK];

	return tunnel && tunnel->tunnel->id == id ? tunnel : NULL;
}

struct gateway_tunnel *tunnel_create(struct gateway *gateway, const struct config_tunnel *config)
{
	struct gateway_tunnel *tunnel = must(calloc(1, sizeof(*tunnel)));

	tunnel->config = config;
	tunnel->generation = gateway->generation + 1;
	tunnel->tunnel = must(dataplane_add_tunnel(gateway->dataplane));
	tunnel->tunnel->standing = STANDING_NONE; /* no stage can find it yet */
	return tunnel;
}

void tunnel_list(struct gateway *gateway, struct gateway_tunnel *tunnel)
{
	gateway->priv->by_slot[tunnel->tunnel->id & SLOT_MASK] = tunnel;
	must(tsearch(tunnel, &gateway->priv->by_name, compare_names));
}

void tunnel_destroy(struct gateway *gateway, struct gateway_tunnel *tunnel)
{
	struct gateway_sa *sa;

	LIST_FOREACH(sa, &tunnel->retired, link)
		sa->tunnel = NULL;
	tdelete(tunnel, &gateway->priv->by_name, compare_names);
	gateway->priv->by_slot[tunnel->tunnel->id & SLOT_MASK] = NULL;
	dataplane_remove_tunnel(gateway->dataplane, tunnel->tunnel);
	for (unsigned i = 0; i < OBSTACLES; i++)
		free(tunnel->obstacles[i]);
	free(tunnel->past);
	free(tunnel);
}

static bool same_settings(const struct tunnel_settings *a, const struct tunnel_settings *b)
{
	return a->mtu == b->mtu && a->path_mtu == b->path_mtu && a->clamp_mss == b->clamp_mss &&
	       a->df == b->df && a->acquires == b->acquires;
}

void gateway_publish_tunnel(struct gateway *gateway, struct gateway_tunnel *tunnel,
			    uint32_t path_mtu)
{
	const struct config_tunnel *config = tunnel->config;
	struct tunnel_settings settings = {
		.mtu = config->mtu,
		.path_mtu = path_mtu,
		.df = config->df,
		.clamp_mss = config->clamp_mss,
		.acquires = gateway->live && config->ike,
	};

	if (same_settings(&settings, &tunnel->tunnel->settings))
		return;
	dataplane_set_tunnel(gateway->dataplane, tunnel->tunnel, &settings);
	gateway_tunnel_changed(gateway, tunnel);
}

void gateway_tunnel_changed(struct gateway *gateway, struct gateway_tunnel *tunnel)
{
	if (gateway->priv->applying) {
		if (!tunnel->changed)
			*list_add(&gateway->priv->touched) = tunnel->tunnel->id;
		tunnel->changed = true;
		return;
	}
	TELL_SERVICES(gateway, tunnel_changed, tunnel);
}
