/*
 * `role: both`. The port faces the WAN, and gains a LAN half that has no device or twin of its own.
 * A packet belongs to that half if it is from, or for, a network in some tunnel's local_ts.
 */
#include <stdlib.h>

#include "ctrl/config/sections.h"
#include "ctrl/util/prefixes.h"

const struct config_port *config_one_arm(const struct config *config)
{
	for (unsigned i = 0; i < config->written_port_count; i++)
		if (config->ports[i].role == CONFIG_ROLE_BOTH)
			return &config->ports[i];
	return NULL;
}

void add_lan_half(struct reader *reader)
{
	struct config *config = reader->config;
	const struct config_port *whole = config_one_arm(config);

	if (!whole)
		return;
	for (const struct config_port *port = whole + 1; port < config->ports + config->port_count;
	     port++)
		if (port->role == CONFIG_ROLE_BOTH)
			reader_fail(reader, port->line, "only one port can have role: both");
	if (!config_port_has_twin(whole))
		reader_fail(reader, whole->line, "a port with role: both needs an address");
	if (config->port_count == CONFIG_PORTS_MAX)
		reader_fail(reader, whole->line,
			    "the limit is %d ports, and role: both counts as two",
			    CONFIG_PORTS_MAX);
	config->ports[config->port_count++] = (struct config_port){
		.name = reader_keep_text(reader, "%s.lan", whole->name),
		.line = whole->line,
		.role = CONFIG_ROLE_LAN,
		.twin = whole->twin,
		.vlan = whole->vlan,
		.mtu = whole->mtu,
	};
}

/* A tunnel's remote_ts gets a route that sets it apart from the LAN. These cannot. */
static void refuse_far_ends_in_lan(struct reader *reader, const struct config_tunnel *tunnel)
{
	const struct config_prefixes *lan = &reader->config->lan;

	for (uint32_t i = tunnel->mode == MODE_TUNNEL ? tunnel->own_selector_count : 0;
	     i < tunnel->selectors.count; i++) {
		struct ip_prefix far = selector_remote(&tunnel->selectors.items[i]);

		if (bsearch(&far, lan->items, lan->count, sizeof(far), compare_with_network))
			reader_fail(reader, tunnel->line,
				    "%s protects addresses within a local_ts by a policy or in "
				    "transport "
				    "mode, and role: both would take those for the LAN; narrow the "
				    "local_ts",
				    reader_title(reader, "tunnel", tunnel->name));
	}
}

/* "Everything" would let the whole Internet in as the LAN, so it counts for nothing. */
void list_lan_networks(struct reader *reader)
{
	struct config *config = reader->config;
	struct config_prefixes all = {}, *lan = &config->lan;

	if (!config_one_arm(config))
		return;
	for (uint32_t i = 0; i < config->tunnel_count; i++)
		all.count += config->tunnels[i].selectors.count;
	all.items = reader_scratch(reader, all.count, sizeof(*all.items));
	all.count = 0;
	for (const struct config_tunnel *tunnel = config->tunnels;
	     tunnel < config->tunnels + config->tunnel_count; tunnel++)
		for (uint32_t i = 0; i < tunnel->selectors.count; i++) {
			const struct selector *selector = &tunnel->selectors.items[i];

			if (selector->local_length)
				all.items[all.count++] =
					(struct ip_prefix){{selector->local, selector->version},
							   selector->local_length};
		}
	if (config->tunnel_count && !all.count)
		reader_fail(
			reader, config_one_arm(config)->line,
			"with role: both only local_ts counts as the LAN, so some tunnel must name "
			"this side's networks there");
	qsort(all.items, all.count, sizeof(*all.items), compare_prefixes);
	for (uint32_t i = 0; i < all.count; i++)
		if (!lan->count || !prefix_holds(&all.items[lan->count - 1], &all.items[i].address))
			all.items[lan->count++] = all.items[i];
	lan->items = reader_keep(reader, lan->count, sizeof(*lan->items));
	memcpy(lan->items, all.items, lan->count * sizeof(*lan->items));
	for (uint32_t i = 0; i < config->tunnel_count; i++)
		refuse_far_ends_in_lan(reader, &config->tunnels[i]);
}
