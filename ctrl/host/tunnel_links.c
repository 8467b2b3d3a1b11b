/* The interfaces of routed tunnels. */
#include "ctrl/host/host.h"

#include "ctrl/gateway/sas.h"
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
				    next->path, tunnel->line, TUNNEL_LINKS_MAX);

		uint32_t index = if_nametoindex(tunnel->interface);
		const struct link *link = link_find(host, index);

		if (index && (!link || link->kind != LINK_TUNNEL))
			return fail(error,
				    "%s:%u: tunnel \"%s\": Linux already has an interface %s; "
				    "choose another name",
				    next->path, tunnel->line, tunnel->name, tunnel->interface);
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
	if (link_set_carrier(link, gateway_tunnel_is_up(tunnel)))
		mirror_links_changed(host->mirror);
}

void tunnel_link_retire(struct gateway_tunnel *tunnel)
{
	link_retire(tunnel->host);
	tunnel->host = NULL;
}

static bool set_up(struct host *host, struct gateway_tunnel *tunnel, char error[CONFIG_ERROR_MAX])
{
	if (!tunnel->host)
		tunnel->host =
			link_create(host, LINK_TUNNEL, tunnel->tunnel->id,
				    tunnel->config->interface, NULL, MTU_BEFORE_AN_SA, error);
	tunnel_link_refresh(host, tunnel);
	return tunnel->host &&
	       link_set_addresses(tunnel->host, &tunnel->config->interface_addresses, error);
}

bool tunnel_links_apply(struct host *host, char error[CONFIG_ERROR_MAX])
{
	struct gateway_tunnel **tunnels = host->gateway->tunnels;
	uint32_t count = host->gateway->config->tunnel_count;
	bool done = true;

	/* All go before any is made, since two tunnels may swap names. */
	for (uint32_t i = 0; i < count; i++) {
		const struct link *link = tunnels[i]->host;
		const char *name = tunnels[i]->config->interface;

		if (link && (!name || strcmp(name, link->name) != 0))
			tunnel_link_retire(tunnels[i]);
	}
	if (host->retired.count)
		mirror_links_changed(host->mirror);
	links_delete_retired(host);
	for (uint32_t i = 0; i < count; i++)
		if (tunnels[i]->config->interface && !set_up(host, tunnels[i], error))
			done = false;
	return done;
}
