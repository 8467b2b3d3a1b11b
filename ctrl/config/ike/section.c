/* A tunnel's ike: section. */
#include "ctrl/config/ike/private.h"
#include "ctrl/util/prefixes.h"

static const char *const starts[] = {
	[START_ON_TRAFFIC] = "traffic", [START_ALWAYS] = "always", [START_NEVER] = "never", NULL};

static void read_identity(struct reader *reader, const struct node *node, void *field)
{
	if (strlen(node_text(reader, node)) > CONFIG_IDENTITY_MAX)
		reader_expected(reader, node, "at most %d bytes long", CONFIG_IDENTITY_MAX);
	read_text(reader, node, field);
	if (!strcasecmp(node->text, "any"))
		*(const char **)field = "%any";
}

static const struct key ike_keys[] = {
	{"psk", "The pre-shared key: text, hex after 0x or base64 after 0s. One, or a list of two.",
	 KEY(struct config_ike, psk, read_psk, write_psk, same_psk), .secret = true},
	{"psk_file", "A file that holds the pre-shared key. One, or a list of two.",
	 KEY(struct config_ike, psk, read_psk_file, write_psk_file, same_psk_file),
	 ONLY_IF(struct config_ike, psk.path)},
	{"ppk", "A post-quantum pre-shared key (RFC 8784).",
	 KEY_SECTION(struct config_ike, ppk, read_nested, &ppk_section),
	 ONLY_IF(struct config_ike, ppk.id)},
	CERTIFICATE_KEYS,
	{"local_id", "This gateway's identity.",
	 KEY_TEXT(struct config_ike, local_id, read_identity)},
	{"remote_id", "The identity that the peer must have, or any.",
	 KEY_TEXT(struct config_ike, remote_id, read_identity)},
	{"proposal", "The algorithms of the IKE SA.",
	 KEY(struct config_ike, proposals, read_ike_proposals, write_proposals, same_text),
	 ONLY_IF(struct config_ike, proposals)},
	{"start", "When to call the peer: traffic, always or never.",
	 KEY_CHOICE(struct config_ike, start, starts)},
	{"rekey_seconds", "How often the ESP or AH SA is replaced.",
	 KEY_NUMBER(struct config_ike, rekey_seconds, 1, UINT32_MAX), .fallback = "3600"},
	{"ike_rekey_seconds", "How often the IKE SA is replaced.",
	 KEY_NUMBER(struct config_ike, ike_rekey_seconds, 1, INT32_MAX), .fallback = "14400"},
	{"dpd_seconds", "How long the peer may be silent before it is probed. 0 is for ever.",
	 KEY_NUMBER(struct config_ike, dpd_seconds, 0, 86400), .fallback = "10"},
	{"sa_per_pair", "Negotiate an SA for each pair of networks, and not one for all.",
	 KEY_FLAG(struct config_ike, sa_per_pair), .fallback = "false"},
	{},
};
const struct section ike_section = {"ike", ike_keys, .secret = true};

void read_ike(struct reader *reader, const struct node *node, void *field)
{
	struct config_ike *ike = reader_keep(reader, 1, sizeof(*ike));

	read_section(reader, node, &ike_section, ike);
	if ((ike->psk.data || ike->psk.path) == names_certificates(ike))
		reader_fail(reader, node->line,
			    "ike needs either psk or psk_file, or else certificate, private_key "
			    "and ca");
	finish_certificates(reader, node, ike);
	*(const struct config_ike **)field = ike;
}

void finish_ike(struct reader *reader, const struct node *node, struct config_tunnel *tunnel)
{
	struct config_ike *ike = (struct config_ike *)tunnel->ike;
	const struct node *start = node_find(node_find(node, "ike"), "start");

	tunnel->esp.present |= !tunnel->ah.present;
	if (tunnel->esp.present && tunnel->ah.present)
		reader_fail(reader, node_at(node, "ah")->line,
			    "IKEv2 negotiates esp or ah, not both (RFC 7296 1.7)");
	if (tunnel->local_port != NAT_T_PORT || tunnel->remote_port != NAT_T_PORT)
		reader_fail(reader, node->line,
			    "IKE finds its own ports; remove local_port and remote_port");
	if (!start && tunnel->interface)
		ike->start = START_ALWAYS;
	if (tunnel->interface && ike->start == START_ON_TRAFFIC)
		reader_fail(reader, start->line,
			    "an interface gets no traffic while it is down; use start: always");
}

/* IKE narrows each network to this address, if there is one to go by. */
static bool all_hold(const struct config_prefixes *networks, const struct ip_address *end)
{
	for (uint32_t i = 0; end->version && i < networks->count; i++)
		if (!prefix_holds(&networks->items[i], end))
			return false;
	return true;
}

void check_ike_selectors(struct reader *reader, const struct config_tunnel *tunnel)
{
	uint32_t added = tunnel->selectors.count - tunnel->own_selector_count;

	if (tunnel->mode == MODE_TRANSPORT && !(all_hold(&tunnel->local_ts, &tunnel->local) &&
						all_hold(&tunnel->remote_ts, &tunnel->remote)))
		reader_fail(
			reader, tunnel->line,
			"IKE's transport mode is only between local and remote themselves; remove "
			"local_ts and remote_ts, or use mode: tunnel");
	if (tunnel->ike->sa_per_pair && tunnel->selectors.count > CONFIG_IKE_PAIRS_MAX)
		reader_fail(reader, tunnel->line, "sa_per_pair takes at most %d pairs of networks",
			    CONFIG_IKE_PAIRS_MAX);
	if (!tunnel->ike->sa_per_pair &&
	    (tunnel->local_ts.count + added > CONFIG_IKE_NETWORKS_MAX ||
	     tunnel->remote_ts.count + added > CONFIG_IKE_NETWORKS_MAX))
		reader_fail(reader, tunnel->line,
			    "IKE takes at most %d networks on each side, with those of policies",
			    CONFIG_IKE_NETWORKS_MAX);
	check_against_strongswan(reader, tunnel);
}
