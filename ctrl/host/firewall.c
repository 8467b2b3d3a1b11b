/*
 * The same rules stand in two tables. One belongs to our netlink socket, so `flush ruleset` passes
 * it by, but it goes with the daemon. The other stays when the daemon dies. (Linux 6.9 can do both
 * in one, but not Debian 12's nft.) Neither accepts anything for good: the operator's rules still
 * apply.
 */
#include "ctrl/host/firewall.h"

#include <netinet/in.h>
#include <nftables/libnftables.h>

#include "ctrl/util/list.h"
#include "ctrl/util/prefixes.h"
#include "ipsec/lookup/policy.h"

#define FORWARDING_NOTE "ipv6_forwarding_is_ours"

static void note_selectors(struct protection *protection, const struct selector *selectors,
			   uint32_t count, bool routed)
{
	for (const struct selector *selector = selectors; selector < selectors + count;
	     selector++) {
		if (selector->protocol || selector_names_ports(selector)) {
			*list_add(&protection->services) = *selector;
		} else if (selector->remote_length || !routed) {
			*list_add(&protection->local) = selector_local(selector);
			*list_add(&protection->remote) = selector_remote(selector);
		}
	}
}

struct protection protection_find(const struct config *config)
{
	struct protection protection = {};

	for (const struct config_tunnel *tunnel = config->tunnels;
	     tunnel < config->tunnels + config->tunnel_count; tunnel++) {
		const struct selector *selectors = tunnel->selectors.items;
		uint32_t own = tunnel->own_selector_count;

		note_selectors(&protection, selectors, own, tunnel->interface);
		note_selectors(&protection, selectors + own, tunnel->selectors.count - own, false);
		for (uint32_t i = 0; i < own; i++)
			protection.breaks_out |=
				tunnel->names_local_ts && selector_breaks_out(&selectors[i]);
	}
	return protection;
}

void protection_free(struct protection *protection)
{
	free(protection->local.items);
	free(protection->remote.items);
	free(protection->services.items);
}

static unsigned __int128 number_of(union ip_bits bits)
{
	return (unsigned __int128)be64toh(bits.words[0]) << 64 | be64toh(bits.words[1]);
}

static void write_address(FILE *out, unsigned __int128 number, unsigned version, const char *after)
{
	struct ip_address address = {{.words = {htobe64(number >> 64), htobe64(number)}}, version};
	char text[IP_ADDRESS_TEXT_MAX];

	fprintf(out, "%s%s", ip_address_format(&address, text), after);
}

/* As ranges, since an interval set takes no overlaps, and a hub's spokes are mostly neighbours. */
void firewall_write_set(FILE *out, const char *name, unsigned version, const prefix_list *sorted)
{
	unsigned __int128 last = 0;
	bool any = false;

	fprintf(out, "set %s%u { type ipv%u_addr; flags interval; ", name, version, version);
	for (const struct ip_prefix *prefix = sorted->items; prefix < sorted->items + sorted->count;
	     prefix++) {
		unsigned __int128 first = number_of(prefix->address.bits);

		if (prefix->address.version != version || (any && first <= last))
			continue;
		if (!any)
			fputs("elements = { ", out);
		else if (first != last + 1)
			write_address(out, last, version, ", ");
		if (!any || first != last + 1)
			write_address(out, first, version, "-");
		last = first | ~number_of(ip_prefix_masks[prefix->length]);
		any = true;
	}
	if (any)
		write_address(out, last, version, " }; ");
	fputs("}\n", out);
}

void firewall_write_sets(FILE *out, const char *name, prefix_list list)
{
	list_sort(&list, compare_prefixes);
	firewall_write_set(out, name, 4, &list);
	firewall_write_set(out, name, 6, &list);
}

static void write_ports(FILE *out, const char *field, struct port_range ports)
{
	if (ports.first == ports.last)
		fprintf(out, " %s %u", field, ports.first);
	else if (ports.first || ports.last < UINT16_MAX)
		fprintf(out, " %s %u-%u", field, ports.first, ports.last);
}

void firewall_write_rule(FILE *out, const struct selector *selector, enum direction direction,
			 const char *action)
{
	const char *ip = selector->version == 4 ? "ip" : "ip6";
	char local[IP_ADDRESS_TEXT_MAX], remote[IP_ADDRESS_TEXT_MAX];
	bool outbound = direction == OUTBOUND;

	fprintf(out, "%s %s %s/%u %s %s %s/%u", ip, outbound ? "saddr" : "daddr",
		ip_address_format(&(struct ip_address){selector->local, selector->version}, local),
		selector->local_length, ip, outbound ? "daddr" : "saddr",
		ip_address_format(&(struct ip_address){selector->remote, selector->version},
				  remote),
		selector->remote_length);
	if (selector->protocol)
		fprintf(out, " meta l4proto %u", selector->protocol);
	else if (selector_names_ports(selector))
		fputs(" meta l4proto { 6, 17, 33, 132, 136 }", out);
	write_ports(out, outbound || selector_is_icmp(selector) ? "@th,0,16" : "@th,16,16",
		    selector->local_ports);
	write_ports(out, outbound ? "@th,16,16" : "@th,0,16", selector->remote_ports);
	fprintf(out, " %s\n", action);
}

/* The twin of a port with role: both is in the WAN's group, and these are its LAN. */
static void write_one_arm(FILE *out, const struct config *config, const char *interface,
			  const char *address, const char *action)
{
	const struct config_port *port = config_one_arm(config);

	if (port)
		fprintf(out,
			"%1$s \"%2$s\" ip %3$s @lan4 %4$s\n%1$s \"%2$s\" ip6 %3$s @lan6 %4$s\n",
			interface, port->twin, address, action);
}

/* The dataplane lets in what may be an offer, which only the client's own socket is to see. */
static void write_dhcp(FILE *out, const struct config *config, const char *rest)
{
	for (unsigned i = 0; i < config->port_count; i++)
		if (config->ports[i].dhcp)
			fprintf(out, "iifname \"%s\" udp sport 67 udp dport 68 %s\n",
				config->ports[i].twin, rest);
}

static void write_protected(FILE *out, const struct config *config, struct protection *protection)
{
	firewall_write_sets(out, "local", protection->local);
	firewall_write_sets(out, "remote", protection->remote);
	for (unsigned version = 4; version <= 6; version += 2)
		firewall_write_set(out, "lan", version,
				   &(prefix_list){config->lan.items, config->lan.count});
	fputs("chain mark_protected {\n", out);
	write_one_arm(out, config, "oifname", "daddr", "return");
	/* Selectors of everything cover these too, but no tunnel carries what stays on its link. */
	fputs("ip6 saddr fe80::/10 return\n"
	      "ip6 daddr { fe80::/10, ff02::/16 } return\n"
	      "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } return\n"
	      "ip saddr @local4 ip daddr @remote4 meta mark set $reroute\n"
	      "ip6 saddr @local6 ip6 daddr @remote6 meta mark set $reroute\n",
	      out);
	for (uint32_t i = 0; i < protection->services.count; i++)
		firewall_write_rule(out, &protection->services.items[i], OUTBOUND,
				    "meta mark set $reroute");
	fputs("}\n", out);
}

/* A rule that names only the remote port is for the gateway's own connections. */
static void write_admitted(FILE *out, const char *chain, const struct config *config)
{
	const struct selector_list *allow = &config->host_allow;

	fprintf(out,
		"chain %s { type filter hook input priority filter\n"
		"iifgroup != $wan accept\n"
		"ct state established,related accept\n"
		"udp dport { 500, 4500 } accept\n"
		"icmpv6 type { 130-136, 143 } accept\n",
		chain);
	write_one_arm(out, config, "iifname", "saddr", "accept");
	write_dhcp(out, config, "accept");
	for (const struct selector *rule = allow->items; rule < allow->items + allow->count; rule++)
		if (rule->local_ports.first || rule->local_ports.last < UINT16_MAX ||
		    !selector_names_ports(rule))
			firewall_write_rule(out, rule, INBOUND, "accept");
	fprintf(out, "%s}\n", allow->count ? "counter drop\n" : "");
}

bool firewall_needs_overlap(const struct config *old, const struct config *next)
{
	const struct selector_list *was = &old->host_allow, *now = &next->host_allow;
	bool differs = was->count != now->count;

	for (uint32_t i = 0; !differs && i < was->count; i++)
		differs = memcmp(&was->items[i], &now->items[i], SELECTOR_BYTES) != 0;
	return was->count && differs;
}

/*
 * Label 127 is on the connections that a tunnel brought. The mark routes a packet of Linux's own to
 * the dataplane, wherever it was bound, and a marked packet leaves by no other way. A socket would
 * take an IPv4-mapped source for the IPv4 host, on whichever side that is, and route_localnet
 * would open loopback's services. The mark $main has Linux route a packet again with the gateway's
 * routes first, since one of the operator's rules may have led it past its routed tunnel.
 */
static const char own_traffic[] =
	"chain prerouting { type filter hook prerouting priority mangle\n"
	"iifgroup { $lan, $wan, $tunnel } ip6 saddr ::ffff:0:0/96 counter drop\n"
	"iifgroup { $lan, $wan, $tunnel } ip daddr 127.0.0.0/8 counter drop\n"
	"iifgroup $tunnel ct state invalid counter drop\n"
	"iifgroup $tunnel ct state new ct label set 127\n"
	"}\n"
	"chain input { type filter hook input priority filter\n"
	"iifgroup { $wan, $tunnel } icmp type redirect counter drop\n"
	"iifgroup { $lan, $wan, $tunnel } accept\n"
	"iif lo accept\n"
	"fib daddr . iif type local accept\n"
	"ip saddr @remote4 ip daddr @local4 fib daddr type local counter drop\n"
	"ip6 saddr @remote6 ip6 daddr @local6 fib daddr type local counter drop\n"
	"}\n"
	"chain answers_to_tunnels {\n"
	"jump mark_protected\n"
	"ct state related meta mark set $reroute\n"
	"meta mark != $reroute counter drop\n"
	"}\n"
	"chain past_routing_rules {\n"
	"meta oifkind \"vrf\" return\n"
	"ip daddr 224.0.0.0/3 return\n"
	"ip6 daddr { fe80::/10, ff00::/8 } return\n"
	"icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } return\n"
	"meta mark 0 meta mark set $main\n"
	"}\n"
	"chain output { type route hook output priority filter + 1\n"
	"oifgroup { $lan, $wan, $tunnel } icmp type redirect counter drop\n"
	"oifgroup { $lan, $wan, $tunnel } icmpv6 type nd-redirect counter drop\n"
	"oifgroup { $lan, $tunnel } accept\n"
	"oif lo accept\n"
	"fib saddr . oif type != local jump mark_protected\n"
	"oifgroup $wan udp sport { 500, 4500 } accept\n"
	"ct direction reply ct label 127 goto answers_to_tunnels\n"
	"oifgroup != $wan fib saddr . oif type != local jump past_routing_rules\n"
	"}\n"
	"chain postrouting { type filter hook postrouting priority srcnat + 1\n"
	"meta mark $main meta mark set 0\n"
	"oifgroup $wan iifgroup != { $lan, $tunnel } jump mark_protected\n"
	"meta mark $reroute oifgroup != $tunnel counter drop\n"
	"}\n";

static void write_forwarding(FILE *out, const struct firewall *firewall, bool forwards,
			     bool breaks_out)
{
	bool is_ours = firewall->turned_on_ipv6_forwarding;

	fprintf(out,
		"%schain forward { type filter hook forward priority filter\n"
		"iifgroup != { $lan, $wan, $tunnel } oifgroup != { $lan, $wan, $tunnel } "
		"%saccept\n",
		is_ours ? "chain " FORWARDING_NOTE " {\n}\n" : "",
		is_ours ? "meta nfproto ipv4 " : "");
	if (forwards)
		fprintf(out,
			"iifgroup != { $lan, $wan, $tunnel } oifgroup != { $lan, $wan, $tunnel } "
			"counter drop\n"
			"ip saddr 169.254.0.0/16 counter drop\n"
			"ip daddr 169.254.0.0/16 counter drop\n"
			"iifgroup != $tunnel oifgroup != $tunnel accept\n"
			"iifgroup { $lan, $tunnel } oifgroup { $lan, $tunnel } accept\n"
			"oifgroup $tunnel ct direction reply ct label 127 accept\n"
			"iifgroup $tunnel oifgroup != $wan ct status dnat accept\n%s",
			breaks_out ? "iifgroup $tunnel oifgroup $wan ct direction original accept\n"
				   : "");
	fputs("counter drop\n}\n", out);
}

static char *write_rules(const struct firewall *firewall, const struct config *config,
			 const struct config *old)
{
	struct protection protection = protection_find(config);
	size_t size;
	char *text;
	FILE *out = must(open_memstream(&text, &size));

	fprintf(out, "define lan = %u\ndefine wan = %u\ndefine tunnel = %u\ndefine reroute = %u\n",
		firewall_group(firewall->instance, SIDE_LAN),
		firewall_group(firewall->instance, SIDE_WAN),
		firewall_group(firewall->instance, SIDE_TUNNEL), REROUTE_MARK + firewall->instance);
	fprintf(out, "define main = %u\n", MAIN_TABLE_MARK + firewall->instance);
	write_protected(out, config, &protection);
	write_admitted(out, "from_wan", config);
	if (old && firewall_needs_overlap(old, config))
		write_admitted(out, "from_wan_before", old);
	if (config->follows_uplinks) {
		fputs("chain dhcp { type filter hook prerouting priority raw\n", out);
		write_dhcp(out, config,
			   "fib daddr . iif type != { local, broadcast } counter drop");
		/* Its source was not checked, so an error could quote it to any side. */
		fputs("}\nchain dhcp_errors { type filter hook output priority filter\n"
		      "meta l4proto icmp ct protocol udp ct original proto-src { 67, 68 } "
		      "ct original proto-dst { 67, 68 } counter drop\n}\n",
		      out);
	}
	fputs(own_traffic, out);
	write_forwarding(out, firewall, config->default_action == POLICY_HOST,
			 protection.breaks_out);
	fclose(out);
	protection_free(&protection);
	return text;
}

struct nft_ctx *nft_open(void)
{
	struct nft_ctx *nft = must(nft_ctx_new(NFT_CTX_DEFAULT));

	nft_ctx_buffer_output(nft);
	nft_ctx_buffer_error(nft);
	return nft;
}

bool nft_apply(struct nft_ctx *nft, const char *commands, char error[CONFIG_ERROR_MAX])
{
	bool done = !nft_run_cmd_from_buffer(nft, commands);
	const char *complaint = nft_ctx_get_error_buffer(nft);

	nft_ctx_get_output_buffer(nft); /* which empties it */
	return done || fail(error,
			    "nftables refuses the gateway's rules (%.*s): run as root, or with "
			    "CAP_NET_ADMIN, "
			    "on a kernel with nf_tables, nft_ct and nft_fib_inet",
			    (int)strcspn(complaint, "\n"), complaint);
}

void firewall_open(struct firewall *firewall, const char *name, unsigned instance)
{
	char command[128], error[CONFIG_ERROR_MAX];

	*firewall = (struct firewall){nft_open(), .instance = instance};
	snprintf(firewall->name, sizeof(firewall->name), "%s", name);
	snprintf(command, sizeof(command), "list chain inet %s " FORWARDING_NOTE, name);
	firewall->turned_on_ipv6_forwarding = nft_apply(firewall->nft, command, error);
}

bool firewall_load(struct firewall *firewall, char *rules, char *live_rules, bool again,
		   char error[CONFIG_ERROR_MAX])
{
	char *commands = NULL;

	if (asprintf(&commands,
		     "table inet %1$s\ndelete table inet %1$s\ntable inet %1$s {\n%2$s}\n"
		     "table inet %1$s-live { flags owner; }\ndelete table inet %1$s-live\n"
		     "table inet %1$s-live {\nflags owner\n%2$s%3$s}\n",
		     firewall->name, rules, live_rules ?: "") < 0)
		commands = NULL;
	free(rules);
	free(live_rules);
	commands = must(commands);
	bool done = (!again && firewall->rules && !strcmp(commands, firewall->rules)) ||
		    nft_apply(firewall->nft, commands, error);

	free(done ? firewall->rules : commands);
	if (done)
		firewall->rules = commands;
	return done;
}

bool firewall_apply(struct firewall *firewall, const struct config *config,
		    const struct config *old, bool again, char error[CONFIG_ERROR_MAX])
{
	return firewall_load(firewall, write_rules(firewall, config, old), NULL, again, error);
}

void firewall_close(struct firewall *firewall)
{
	nft_ctx_free(firewall->nft);
	free(firewall->rules);
	free(firewall->uplinks.items);
}
