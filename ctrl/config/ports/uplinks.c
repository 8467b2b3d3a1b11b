/* What depends on the ports as they are just now: leases, and a tunnel's `local: PORT`. */
#include "ctrl/config/sections.h"
#include "ctrl/util/prefixes.h"

int find_port(const struct config *config, const char *name)
{
	for (unsigned i = 0; i < config->written_port_count; i++)
		if (!strcasecmp(config->ports[i].name, name))
			return i;
	return -1;
}

void read_local(struct reader *reader, const struct node *node, void *field)
{
	struct config_tunnel *tunnel = field;

	if (node->kind != NODE_LIST && find_port(reader->config, node_text(reader, node)) < 0) {
		if (reader->config->port_count && !strpbrk(node->text, ".:"))
			reader_expected(reader, node, "an address, or the name of a port");
		read_address(reader, node, &tunnel->local);
		return;
	}
	tunnel->uplink_count = node_count(reader, node, CONFIG_PORTS_MAX);
	reader->config->follows_uplinks |= tunnel->uplink_count > 1;
	for (unsigned i = 0; i < tunnel->uplink_count || !i; i++) {
		int port = node->count ? find_port(reader->config,
						   node_text(reader, node_item(node, i)))
				       : -1;

		if (port < 0)
			reader_expected(reader, node, "one address, or the names of ports");
		tunnel->uplinks[i] = port;
	}
}

json_t *write_local(const struct value *value)
{
	const struct config_tunnel *tunnel = value->field;

	if (!tunnel->uplink_count)
		return ip_address_is_any(&tunnel->local) ? NULL : address_to_json(&tunnel->local);
	json_t *names = json_array();

	for (unsigned i = 0; i < tunnel->uplink_count; i++)
		json_array_append_new(names,
				      json_string(value->config->ports[tunnel->uplinks[i]].name));
	return names;
}

bool same_local(const struct value *a, const struct value *b)
{
	const struct config_tunnel *x = a->field, *y = b->field;

	return ip_address_equal(&x->local, &y->local) && x->uplink_count == y->uplink_count &&
	       !memcmp(x->uplinks, y->uplinks, x->uplink_count);
}

static const struct ip_address *address_of(const struct config_port *port, unsigned version)
{
	for (uint32_t i = 0; i < port->addresses.count; i++)
		if (port->addresses.items[i].address.version == version)
			return &port->addresses.items[i].address;
	return NULL;
}

static bool can_have(const struct config_port *port, unsigned version)
{
	return address_of(port, version) || (port->dhcp && version == 4);
}

/* Until there is a lease it is RFC 7600's dummy address, which no machine has. */
static void bind_tunnel(const struct config *config, struct config_tunnel *tunnel, unsigned version)
{
	bool has_link = false;

	ip_address_parse("192.0.0.8", &tunnel->local);
	for (unsigned i = tunnel->uplink_count; i--;) {
		const struct ip_address *address =
			address_of(&config->ports[tunnel->uplinks[i]], version);
		bool link_up = config->uplinks[tunnel->uplinks[i]].link_up;

		if (address && link_up >= has_link) {
			tunnel->local = *address;
			has_link = link_up;
		}
	}
}

void choose_local(struct reader *reader, unsigned line, struct config_tunnel *tunnel)
{
	const struct config_port *ports = reader->config->ports;
	unsigned version = tunnel->remote.version
				   ?: can_have(&ports[tunnel->uplinks[0]], 4) ? 4
									      : 6;

	for (unsigned i = 0; i < tunnel->uplink_count; i++)
		if (!can_have(&ports[tunnel->uplinks[i]], version))
			reader_fail(reader, line, "local names %s, which has no IPv%u address",
				    reader_title(reader, "port", ports[tunnel->uplinks[i]].name),
				    version);
	bind_tunnel(reader->config, tunnel, version);
}

static void bind_port(struct config_port *port, const struct config_uplink *uplink)
{
	port->addresses.count = port->written_address_count;
	if (uplink->lease.address.version)
		port->addresses.items[port->addresses.count++] = uplink->lease;
	if (port->has_leased_gateway || !port->gateways[0].version) {
		port->gateways[0] = uplink->router;
		port->has_leased_gateway = true;
	}
}

void config_bind(struct config *config, const struct config_uplink uplinks[CONFIG_PORTS_MAX])
{
	memcpy(config->uplinks, uplinks, sizeof(config->uplinks));
	for (unsigned i = 0; i < config->port_count; i++)
		if (config->ports[i].dhcp)
			bind_port(&config->ports[i], &uplinks[i]);
	for (struct config_tunnel *tunnel = config->tunnels;
	     tunnel < config->tunnels + config->tunnel_count; tunnel++)
		if (tunnel->uplink_count)
			bind_tunnel(config, tunnel, tunnel->local.version);
}

const struct config_port *config_port_near(const struct config *config,
					   const struct ip_address *address)
{
	for (const struct config_port *port = config->ports;
	     port < config->ports + config->port_count; port++)
		for (uint32_t i = 0; i < port->addresses.count; i++)
			if (prefix_holds(&port->addresses.items[i], address))
				return port;
	return NULL;
}

const struct config_port *config_route_port(const struct config *config,
					    const struct config_route *route)
{
	return route->port_name ? &config->ports[route->target]
				: config_port_near(config, &route->via);
}
