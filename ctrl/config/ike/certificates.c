/* Makes of a tunnel's files the DER that charon gets, and finds what would keep the tunnel down. */
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <sys/param.h>

#include "ctrl/config/ike/identity.h"
#include "ctrl/config/ike/private.h"

#define SECURITY_BITS_MIN 112 /* RSA-2048 and SHA-224, as the plugin asks of a peer */
#define CHAIN_MAX 8

const char *const revocations[] = {
	[REVOCATION_RELAXED] = "relaxed", [REVOCATION_STRICT] = "strict", NULL};

void read_passphrase(struct reader *reader, const struct node *node, void *field)
{
	struct config_bytes *passphrase = field;

	read_text(reader, node, &passphrase->data);
	passphrase->length = strlen(passphrase->data);
	note_secret_file(reader, node->line, config_place(reader->config, node->line).path);
}

void read_passphrase_file(struct reader *reader, const struct node *node, void *field)
{
	struct config_bytes *passphrase = field;

	if (passphrase->data)
		reader_fail(reader, node->line, "remove either passphrase or passphrase_file");
	if (!read_credential_file(reader, node, passphrase))
		return;
	note_secret_file(reader, node->line, passphrase->path);
	passphrase->length = strcspn(passphrase->data, "\r\n");
	passphrase->data =
		reader_keep_text(reader, "%.*s", (int)passphrase->length, passphrase->data);
}

json_t *write_passphrase(const struct value *value)
{
	const struct config_bytes *passphrase = value->field;

	return passphrase->path ? NULL : json_string(passphrase->data);
}

bool names_certificates(const struct config_ike *ike)
{
	return ike->certificate_files || ike->key_files || ike->ca_files;
}

/* The objects, one after another. */
static struct config_bytes encode(struct reader *reader, const void *const *objects, int count,
				  const ASN1_ITEM *type)
{
	size_t length = 0;

	for (int i = 0; i < count; i++)
		length += ASN1_item_i2d(objects[i], NULL, type);
	uint8_t *data = reader_keep(reader, length + 1, 1), *end = data;

	for (int i = 0; i < count; i++)
		ASN1_item_i2d(objects[i], &end, type);
	return (struct config_bytes){(const char *)data, length};
}

static struct config_bytes encode_key(struct reader *reader, const EVP_PKEY *key)
{
	size_t length = i2d_PrivateKey(key, NULL);
	uint8_t *data = reader_keep(reader, length + 1, 1), *end = data;

	i2d_PrivateKey(key, &end);
	return (struct config_bytes){(const char *)data, length};
}

static time_t seconds_of(const ASN1_TIME *moment)
{
	struct tm parts;

	return ASN1_TIME_to_tm(moment, &parts) ? timegm(&parts) : 0;
}

static const char *date_text(struct reader *reader, time_t moment)
{
	char *text = reader_scratch(reader, 32, 1);

	strftime(text, 32, "%F %R UTC", gmtime_r(&moment, &(struct tm){}));
	return text;
}

/* 0 stands for never. */
static time_t sooner(time_t a, time_t b)
{
	return a && b ? MIN(a, b) : a + b;
}

/* Only a warning: it comes by itself to a file that was right. Returns the expiry. */
static time_t check_dates(struct reader *reader, unsigned line, const char *key,
			  const X509 *certificate)
{
	time_t from = seconds_of(X509_get0_notBefore(certificate)), now = time(NULL);
	time_t until = seconds_of(X509_get0_notAfter(certificate));

	if (now < from || now > until)
		reader_warn(reader, line, "in %s, \"%s\" %s %s", key,
			    name_text(reader, X509_get_subject_name(certificate)),
			    now < from ? "is not valid until" : "expired at",
			    date_text(reader, now < from ? from : until));
	return until;
}

/* NULL if it is strong enough. Nothing rests on the signature of a trust anchor. */
static const char *weakness(const struct reader *reader, X509 *certificate, bool anchor)
{
	int bits = SECURITY_BITS_MIN;

	if (reader->config->legacy_algorithms)
		return NULL;
	if (EVP_PKEY_get_security_bits(X509_get0_pubkey(certificate)) < SECURITY_BITS_MIN)
		return "has too short a key";
	if (!anchor && X509_self_signed(certificate, false) != 1)
		X509_get_signature_info(certificate, NULL, NULL, &bits, NULL);
	return bits < SECURITY_BITS_MIN ? "is signed with SHA-1 or MD5" : NULL;
}

/* Of a certificate that was renewed with the same key, the one that lasts longer. */
static X509 *longer_lived(X509 *best, X509 *other)
{
	return best && ASN1_TIME_compare(X509_get0_notAfter(best), X509_get0_notAfter(other)) >= 0
		       ? best
		       : other;
}

static EVP_PKEY *key_of(const struct bundle *keys, const X509 *certificate)
{
	for (int i = 0; i < sk_EVP_PKEY_num(keys->keys); i++)
		if (X509_check_private_key(certificate, sk_EVP_PKEY_value(keys->keys, i)))
			return sk_EVP_PKEY_value(keys->keys, i);
	ERR_clear_error();
	return NULL;
}

static X509 *find_own(struct reader *reader, const struct node *node, const struct bundle *bundle,
		      const struct bundle *keys)
{
	X509 *own = NULL;

	if (!sk_X509_num(bundle->certificates))
		reader_fail(reader, node_at(node, "certificate")->line,
			    "the file of certificate holds no certificate");
	if (!sk_EVP_PKEY_num(keys->keys))
		reader_fail(reader, node_at(node, "private_key")->line,
			    node_find(node, "private_key")
				    ? "the file of private_key holds no private key"
				    : "private_key is missing, which certificates need");
	for (int i = 0; i < sk_X509_num(bundle->certificates); i++)
		if (key_of(keys, sk_X509_value(bundle->certificates, i)))
			own = longer_lived(own, sk_X509_value(bundle->certificates, i));
	if (!own)
		reader_fail(reader, node_at(node, "private_key")->line,
			    "private_key does not match the certificate \"%s\"",
			    name_text(reader, X509_get_subject_name(
						      sk_X509_value(bundle->certificates, 0))));
	return own;
}

static X509 *find_issuer(const struct bundle *bundle, X509 *certificate)
{
	X509 *issuer = NULL;

	if (X509_self_signed(certificate, false) == 1)
		return NULL;
	for (int i = 0; i < sk_X509_num(bundle->certificates); i++) {
		X509 *each = sk_X509_value(bundle->certificates, i);

		if (each != certificate && X509_check_issued(each, certificate) == X509_V_OK)
			issuer = longer_lived(issuer, each);
	}
	return issuer;
}

static void make_chain(struct reader *reader, unsigned line, const struct bundle *bundle, X509 *own,
		       struct config_ike *ike)
{
	const char *weak = weakness(reader, own, false);
	const void *chain[CHAIN_MAX];
	int count = 0;

	if (weak)
		reader_refuse_live(reader, line,
				   "the certificate %s; replace it, or set legacy_algorithms: true",
				   weak);
	for (X509 *each = own; each && count < CHAIN_MAX; each = find_issuer(bundle, each)) {
		chain[count++] = each;
		ike->certificate_expiry = sooner(ike->certificate_expiry,
						 check_dates(reader, line, "certificate", each));
	}
	ike->certificate = encode(reader, chain, count, ASN1_ITEM_rptr(X509));
	if (ike->certificate.length > CONFIG_CREDENTIAL_MAX)
		reader_fail(reader, line, "the certificate and its issuers pass %d bytes in DER",
			    CONFIG_CREDENTIAL_MAX);
}

static void take_own(struct reader *reader, const struct node *node, struct config_ike *ike)
{
	struct bundle *bundle = bundle_of(reader, ike->certificate_files);
	const struct bundle *keys = bundle_of(reader, ike->key_files) ?: bundle;
	const struct config_ike *first = bundle->as_certificate;

	if (bundle->unread || keys->unread)
		return;
	X509 *own = find_own(reader, node, bundle, keys);

	if (first && first->key_files == ike->key_files) {
		ike->certificate = first->certificate;
		ike->private_key = first->private_key;
		ike->certificate_expiry = first->certificate_expiry;
	} else {
		make_chain(reader, node_at(node, "certificate")->line, bundle, own, ike);
		ike->private_key = encode_key(reader, key_of(keys, own));
		bundle->as_certificate = ike;
	}
	if (ike->local_id && certificate_lacks(own, ike->local_id))
		reader_fail(reader, node_at(node, "local_id")->line,
			    "local_id is not in the certificate, which has %s",
			    identities_text(reader, own));
	/* Left to itself, charon sends the subject byte for byte. */
	if (ike->local_id && identity_is_subject(ike->local_id, own))
		ike->charon_local_id = NULL;
}

static void take_authorities(struct reader *reader, unsigned line, struct bundle *bundle,
			     struct config_ike *ike)
{
	int count = sk_X509_num(bundle->certificates);

	if (bundle->as_ca) {
		ike->ca = bundle->as_ca->ca;
		ike->ca_expiry = bundle->as_ca->ca_expiry;
		return;
	}
	const void **all = reader_scratch(reader, count, sizeof(*all));

	if (!count)
		reader_fail(reader, line, "the file of ca holds no certificate");
	for (int i = 0; i < count; i++) {
		X509 *each = sk_X509_value(bundle->certificates, i);
		const char *weak = weakness(reader, each, true);

		all[i] = each;
		ike->ca_expiry = sooner(ike->ca_expiry, check_dates(reader, line, "ca", each));
		if (weak)
			reader_warn(reader, line,
				    "in ca, \"%s\" %s, and counts only with legacy_algorithms",
				    name_text(reader, X509_get_subject_name(each)), weak);
	}
	ike->ca = encode(reader, all, count, ASN1_ITEM_rptr(X509));
	if (ike->ca.length > CONFIG_AUTHORITIES_MAX)
		reader_fail(reader, line, "the certificates of ca pass %d KiB in DER",
			    CONFIG_AUTHORITIES_MAX >> 10);
	bundle->as_ca = ike;
}

/* Its issuer need not be in ca: the peer may bring it. Returns when the next is due. */
static time_t check_list(struct reader *reader, unsigned line, const struct bundle *authorities,
			 X509_CRL *list)
{
	const X509_NAME *issuer = X509_CRL_get_issuer(list);
	const ASN1_TIME *next = X509_CRL_get0_nextUpdate(list);
	time_t due = next ? seconds_of(next) : 0;
	bool named = false, verified = false;

	for (int i = 0; !verified && i < sk_X509_num(authorities->certificates); i++) {
		const X509 *each = sk_X509_value(authorities->certificates, i);

		if (X509_NAME_cmp(issuer, X509_get_subject_name(each)) != 0)
			continue;
		named = true;
		verified = X509_CRL_verify(list, X509_get0_pubkey(each)) == 1;
	}
	ERR_clear_error();
	if (named && !verified)
		reader_fail(
			reader, line,
			"the revocation list of \"%s\" is not signed by that authority's key in "
			"ca",
			name_text(reader, issuer));
	if (due && due < time(NULL))
		reader_warn(reader, line, "the revocation list of \"%s\" expired at %s",
			    name_text(reader, issuer), date_text(reader, due));
	return due;
}

/* A list counts wherever it stands: OpenVPN and openssl keep theirs in the file of authorities. */
static void take_lists(struct reader *reader, const struct node *node, struct bundle *authorities,
		       struct config_ike *ike)
{
	struct bundle *named = bundle_of(reader, ike->crl_files);
	struct bundle *owner = named ?: authorities;
	const STACK_OF(X509_CRL) * sources[] = {
		authorities->lists, named && named != authorities ? named->lists : NULL};
	unsigned line = node_at(node, named ? "crl" : "ca")->line;
	int count = 0;

	if (named && !named->unread && !sk_X509_CRL_num(named->lists))
		reader_fail(reader, line, "the file of crl holds no revocation list");
	if (owner->as_crl && owner->as_crl->ca_files == ike->ca_files) {
		ike->lists = owner->as_crl->lists;
		return;
	}
	const void **all = reader_scratch(
		reader, sk_X509_CRL_num(authorities->lists) + sk_X509_CRL_num(owner->lists),
		sizeof(*all));

	for (size_t source = 0; source < COUNT_OF(sources); source++)
		for (int i = 0; i < sk_X509_CRL_num(sources[source]); i++) {
			X509_CRL *list = sk_X509_CRL_value(sources[source], i);

			all[count++] = list;
			ike->lists.expiry = sooner(ike->lists.expiry,
						   check_list(reader, line, authorities, list));
		}
	ike->lists.der = encode(reader, all, count, ASN1_ITEM_rptr(X509_CRL));
	SHA256((const uint8_t *)ike->lists.der.data, ike->lists.der.length, ike->lists.digest);
	ike->lists.in_ca = sk_X509_CRL_num(authorities->lists);
	owner->as_crl = ike;
}

static void take_certificates(struct reader *reader, const struct node *node,
			      struct config_ike *ike)
{
	static const char *const needed[] = {"certificate", "ca", "remote_id"};

	for (size_t i = 0; i < COUNT_OF(needed); i++)
		if (!node_find(node, needed[i]))
			reader_fail(reader, node->line, "%s is missing, which certificates need",
				    needed[i]);
	struct bundle *authorities = bundle_of(reader, ike->ca_files);

	take_own(reader, node, ike);
	if (authorities->unread)
		return;
	take_authorities(reader, node_at(node, "ca")->line, authorities, ike);
	take_lists(reader, node, authorities, ike);
}

void finish_certificates(struct reader *reader, const struct node *node, struct config_ike *ike)
{
	static const char *const useless[] = {"crl", "passphrase", "passphrase_file"};

	ike->charon_local_id =
		identity_for_charon(reader, node_at(node, "local_id")->line, ike->local_id);
	ike->charon_remote_id =
		identity_for_charon(reader, node_at(node, "remote_id")->line, ike->remote_id);
	if (names_certificates(ike)) {
		take_certificates(reader, node, ike);
		return;
	}
	for (size_t i = 0; i < COUNT_OF(useless); i++)
		if (node_find(node, useless[i]))
			reader_fail(reader, node_at(node, useless[i])->line,
				    "%s is for certificates, not for a pre-shared key", useless[i]);
}
