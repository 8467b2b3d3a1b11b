#include "ctrl/ike/faults/wording.h"

#include "ctrl/ike/requests.h"

#define SELECTORS_SHOWN 4

typedef void our_side(FILE *text, const struct config_tunnel *config);

static void add_credentials(FILE *text, const struct config_tunnel *config)
{
	fprintf(text, "; check the %s%s",
		config->ike->psk.data ? "pre-shared key" : "certificate, and the ca at each end",
		config->ike->ppk.id ? " and the ppk" : "");
}

static void add_local_id(FILE *text, const struct config_tunnel *config)
{
	char address[IP_ADDRESS_TEXT_MAX];

	if (config->ike->local_id)
		fprintf(text, "; our identity is \"%s\"", config->ike->local_id);
	else if (config->ike->psk.data)
		fprintf(text, "; with no local_id, our identity is \"%s\"",
			ip_address_format(&config->local, address));
	else
		fputs("; with no local_id, our identity is the certificate's subject", text);
}

static void add_remote_id(FILE *text, const struct config_tunnel *config)
{
	if (config->ike->remote_id)
		fprintf(text, "; remote_id is \"%s\"", config->ike->remote_id);
}

static void add_authentication(FILE *text, const struct config_tunnel *config)
{
	if (config->ike->certificate.data && config->ike->certificate_expiry < time(NULL)) {
		fputs("; our certificate, or one of its issuers', has expired", text);
		return;
	}
	add_credentials(text, config);
	add_local_id(text, config);
	add_remote_id(text, config);
}

static void add_method(FILE *text, const struct config_tunnel *config)
{
	fputs(config->ike->psk.data ? "; we have a pre-shared key" : "; we have a certificate",
	      text);
}

static void add_ppk(FILE *text, const struct config_tunnel *config)
{
	if (config->ike->ppk.id)
		fprintf(text, "; our ppk is \"%s\"", config->ike->ppk.id);
	else
		fputs("; we have no ppk", text);
}

static void add_remote(FILE *text, const struct config_tunnel *config)
{
	char local[IP_ADDRESS_TEXT_MAX], remote[IP_ADDRESS_TEXT_MAX];

	fprintf(text, "; this one is from %s to %s", ip_address_format(&config->local, local),
		config->remote_name ?: ip_address_format(&config->remote, remote));
}

/* Each proposal is followed by a comma. */
static void add_proposals(FILE *text, const char *proposals)
{
	fprintf(text, "; we have %.*s", (int)strlen(proposals) - 1, proposals);
}

static void add_ike_proposals(FILE *text, const struct config_tunnel *config)
{
	add_proposals(text, ike_proposals(config));
}

static void add_child_proposals(FILE *text, const struct config_tunnel *config)
{
	add_proposals(text, child_proposals(config));
}

static void add_selectors(FILE *text, const struct config_tunnel *config)
{
	char selector[SELECTOR_TEXT_MAX];
	uint32_t count = config->selectors.count;

	for (uint32_t i = 0; i < count && i < SELECTORS_SHOWN; i++)
		fprintf(text, "%s%s", i ? ", " : "; local_ts and remote_ts give ",
			selector_format(&config->selectors.items[i], selector));
	if (count > SELECTORS_SHOWN)
		fprintf(text, " and %u more", count - SELECTORS_SHOWN);
}

/* Each is the peer's address, then before, the plugin's detail, after, and our side of it. */
static const struct {
	const char *before, *after;
	our_side *ours;
} wordings[FAULTS] = {
	[FAULT_SLOW_PEER] = {NO_ANSWER},
	[FAULT_SILENT_PEER] = {NO_ANSWER},
	[FAULT_UNFINISHED] =
		{"began a call and did not go on; check that UDP 4500 and large packets "
		 "pass, and whether it requires a PPK"},
	[FAULT_OUR_AUTHENTICATION] = {"refused our authentication", "", add_authentication},
	[FAULT_PEER_AUTHENTICATION] = {"failed authentication as \"", "\"", add_credentials},
	[FAULT_PEER_IDENTITY] = {"failed authentication: no tunnel expects the identity \"", "\"",
				 add_remote_id},
	[FAULT_CERTIFICATE] = {"failed authentication: "},
	[FAULT_CUT_OFF] = {"is cut off: "},
	[FAULT_OUR_IKE_PROPOSALS] = {"accepts none of our IKE proposals, or has no tunnel for this "
				     "address",
				     "", add_ike_proposals},
	[FAULT_PEER_IKE_PROPOSALS] = {"offers no IKE proposal that matches: ", "",
				      add_ike_proposals},
	[FAULT_OUR_PROPOSALS] = {"accepts none of our ESP or AH proposals", "",
				 add_child_proposals},
	[FAULT_PEER_PROPOSALS] = {"offers no ESP or AH proposal that matches: ", "",
				  add_child_proposals},
	[FAULT_OUR_SELECTORS] = {"refused our traffic selectors", "", add_selectors},
	[FAULT_PEER_SELECTORS] = {"offers traffic selectors that do not match: ", "",
				  add_selectors},
	[FAULT_OUR_IDENTITY] = {"called for the identity \"", "\"", add_local_id},
	[FAULT_PEER_METHOD] = {"authenticates with ", "", add_method},
	[FAULT_NO_PPK] = {"uses no post-quantum key, and we require one", "", add_ppk},
	[FAULT_PEER_PPK] = {"uses the post-quantum key \"", "\"", add_ppk},
	[FAULT_VIRTUAL_ADDRESS] = {"asks for a virtual address, which esplane does not give"},
	[FAULT_IKEV1] = {"speaks IKEv1, which RFC 9395 retires; set it to IKEv2"},
	[FAULT_STRANGER] =
		{"called, and no tunnel is between its address and the one that it called", "",
		 add_remote},
	[FAULT_UNREADABLE] = {"sent an ", " message that cannot be read"},
	[FAULT_DELETED] = {"deleted the SA as soon as it was made; its log should say why"},
	[FAULT_WE_REFUSED] = {"was refused with the error "},
	[FAULT_OTHER] = {"answered with the error "},
};

void word_fault(const struct wire_call *call, const struct ike_tunnel *tunnel,
		char reason[REASON_MAX])
{
	struct ip_address remote = address_from_wire(&call->destination);
	bool is_known = tunnel && *call->connection;
	FILE *text = must(fmemopen(reason, REASON_MAX, "w"));
	char address[IP_ADDRESS_TEXT_MAX];

	fprintf(text, "the peer %s %s%s%s",
		connection_peer(is_known ? tunnel->connection : NULL, &remote, address),
		wordings[call->number].before, call->detail, wordings[call->number].after ?: "");
	if (tunnel && wordings[call->number].ours)
		wordings[call->number].ours(text, tunnel->base->config);
	fclose(text);
	reason[REASON_MAX - 1] = '\0';
}
