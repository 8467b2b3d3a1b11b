#include "ctrl/host/uplinks/uplinks.h"

#include "ctrl/gateway/service.h"
#include "ctrl/gateway/usable.h"
#include "ctrl/host/sync.h"
#include "ctrl/host/uplinks/dhcp.h"
#include "dataplane/core/clock.h"

#define RETRY_AFTER SECOND

struct client {
	struct uplinks *uplinks;
	struct dhcp *dhcp;
	struct config_uplink offer; /* as the server gave it */
};

struct uplinks {
	struct host *host;
	struct client clients[PORTS_MAX];
	bool binding;	  /* a reload for their sake is under way */
	bool lost_routes; /* Linux drops a twin's routes with its last address */
	uint64_t not_before;
};

static bool overlaps(const struct config_prefixes *networks, const struct ip_prefix *subnet)
{
	for (const struct ip_prefix *each = networks->items;
	     each < networks->items + networks->count; each++)
		if (each->length &&
		    (prefix_holds(each, &subnet->address) || prefix_holds(subnet, &each->address)))
			return true;
	return false;
}

static bool overlaps_local(const struct config_tunnel *tunnel, const struct ip_prefix *subnet)
{
	for (uint32_t i = 0; i < tunnel->selectors.count; i++) {
		struct ip_prefix local = selector_local(&tunnel->selectors.items[i]);

		if (prefix_holds(&local, &subnet->address) || prefix_holds(subnet, &local.address))
			return true;
	}
	return false;
}

/*
 * Invariant 9: a server chooses the subnet, and its route must draw nothing away from a routed
 * tunnel (CVE-2024-3661) or from the LAN.
 */
static bool may_have_subnet(const struct config *config, unsigned index,
			    const struct ip_prefix *subnet)
{
	bool is_wan = config->ports[index].role == CONFIG_ROLE_WAN;

	for (unsigned i = 0; i < config->port_count; i++)
		if (i != index && overlaps(&config->ports[i].addresses, subnet))
			return false;
	for (uint32_t i = 0; i < config->tunnel_count; i++)
		if ((config->tunnels[i].interface &&
		     config->ports[index].role != CONFIG_ROLE_LAN) ||
		    (is_wan && overlaps_local(&config->tunnels[i], subnet)))
			return false;
	for (const struct config_route *route = config->routes;
	     route < config->routes + config->route_count; route++) {
		const struct config_port *port = config_route_port(config, route);

		if (port && port != &config->ports[index] && overlaps(&route->to, subnet))
			return false;
	}
	return true;
}

static void give_address(struct host *host, unsigned index, const struct ip_prefix *lease)
{
	const struct config_port *config = &host->gateway->config->ports[index];
	struct config_prefixes addresses = {
		must(calloc(config->written_address_count + 1, sizeof(*lease))),
		config->written_address_count};
	char error[CONFIG_ERROR_MAX], text[IP_ADDRESS_TEXT_MAX];

	memcpy(addresses.items, config->addresses.items, addresses.count * sizeof(*lease));
	if (lease->address.version) {
		struct port *port = host->gateway->ports[index];

		addresses.items[addresses.count++] = *lease;
		port->addresses[0] = lease->address;
		if (port->lan_half)
			host->gateway->ports[port->lan_half]->addresses[0] = lease->address;
		log_info("port %s: DHCP gives %s/%u", config->name,
			 ip_address_format(&lease->address, text), lease->length);
	} else {
		log_warning("port %s has lost its DHCP lease", config->name);
	}
	if (!link_set_addresses(host->twins[index], &addresses, error))
		log_warning("%s", error);
	free(addresses.items);
}

static void take_offer(struct client *client)
{
	struct uplinks *uplinks = client->uplinks;
	struct gateway *gateway = uplinks->host->gateway;
	unsigned index = client - uplinks->clients;
	struct config_uplink *uplink = &gateway->uplinks[index];
	struct ip_prefix lease = client->offer.lease;

	if (lease.address.version && !may_have_subnet(gateway->config, index, &lease))
		lease.length = 32;
	uplink->router = client->offer.router;
	if (!prefix_order(&lease, &uplink->lease))
		return;
	uplink->lease = lease;
	uplinks->lost_routes = true;
	give_address(uplinks->host, index, &lease);
}

static void take_lease(void *argument, const struct config_uplink *lease)
{
	struct client *client = argument;

	client->offer = *lease;
	take_offer(client);
	uplinks_follow(client->uplinks);
}

void uplinks_reloaded(struct uplinks *uplinks)
{
	for (unsigned i = 0; i < PORTS_MAX; i++)
		if (uplinks->clients[i].dhcp)
			take_offer(&uplinks->clients[i]);
}

static bool is_bound(const struct gateway *gateway)
{
	for (unsigned i = 0; i < gateway->config->port_count; i++) {
		const struct config_uplink *was = &gateway->config->uplinks[i],
					   *now = &gateway->uplinks[i];

		if (was->link_up != now->link_up || prefix_order(&was->lease, &now->lease) ||
		    address_order(&was->router, &now->router))
			return false;
	}
	return true;
}

static void take_outcome(void *argument, enum reload_result result,
			 __rte_unused const struct reload_summary *summary,
			 __rte_unused const char *error)
{
	struct uplinks *uplinks = argument;

	uplinks->binding = false;
	uplinks->not_before = result == RELOAD_DONE ? 0 : clock_now() + RETRY_AFTER;
}

void uplinks_follow(struct uplinks *uplinks)
{
	struct gateway *gateway = uplinks->host->gateway;

	for (unsigned i = 0; i < gateway->config->port_count; i++) {
		struct config_uplink *uplink = &gateway->uplinks[i];
		bool link_up = gateway->ports[i]->link_up;

		/* RFC 2131 3.7: the cable may lead to another network now. */
		if (link_up && !uplink->link_up && uplink->lease.address.version)
			dhcp_renew(uplinks->clients[i].dhcp);
		uplink->link_up = link_up;
	}
	if (!gateway->config->follows_uplinks || uplinks->binding ||
	    clock_now() < uplinks->not_before)
		return;
	if (!is_bound(gateway)) {
		uplinks->binding = true;
		gateway_reload(gateway, NULL, RELOAD_UPLINKS, take_outcome, uplinks);
	} else if (uplinks->lost_routes) {
		uplinks->lost_routes = false;
		sync_mend(uplinks->host->sync, SYNC_ROUTES);
	}
}

static struct ip_address active_local(const struct gateway *gateway,
				      const struct gateway_tunnel *tunnel)
{
	return tunnel_path_fault(gateway, tunnel) == PATH_NO_LOCAL_ADDRESS ? (struct ip_address){}
									   : tunnel->config->local;
}

void uplinks_watch_address(struct gateway *gateway, struct gateway_tunnel *tunnel)
{
	struct ip_address now = active_local(gateway, tunnel);
	bool is_news = tunnel->was_watched && address_order(&now, &tunnel->active_local);

	tunnel->was_watched = true;
	tunnel->active_local = now;
	if (is_news && now.version)
		services_address_appeared(gateway, tunnel);
}

struct uplinks *uplinks_create(struct host *host, char error[CONFIG_ERROR_MAX])
{
	struct gateway *gateway = host->gateway;
	struct uplinks *uplinks = must(calloc(1, sizeof(*uplinks)));

	uplinks->host = host;
	for (uint32_t i = 0; i < gateway->config->tunnel_count; i++)
		uplinks_watch_address(gateway, gateway->tunnels[i]);
	for (unsigned i = 0; i < gateway->config->port_count; i++) {
		const struct config_port *port = &gateway->config->ports[i];
		struct client *client = &uplinks->clients[i];

		if (!port->dhcp)
			continue;
		/* From the LAN, an offer to an address that is not ours yet could enter a tunnel.
		 */
		client->uplinks = uplinks;
		client->dhcp = dhcp_start(gateway->events, host->twins[i]->name,
					  port->role == CONFIG_ROLE_LAN, take_lease, client, error);
		if (!client->dhcp) {
			uplinks_destroy(uplinks);
			return NULL;
		}
	}
	return uplinks;
}

void uplinks_destroy(struct uplinks *uplinks)
{
	for (unsigned i = 0; uplinks && i < PORTS_MAX; i++)
		dhcp_stop(uplinks->clients[i].dhcp);
	free(uplinks);
}
