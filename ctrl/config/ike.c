/* A tunnel's ike: section. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctrl/config/sections.h"
#include "ctrl/util/prefixes.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define DER_SEQUENCE 0x30

static const char *const starts[] = {
	[START_ON_TRAFFIC] = "traffic", [START_ALWAYS] = "always", [START_NEVER] = "never", NULL};

/* The cause of a failure, or NULL. */
static const char *load(struct reader *reader, struct config_bytes *file)
{
	int fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	const char *cause = NULL;
	struct stat status;

	if (fd < 0)
		return strerror(errno);
	if (fstat(fd, &status) || !S_ISREG(status.st_mode)) {
		cause = "it is not an ordinary file";
	} else if (!status.st_size || status.st_size > CONFIG_CREDENTIAL_MAX) {
		cause = status.st_size ? "it is longer than 30,000 bytes" : "it is empty";
	} else {
		char *data = reader_keep(reader, status.st_size + 1, 1);

		if (read(fd, data, status.st_size) == status.st_size)
			*file = (struct config_bytes){data, status.st_size, file->path};
		else
			cause = "it cannot be read to its end";
	}
	close(fd);
	return cause;
}

/* False if it cannot be read, which a replay can do without. The path might be a mistaken key. */
static bool read_file(struct reader *reader, const struct node *node, struct config_bytes *file)
{
	const char *name = reader->key->name;

	read_path(reader, node, &file->path);
	const char *cause = load(reader, file);

	if (cause) {
		reader_refuse_live(reader, node->line, "cannot read the file of %s: %s", name,
				   cause);
		return false;
	}
	if (!strncmp(file->data, BYTE_ORDER_MARK, 3)) {
		file->data += 3;
		file->length -= 3;
	}
	return true;
}

/* As in strongSwan and libreswan, 0x begins a key in hex. */
static void finish_psk(struct reader *reader, const struct node *node, struct config_bytes *psk)
{
	const struct node text = {.text = psk->data, NODE_TEXT, node->line, psk->length};

	if (psk->length > 2 && psk->length % 2 == 0 && !strncmp(psk->data, "0x", 2) &&
	    strspn(psk->data + 2, "0123456789abcdefABCDEF") == psk->length - 2)
		psk->length = node_hex(reader, &text, (const uint8_t **)&psk->data);
	if (!psk->length || psk->length > CONFIG_PSK_MAX)
		reader_fail(reader, node->line, "the key must have from 1 to %d bytes",
			    CONFIG_PSK_MAX);
	check_secret(reader, node->line, psk->data, psk->length, psk->path);
}

static void read_psk(struct reader *reader, const struct node *node, void *field)
{
	struct config_bytes *psk = field;

	read_text(reader, node, &psk->data);
	psk->length = strlen(psk->data);
	finish_psk(reader, node, psk);
}

static void read_psk_file(struct reader *reader, const struct node *node, void *field)
{
	struct config_bytes *psk = field;

	if (psk->data)
		reader_fail(reader, node->line, "remove either psk or psk_file");
	if (!read_file(reader, node, psk))
		return;
	size_t line = strcspn(psk->data, "\r\n");

	if (line + strspn(psk->data + line, "\r\n") != psk->length)
		reader_fail(reader, node->line,
			    "the file of psk_file must hold the key alone, as one line of UTF-8");
	psk->data = reader_keep_text(reader, "%.*s", (int)line, psk->data);
	psk->length = line;
	finish_psk(reader, node, psk);
}

static void require_form(struct reader *reader, const struct node *node,
			 const struct config_bytes *file, const char *pem_label, const char *what)
{
	if (file->data[0] != DER_SEQUENCE && !strstr(file->data, pem_label))
		reader_fail(reader, node->line, "the file of %s holds no %s in PEM or DER",
			    reader->key->name, what);
}

static void read_certificates(struct reader *reader, const struct node *node, void *field)
{
	if (read_file(reader, node, field))
		require_form(reader, node, field, "-----BEGIN CERTIFICATE-----", "certificate");
}

static void read_private_key(struct reader *reader, const struct node *node, void *field)
{
	struct config_bytes *file = field;

	if (!read_file(reader, node, file))
		return;
	note_secret_file(reader, node->line, file->path);
	require_form(reader, node, file, "PRIVATE KEY-----", "private key");
	if (strstr(file->data, "ENCRYPTED"))
		reader_fail(reader, node->line,
			    "the private key has a passphrase; `openssl pkey` removes it");
}

static void read_identity(struct reader *reader, const struct node *node, void *field)
{
	if (strlen(node_text(reader, node)) > CONFIG_IDENTITY_MAX)
		reader_expected(reader, node, "at most %d bytes long", CONFIG_IDENTITY_MAX);
	read_text(reader, node, field);
	if (!strcasecmp(node->text, "any"))
		*(const char **)field = "%any";
}

static json_t *write_psk(const struct value *value)
{
	const struct config_bytes *psk = value->field;

	if (!psk->data || psk->path)
		return NULL;
	bool plain = strncmp(psk->data, "0x", 2) != 0;

	for (size_t i = 0; i < psk->length; i++)
		plain &= psk->data[i] >= ' ' && psk->data[i] <= '~';
	return plain ? json_stringn(psk->data, psk->length) : hex_to_json(psk->data, psk->length);
}

static json_t *write_file(const struct value *value)
{
	return json_string(((const struct config_bytes *)value->field)->path);
}

static bool same_credential(const struct value *a, const struct value *b)
{
	const struct config_bytes *x = a->field, *y = b->field;

	return x->length == y->length &&
	       (!x->data || !y->data || !memcmp(x->data, y->data, x->length)) &&
	       paths_equal(x->path, y->path);
}

/* Between two files, the difference is psk_file's. */
static bool same_psk(const struct value *a, const struct value *b)
{
	const struct config_bytes *x = a->field, *y = b->field;

	return ((x->path || !x->data) && (y->path || !y->data)) || same_credential(a, b);
}

#define KEY_FILE(member, reader)                                             \
	KEY(struct config_ike, member, reader, write_file, same_credential), \
		.only_if = {offsetof(struct config_ike, member) +            \
				    offsetof(struct config_bytes, path),     \
			    sizeof(char *)}

static const struct key ike_keys[] = {
	{"psk", "The pre-shared key: text, or hex after 0x.",
	 KEY(struct config_ike, psk, read_psk, write_psk, same_psk), .secret = true},
	{"psk_file", "A file that holds the pre-shared key.", KEY_FILE(psk, read_psk_file)},
	{"certificate", "A file with this gateway's certificate, then any intermediate ones.",
	 KEY_FILE(certificate, read_certificates)},
	{"private_key", "A file with the certificate's key.",
	 KEY_FILE(private_key, read_private_key)},
	{"ca", "A file with the authorities that may sign the peer's certificate.",
	 KEY_FILE(ca, read_certificates)},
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

static void check_credentials(struct reader *reader, const struct node *node,
			      const struct config_ike *ike)
{
	static const char *const needed[] = {"certificate", "private_key", "ca", "remote_id"};
	bool has_psk = ike->psk.data || ike->psk.path;
	bool has_certificates = ike->certificate.path || ike->private_key.path || ike->ca.path;

	if (has_psk == has_certificates)
		reader_fail(reader, node->line,
			    "ike needs either psk or psk_file, or else certificate, private_key "
			    "and ca");
	for (size_t i = 0; has_certificates && i < COUNT_OF(needed); i++)
		if (!node_find(node, needed[i]))
			reader_fail(reader, node->line, "%s is missing, which certificates need",
				    needed[i]);
}

void read_ike(struct reader *reader, const struct node *node, void *field)
{
	struct config_ike *ike = reader_keep(reader, 1, sizeof(*ike));

	read_section(reader, node, &ike_section, ike);
	check_credentials(reader, node, ike);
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
}
