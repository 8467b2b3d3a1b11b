#include "ctrl/host/describe.h"

#include "ctrl/report/stats.h"
#include "ctrl/report/values.h"

/* A full Internet table as JSON would hold up the control thread for seconds. */
#define ROUTES_SHOWN_MAX 20000u

static json_t *route_json(const struct gateway *gateway, const struct route *route)
{
	static const char *const kinds[] = {[HOP_NONE] = "none",
					    [HOP_READY] = "ready",
					    [HOP_UNRESOLVED] = "unresolved",
					    [HOP_HOST] = "host",
					    [HOP_TUNNEL] = "tunnel"};
	const struct next_hop *hop = &route->hop;
	const struct gateway_tunnel *tunnel =
		hop->kind == HOP_TUNNEL ? gateway_tunnel_by_id(gateway, hop->tunnel) : NULL;
	const struct link *link = tunnel ? tunnel->host : NULL;
	bool on_port = hop->kind == HOP_READY || hop->kind == HOP_UNRESOLVED;
	char text[IP_ADDRESS_TEXT_MAX];

	return json_pack("{so ss so so so so so}", "prefix",
			 json_sprintf("%s/%u", ip_address_format(&route->prefix.address, text),
				      route->prefix.length),
			 "kind",
			 kinds[hop->kind == HOP_TUNNEL && !hop->tunnel ? HOP_NONE : hop->kind],
			 "port", text_json(on_port ? gateway->ports[hop->port]->name : NULL),
			 "gateway", address_json(&hop->gateway), "mac",
			 hop->kind == HOP_READY ? mac_json(hop->macs) : json_null(), "tunnel",
			 text_json(tunnel ? tunnel->config->name : NULL), "mtu",
			 on_port || link ? json_integer(link ? link->mtu : hop->mtu) : json_null());
}

json_t *describe_routes(const struct gateway *gateway, const route_list *routes,
			const struct neighbours *neighbours)
{
	json_t *route_objects = json_array(), *neighbour_objects = json_array();
	uint32_t count = routes->count;

	while (count && routes->items[count - 1].spare)
		count--;

	uint32_t shown = RTE_MIN(count, ROUTES_SHOWN_MAX);

	for (uint32_t i = 0; i < shown; i++)
		json_array_append_new(route_objects, route_json(gateway, &routes->items[i]));
	for (uint32_t i = 0; i < neighbours->list.count; i++) {
		const struct neighbour *neighbour = &neighbours->list.items[i];

		json_array_append_new(neighbour_objects,
				      json_pack("{so so so}", "address",
						address_json(&neighbour->address), "port",
						text_json(gateway->ports[neighbour->port]->name),
						"mac", mac_json(neighbour->mac)));
	}
	return json_pack("{si so si so}", "version", RESULT_VERSION, "routes", route_objects,
			 "routes_omitted", count - shown, "neighbours", neighbour_objects);
}
