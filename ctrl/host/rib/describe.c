#include "ctrl/host/rib/rib.h"
#include "ctrl/report/stats.h"
#include "ctrl/report/values.h"
#include "ctrl/socket/control.h"

/* Nobody reads a full Internet table, and `ip route` has it. */
#define ROUTES_SHOWN_MAX 20000u

struct cursor {
	const struct rib *rib;
	struct ip_prefix prefix;
	uint32_t hop, prefixes_left;
};

static json_t *route_json(const struct gateway *gateway, const struct ip_prefix *prefix,
			  const struct next_hop *hop)
{
	static const char *const kinds[] = {[HOP_NONE] = "none",
					    [HOP_READY] = "ready",
					    [HOP_UNRESOLVED] = "unresolved",
					    [HOP_HOST] = "host",
					    [HOP_TUNNEL] = "tunnel"};
	const struct gateway_tunnel *tunnel =
		hop->kind == HOP_TUNNEL ? gateway_tunnel_by_id(gateway, hop->tunnel) : NULL;
	const struct link *link = tunnel ? tunnel->host : NULL;
	bool on_port = hop_is_port(hop);
	char text[IP_ADDRESS_TEXT_MAX];

	return json_pack(
		"{so ss so so so so so}", "prefix",
		json_sprintf("%s/%u", ip_address_format(&prefix->address, text), prefix->length),
		"kind", kinds[hop->kind == HOP_TUNNEL && !tunnel ? HOP_NONE : hop->kind], "port",
		text_json(on_port ? gateway->ports[hop->port]->name : NULL), "gateway",
		address_json(&hop->gateway), "mac",
		hop->kind == HOP_READY ? mac_json(hop->macs) : json_null(), "tunnel",
		text_json(tunnel ? tunnel->config->name : NULL), "mtu",
		on_port || link ? json_integer(link ? link->mtu : hop->mtu) : json_null());
}

static json_t *next_route(void *argument, __rte_unused const char **fault)
{
	struct cursor *cursor = argument;

	if (!cursor->rib)
		return NULL;
	const struct prefix_tree *tree = &cursor->rib->destinations;
	const struct destination *at = cursor->hop ? prefix_tree_find(tree, &cursor->prefix) : NULL;

	while (!at || at->choice->is_void || cursor->hop >= at->choice->group->set->count) {
		at = prefix_tree_next(tree, &cursor->prefix);
		if (!at || !cursor->prefixes_left--)
			return NULL;
		cursor->prefix = at->prefix;
		cursor->hop = 0;
	}
	return route_json(cursor->rib->host->gateway, &at->prefix,
			  &at->choice->group->set->hops[cursor->hop++]);
}

static void add_neighbours(json_t *objects, const struct rib *rib, unsigned port)
{
	struct ip_prefix after = {};

	for (const struct neighbour *each;
	     (each = prefix_tree_next(&rib->neighbours[port], &after));
	     after = prefix_of_host(&each->address))
		if (each->usable)
			json_array_append_new(
				objects,
				json_pack("{so so so}", "address", address_json(&each->address),
					  "port", text_json(rib->host->gateway->ports[port]->name),
					  "mac", mac_json(each->mac)));
}

void rib_describe(const struct rib *rib, struct control_client *client)
{
	uint32_t count = rib ? rib->destinations.count : 0;
	struct cursor cursor = {rib, .prefixes_left = ROUTES_SHOWN_MAX};
	json_t *neighbours = json_array();

	for (unsigned port = 0; rib && port < PORTS_MAX; port++)
		add_neighbours(neighbours, rib, port);
	control_answer_list(client,
			    json_pack("{si si so}", "version", RESULT_VERSION, "routes_omitted",
				      count - RTE_MIN(count, ROUTES_SHOWN_MAX), "neighbours",
				      neighbours),
			    "routes", next_route, &cursor, sizeof(cursor));
}
