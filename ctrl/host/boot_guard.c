/*
 * There are no interfaces or routes to go by yet, so it drops more than the gateway would. Linux
 * still answers whoever calls it, so that no login is lost.
 */
#include "ctrl/host/boot_guard.h"

#include <nftables/libnftables.h>

#include "ctrl/host/host.h"
#include "ctrl/util/prefixes.h"

#define TABLE "table inet " POLICY_LINK_NAME "-boot"

static const char chains[] = "chain outbound {\n"
			     "ip saddr @local4 ip daddr @remote4 counter drop\n"
			     "ip6 saddr @local6 ip6 daddr @remote6 counter drop\n"
			     "ip daddr @routed4 counter drop\n"
			     "ip6 daddr @routed6 counter drop\n"
			     "}\n"
			     "chain forward { type filter hook forward priority filter\n"
			     "jump outbound\n"
			     "ip saddr @remote4 ip daddr @local4 counter drop\n"
			     "ip6 saddr @remote6 ip6 daddr @local6 counter drop\n"
			     "ip saddr @routed4 counter drop\n"
			     "ip6 saddr @routed6 counter drop\n"
			     "}\n"
			     "chain translated { type filter hook postrouting priority srcnat + 1\n"
			     "oif != lo ct status snat ct direction original jump outbound\n"
			     "}\n"
			     "chain output { type filter hook output priority filter\n"
			     "oif lo accept\n"
			     "ct direction reply accept\n"
			     "ip daddr { 169.254.0.0/16, 224.0.0.0/3 } accept\n"
			     "ip6 daddr { fe80::/10, ff00::/8 } accept\n"
			     "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept\n"
			     "udp sport 68 udp dport 67 accept\n"
			     "jump outbound\n"
			     "}\n";

static prefix_list find_routed(const struct config *config)
{
	prefix_list routed = {};

	for (const struct config_route *route = config->routes;
	     route < config->routes + config->route_count; route++)
		for (uint32_t i = 0; route->tunnel_name && i < route->to.count; i++)
			*list_add(&routed) = route->to.items[i];
	for (uint32_t i = 0; i < config->tunnel_count; i++) {
		const struct config_prefixes *own = &config->tunnels[i].interface_addresses;

		for (uint32_t j = 0; j < own->count; j++)
			*list_add(&routed) =
				prefix_around(&own->items[j].address, own->items[j].length);
	}
	return routed;
}

static char *write_table(const struct config *config)
{
	struct protection protection = protection_find(config);
	prefix_list routed = find_routed(config);
	size_t size;
	char *text;
	FILE *out = must(open_memstream(&text, &size));

	fputs(TABLE "\ndelete " TABLE "\n" TABLE " {\n", out);
	firewall_write_sets(out, "local", protection.local);
	firewall_write_sets(out, "remote", protection.remote);
	firewall_write_sets(out, "routed", routed);
	fputs(chains, out);
	for (uint32_t i = 0; i < protection.services.count; i++) {
		fputs("chain outbound {\n", out);
		firewall_write_rule(out, &protection.services.items[i], OUTBOUND, "counter drop");
		fputs("}\nchain forward {\n", out);
		firewall_write_rule(out, &protection.services.items[i], INBOUND, "counter drop");
		fputs("}\n", out);
	}
	fputs("}\n", out);
	fclose(out);
	free(routed.items);
	protection_free(&protection);
	return text;
}

bool boot_guard_set(const struct config *config, char error[CONFIG_ERROR_MAX])
{
	bool involves_linux = config->linux_ports;

	for (unsigned i = 0; i < config->port_count; i++)
		involves_linux |= config_port_has_twin(&config->ports[i]);
	if (!involves_linux)
		return true;
	struct nft_ctx *nft = nft_open();
	char *table = write_table(config);
	bool done = nft_apply(nft, "list chain inet " POLICY_LINK_NAME " forward", error) ||
		    nft_apply(nft, "list chain inet " POLICY_LINK_NAME "-live forward", error) ||
		    nft_apply(nft, table, error);

	free(table);
	nft_ctx_free(nft);
	return done;
}

void boot_guard_lift(void)
{
	struct nft_ctx *nft = nft_open();
	char ignored[CONFIG_ERROR_MAX];

	nft_apply(nft, "delete " TABLE, ignored);
	nft_ctx_free(nft);
}
