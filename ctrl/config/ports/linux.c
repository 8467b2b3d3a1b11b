/* What `ports: linux` means for the other keys. */
#include "ctrl/config/sections.h"

/* The address of zeros stands for any. A peer with no address is taken to have IPv4. */
void default_local(struct reader *reader, const struct node *node, struct config_tunnel *tunnel)
{
	if (!reader->config->linux_ports)
		reader_fail(reader, node->line, "local is missing");
	if (tunnel->mode == MODE_TRANSPORT)
		reader_fail(reader, node->line, "local is missing, and mode: transport needs it");
	tunnel->local.version = tunnel->remote.version ?: 4;
}

static void check_local_networks(struct reader *reader, const struct config_tunnel *tunnel,
				 struct lookup *seen, uint32_t *count)
{
	for (uint32_t i = 0; i < tunnel->local_ts.count; i++) {
		const struct ip_prefix *prefix = &tunnel->local_ts.items[i];
		const uint64_t identity[] = {prefix->address.bits.words[0],
					     prefix->address.bits.words[1], prefix->address.version,
					     prefix->length};
		const void **place = lookup_place(reader, seen, identity, sizeof(identity));

		if (!*place && ++*count > CONFIG_LINUX_NETWORKS_MAX)
			reader_fail(reader, tunnel->line,
				    "with ports: linux, the limit is %d different networks in "
				    "local_ts",
				    CONFIG_LINUX_NETWORKS_MAX);
		*place = prefix;
	}
}

void check_linux_ports(struct reader *reader, const struct node *root)
{
	struct config *config = reader->config;
	struct lookup seen = {};
	uint32_t networks = 0, selectors = 0;

	if (node_find(root, "default") && config->default_action != POLICY_HOST)
		reader_fail(reader, node_at(root, "default")->line,
			    "with ports: linux, Linux keeps what matches nothing; leave default "
			    "out, and filter with its firewall");
	if (config->host_rule_count)
		reader_fail(reader, node_at(root, "host")->line,
			    "with ports: linux, Linux's firewall says who may reach the machine; "
			    "leave host out");
	config->default_action = POLICY_HOST;
	for (uint32_t i = 0; i < config->tunnel_count; i++)
		check_local_networks(reader, &config->tunnels[i], &seen, &networks);
	for (uint32_t i = 0; i < config->policy_count; i++)
		if ((selectors += config->policies[i].selectors.count) > CONFIG_LINUX_POLICIES_MAX)
			reader_fail(reader, config->policies[i].line,
				    "with ports: linux, the limit is %d policies, once their lists "
				    "are multiplied out",
				    CONFIG_LINUX_POLICIES_MAX);
}
