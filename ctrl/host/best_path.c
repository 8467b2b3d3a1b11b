#include "ctrl/host/best_path.h"

#define PATHS_MAX 64
/* The dataplane shares traffic equally, so a weight becomes this many copies at most. */
#define COPIES_MAX 8u

struct tables {
	const struct host *host;
	const struct linux_routes *routes;
	const struct neighbours *neighbours;
};

struct choice {
	const struct path *paths[PATHS_MAX];
	unsigned count;
	bool only_tunnels; /* a better route leads to a tunnel that is down */
	bool ended;	   /* at a blackhole, behind which no route counts */
};

static bool continues(const struct tables *tables, const struct path *path,
		      const struct path *first)
{
	return path < tables->routes->paths.items + tables->routes->paths.count &&
	       !prefix_order(&path->prefix, &first->prefix);
}

/* Takes the paths with a carrier, of the prefix's best route that has any. */
static void take_live_paths(const struct tables *tables, const struct path *first,
			    struct choice *choice)
{
	bool met_dead_tunnel = false;

	for (const struct path *path = first; continues(tables, path, first); path++) {
		if (path > first && path->route != path[-1].route) {
			if (choice->count || choice->ended)
				return;
			choice->only_tunnels |= met_dead_tunnel;
		}

		const struct link *link = link_find(tables->host, path->interface);
		bool is_tunnel = link && link->kind == LINK_TUNNEL;

		/* The dataplane cannot use another interface, so that is a blackhole too. */
		choice->ended |= path->kind >= PATH_REJECT || (!link && !choice->only_tunnels);
		met_dead_tunnel |= is_tunnel && (!link->carrier || path->dead);
		if (link && link->carrier && !path->dead && (is_tunnel || !choice->only_tunnels) &&
		    choice->count < PATHS_MAX)
			choice->paths[choice->count++] = path;
	}
	choice->only_tunnels |= met_dead_tunnel;
}

/* Traffic for a tunnel that is down may take another tunnel's route for the same prefix. */
static struct choice choose_paths(const struct tables *tables, const struct path *first)
{
	struct choice choice = {};

	if (first->kind == PATH_FORWARD)
		take_live_paths(tables, first, &choice);
	return choice.count ? choice : (struct choice){.paths = {first}, .count = 1};
}

/* destination is the one address that the hop is for, or NULL. */
static void set_port_hop(struct next_hop *hop, const struct tables *tables, const struct path *path,
			 unsigned index, const struct ip_address *destination)
{
	const struct config_port *config = &tables->host->gateway->config->ports[index];
	const struct port *port = tables->host->gateway->ports[index];
	const struct ip_address *next = path->gateway.version ? &path->gateway : destination;
	const struct neighbour *neighbour =
		next ? neighbours_find(tables->neighbours, index, next) : NULL;

	hop->kind = config->has_peer_mac || neighbour ? HOP_READY : HOP_UNRESOLVED;
	hop->port = index;
	hop->vlan = port->vlan;
	hop->mtu = path->mtu ? RTE_MIN(path->mtu, port->mtu) : port->mtu;
	hop->gateway = path->gateway;
	if (config->has_peer_mac)
		memcpy(hop->macs, config->peer_mac, sizeof(config->peer_mac));
	else if (neighbour)
		memcpy(hop->macs, neighbour->mac, sizeof(neighbour->mac));
	memcpy(hop->macs + sizeof(port->mac), port->mac, sizeof(port->mac));
}

static void add_route(route_list *list, const struct tables *tables, const struct ip_prefix *prefix,
		      const struct path *path)
{
	const struct link *link = link_find(tables->host, path->interface);
	bool is_host = prefix->length == ip_address_bits(prefix->address.version);
	struct route *route = list_add(list);

	route->prefix = *prefix;
	route->hop.prefix_length = path->prefix.length;
	route->connected = path->connected;
	if (path->kind == PATH_GUARD) {
		route->hop.kind = HOP_TUNNEL;
		route->hop.mtu = PORT_MTU_UNLIMITED;
	} else if (path->kind == PATH_LOCAL) {
		route->hop.kind = HOP_HOST;
		route->hop.port = link && link->kind == LINK_TWIN ? link->target : UINT8_MAX;
		route->hop.mtu = PORT_MTU_UNLIMITED;
	} else if (link && link->kind == LINK_TUNNEL) {
		route->hop.kind = HOP_TUNNEL;
		route->hop.tunnel = link->target;
		route->hop.mtu = path->mtu ?: PORT_MTU_UNLIMITED;
	} else if (link) {
		set_port_hop(&route->hop, tables, path, link->target,
			     is_host ? &prefix->address : NULL);
	}
}

static void add_prefix(route_list *list, const struct tables *tables, const struct path *first)
{
	struct choice choice = choose_paths(tables, first);
	unsigned least = UINT16_MAX, most = 0;

	for (unsigned i = 0; i < choice.count; i++) {
		least = RTE_MIN(least, choice.paths[i]->weight);
		most = RTE_MAX(most, choice.paths[i]->weight);
	}
	for (unsigned i = 0; i < choice.count; i++) {
		unsigned weight = choice.paths[i]->weight;
		unsigned copies =
			most <= COPIES_MAX ? weight : (weight * COPIES_MAX + most - 1) / most;

		for (unsigned copy = 0; copy < (least == most ? 1 : copies); copy++)
			add_route(list, tables, &first->prefix, choice.paths[i]);
	}
}

/* Only if the routes put it on that link: a station's ARP must not draw a tunnel's traffic. */
static void add_neighbour(route_list *list, const struct tables *tables,
			  const struct neighbour *neighbour)
{
	struct ip_prefix prefix = prefix_of_host(&neighbour->address);
	const struct path *first =
		linux_routes_match(tables->routes, &neighbour->address, prefix.length + 1);

	if (!first || first->prefix.length == prefix.length)
		return;

	struct choice choice = choose_paths(tables, first);

	for (unsigned i = 0; i < choice.count; i++)
		if (choice.paths[i]->interface == tables->host->twins[neighbour->port]->index &&
		    !choice.paths[i]->gateway.version)
			add_route(list, tables, &prefix, choice.paths[i]);
}

route_list choose_routes(const struct host *host, const struct linux_routes *routes,
			 const struct neighbours *neighbours)
{
	const struct tables tables = {host, routes, neighbours};
	const struct path *paths = routes->paths.items;
	route_list list = {};

	for (uint32_t i = 0; i < routes->paths.count; i++)
		if (!i || prefix_order(&paths[i - 1].prefix, &paths[i].prefix))
			add_prefix(&list, &tables, &paths[i]);
	for (uint32_t i = 0; i < neighbours->list.count; i++)
		add_neighbour(&list, &tables, &neighbours->list.items[i]);
	for (uint32_t i = 0; i < routes->paths.count; i++) {
		const struct link *link = link_find(host, paths[i].interface);

		if (link && (link->kind == LINK_TUNNEL || !paths[i].prefix.length)) {
			add_route(&list, &tables, &paths[i].prefix, &paths[i]);
			list.items[list.count - 1].spare = true;
		}
	}
	return list;
}
