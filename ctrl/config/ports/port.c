/* The ports: section. */
#include <net/if.h>
#include <netinet/ether.h>
#include <netinet/in.h>

#include "ctrl/config/sections.h"

static const char *const roles[] = {
	[CONFIG_ROLE_LAN] = "lan", [CONFIG_ROLE_WAN] = "wan", [CONFIG_ROLE_BOTH] = "both", NULL};

/* Narrower than what Linux takes, since the name also goes into paths under /proc/sys. */
static bool is_interface_name(const char *name)
{
	size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				     "0123456789_-.");

	return !name[length] && length < IFNAMSIZ && name[0] != '.' && strcmp(name, "all") != 0 &&
	       strcmp(name, "default") != 0 && strcmp(name, "lo") != 0;
}

static void claim_interface_name(struct reader *reader, unsigned line, const char *name)
{
	const void **place = lookup_place(reader, &reader->interface_names, name, strlen(name));

	if (*place)
		reader_fail(reader, line, "the interface name%s is already taken",
			    reader_quote(reader, name));
	*place = name;
}

void read_interface_name(struct reader *reader, const struct node *node, void *field)
{
	if (!is_interface_name(node_text(reader, node)))
		reader_expected(reader, node,
				"a name for a new Linux interface: at most %d letters, digits, "
				"dots, dashes and underscores",
				IFNAMSIZ - 1);
	claim_interface_name(reader, node->line, node->text);
	read_text(reader, node, field);
}

/* A link-local address means something only on its own link, so several may have it. */
static void read_own_addresses(struct reader *reader, const struct node *node, void *field)
{
	struct config_port *port = field;
	struct config_prefixes *addresses = &port->addresses;
	uint32_t count = node_count(reader, node, PREFIXES_MAX);
	char text[IP_ADDRESS_TEXT_MAX];

	addresses->items = reader_keep(reader, count, sizeof(*addresses->items));
	for (uint32_t i = 0; i < count; i++)
		if (!strcasecmp(node_text(reader, node_item(node, i)), "dhcp"))
			port->dhcp = reader->config->follows_uplinks = true;
		else
			addresses->items[addresses->count++] =
				node_prefix(reader, node_item(node, i));
	port->written_address_count = addresses->count;
	for (uint32_t i = 0; i < addresses->count; i++) {
		const struct ip_address *address = &addresses->items[i].address;
		const void **place = lookup_place(reader, &reader->addresses, &address->bits,
						  ip_address_bits(address->version) / 8);
		const struct config_port *other = *place;

		if (other && other != reader->target &&
		    !(address->version == 6 && IN6_IS_ADDR_LINKLOCAL(&address->bits)))
			reader_fail(reader, node->line,
				    "%s is also the address of %s on line %u; give each its own",
				    ip_address_format(address, text),
				    reader_title(reader, "port", other->name), other->line);
		*place = reader->target;
	}
}

static json_t *write_own_addresses(const struct value *value)
{
	const struct config_port *port = value->field;
	json_t *list = prefixes_to_json(
		&(struct config_prefixes){port->addresses.items, port->written_address_count});

	if (port->dhcp)
		json_array_append_new(list, json_string("dhcp"));
	return list;
}

static void read_gateways(struct reader *reader, const struct node *node, void *field)
{
	struct config_port *port = field;

	for (uint32_t i = 0; i < node_count(reader, node, COUNT_OF(port->gateways)); i++) {
		struct ip_address address;

		read_address(reader, node_item(node, i), &address);
		if (port->gateways[address.version == 6].version)
			reader_expected(reader, node, "at most one address of each IP version");
		port->gateways[address.version == 6] = address;
	}
}

static json_t *write_gateways(const struct value *value)
{
	const struct config_port *port = value->field;
	json_t *gateways = json_array();

	for (size_t i = port->has_leased_gateway; i < COUNT_OF(port->gateways); i++)
		if (port->gateways[i].version)
			json_array_append_new(gateways, address_to_json(&port->gateways[i]));
	return gateways;
}

static void read_peer_mac(struct reader *reader, const struct node *node, void *field)
{
	struct config_port *port = reader->target;
	char *text = node_lower_case(reader, node);

	for (char *dash = text; (dash = strchr(dash, '-'));)
		*dash = ':';
	if (node->count > strlen("02:00:00:00:00:01") || !ether_aton_r(text, field))
		reader_expected(reader, node, "a MAC address, such as 02:00:00:00:00:01");
	port->has_peer_mac = true;
}

static json_t *write_mac(const struct value *value)
{
	const uint8_t *mac = value->field;

	return json_sprintf("%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3], mac[4],
			    mac[5]);
}

static const struct key port_keys[] = {
	{"device", "A Linux interface, a PCI address, or a DPDK virtual device with its arguments.",
	 KEY_TEXT(struct config_port, device, read_text)},
	{"role", "The side that it faces. Needed unless the port is named lan or wan.",
	 KEY_CHOICE(struct config_port, role, roles)},
	{"address", "The port's own addresses, each with its prefix length, or dhcp.",
	 read_own_addresses, write_own_addresses},
	{"gateway", "The default router, at most one for each IP version.", read_gateways,
	 write_gateways},
	{"vlan", "The 802.1Q tag of its frames. Untagged if left out.",
	 KEY_NUMBER(struct config_port, vlan, 1, 4094)},
	{"twin", "The name of its interface in Linux. By default esp- and the port's name.",
	 KEY_TEXT(struct config_port, twin, read_interface_name)},
	{"peer_mac", "Send every frame to this MAC address. With no address, take every frame too.",
	 KEY(struct config_port, peer_mac, read_peer_mac, write_mac),
	 ONLY_IF(struct config_port, has_peer_mac)},
	{"mtu", "The largest IP packet. If left out, 1500, or no limit if no port has a device.",
	 KEY_NUMBER(struct config_port, mtu, 68, 65535)},
	{"queues", "How many of the device's queues to receive and send on.",
	 KEY_NUMBER(struct config_port, queues, 1, CONFIG_QUEUES_MAX), .fallback = "1"},
	{},
};
const struct section port_section = {"port", port_keys};

static void name_twin(struct reader *reader, struct config_port *port)
{
	port->twin = reader_keep_text(reader, "esp-%s", port->name);
	if (!is_interface_name(port->twin))
		reader_fail(
			reader, port->line,
			"Linux cannot name an interface after it; use a short, plain name or set "
			"twin");
	claim_interface_name(reader, port->line, port->twin);
}

static void read_port(struct reader *reader, const struct node *name, const struct node *node,
		      struct config_port *port)
{
	bool named_for_role = false;

	port->line = name->line;
	read_name(reader, name, &port->name);
	if (name->count > CONFIG_PORT_NAME_MAX)
		reader_fail(reader, name->line, "a port's name is at most %d bytes long",
			    CONFIG_PORT_NAME_MAX);
	for (enum config_role role = 0; role < CONFIG_ROLE_BOTH; role++)
		if (!strcasecmp(port->name, roles[role])) {
			port->name = roles[role];
			port->role = role;
			named_for_role = true;
		}
	reader->subject = reader_title(reader, "port", port->name);
	read_section(reader, node, &port_section, port);
	if (!named_for_role && !node_find(node, "role"))
		reader_fail(reader, port->line, "needs role: lan or role: wan");
	if (!port->device && reader->use == CONFIG_FOR_RUN)
		reader_fail(reader, port->line, "device is missing");
	if (!port->twin)
		name_twin(reader, port);
	for (const struct config_port *other = reader->config->ports; other < port; other++)
		if (port->device && other->device && !strcmp(port->device, other->device) &&
		    port->vlan == other->vlan)
			reader_fail(reader, port->line,
				    "has the same device as the port on line %u", other->line);
	reader->subject = NULL;
}

void read_ports(struct reader *reader, const struct node *node, void *field)
{
	struct config *config = field;

	config->linux_ports = node->kind == NODE_TEXT && !strcasecmp(node->text, "linux");
	if (config->linux_ports)
		return;
	if (node->kind != NODE_MAPPING && node->kind != NODE_EMPTY)
		reader_expected(reader, node,
				"linux, or written as \"name: {device: ...}\" for each port");
	config->ports = reader_keep(reader, CONFIG_PORTS_MAX, sizeof(*config->ports));
	for (uint32_t i = 0; i < node->count; i += 2) {
		const struct node *name = node->items[i];
		bool repeated = false;

		for (unsigned j = 0; j < config->port_count; j++)
			repeated |= !strcasecmp(config->ports[j].name, name->text);
		if (repeated && i < node->own_count)
			reader_fail(reader, name->line, "duplicate name: %s is given twice",
				    reader_title(reader, "port", name->text));
		if (repeated)
			continue;
		if (config->port_count == CONFIG_PORTS_MAX)
			reader_fail(reader, name->line, "the limit is %d ports", CONFIG_PORTS_MAX);
		read_port(reader, name, node->items[i + 1], &config->ports[config->port_count++]);
	}
	config->written_port_count = config->port_count;
	add_lan_half(reader);
}

void require_live_ports(struct reader *reader, unsigned line)
{
	for (enum config_role role = 0; role < CONFIG_ROLE_BOTH; role++) {
		bool found = reader->config->linux_ports || config_one_arm(reader->config);

		for (unsigned i = 0; i < reader->config->port_count; i++)
			found |= reader->config->ports[i].role == role;
		if (!found)
			reader_fail(
				reader, line,
				"a running gateway needs a %s port: ports: {%s: {device: ...}}, "
				"or ports: linux",
				roles[role], roles[role]);
	}
}

bool config_has_devices(const struct config *config)
{
	for (unsigned i = 0; i < config->port_count; i++)
		if (config->ports[i].device)
			return true;
	return config->linux_ports;
}

bool config_has_routes(const struct config *config)
{
	for (unsigned i = 0; i < config->port_count; i++)
		if (config_port_has_twin(&config->ports[i]))
			return true;
	return config->linux_ports || !config_has_devices(config);
}

uint32_t config_port_mtu(const struct config *config, const struct config_port *port)
{
	return port->mtu || !config_has_devices(config) ? port->mtu : CONFIG_PORT_MTU;
}
