/* A tunnel's esp: and ah: sections, with their manual keys. */
#include "ctrl/config/sections.h"

#define SPI_MIN 256 /* RFC 4303 2.1 */

static const struct crypto_suite *suite_of(const struct config_protocol *protocol)
{
	return &protocol->proposals[0].suite;
}

static unsigned cipher_key_length(const struct crypto_suite *suite)
{
	return suite->cipher->key_length + suite->cipher->salt_length;
}

static unsigned integrity_key_length(const struct crypto_suite *suite)
{
	return suite->integrity ? suite->integrity->key_length : 0;
}

static void claim_inbound_spi(struct reader *reader, const struct node *node, uint32_t spi)
{
	const struct ip_address *local = &reader->tunnel->local;
	const uint64_t identity[] = {local->bits.words[0], local->bits.words[1], local->version,
				     reader->protocol == &reader->tunnel->ah, spi};
	const void **place =
		lookup_place(reader, &reader->inbound_spis, identity, sizeof(identity));
	const struct config_tunnel *other = *place;

	if (other)
		reader_fail(reader, node->line,
			    "duplicate inbound spi 0x%x: %s on %s has it at the same local "
			    "address",
			    spi, reader_title(reader, "tunnel", other->name),
			    reader_line(reader, other->line));
	*place = reader->tunnel;
}

static void read_spi(struct reader *reader, const struct node *node, void *field)
{
	uint32_t spi = node_number(reader, node, 0, UINT32_MAX);

	if (spi < SPI_MIN)
		reader_fail(reader, node->line, "spi %u is reserved; use %d (0x%x) or more", spi,
			    SPI_MIN, SPI_MIN);
	if (reader->target == &reader->protocol->sa[INBOUND])
		claim_inbound_spi(reader, node, spi);
	*(uint32_t *)field = spi;
}

static const uint8_t *node_key(struct reader *reader, const struct node *node,
			       const char *algorithm, unsigned wanted, unsigned salt)
{
	const char *name = reader->key->name;
	const uint8_t *key;

	if (!wanted && !node->count)
		return NULL;
	if (!wanted)
		reader_fail(reader, node->line, "%s takes no %s", algorithm, name);
	size_t length = node_hex(reader, node, &key);

	if (length != wanted && salt)
		reader_fail(reader, node->line,
			    "%s needs a %u-byte %s (%u of key, then %u of salt), this one has %zu",
			    algorithm, wanted, name, wanted - salt, salt, length);
	if (length != wanted)
		reader_fail(reader, node->line, "%s needs a %u-byte %s, this one has %zu",
			    algorithm, wanted, name, length);
	const void **place = lookup_place(reader, &reader->keys, key, length - salt);
	const struct node *first = *place;

	check_secret(reader, node->line, key, length, NULL);
	/* The WAN could reflect our packets to us, and two senders could repeat a nonce. */
	if (first)
		reader_refuse_live(reader, node->line,
				   "%s repeats the key on %s; give each direction of each "
				   "tunnel keys of its own",
				   name, reader_line(reader, first->line));
	else
		*place = node;
	return key;
}

static void read_cipher_key(struct reader *reader, const struct node *node, void *field)
{
	const struct crypto_suite *suite = suite_of(reader->protocol);

	*(const uint8_t **)field =
		node_key(reader, node,
			 reader->protocol == &reader->tunnel->ah ? "AH" : suite->cipher->keyword,
			 cipher_key_length(suite), suite->cipher->salt_length);
}

static void read_integrity_key(struct reader *reader, const struct node *node, void *field)
{
	const struct crypto_suite *suite = suite_of(reader->protocol);
	const char *algorithm =
		suite->integrity ? suite->integrity->keyword : suite->cipher->keyword;

	*(const uint8_t **)field =
		node_key(reader, node, algorithm, integrity_key_length(suite), 0);
}

static size_t key_length(const struct value *key)
{
	const struct config_sa *sa = key->outer->field;
	const struct crypto_suite *suite = suite_of(key->outer->outer->field);

	return key->field == &sa->cipher_key ? cipher_key_length(suite)
					     : integrity_key_length(suite);
}

static json_t *write_key(const struct value *value)
{
	return hex_to_json(*(const void *const *)value->field, key_length(value));
}

static bool same_key(const struct value *a, const struct value *b)
{
	return key_length(a) == key_length(b) &&
	       !memcmp(*(const void *const *)a->field, *(const void *const *)b->field,
		       key_length(a));
}

#define KEY_SECRET(member, reader)                                  \
	KEY(struct config_sa, member, reader, write_key, same_key), \
		ONLY_IF(struct config_sa, member), .secret = true

static const struct key sa_keys[] = {
	{"spi", "The SPI, 256 or more. One side's out is the other's in.",
	 KEY(struct config_sa, spi, read_spi, write_number), .required = true},
	{"cipher_key", "In hex. A counter mode's salt is appended. Not for AH.",
	 KEY_SECRET(cipher_key, read_cipher_key)},
	{"integrity_key", "In hex. Not for a cipher that has its own integrity check.",
	 KEY_SECRET(integrity_key, read_integrity_key)},
	{"sequence", "The last sequence number used (out) or seen (in).",
	 KEY_NUMBER(struct config_sa, sequence, 0, UINT64_MAX), .fallback = "0"},
	{},
};
static const struct section sa_section = {"sa", sa_keys};

static void read_sa(struct reader *reader, const struct node *node, void *field)
{
	struct config_sa *sa = field;

	if (reader->tunnel->ike)
		reader_fail(reader, node->line,
			    "IKE makes the keys; remove either %s: or ike:", reader->key->name);
	if (!reader->protocol->proposal_count)
		reader_fail(reader, node->line, "manual keys need a proposal");
	const struct crypto_suite *suite = suite_of(reader->protocol);

	read_section(reader, node, &sa_section, sa);
	if (cipher_key_length(suite) && !sa->cipher_key)
		reader_fail(reader, node->line, "cipher_key is missing: %s needs %u bytes",
			    suite->cipher->keyword, cipher_key_length(suite));
	if (suite->integrity && !sa->integrity_key)
		reader_fail(reader, node->line, "integrity_key is missing: %s needs %u bytes",
			    suite->integrity->keyword, integrity_key_length(suite));
	if (sa->sequence > UINT32_MAX && !suite->esn)
		reader_fail(reader, node_at(node, "sequence")->line,
			    "a sequence past %u needs -esn in the proposal", UINT32_MAX);
}

static const struct key protocol_keys[] = {
	{"proposal", "The algorithms. With IKE it may be a list, or left out.",
	 KEY(struct config_protocol, proposal_text, read_proposals, write_proposals, same_text)},
	{"out", "The manual SA for packets to the peer.",
	 KEY_SECTION(struct config_protocol, sa[OUTBOUND], read_sa, &sa_section),
	 ONLY_IF(struct config_protocol, sa[OUTBOUND].spi)},
	{"in", "The manual SA for packets from the peer.",
	 KEY_SECTION(struct config_protocol, sa[INBOUND], read_sa, &sa_section),
	 ONLY_IF(struct config_protocol, sa[INBOUND].spi)},
	{},
};
const struct section protocol_section = {"protocol", protocol_keys};

static void warn_of_counter_mode(struct reader *reader, const struct node *node,
				 const struct crypto_suite *suite)
{
	bool gmac = suite->integrity && suite->integrity->iv_length;

	if ((gmac || suite->cipher->salt_length) && config_has_devices(reader->config))
		reader_warn(reader, node_at(node, "proposal")->line,
			    "%s breaks if a nonce ever repeats, so RFC 8221 3 forbids it with "
			    "manual keys; use ike:, or %s",
			    gmac ? suite->integrity->keyword : suite->cipher->keyword,
			    gmac ? "sha256" : "aes256-sha256");
}

void read_protocol(struct reader *reader, const struct node *node, void *field)
{
	struct config_protocol *protocol = field;

	protocol->present = true;
	reader->protocol = protocol;
	read_section(reader, node, &protocol_section, protocol);
	if (!reader->tunnel->ike && !protocol->proposal_count)
		reader_fail(reader, node->line, "%s needs a proposal and keys, or an ike: section",
			    reader->key->name);
	if (protocol->sa[INBOUND].spi || protocol->sa[OUTBOUND].spi)
		warn_of_counter_mode(reader, node, suite_of(protocol));
}
