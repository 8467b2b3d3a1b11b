#include "ctrl/ike/requests.h"

#include <jansson.h>

#include "ctrl/ike/certificates.h"

#define FIRST_GROUP "ecp256"
#define GROUPS FIRST_GROUP "-x25519-ecp384-ecp521-modp3072-modp4096-modp2048"
#define COMBINED "aes256gcm16-aes128gcm16-chacha20poly1305"
#define HASHES "sha256-sha384-sha512"
#define PRFS "prfsha256-prfsha384-prfsha512"
#define SEPARATE "aes256-aes128-" HASHES
#define IKE_REKEY_GRACE_SECONDS 600
#define CHILD_NAME_MAX (IKE_NAME_MAX + 12)
#define SELECTOR_SIDE_MAX 80

/*
 * libreswan rekeys only with the IKE SA's group, and ends the IKE SA if charon tries another first.
 * So both kinds of SA begin with a proposal that has one group, and the same one.
 */
static const char default_ike[] = COMBINED "-" PRFS "-" FIRST_GROUP "," COMBINED "-" PRFS "-" GROUPS
					   "," SEPARATE "-" GROUPS ",";
/* Those without a group come last, for a peer that cannot rekey with forward secrecy. */
static const char default_esp[] =
	COMBINED "-" GROUPS "," SEPARATE "-" GROUPS "," COMBINED "," SEPARATE ",";
static const char default_ah[] = HASHES "-" GROUPS "," HASHES ",";

const char *ike_proposals(const struct config_tunnel *config)
{
	return config->ike->proposals ?: default_ike;
}

const char *child_proposals(const struct config_tunnel *config)
{
	return config->ah.present ? config->ah.proposal_text ?: default_ah
				  : config->esp.proposal_text ?: default_esp;
}

/*
 * Most peers that cut SHA-256 to 96 bits negotiate it as the standard one. That can be offered
 * unless the tunnel has the real one too, and otherwise there is only strongSwan's private number.
 */
static bool cuts_sha256(const struct config_protocol *protocol)
{
	const char *text = protocol->proposal_text ?: "", *at = strstr(text, "sha256");

	if (!at)
		return false;
	while (at && !strncmp(at, "sha256_96", strlen("sha256_96")))
		at = strstr(at + 1, "sha256");
	return !at;
}

static void add_proposals(struct evbuffer *message, const struct config_tunnel *config,
			  bool offer_esn)
{
	const struct config_protocol *protocol = config->ah.present ? &config->ah : &config->esp;
	const char *defaults = protocol->proposal_count ? "" : child_proposals(config);
	const char *numbers = offer_esn ? "-esn-noesn" : "";
	bool cut = cuts_sha256(protocol);

	vici_add(message, "sha256_96", cut ? "yes" : "no");
	vici_begin_list(message, config->ah.present ? "ah_proposals" : "esp_proposals");
	for (uint32_t i = 0; i < protocol->proposal_count; i++)
		vici_add(message, NULL, "%s%s", protocol->proposals[i].text,
			 cut && strstr(protocol->proposals[i].text, "sha256") ? "-sha256" : "");
	if (!protocol->proposal_count && config->ike->first_group)
		vici_add(message, NULL, "%s-%s%s", config->ah.present ? HASHES : COMBINED,
			 config->ike->first_group, numbers);
	for (; *defaults; defaults = strchr(defaults, ',') + 1)
		vici_add(message, NULL, "%.*s%s", (int)strcspn(defaults, ","), defaults, numbers);
	vici_end_list(message);
}

/* charon takes a value below 256 for a bare type, so the codes of type 0 need a wider offer. */
static struct port_range ports_offered(const struct selector *selector, bool local)
{
	struct port_range range = selector->local_ports;

	if (!selector_is_icmp(selector))
		return local ? range : selector->remote_ports;
	return (struct port_range){range.first < 256 ? 0 : range.first,
				   range.last && range.last < 256 ? 256 : range.last};
}

static void format_side(const struct selector *selector, bool local, char text[SELECTOR_SIDE_MAX])
{
	struct ip_address network = {local ? selector->local : selector->remote, selector->version};
	struct port_range ports = ports_offered(selector, local);
	char address[IP_ADDRESS_TEXT_MAX];

	snprintf(text, SELECTOR_SIDE_MAX, "%s/%u[%u/%u-%u]", ip_address_format(&network, address),
		 local ? selector->local_length : selector->remote_length, selector->protocol,
		 ports.first, ports.last);
}

/* One side of each selector, without repeats. */
static void add_side(struct evbuffer *message, struct selector_list selectors, bool local)
{
	json_t *seen = json_object();
	char text[SELECTOR_SIDE_MAX];

	vici_begin_list(message, local ? "local_ts" : "remote_ts");
	for (uint32_t i = 0; i < selectors.count; i++) {
		format_side(&selectors.items[i], local, text);
		if (!json_object_get(seen, text))
			vici_add(message, NULL, "%s", text);
		json_object_set_new(seen, text, json_true());
	}
	vici_end_list(message);
	json_decref(seen);
}

static void add_child_config(struct evbuffer *message, const struct gateway_tunnel *tunnel,
			     uint32_t index, bool offer_esn)
{
	const struct config_tunnel *config = tunnel->config;
	struct selector_list selectors = config->selectors;

	if (config->ike->sa_per_pair)
		selectors = (struct selector_list){&selectors.items[index], 1};
	add_side(message, selectors, true);
	add_side(message, selectors, false);
	add_proposals(message, config, offer_esn);
	vici_add(message, "mode", config->mode == MODE_TUNNEL ? "tunnel" : "transport");
	vici_add(message, "ipcomp", config->compress ? "yes" : "no");
	vici_add(message, "rekey_time", "0"); /* lifetimes are ours */
}

struct evbuffer *tunnel_child_config(const struct gateway_tunnel *tunnel)
{
	uint32_t count = tunnel->config->ike->sa_per_pair ? tunnel->config->selectors.count : 1;
	struct evbuffer *child_config = must(evbuffer_new());

	for (uint32_t i = 0; i < count; i++)
		add_child_config(child_config, tunnel, i, false); /* a new window ends no SA */
	return child_config;
}

/* Returns name. */
static const char *child_name(const struct ike_child *child, char name[CHILD_NAME_MAX])
{
	const struct ike_tunnel *tunnel = child->tunnel;

	if (tunnel->child_count == 1)
		return tunnel->name;
	snprintf(name, CHILD_NAME_MAX, "%s/%u", tunnel->name,
		 (unsigned)(child - tunnel->children) + 1);
	return name;
}

static void add_children(struct evbuffer *message, const struct connection *connection)
{
	struct ike_tunnel *tunnel;
	char name[CHILD_NAME_MAX];

	vici_begin_section(message, "children");
	LIST_FOREACH(tunnel, &connection->tunnels, link) {
		for (uint32_t i = 0; i < tunnel->child_count && !tunnel->admin_down; i++) {
			vici_begin_section(message, child_name(&tunnel->children[i], name));
			vici_add(message, "reqid", "%u", tunnel->children[i].reqid);
			/* RFC 4303 A2: a receiver needs its window to infer the high bits. */
			add_child_config(message, tunnel->base, i,
					 tunnel->base->config->replay_window);
			vici_end_section(message);
		}
	}
	vici_end_section(message);
}

static void add_party(struct evbuffer *message, const struct connection *connection, bool local)
{
	const struct config_ike *ike = connection_config(connection)->ike;
	const char *identity = local ? ike->charon_local_id : ike->charon_remote_id;

	vici_begin_section(message, local ? "local" : "remote");
	vici_add(message, "auth", ike->psk.data ? "psk" : "pubkey");
	if (identity)
		vici_add(message, "id", "%s", identity);
	if (ike->certificate.data)
		certificates_add_party(message, connection, local);
	vici_end_section(message);
}

/* The shortest that any of its tunnels asks for. */
static uint32_t ike_rekey_seconds(const struct connection *connection)
{
	const struct ike_tunnel *tunnel;
	uint32_t seconds = UINT32_MAX;

	LIST_FOREACH(tunnel, &connection->tunnels, link)
		seconds = RTE_MIN(seconds, tunnel->base->config->ike->ike_rekey_seconds);
	return seconds;
}

static void add_peer(struct evbuffer *message, const struct connection *connection)
{
	const struct config_tunnel *config = connection_config(connection);
	uint32_t rekey_seconds = ike_rekey_seconds(connection);
	const struct config_ike *ike = config->ike;
	char address[IP_ADDRESS_TEXT_MAX];

	vici_begin_list(message, "local_addrs");
	vici_add(message, NULL, "%s", ip_address_format(&config->local, address));
	vici_end_list(message);
	vici_begin_list(message, "remote_addrs");
	vici_add(message, NULL, "%s",
		 config->remote.version ? ip_address_format(&config->remote, address)
		 : config->remote_name	? config->remote_name
					: "%any");
	vici_end_list(message);
	vici_begin_list(message, "proposals");
	for (const char *text = ike_proposals(config); *text; text = strchr(text, ',') + 1)
		vici_add_bytes(message, NULL, text, strcspn(text, ","));
	vici_end_list(message);
	if (ike->ppk.id) {
		vici_add(message, "ppk_id", "%s", ike->ppk.id);
		vici_add(message, "ppk_required", ike->ppk.required ? "yes" : "no");
	}
	vici_add(message, "version", "2");
	vici_add(message, "mobike", "no");
	vici_add(message, "unique", "never"); /* ike_sas.c sees to it, within a connection */
	vici_add(message, "send_cert", "always");
	vici_add(message, "encap", config->udp_encap ? "yes" : "no");
	vici_add(message, "rekey_time", "%u", rekey_seconds);
	vici_add(message, "rand_time", "%u", rekey_seconds / 10);
	vici_add(message, "over_time", "%u", IKE_REKEY_GRACE_SECONDS);
	add_party(message, connection, true);
	add_party(message, connection, false);
}

bool request_load(struct connection *connection, vici_callback *callback)
{
	const struct config_tunnel *config = connection_config(connection);
	struct evbuffer *message = must(evbuffer_new());

	if (config->ike->certificate.data)
		certificates_load(connection, callback);
	vici_begin_section(message, connection->name);
	add_peer(message, connection);
	add_children(message, connection);
	vici_end_section(message);
	bool sent = vici_request(connection->ike->charon.vici, "load-conn", message, callback,
				 connection);

	connection->loading += sent;
	return sent;
}

/* Without a timeout, charon answers before the peer has. */
static void send_at_once(struct ike *ike, const char *command, struct evbuffer *message)
{
	vici_add(message, "timeout", "-1");
	vici_request(ike->charon.vici, command, message, NULL, NULL);
}

void request_unload(const struct connection *connection)
{
	struct evbuffer *message = must(evbuffer_new());

	vici_add(message, "name", "%s", connection->name);
	vici_request(connection->ike->charon.vici, "unload-conn", message, NULL, NULL);
	message = must(evbuffer_new());
	vici_add(message, "ike", "%s", connection->name);
	vici_add(message, "force", "yes");
	send_at_once(connection->ike, "terminate", message);
}

static struct wire_selector side_to_wire(const struct selector *selector, bool local)
{
	struct ip_address first = {local ? selector->local : selector->remote, selector->version};
	struct ip_address last = first;
	unsigned length = local ? selector->local_length : selector->remote_length;
	struct port_range ports = ports_offered(selector, local);

	for (unsigned i = 0; i < RTE_DIM(last.bits.words); i++)
		last.bits.words[i] |= ~ip_prefix_masks[length].words[i];
	return (struct wire_selector){address_to_wire(&first, 0), address_to_wire(&last, 0),
				      ports.first, ports.last, selector->protocol};
}

static void add_offer(struct wire_child *wire, const struct ike_child *child)
{
	const struct selector *pair = &child->tunnel->base->config->selectors.items[child->pair];
	struct selector packet = *pair;

	packet.local = child->packet.local;
	packet.remote = child->packet.remote;
	packet.local_length = packet.remote_length = ip_address_bits(pair->version);
	for (unsigned side = 0; side < 2; side++) {
		wire->pair[side] = side_to_wire(pair, !side);
		wire->packet[side] = side_to_wire(&packet, !side);
	}
}

void request_initiate(const struct ike_child *child, const struct ike_sa *ike_sa)
{
	const struct ike_tunnel *tunnel = child->tunnel;
	struct wire_notice notice = {
		WIRE_INITIATE,
		.destination = address_to_wire(&tunnel->base->config->local,
					       ike_sa->port == IKE_PORT ? IKE_PORT : NAT_T_PORT),
		.peer = address_to_wire(&ike_sa->remote, ike_sa->port),
		.handle = ike_sa->handle,
		.child = {.reqid = child->reqid, .offer = child->offer},
	};
	char name[CHILD_NAME_MAX];

	snprintf(notice.child.connection, WIRE_TEXT_MAX, "%s", tunnel->connection->name);
	snprintf(notice.child.name, WIRE_TEXT_MAX, "%s", child_name(child, name));
	if (child->offer != OFFER_ALL)
		add_offer(&notice.child, child);
	charon_notify(&tunnel->ike->charon, &notice);
}

void request_terminate_child(const struct ike_child *child)
{
	struct evbuffer *message = must(evbuffer_new());
	char name[CHILD_NAME_MAX];

	vici_add(message, "ike", "%s", child->tunnel->connection->name);
	vici_add(message, "child", "%s", child_name(child, name));
	send_at_once(child->tunnel->ike, "terminate", message);
}

void request_of(const struct ike_sa *ike_sa, enum wire_notice_kind kind)
{
	struct charon *charon = &ike_sa->connection->ike->charon;

	if (charon->ready && ike_sa->id)
		charon_notify(charon, &(struct wire_notice){kind, .handle = ike_sa->handle});
}
