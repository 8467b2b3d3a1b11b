#include "ctrl/host/rib/rib.h"

#define PATHS_MAX 64
/* The dataplane shares traffic equally, so a weight becomes this many copies at most. */
#define COPIES_MAX 8u

typedef LIST_OF(struct next_hop) hop_list;

struct best {
	const struct path *paths[PATHS_MAX];
	unsigned count;
};

/* A default route through another interface is ignored. Any other such route is a blackhole. */
static void add_path(struct rib *rib, struct choice *choice, path_list *paths,
		     const struct path *path)
{
	if (path->interface)
		choice_depend(rib, choice, SUBJECT_LINK, path->interface, NULL);
	if (path->kind != PATH_FORWARD || path->tunnel || !path->interface ||
	    choice->route_length || link_find(rib->host, path->interface))
		*list_add(paths) = *path;
}

/* What the object's paths are, as paths of this route. A group's members are no groups. */
static void add_nexthop(struct rib *rib, struct choice *choice, path_list *paths, struct path path,
			bool is_member)
{
	const struct nexthop *nexthop = nexthops_find(rib, path.nexthop);

	choice_depend(rib, choice, SUBJECT_NEXTHOP, path.nexthop, NULL);
	if (!nexthop) {
		/* It may have led into a tunnel, so it holds the traffic as one that is down. */
		path.tunnel = path.dead = true;
		*list_add(paths) = path;
		return;
	}
	for (uint32_t i = 0; i < nexthop->paths.count; i++) {
		const struct path *inner = &nexthop->paths.items[i];

		path.nexthop = inner->nexthop;
		path.gateway = inner->gateway;
		path.interface = inner->interface;
		path.tunnel = inner->tunnel;
		if (!is_member)
			path.weight = inner->weight;
		if (path.nexthop && !is_member)
			add_nexthop(rib, choice, paths, path, true);
		else
			add_path(rib, choice, paths, &path);
	}
}

static bool starts_route(const path_list *paths, uint32_t i)
{
	return i && (paths->items[i].route != paths->items[i - 1].route ||
		     paths->items[i].metric != paths->items[i - 1].metric);
}

/*
 * The live paths of the best route that has any, or else the path that holds the traffic. Behind
 * a tunnel that is down only other tunnels count.
 */
static struct best find_best(const struct host *host, const path_list *paths)
{
	const struct path *dead_tunnel = NULL, *end = NULL;
	bool only_tunnels = false;
	struct best best = {};

	for (uint32_t i = 0; i < paths->count; i++) {
		const struct path *path = &paths->items[i];
		const struct link *link = link_find(host, path->interface);

		if (starts_route(paths, i)) {
			if (best.count || end)
				break;
			only_tunnels = dead_tunnel;
		}
		bool ends = path->kind == PATH_LOCAL || path->kind == PATH_REJECT;

		if (only_tunnels && !path->tunnel && !ends)
			continue;
		if (ends || (!link && !path->tunnel && !path->dead))
			end = path;
		else if (link && link->carrier && !path->dead && best.count < PATHS_MAX)
			best.paths[best.count++] = path;
		else if (path->tunnel)
			dead_tunnel = dead_tunnel ?: path;
	}
	if (!best.count)
		best.paths[best.count++] = dead_tunnel ?: end ?: paths->items;
	return best;
}

static void set_port_hop(struct next_hop *hop, struct rib *rib, struct choice *choice,
			 const struct path *path, unsigned index)
{
	const struct config_port *config = &rib->host->gateway->config->ports[index];
	const struct port *port = rib->host->gateway->ports[index];
	const struct ip_address *next = path->gateway.version ? &path->gateway : &choice->neighbour;
	const uint8_t *mac = config->has_peer_mac ? config->peer_mac : NULL;

	if (!mac && next->version) {
		const struct neighbour *neighbour = neighbours_find(rib, index, next);

		choice_depend(rib, choice, SUBJECT_NEIGHBOUR, index, next);
		mac = neighbour ? neighbour->mac : NULL;
	}
	hop->kind = mac ? HOP_READY : HOP_UNRESOLVED;
	hop->port = choice->is_lan && port->lan_half ? port->lan_half : index;
	hop->vlan = port->vlan;
	hop->mtu = path->mtu ? RTE_MIN(path->mtu, port->mtu) : port->mtu;
	hop->gateway.bits = path->gateway.bits; /* not its padding, since hops are compared whole */
	hop->gateway.version = path->gateway.version;
	if (mac)
		memcpy(hop->macs, mac, sizeof(port->mac));
	memcpy(hop->macs + sizeof(port->mac), port->mac, sizeof(port->mac));
}

static void add_hop(hop_list *hops, struct rib *rib, struct choice *choice, const struct path *path)
{
	const struct link *link = link_find(rib->host, path->interface);
	bool on_twin = link && link->kind == LINK_TWIN;
	struct next_hop *hop = list_add(hops);

	hop->prefix_length = choice->route_length;
	hop->connected = path->connected;
	if (path->kind == PATH_LOCAL) {
		hop->kind = HOP_HOST;
		hop->port = on_twin ? link->target : NO_PORT;
		hop->mtu = PORT_MTU_UNLIMITED;
	} else if (path->kind == PATH_GUARD || path->tunnel) {
		hop->kind = HOP_TUNNEL;
		hop->tunnel = link && path->kind == PATH_FORWARD ? link->target : NO_TUNNEL;
		hop->mtu = path->mtu ?: PORT_MTU_UNLIMITED;
	} else if (on_twin) {
		set_port_hop(hop, rib, choice, path, link->target);
	} else {
		hop->elsewhere =
			path->kind == PATH_FORWARD && path->interface && !link && !path->dead;
	}
}

/* A flow keeps its path, in whatever order Linux lists them. */
static int compare_hops(const void *left, const void *right)
{
	const struct next_hop *a = left, *b = right;

	return ORDER(a->tunnel, b->tunnel) ?: ORDER(a->port, b->port) ?: address_order(&a->gateway, &b->gateway);
}

static void add_best_hops(hop_list *hops, struct rib *rib, struct choice *choice,
			  const struct best *best)
{
	unsigned least = UINT16_MAX, most = 0;

	for (unsigned i = 0; i < best->count; i++) {
		least = RTE_MIN(least, best->paths[i]->weight);
		most = RTE_MAX(most, best->paths[i]->weight);
	}
	for (unsigned i = 0; i < best->count; i++) {
		unsigned weight = best->paths[i]->weight;
		unsigned copies =
			most <= COPIES_MAX ? weight : (weight * COPIES_MAX + most - 1) / most;

		for (unsigned copy = 0; copy < (least == most ? 1 : copies); copy++)
			add_hop(hops, rib, choice, best->paths[i]);
	}
	for (uint32_t i = 0; i < hops->count; i++)
		hops->items[i].multipath = best->count > 1;
	list_sort(hops, compare_hops);
}

static void note_tunnels(const struct host *host, struct choice *choice, const path_list *paths)
{
	bool is_best = true;

	choice->tunnelled = false;
	choice->encloses = paths->count;
	for (uint32_t i = 0; i < paths->count; i++) {
		const struct path *path = &paths->items[i];
		bool tunnelled = path->kind != PATH_LOCAL && path->tunnel && !path->connected &&
				 link_find(host, path->interface);

		is_best &= !starts_route(paths, i);
		choice->encloses &= (tunnelled && path->kind == PATH_FORWARD) || !is_best;
		if (tunnelled && !choice->tunnelled)
			choice->tunnel_metric = path->metric;
		choice->tunnelled |= tunnelled;
	}
}

void best_path_choose(struct rib *rib, struct choice *choice)
{
	path_list paths = {};
	hop_list hops = {};

	for (uint32_t i = 0; i < choice->paths.count; i++)
		if (choice->paths.items[i].nexthop)
			add_nexthop(rib, choice, &paths, choice->paths.items[i], false);
		else
			add_path(rib, choice, &paths, &choice->paths.items[i]);
	note_tunnels(rib->host, choice, &paths);
	choice->is_void = !paths.count;
	if (choice->is_void)
		*list_add(&paths) = (struct path){.kind = PATH_REJECT};

	struct best best = find_best(rib->host, &paths);

	add_best_hops(&hops, rib, choice, &best);

	uint32_t count = hops.count;

	/* The spares, for fib_tunnel_is_feasible() and fib_port_default(). */
	for (const struct path *path = paths.items; path < paths.items + paths.count; path++)
		if (path->kind == PATH_FORWARD &&
		    (path->tunnel || (!choice->length && !path->dead)))
			add_hop(&hops, rib, choice, path);
	if (choice->group)
		fib_group_set(rib->fib, choice->group, hops.items, count, hops.count);
	else
		choice->group =
			fib_group_create(rib->fib, choice->length, hops.items, count, hops.count);
	free(paths.items);
	free(hops.items);
}
