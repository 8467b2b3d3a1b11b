/* Puts a transition in force. Nothing here can fail: reload.c has asked all that could. */
#include "ctrl/gateway/private.h"

static void empty_tunnel(struct gateway *gateway, struct gateway_tunnel *tunnel)
{
	TELL_SERVICES(gateway, tunnel_removed, tunnel);
	while (!LIST_EMPTY(&tunnel->sas))
		gateway_remove_sa(gateway, LIST_FIRST(&tunnel->sas));
}

static void announce_changes(struct gateway *gateway)
{
	struct gateway_private *priv = gateway->priv;

	for (uint32_t i = 0; i < priv->touched.count; i++) {
		struct gateway_tunnel *tunnel =
			gateway_tunnel_by_id(gateway, priv->touched.items[i]);

		if (!tunnel)
			continue;
		tunnel->changed = false;
		gateway_tunnel_changed(gateway, tunnel);
	}
	free(priv->touched.items);
	priv->touched = (typeof(priv->touched)){};
}

static void switch_tunnels(struct gateway *gateway, struct transition *transition)
{
	struct gateway_tunnel **tunnels = transition->tunnels;

	for (uint32_t i = 0; i < transition->removed.count; i++)
		empty_tunnel(gateway, transition->removed.items[i]);
	/* This one store is all that an unchanged tunnel costs the control thread. */
	for (uint32_t i = 0; i < transition->next->tunnel_count; i++)
		tunnels[i]->config = &transition->next->tunnels[i];
	FOR_EACH_CHANGED_TUNNEL(gateway, i) {
		tunnel_list(gateway, tunnels[i]);
		gateway_publish_tunnel(gateway, tunnels[i], tunnels[i]->tunnel->settings.path_mtu);
	}
	transition->spent_tunnels = gateway->tunnels;
	transition->spent_config = gateway->config;
	gateway->tunnels = tunnels;
	gateway->config = transition->next;
}

void transition_apply(struct gateway *gateway, struct transition *transition)
{
	gateway->priv->applying = true;
	gateway->generation++;
	switch_tunnels(gateway, transition);
	TELL_SERVICES(gateway, commit);
	rules_publish(gateway, transition);
	for (uint32_t i = 0; i < transition->removed.count; i++)
		tunnel_destroy(gateway, transition->removed.items[i]);
	TELL_SERVICES(gateway, reloaded, transition->spent_config);
	gateway->priv->applying = false;
	announce_changes(gateway);
	gateway_reclaim_soon(gateway);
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
