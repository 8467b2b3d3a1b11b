/* The interfaces of routed tunnels. */
#include "ctrl/host/host.h"

#include "ctrl/gateway/transition.h"
#include "ctrl/gateway/usable.h"
#include "ctrl/host/mirror.h"

#define TUNNEL_LINKS_MAX 4096
#define MTU_BEFORE_AN_SA 1400
/* Below this Linux takes IPv6 off an interface. The dataplane still enforces the true figure. */
#define IPV6_MTU_MIN 1280u

bool tunnel_links_accept(const struct host *host, const struct config *next,
			 char error[CONFIG_ERROR_MAX])
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < next->tunnel_count; i++) {
		const struct config_tunnel *tunnel = &next->tunnels[i];

		if (!tunnel->interface)
			continue;
		if (++count > TUNNEL_LINKS_MAX)
			return fail(error, "%s:%u: at most %d tunnels may have an interface",
				    CONFIG_PLACE(next, tunnel->line), TUNNEL_LINKS_MAX);

		uint32_t index = if_nametoindex(tunnel->interface);
		const struct link *link = link_find(host, index);

		if (index && (!link || link->kind != LINK_TUNNEL))
			return fail(error,
				    "%s:%u: tunnel \"%s\": Linux already has an interface %s; "
				    "choose another name",
				    CONFIG_PLACE(next, tunnel->line), tunnel->name,
				    tunnel->interface);
	}
	return true;
}

void tunnel_link_refresh(struct host *host, const struct gateway_tunnel *tunnel)
{
	struct link *link = tunnel->host;

	if (!link)
		return;

	const struct gateway_sa *sa = gateway_outbound_sa(tunnel);
	uint32_t mtu =
		sa ? dataplane_inner_mtu(host->gateway->dataplane, sa->sa) : tunnel->config->mtu;

	if (mtu)
		link_set_mtu(link, RTE_MAX(mtu, IPV6_MTU_MIN));
	if (link_set_carrier(link, tunnel_is_usable(host->gateway, tunnel)))
		mirror_link_changed(host->mirror, link);
}

void tunnel_link_retire(struct gateway_tunnel *tunnel)
{
	link_retire(tunnel->host);
	tunnel->host = NULL;
}

static struct link *create(struct host *host, const struct gateway_tunnel *tunnel,
			   const struct config_tunnel *config, char error[CONFIG_ERROR_MAX])
{
	return link_create(host, LINK_TUNNEL, tunnel->tunnel->id, config->interface,
			   MTU_BEFORE_AN_SA, error);
}

bool tunnel_links_prepare(struct host *host, char error[CONFIG_ERROR_MAX])
{
	const struct transition *transition = host->gateway->transition;

	host->trades_links = false;
	FOR_EACH_CHANGED_TUNNEL(host->gateway, i) {
		const struct config_tunnel *config = &transition->next->tunnels[i];

		if (!config->interface)
			continue;
		struct link *link = link_find(host, if_nametoindex(config->interface));

		if (link) {
			host->trades_links |= link != transition->tunnels[i]->host;
			continue;
		}
		link = create(host, transition->tunnels[i], config, error);
		if (link)
			*list_add(&host->prepared) = link;
		if (!link || !link_set_addresses(link, &config->interface_addresses, error)) {
			tunnel_links_abandon(host);
			return false;
		}
	}
	return true;
}

void tunnel_links_abandon(struct host *host)
{
	while (host->prepared.count)
		link_retire(host->prepared.items[--host->prepared.count]);
	links_delete_retired(host);
}

bool tunnel_links_apply(struct host *host, char error[CONFIG_ERROR_MAX])
{
	struct gateway_tunnel **tunnels = host->gateway->tunnels;
	bool done = true;

	/* All go before any is made, since two tunnels may swap names. */
	FOR_EACH_CHANGED_TUNNEL(host->gateway, i) {
		const struct link *link = tunnels[i]->host;
		const char *name = tunnels[i]->config->interface;

		if (link && (!name || strcmp(name, link->name) != 0))
			tunnel_link_retire(tunnels[i]);
	}
	links_delete_retired(host);
	host->prepared.count = 0;
	FOR_EACH_CHANGED_TUNNEL(host->gateway, i) {
		const struct config_tunnel *config = tunnels[i]->config;

		if (!config->interface)
			continue;
		if (!tunnels[i]->host) {
			tunnels[i]->host = link_find(host, if_nametoindex(config->interface))
						   ?: create(host, tunnels[i], config, error);
			if (tunnels[i]->host)
				packets_attach(tunnels[i]->host);
		}
		tunnel_link_refresh(host, tunnels[i]);
		done &= tunnels[i]->host &&
			link_set_addresses(tunnels[i]->host, &config->interface_addresses, error);
	}
	return done;
}
