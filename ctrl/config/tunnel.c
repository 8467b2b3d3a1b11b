/* The tunnels: section. */
#include <ctype.h>

#include "ctrl/config/sections.h"

#define KEEPALIVE_SECONDS 20 /* RFC 3948 4 */
#define HOST_NAME_LENGTH_MAX 253

static const char *const modes[] = {[MODE_TUNNEL] = "tunnel", [MODE_TRANSPORT] = "transport", NULL};

static const char *const df_choices[] = {
	[DF_COPY] = "copy", [DF_SET] = "set", [DF_CLEAR] = "clear", NULL};

static void read_df(struct reader *reader, const struct node *node, void *field)
{
	read_choice(reader, node, field);
	if (reader->tunnel->df != DF_COPY && reader->tunnel->mode != MODE_TUNNEL)
		reader_fail(reader, node->line, "df needs mode: tunnel, which has an outer header");
}

static void read_tunnel_name(struct reader *reader, const struct node *node, void *field)
{
	const struct config_tunnel *tunnel = reader->tunnel;

	read_name(reader, node, field);
	reader->subject = reader_title(reader, "tunnel", tunnel->name);
	/* Letter case does not tell names apart. */
	const void **place = lookup_place(reader, &reader->tunnel_names,
					  node_lower_case(reader, node), node->count);
	const struct config_tunnel *other = *place;

	if (other)
		reader_fail(reader, node->line, "duplicate name: the tunnel on %s has it too",
			    reader_line(reader, other->line));
	*place = tunnel;
}

/* RFC 1123 2.1: the last label starts with a letter, which tells it from a mistyped address. */
static bool is_host_name(const char *text)
{
	size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-_.");
	const char *dot = length > 1 ? memrchr(text, '.', length - 1) : NULL;

	return !text[length] && length <= HOST_NAME_LENGTH_MAX && !strstr(text, "..") &&
	       isalnum((unsigned char)text[0]) && isalpha((unsigned char)(dot ? dot[1] : text[0]));
}

static void read_remote(struct reader *reader, const struct node *node, void *field)
{
	struct config_tunnel *tunnel = field;
	const char *text = node_lower_case(reader, node);

	if (!strcmp(text, "%any"))
		text++;
	if (!is_host_name(text)) {
		read_address(reader, node, &tunnel->remote);
		if (tunnel->local.version && tunnel->remote.version != tunnel->local.version)
			reader_fail(
				reader, node->line,
				"local is IPv%u and remote is IPv%u; they must be of one version",
				tunnel->local.version, tunnel->remote.version);
	} else if (!tunnel->ike) {
		reader_expected(reader, node,
				"an address; a host name or any needs an ike: section");
	} else if (strcmp(text, "any") != 0) {
		tunnel->remote_name = reader_keep_text(reader, "%s", text);
	}
	if (tunnel->uplink_count)
		choose_local(reader, node->line, tunnel);
}

static json_t *write_remote(const struct value *value)
{
	const struct config_tunnel *tunnel = value->field;

	return tunnel->remote_name ? json_string(tunnel->remote_name)
				   : address_to_json(&tunnel->remote);
}

static bool same_remote(const struct value *a, const struct value *b)
{
	const struct config_tunnel *x = a->field, *y = b->field;

	return texts_equal(x->remote_name, y->remote_name) &&
	       ip_address_equal(&x->remote, &y->remote);
}

static const struct key limit_keys[] = {
	{"seconds", "Time since the SA was installed. 0 is no limit.",
	 KEY_NUMBER(struct lifetime, seconds, 0, UINT32_MAX), .fallback = "0"},
	{"bytes", "Bytes through the SA. 0 is no limit.",
	 KEY_NUMBER(struct lifetime, bytes, 0, UINT64_MAX), .fallback = "0"},
	{"packets", "Packets through the SA. 0 is no limit.",
	 KEY_NUMBER(struct lifetime, packets, 0, UINT64_MAX), .fallback = "0"},
	{},
};
static const struct section limit_section = {"limit", limit_keys};

static const struct key lifetime_keys[] = {
	{"soft", "When an SA should be replaced.",
	 KEY_SECTION(struct config_tunnel, soft, read_nested, &limit_section)},
	{"hard", "When an SA stops carrying packets.",
	 KEY_SECTION(struct config_tunnel, hard, read_nested, &limit_section)},
	{},
};
static const struct section lifetime_section = {"lifetime", lifetime_keys};

static bool passes(uint64_t soft, uint64_t hard)
{
	return hard && soft > hard;
}

static void read_lifetime(struct reader *reader, const struct node *node, void *field)
{
	struct config_tunnel *tunnel = field;
	const struct lifetime *soft = &tunnel->soft, *hard = &tunnel->hard;

	read_section(reader, node, &lifetime_section, tunnel);
	if (passes(soft->seconds, hard->seconds) || passes(soft->bytes, hard->bytes) ||
	    passes(soft->packets, hard->packets))
		reader_fail(reader, node->line,
			    "a soft lifetime cannot be longer than the hard one");
}

static const struct key interface_keys[] = {
	{"name", "Its name in Linux.",
	 KEY_TEXT(struct config_tunnel, interface, read_interface_name), .required = true},
	{"address", "Its addresses, each with its prefix length.",
	 KEY_PREFIXES(struct config_tunnel, interface_addresses, read_addresses)},
	{},
};
static const struct section interface_section = {"interface", interface_keys};

static void read_interface(struct reader *reader, const struct node *node, void *field)
{
	struct config_tunnel *tunnel = field;

	if (tunnel->mode != MODE_TUNNEL)
		reader_fail(reader, node->line, "an interface needs mode: tunnel");
	if (node->kind == NODE_MAPPING)
		read_section(reader, node, &interface_section, tunnel);
	else
		read_interface_name(reader, node, &tunnel->interface);
}

static const struct key tunnel_keys[] = {
	{"name", "What policies, commands and counters call it.",
	 KEY_TEXT(struct config_tunnel, name, read_tunnel_name), .required = true},
	{"local",
	 "Our outer address, or the ports that may give it. With ports: linux it may be left out.",
	 read_local, write_local, same_local},
	{"ike", "Have IKEv2 make the keys.",
	 KEY_POINTER(struct config_tunnel, ike, read_ike, &ike_section)},
	{"remote", "The peer's outer address. With IKE also a host name, or any.", read_remote,
	 write_remote, same_remote, .required = true},
	{"local_ts", "The networks on this side.",
	 KEY_PREFIXES(struct config_tunnel, local_ts, read_networks)},
	{"remote_ts", "The networks on the far side.",
	 KEY_PREFIXES(struct config_tunnel, remote_ts, read_networks)},
	{"mode", "Wrap the whole packet, or only its payload.",
	 KEY_CHOICE(struct config_tunnel, mode, modes), .fallback = "tunnel"},
	{"interface", "Make it an interface in Linux, chosen by routes. A name alone will do.",
	 read_interface, .section = &interface_section, .shorthand = true,
	 ONLY_IF(struct config_tunnel, interface)},
	{"esp", "Protect with ESP.",
	 KEY_SECTION(struct config_tunnel, esp, read_protocol, &protocol_section),
	 ONLY_IF(struct config_tunnel, esp.present)},
	{"ah", "Protect with AH. With both, AH wraps ESP.",
	 KEY_SECTION(struct config_tunnel, ah, read_protocol, &protocol_section),
	 ONLY_IF(struct config_tunnel, ah.present)},
	{"udp_encap", "Carry ESP in UDP, to pass a NAT.", KEY_FLAG(struct config_tunnel, udp_encap),
	 .fallback = "false"},
	{"local_port", "This side's port for UDP encapsulation.",
	 KEY_NUMBER(struct config_tunnel, local_port, 1, 65535), .fallback = "4500"},
	{"remote_port", "The peer's port for UDP encapsulation.",
	 KEY_NUMBER(struct config_tunnel, remote_port, 1, 65535), .fallback = "4500"},
	{"keepalive_seconds", "Time between NAT keepalives: 20 with udp_encap, and 0 for none.",
	 KEY_NUMBER(struct config_tunnel, keepalive_seconds, 0, 86400)},
	{"replay_window", "In packets. 0 turns the check off.",
	 KEY_NUMBER(struct config_tunnel, replay_window, 0, REPLAY_WINDOW_MAX), .fallback = "1024"},
	{"compress", "Compress with IPComp (deflate).", KEY_FLAG(struct config_tunnel, compress),
	 .fallback = "false"},
	{"mtu", "The largest inner packet. If left out, the path decides.",
	 KEY_NUMBER(struct config_tunnel, mtu, 68, 65535)},
	{"clamp_mss", "Lower the MSS of TCP connections to fit.",
	 KEY_FLAG(struct config_tunnel, clamp_mss), .fallback = "true"},
	{"df", "The DF bit of the outer IPv4 header.",
	 KEY(struct config_tunnel, df, read_df, write_choice), .words = df_choices,
	 .fallback = "copy"},
	{"lifetime", "Limits on each SA.", read_lifetime, .section = &lifetime_section},
	{"monitor", "Ping through the tunnel, and take it for down if nothing answers.",
	 KEY_POINTER(struct config_tunnel, monitor, read_monitor, &monitor_section)},
	{"qos", "The tunnel's part in quality of service.",
	 KEY_SECTION(struct config_tunnel, qos, read_tunnel_qos, &tunnel_qos_section),
	 ONLY_IF(struct config_tunnel, qos.rate)},
	{},
};
const struct section tunnel_section = {"tunnel", tunnel_keys};

static void check_protocols(struct reader *reader, const struct node *node,
			    const struct config_tunnel *tunnel)
{
	const struct config_protocol *esp = &tunnel->esp, *ah = &tunnel->ah;
	bool keyed = tunnel->ike;

	if (!esp->present && !ah->present)
		reader_fail(reader, node->line, "needs an ike:, esp: or ah: section");
	if (ah->present && tunnel->udp_encap)
		reader_fail(reader, node_at(node, "udp_encap")->line,
			    "udp_encap cannot go with ah, which covers the addresses that a NAT "
			    "changes");
	for (enum direction direction = 0; direction < DIRECTIONS; direction++) {
		bool has_esp = esp->sa[direction].spi, has_ah = ah->sa[direction].spi;

		if (esp->present && ah->present && has_esp != has_ah)
			reader_fail(reader, node_at(node, has_esp ? "ah" : "esp")->line,
				    "esp and ah must both have %s:, or neither",
				    direction == INBOUND ? "in" : "out");
		keyed |= has_esp || has_ah;
	}
	if (!keyed)
		reader_warn(reader, node->line,
			    "has neither keys nor an ike: section, so its packets are dropped");
}

static void default_networks(struct reader *reader, const struct config_tunnel *tunnel,
			     const struct ip_address *end, struct config_prefixes *networks)
{
	if (networks->items)
		return;
	if (tunnel->interface) {
		*networks = every_network;
	} else if (tunnel->mode == MODE_TRANSPORT && end->version) {
		*networks = (struct config_prefixes){
			reader_keep(reader, 1, sizeof(struct ip_prefix)), 1};
		networks->items[0] = (struct ip_prefix){*end, ip_address_bits(end->version)};
	}
}

static void make_selectors(struct reader *reader, const struct node *node,
			   struct config_tunnel *tunnel)
{
	tunnel->names_local_ts = tunnel->local_ts.items;
	default_networks(reader, tunnel, &tunnel->local, &tunnel->local_ts);
	default_networks(reader, tunnel, &tunnel->remote, &tunnel->remote_ts);
	if (!tunnel->local_ts.count != !tunnel->remote_ts.count)
		reader_fail(reader, node->line, "%s is missing",
			    tunnel->local_ts.count ? "remote_ts" : "local_ts");
	if (tunnel->local_ts.count)
		tunnel->selectors =
			match_expand(reader, node_at(node, "remote_ts")->line,
				     &(struct config_match){tunnel->local_ts, tunnel->remote_ts});
	tunnel->own_selector_count = tunnel->selectors.count;
}

static void read_tunnel(struct reader *reader, const struct node *node,
			struct config_tunnel *tunnel)
{
	tunnel->line = node->line;
	reader->tunnel = tunnel;
	reader->subject = "tunnel";
	read_section(reader, node, &tunnel_section, tunnel);
	if (!tunnel->local.version)
		default_local(reader, node, tunnel);
	if (tunnel->mode == MODE_TRANSPORT && tunnel->uplink_count)
		reader_fail(reader, node_at(node, "local")->line,
			    "mode: transport needs an address as local, and not a port");
	if (tunnel->ike)
		finish_ike(reader, node, tunnel);
	if (tunnel->udp_encap && !node_find(node, "keepalive_seconds"))
		tunnel->keepalive_seconds = KEEPALIVE_SECONDS;
	check_protocols(reader, node, tunnel);
	make_selectors(reader, node, tunnel);
	reader->subject = NULL;
}

void read_tunnels(struct reader *reader, const struct node *node, void *field)
{
	struct config *config = field;

	if (node->kind == NODE_TEXT || (node->kind == NODE_MAPPING && !node_find(node, "name")))
		reader_expected(reader, node, "a list, in which each begins with \"- name: ...\"");
	config->tunnel_count = node_count(reader, node, CONFIG_TUNNELS_MAX);
	config->tunnels = reader_keep(reader, config->tunnel_count, sizeof(*config->tunnels));
	for (uint32_t i = 0; i < config->tunnel_count; i++)
		read_tunnel(reader, node_item(node, i), &config->tunnels[i]);
}
