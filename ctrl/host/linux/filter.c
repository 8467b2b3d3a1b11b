/*
 * The boundary's rule, where Linux does the forwarding: docs/linux.md has it as a table. These
 * rules only mark and drop, so the operator's still apply.
 *
 * A connection's labels say how it has met the tunnels:
 *   127  a tunnel brought it, so its replies are for the far side
 *   126  its replies are from the far side
 *   125  as 127, by the TUN that has no routes in the main table
 *   124  as 127, and it was let out by an uplink
 *   123  it is the gateway's own ESP or IKE
 */
#include "ctrl/host/linux/private.h"

#include "dataplane/ports/linux/sockets.h"

/* A line with "ip@" is written for each IP version, with "@" as "" or "6", and "#" as 4 or 6. */
static const char *const rules[] = {
	"set translated# { type ipv#_addr . ipv#_addr; flags dynamic, timeout; timeout 1h; }",

	"chain stays_on_its_link {",
	"ip daddr { 0.0.0.0/8, 169.254.0.0/16, 224.0.0.0/3 } accept",
	"ip6 saddr fe80::/10 accept",
	"ip6 daddr { fe80::/10, ff00::/8 } accept",
	"icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept",
	"}",

	/* Routes take the tunnels' own selectors. What they cannot see is marked. */
	"chain steer {",
	"jump stays_on_its_link",
	"ct direction reply ct label 125 meta mark set $protect accept",
	"ct state related meta l4proto { icmp, icmpv6 } jump steer_errors",
	"jump steer_policies",
	"ip@ saddr . ip@ daddr @translated# goto translated#",
	"}",
	"chain translated# { update @translated# { ip@ saddr . ip@ daddr } goto protect; }",
	"chain steer_errors {",
	"ct direction reply ct label 127 meta mark set $protect accept",
	"ct direction original ct label 126 meta mark set $protect accept",
	"}",
	"chain prerouting { type filter hook prerouting priority 100",
	"ct label 123 accept",
	"iif != lo jump steer",
	"}",
	"chain output { type route hook output priority 100",
	"meta mark != $outer oif != lo jump steer",
	/* A socket with no address is routed before it has a source. */
	"meta mark != $outer oif != lo oifgroup != $tunnel jump tunnels_own",
	"}",

	/* What comes in, before and after any DNAT. */
	"chain arrival { type filter hook prerouting priority mangle",
	"iifgroup $tunnel goto from_tunnel",
	"ct label 123 accept",
	"meta l4proto { esp, ah } fib daddr type local accept",
	"udp dport @own_ports fib daddr type local accept",
	"iif != lo jump in_clear",
	"}",
	"chain from_tunnel {",
	"ip daddr 127.0.0.0/8 counter drop",
	"ip6 saddr ::ffff:0:0/96 counter drop",
	"icmp type redirect counter drop",
	"icmpv6 type { nd-router-advert, nd-redirect } counter drop",
	"ct direction reply ct label set 126",
	"ct direction original ct label set 127",
	("ct direction original iifname " POLICY_LINK_NAME " ct label set 125"),
	"}",
	"chain in_clear {",
	"jump stays_on_its_link",
	"ct state related meta l4proto { icmp, icmpv6 } jump errors_in_clear",
	"jump policies_in",
	"jump routes_in",
	"jump tunnels_in",
	"iifname @uplinks jump routed_in",
	/* In a reload the routes are still the old ones. */
	("fib saddr oifname " POLICY_LINK_NAME " counter drop"),
	"}",
	"chain bypassed_in {",
	"meta mark set $bypass jump routes_in",
	"accept",
	"}",
	"chain errors_in_clear {",
	"ct direction original ct label 127 counter drop",
	"ct direction reply ct label 126 counter drop",
	"}",
	"chain forward { type filter hook forward priority filter",
	"iifgroup $tunnel oifname @uplinks goto out_of_tunnel",
	"iifgroup $tunnel accept",
	"oifgroup $tunnel goto into_tunnel",
	"ct status dnat jump in_clear",
	"}",

	/* On an uplink, only a local_ts that has a route of its own there counts as the LAN. */
	"chain into_tunnel {",
	"fib saddr . iif oif missing counter drop",
	"iifname != @uplinks accept",
	"ip@ saddr @local# ip@ saddr @beside# accept",
	"ct direction reply ct label 124 accept",
	"counter drop",
	"}",
	"chain out_of_tunnel {",
	"ip@ daddr @local# ip@ daddr @beside# accept",
	"ct direction original ct status dnat ip@ daddr @beside# ct label set 124 accept",
	"ct direction original iifname @breaking_out ip@ saddr @breakout# ct label set 124 accept",
	"counter drop",
	"}",

	/* What goes out, after any SNAT. */
	"chain departure { type filter hook postrouting priority srcnat + 1",
	"meta mark $outer goto outer",
	("oifname " POLICY_LINK_NAME " ip6 daddr ff00::/8 drop"),
	"oifgroup $tunnel ct direction original ct label set 126",
	"oifgroup $tunnel accept",
	"oif lo accept",
	"jump stays_on_its_link",
	"meta mark $protect counter drop",
	"oifname @uplinks ct direction reply ct label 127 counter drop",
	"ct state invalid meta l4proto { icmp, icmpv6 } ip@ daddr @far# jump stray_errors",
	"jump routes_out",
	"jump policies_out",
	"jump tunnels_out",
	"oifname @uplinks jump routed_out",
	"}",
	"chain outer {",
	"oifgroup $tunnel counter drop",
	"ct label set 123",
	"}",
	"chain stray_errors {",
	"icmp type { destination-unreachable, time-exceeded, parameter-problem } counter drop",
	"icmpv6 type 1-4 counter drop",
	"}",
	/* Linux routes before it translates a source, so such traffic is known only by now. */
	"chain leaks {",
	"meta nfproto ipv# ct status snat ct direction original jump learn#",
	"counter drop",
	"}",
	"chain learn# { update @translated# { ct original ip@ saddr . ip@ daddr }; }",
	"chain protect {",
	"meta mark set $protect accept",
	"}",
};

static void write_line(FILE *out, const char *line)
{
	for (unsigned version = 4; version <= (strchr(line, '#') ? 6 : 4); version += 2) {
		for (const char *c = line; *c; c++)
			if (*c == '#')
				fputc('0' + version, out);
			else if (*c != '@' || c - line < 2 || strncmp(c - 2, "ip", 2) != 0)
				fputc(*c, out);
			else if (version == 6)
				fputc('6', out);
		fputc('\n', out);
	}
}

/* The networks that the configuration names, by what they are named for. */
enum network_kind {
	LOCAL,
	FAR,
	BREAKOUT,
	NETWORK_KINDS,
};

static bool breaks_out(const struct config_tunnel *tunnel, uint32_t selector)
{
	return selector < tunnel->own_selector_count && tunnel->names_local_ts &&
	       selector_breaks_out(&tunnel->selectors.items[selector]);
}

static void note_selector(prefix_list *lists, const struct config_tunnel *tunnel, uint32_t index)
{
	const struct selector *selector = &tunnel->selectors.items[index];

	if (selector->local_length)
		*list_add(&lists[LOCAL]) = selector_local(selector);
	if (breaks_out(tunnel, index))
		*list_add(&lists[BREAKOUT]) = selector_remote(selector);
	if (selector->remote_length)
		*list_add(&lists[FAR]) = selector_remote(selector);
}

static void write_networks(FILE *out, const struct config *config, const struct survey *survey)
{
	static const char *const names[NETWORK_KINDS] = {"local", "far", "breakout"};
	prefix_list lists[NETWORK_KINDS] = {};

	for (uint32_t i = 0; i < config->tunnel_count; i++)
		for (uint32_t j = 0; j < config->tunnels[i].selectors.count; j++)
			note_selector(lists, &config->tunnels[i], j);
	for (unsigned kind = 0; kind < NETWORK_KINDS; kind++) {
		firewall_write_sets(out, names[kind], lists[kind]);
		free(lists[kind].items);
	}
	firewall_write_sets(out, "beside", survey->beside);
	firewall_write_sets(out, "inside", survey->inside);
}

/* Linux allows a quote in a name, and nft's syntax cannot hold one. A wildcard takes its place. */
static void write_name(FILE *out, const char *name)
{
	int plain = (int)strcspn(name, "\"\\*$");

	fprintf(out, "\"%.*s%s\", ", plain, name, name[plain] ? "*" : "");
}

static void write_names(FILE *out, const struct firewall *firewall, const struct config *config)
{
	fputs("set uplinks { type ifname; flags interval; ", out);
	for (uint32_t i = 0; i < firewall->uplinks.count; i++) {
		fputs(i ? "" : "elements = { ", out);
		write_name(out, firewall->uplinks.items[i].text);
	}
	fputs(firewall->uplinks.count ? "}; }\n" : "}\n", out);
	fputs("set breaking_out { type ifname; elements = { lo, ",
	      out); /* nft takes no empty list */
	for (uint32_t i = 0; i < config->tunnel_count; i++)
		for (uint32_t j = 0; j < config->tunnels[i].own_selector_count; j++)
			if (breaks_out(&config->tunnels[i], j))
				write_name(out, config->tunnels[i].interface ?: POLICY_LINK_NAME);
	fprintf(out, "}; }\nset own_ports { type inet_service; elements = { %u, %u, ", IKE_PORT,
		NAT_T_PORT);
	for (uint32_t i = 0; i < config->tunnel_count; i++)
		if (config->tunnels[i].local_port != NAT_T_PORT)
			fprintf(out, "%u, ", config->tunnels[i].local_port);
	fputs("}; }\n", out);
}

/* A discard is steered too, so that the gateway counts it. "Any" is no address on the inside. */
static void write_policies(FILE *out, const struct config *config, const char *chain,
			   enum direction direction, const char *if_bypassed, const char *if_not)
{
	fprintf(out, "chain %s {\n", chain);
	for (const struct config_policy *policy = config->policies;
	     policy < config->policies + config->policy_count; policy++)
		for (uint32_t i = 0; i < policy->selectors.count; i++) {
			const struct selector *selector = &policy->selectors.items[i];

			if (!selector->remote_length)
				fprintf(out, "%s %s != @inside%u ",
					selector->version == 4 ? "ip" : "ip6",
					direction == OUTBOUND ? "daddr" : "saddr",
					selector->version);
			firewall_write_rule(out, selector, direction,
					    policy->action == POLICY_BYPASS ? if_bypassed : if_not);
		}
	fputs("}\n", out);
}

/* What is routed into a tunnel is its own, whatever a bypass policy says. */
static void write_routes(FILE *out, const struct config *config, const struct survey *survey)
{
	fputs("chain routes_in {\n", out);
	for (uint32_t i = 0; i < survey->tunnels.count; i++)
		fprintf(out, "%s%u, ", i ? "" : "fib saddr . mark oif { ",
			survey->tunnels.items[i]);
	if (survey->tunnels.count)
		fputs("} counter drop\n", out);
	/* A guard shows as no route. */
	if (config_has_routed_tunnels(config))
		fputs("fib saddr . mark oif missing counter drop\n", out);
	fputs("}\nchain routes_out {\n", out);
	if (survey->tunnels_all[0])
		fputs("oifname @uplinks ip daddr != @beside4 counter drop\n", out);
	if (survey->tunnels_all[1])
		fputs("oifname @uplinks ip6 daddr != @beside6 counter drop\n", out);
	fputs("}\n", out);
}

/* A set for each local network, and the chains NAME_in, _out and _own, which look in each. */
static void write_claims(FILE *out, const char *name, const claim_list *claims)
{
	for (const struct claim *claim = claims->items; claim < claims->items + claims->count;) {
		const struct claim *end = claims_next_local(claims, claim);
		const struct ip_prefix *local = &claim->local;
		char set[32], text[IP_ADDRESS_TEXT_MAX];
		prefix_list remotes = {};

		snprintf(set, sizeof(set), "%s%td_", name, claim - claims->items);
		for (; claim < end; claim++)
			*list_add(&remotes) = claim->remote;
		firewall_write_set(out, set, local->address.version, &remotes);
		free(remotes.items);
		fprintf(out,
			"chain %1$s_in {\n%2$s daddr %3$s/%4$u %2$s saddr @%5$s%6$u counter "
			"drop\n}\n"
			"chain %1$s_out {\n%2$s saddr %3$s/%4$u %2$s daddr @%5$s%6$u goto "
			"leaks\n}\n"
			"chain %1$s_own {\n%2$s saddr %3$s/%4$u %2$s daddr @%5$s%6$u goto "
			"protect\n}\n",
			name, local->address.version == 4 ? "ip" : "ip6",
			ip_address_format(&local->address, text), local->length, set,
			local->address.version);
	}
	fprintf(out, "chain %1$s_in {\n}\nchain %1$s_out {\n}\nchain %1$s_own {\n}\n", name);
}

char *filter_write(const struct firewall *firewall, const struct config *config,
		   const struct survey *survey, const claim_list *claims)
{
	claim_list routed = claims_find(config, survey, true);
	size_t size;
	char *text;
	FILE *out = must(open_memstream(&text, &size));

	fprintf(out,
		"define tunnel = %u\ndefine protect = %u\ndefine outer = %u\ndefine bypass = %u\n",
		firewall_group(0, SIDE_TUNNEL), REROUTE_MARK, OUTER_MARK, BYPASS_MARK);
	write_names(out, firewall, config);
	write_networks(out, config, survey);
	for (unsigned i = 0; i < RTE_DIM(rules); i++)
		write_line(out, rules[i]);
	write_policies(out, config, "steer_policies", OUTBOUND, "meta mark set $bypass accept",
		       "goto protect");
	write_policies(out, config, "policies_in", INBOUND, "goto bypassed_in", "counter drop");
	write_policies(out, config, "policies_out", OUTBOUND, "accept", "goto leaks");
	write_routes(out, config, survey);
	write_claims(out, "tunnels", claims);
	write_claims(out, "routed", &routed);
	free(routed.items);
	fclose(out);
	return text;
}

/* Conntrack and the operator's rules see IKE's own port. nft would spoil a checksum of "none". */
char *filter_write_ike_ports(const struct port *sockets)
{
	size_t size;
	char *text;
	FILE *out = must(open_memstream(&text, &size));

	for (unsigned version = 4; version <= 6; version += 2) {
		unsigned bound = sockets_port_bound(sockets, version, IKE_PORT);

		if (bound && bound != IKE_PORT)
			fprintf(out,
				"chain ike_in%1$u { type filter hook input priority 1000000\n"
				"meta nfproto != ipv%1$u accept\n"
				"udp dport %2$u udp checksum 0 udp dport set %3$u udp checksum set "
				"0\n"
				"udp dport %2$u udp dport set %3$u\n}\n"
				"chain ike_out%1$u { type filter hook output priority raw - 1\n"
				"meta nfproto ipv%1$u meta mark $outer udp sport %3$u udp sport "
				"set %2$u\n}\n",
				version, IKE_PORT, bound);
	}
	fclose(out);
	return text;
}
