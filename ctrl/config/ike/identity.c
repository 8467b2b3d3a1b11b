/* Identities in strongSwan's syntax: how charon is told of one, and whether a certificate has it.
 */
#include "ctrl/config/ike/identity.h"

#include <ctype.h>
#include <openssl/x509v3.h>

#define ENCODED_MAX 250 /* bytes that fit, in hex, the 512 characters that charon takes */
#define NAME_SHOWN_MAX 200

static const struct {
	const char *name;
	int nid;
} attributes[] = {
	// clang-format off
	{"CN", NID_commonName}, {"C", NID_countryName}, {"L", NID_localityName},
	{"ST", NID_stateOrProvinceName}, {"O", NID_organizationName},
	{"OU", NID_organizationalUnitName}, {"DC", NID_domainComponent}, {"UID", NID_userId},
	{"E", NID_pkcs9_emailAddress}, {"Email", NID_pkcs9_emailAddress},
	{"emailAddress", NID_pkcs9_emailAddress}, {"serialNumber", NID_serialNumber},
	{"SN", NID_surname}, {"G", NID_givenName}, {"I", NID_initials}, {"N", NID_name},
	{"T", NID_title}, {"D", NID_description}, {"STREET", NID_streetAddress},
	{"ID", NID_x500UniqueIdentifier}, {"UN", NID_pkcs9_unstructuredName},
	{"UA", NID_pkcs9_unstructuredAddress},
	// clang-format on
};

/* A kind is that of an alternative name, or -1 for those that no certificate spells out. */
static const struct {
	const char *prefix;
	int kind;
} prefixes[] = {
	// clang-format off
	{"fqdn:", GEN_DNS}, {"dns:", GEN_DNS}, {"email:", GEN_EMAIL}, {"rfc822:", GEN_EMAIL},
	{"userfqdn:", GEN_EMAIL}, {"@@", GEN_EMAIL}, {"@", GEN_DNS}, {"keyid:", -1},
	{"asn1dn:", -1},
	// clang-format on
};

/* Moves *text past a prefix. */
static int kind_of(const char **text)
{
	for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
		size_t length = strlen(prefixes[i].prefix);

		if (strncasecmp(*text, prefixes[i].prefix, length) != 0 ||
		    (**text == '@' && strchr(*text, '=')))
			continue;
		*text += length;
		return **text == '#' ? -1 : prefixes[i].kind;
	}
	if (strchr(*text, '='))
		return GEN_DIRNAME;
	ASN1_OCTET_STRING *address = a2i_IPADDRESS(*text);
	int kind = address		? GEN_IPADD
		   : strchr(*text, '@') ? GEN_EMAIL
		   : strchr(*text, ':') ? -1
					: GEN_DNS;

	ASN1_OCTET_STRING_free(address);
	return kind;
}

static char *trim(char *text)
{
	for (char *end = text + strlen(text); end > text && end[-1] == ' ';)
		*--end = '\0';
	return text + strspn(text, " ");
}

/* Sets *is_odd if charon would not know the type. */
static bool add_attribute(X509_NAME *name, char *pair, bool *is_odd)
{
	const char *type = trim(strsep(&pair, "="));
	size_t known = 0;

	while (known < COUNT_OF(attributes) && strcasecmp(type, attributes[known].name) != 0)
		known++;
	int nid = known < COUNT_OF(attributes) ? attributes[known].nid : OBJ_txt2nid(type);

	*is_odd |= known == COUNT_OF(attributes);
	if (!pair || nid == NID_undef)
		return false;
	const uint8_t *value = (const uint8_t *)trim(pair);
	/* As charon would choose, which ignores letter case only between strings of one type. */
	int string = ASN1_PRINTABLE_type(value, -1);

	if (nid == NID_pkcs9_emailAddress && string != V_ASN1_T61STRING)
		string = V_ASN1_IA5STRING;
	else if (string != V_ASN1_PRINTABLESTRING)
		string = V_ASN1_UTF8STRING;
	return X509_NAME_add_entry_by_NID(name, nid, string, value, -1, -1, 0);
}

/* A piece with no "=" belongs to the value before it, as in "O=Example, Inc.". */
static char *pair_end(char *pair, const char *separator, bool *is_odd)
{
	char *end = pair + strcspn(pair, separator);

	for (size_t piece;
	     *end && (piece = strcspn(end + 1, separator)) && !memchr(end + 1, '=', piece);
	     end += 1 + piece)
		*is_odd = true;
	return end;
}

/* "C=NO, CN=oslo" or "/C=NO/CN=oslo". NULL if it is neither. *is_odd: charon would misread it. */
static X509_NAME *parse_odd_subject(const char *text, bool *is_odd)
{
	const char *separator = text[strspn(text, " ")] == '/' ? "/" : ",";
	char pairs[CONFIG_IDENTITY_MAX + 1];
	X509_NAME *name = X509_NAME_new();

	snprintf(pairs, sizeof(pairs), "%s", text);
	for (char *pair = trim(pairs), *next; *(pair += strspn(pair, separator)); pair = next) {
		char *end = pair_end(pair, separator, is_odd);

		next = end + (*end != '\0');
		*end = '\0';
		if (!add_attribute(name, pair, is_odd)) {
			X509_NAME_free(name);
			return NULL;
		}
	}
	return name;
}

static X509_NAME *parse_subject(const char *text)
{
	return parse_odd_subject(text, &(bool){false});
}

static bool is_ascii(const char *text)
{
	while (*text && isascii(*text))
		text++;
	return !*text;
}

const char *identity_for_charon(struct reader *reader, unsigned line, const char *identity)
{
	const char *written = identity;
	int kind = identity ? kind_of(&identity) : -1;
	bool is_odd = false;
	X509_NAME *name = kind == GEN_DIRNAME ? parse_odd_subject(identity, &is_odd) : NULL;

	if (!written || (is_ascii(written) && !(name && is_odd))) {
		X509_NAME_free(name);
		return written;
	}
	const uint8_t *bytes = (const uint8_t *)identity;
	size_t length = strlen(identity);
	char hex[2 * ENCODED_MAX + 1];

	if (name)
		X509_NAME_get0_der(name, &bytes, &length);
	bool fits = OPENSSL_buf2hexstr_ex(hex, sizeof(hex), NULL, bytes, length, '\0');
	const char *prefix = name		 ? "asn1dn"
			     : kind == GEN_DNS	 ? "fqdn"
			     : kind == GEN_EMAIL ? "email"
						 : "keyid";

	X509_NAME_free(name);
	if (!fits)
		reader_fail(reader, line,
			    "an identity with unusual letters or attributes takes at most %d bytes "
			    "in DER",
			    ENCODED_MAX);
	return reader_keep_text(reader, "%s:#%s", prefix, hex);
}

bool identity_is_subject(const char *identity, const X509 *certificate)
{
	X509_NAME *name = kind_of(&identity) == GEN_DIRNAME ? parse_subject(identity) : NULL;
	bool same = name && !X509_NAME_cmp(name, X509_get_subject_name(certificate));

	X509_NAME_free(name);
	return same;
}

static bool is_alternative(const GENERAL_NAME *name, const char *text)
{
	if (name->type == GEN_DIRNAME) {
		X509_NAME *wanted = parse_subject(text);
		bool same = wanted && !X509_NAME_cmp(wanted, name->d.directoryName);

		X509_NAME_free(wanted);
		return same;
	}
	if (name->type == GEN_IPADD) {
		ASN1_OCTET_STRING *wanted = a2i_IPADDRESS(text);
		bool same = !ASN1_OCTET_STRING_cmp(wanted, name->d.iPAddress);

		ASN1_OCTET_STRING_free(wanted);
		return same;
	}
	return ASN1_STRING_length(name->d.ia5) == (int)strlen(text) &&
	       !strncasecmp(text, (const char *)ASN1_STRING_get0_data(name->d.ia5), strlen(text));
}

bool certificate_lacks(const X509 *certificate, const char *identity)
{
	if (!strcmp(identity, "%any") || identity_is_subject(identity, certificate))
		return false;
	GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
	int kind = kind_of(&identity);
	bool found = kind < 0;

	for (int i = 0; !found && i < sk_GENERAL_NAME_num(names); i++) {
		const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);

		found = name->type == kind && is_alternative(name, identity);
	}
	GENERAL_NAMES_free(names);
	return !found;
}

/* Takes the text, and cuts it between two characters. */
static const char *shown(struct reader *reader, BIO *text)
{
	char line[NAME_SHOWN_MAX + 1] = "";
	int length = BIO_read(text, line, sizeof(line));

	BIO_free(text);
	if (length > NAME_SHOWN_MAX)
		for (length--; length && (line[length] & 0xc0) == 0x80;)
			length--;
	for (int i = 0; i < length; i++)
		if (iscntrl((unsigned char)line[i]))
			line[i] = '?';
	return reader_keep_text(reader, "%.*s", length, line);
}

static void print_name(BIO *text, const X509_NAME *name)
{
	X509_NAME_print_ex(text, name, 0, XN_FLAG_SEP_CPLUS_SPC | ASN1_STRFLGS_UTF8_CONVERT);
}

const char *name_text(struct reader *reader, const X509_NAME *name)
{
	BIO *text = BIO_new(BIO_s_mem());

	print_name(text, name);
	return shown(reader, text);
}

const char *identities_text(struct reader *reader, const X509 *certificate)
{
	GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
	BIO *text = BIO_new(BIO_s_mem());

	BIO_puts(text, "\"");
	print_name(text, X509_get_subject_name(certificate));
	BIO_puts(text, "\"");
	for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
		BIO_puts(text, ", ");
		GENERAL_NAME_print(text, sk_GENERAL_NAME_value(names, i));
	}
	GENERAL_NAMES_free(names);
	return shown(reader, text);
}
