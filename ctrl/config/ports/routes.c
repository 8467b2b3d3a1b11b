/* The routes: section. */
#include "ctrl/config/sections.h"

static void read_destinations(struct reader *reader, const struct node *node, void *field)
{
	if (node->kind == NODE_TEXT && !strcasecmp(node->text, "default"))
		*(struct config_prefixes *)field = every_network;
	else
		read_networks(reader, node, field);
}

static void read_route_port(struct reader *reader, const struct node *node, void *field)
{
	struct config_route *route = reader->target;
	int port = find_port(reader->config, node_text(reader, node));

	if (port < 0 || !config_port_has_twin(&reader->config->ports[port]))
		reader_expected(reader, node, "the name of a port that has an address");
	route->target = port;
	*(const char **)field = reader->config->ports[port].name;
}

static void read_route_tunnel(struct reader *reader, const struct node *node, void *field)
{
	struct config_route *route = reader->target;
	const struct config_tunnel *tunnel = find_tunnel(reader, node);

	if (route->via.version || route->port_name)
		reader_fail(reader, node->line, "tunnel goes in place of via and port");
	if (!tunnel->interface)
		reader_fail(reader, node->line,
			    "%s has no interface, so its selectors choose its traffic and routes "
			    "do not",
			    reader_title(reader, "tunnel", tunnel->name));
	route->target = tunnel - reader->config->tunnels;
	*(const char **)field = tunnel->name;
}

static const struct key route_keys[] = {
	{"to", "The networks, or default.",
	 KEY_PREFIXES(struct config_route, to, read_destinations), .required = true},
	{"via", "The router that leads there.",
	 KEY(struct config_route, via, read_address, write_address, same_address),
	 ONLY_IF(struct config_route, via.version)},
	{"port", "The router's port. By default, the one whose subnet holds it.",
	 KEY_TEXT(struct config_route, port_name, read_route_port)},
	{"tunnel", "A routed tunnel, in place of a router.",
	 KEY_TEXT(struct config_route, tunnel_name, read_route_tunnel)},
	{"metric", "Of the routes for one network, the lowest wins.",
	 KEY_NUMBER(struct config_route, metric, 1, 1998), .fallback = "1000"},
	{},
};
const struct section route_section = {"route", route_keys};

static bool has_dhcp(const struct config *config)
{
	for (unsigned i = 0; i < config->port_count; i++)
		if (config->ports[i].dhcp)
			return true;
	return false;
}

static void check_route(struct reader *reader, struct config_route *route, struct lookup *seen)
{
	const struct config *config = reader->config;
	unsigned version = route->via.version;

	if (!version && !route->tunnel_name)
		reader_fail(reader, route->line, "needs via or tunnel");
	if (version && config->linux_ports)
		reader_fail(reader, route->line,
			    "with ports: linux the machine has its own routes, so add one with a "
			    "via by `ip route`");
	if (version && !route->port_name && !config_port_near(config, &route->via) &&
	    !(version == 4 && has_dhcp(config)))
		reader_fail(reader, route->line,
			    "via is in no port's subnet; correct it, or name its port");
	if (version && route->to.items == every_network.items)
		route->to = (struct config_prefixes){&route->to.items[version == 6], 1};
	for (const struct ip_prefix *to = route->to.items; to < route->to.items + route->to.count;
	     to++) {
		const uint64_t identity[] = {to->address.bits.words[0], to->address.bits.words[1],
					     to->address.version, to->length, route->metric};
		const void **place = lookup_place(reader, seen, identity, sizeof(identity));
		const struct config_route *other = *place;

		if (version && to->address.version != version)
			reader_fail(reader, route->line, "to and via must be of one IP version");
		if (other)
			reader_fail(
				reader, route->line,
				"the route on %s is for the same network; give one a higher metric",
				reader_line(reader, other->line));
		if (seen->count > CONFIG_ROUTES_MAX)
			reader_fail(reader, route->line, "the limit is %d routes",
				    CONFIG_ROUTES_MAX);
		*place = route;
	}
}

void read_routes(struct reader *reader, const struct node *node, void *field)
{
	struct config *config = field;
	struct lookup seen = {};

	config->route_count = node_count(reader, node, CONFIG_ROUTES_MAX);
	config->routes = reader_keep(reader, config->route_count, sizeof(*config->routes));
	reader->subject = "route";
	for (uint32_t i = 0; i < config->route_count; i++) {
		config->routes[i].line = node_item(node, i)->line;
		read_section(reader, node_item(node, i), &route_section, &config->routes[i]);
		check_route(reader, &config->routes[i], &seen);
	}
	reader->subject = NULL;
}
