/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Path validation (RFC 5280 6), by OpenSSL. */
#include "plugin/certificates/certificates.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#define SECURITY_LEVEL 2 /* 112 bits: RSA-2048, and no SHA-1 (RFC 8247 3.1.1, 3.2) */
#define ISSUERS_MAX 32
#define SUBJECT_SHOWN_MAX 120
#define UNLESS_LEGACY ", which only legacy_algorithms admits"

enum status {
	STATUS_UNKNOWN,
	STATUS_GOOD,
	STATUS_REVOKED,
};

bool refuse(struct verdict *verdict, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (!*verdict->cause)
		vsnprintf(verdict->cause, sizeof(verdict->cause), format, arguments);
	va_end(arguments);
	return FALSE;
}

static bool blame(struct verdict *verdict, const char *before, const X509 *certificate,
		  const char *after)
{
	char subject[SUBJECT_SHOWN_MAX];

	print_name(X509_get_subject_name(certificate), subject, sizeof(subject));
	return refuse(verdict, "%s \"%s\"%s%s", before, subject, *after ? " " : "", after);
}

static bool explain(struct verdict *verdict, int error, const X509 *certificate)
{
	char fault[WIRE_TEXT_MAX];
	const char *what = fault;

	switch (error) {
	case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
	case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
	case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
	case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
	case X509_V_ERR_CERT_SIGNATURE_FAILURE:
		verdict->unknown_issuer = TRUE;
		return blame(verdict, "no authority in ca signed", certificate, "");
	case X509_V_ERR_CERT_HAS_EXPIRED:
		what = "has expired";
		break;
	case X509_V_ERR_CERT_NOT_YET_VALID:
		what = "is not yet valid; check both clocks";
		break;
	case X509_V_ERR_EE_KEY_TOO_SMALL:
	case X509_V_ERR_CA_KEY_TOO_SMALL:
		snprintf(fault, sizeof(fault), "has a weak key of %d bits" UNLESS_LEGACY,
			 EVP_PKEY_get_bits(X509_get0_pubkey(certificate)));
		break;
	case X509_V_ERR_CA_MD_TOO_WEAK:
		what = "is signed with a weak hash, SHA-1 or MD5" UNLESS_LEGACY;
		break;
	case X509_V_ERR_PERMITTED_VIOLATION:
	case X509_V_ERR_EXCLUDED_VIOLATION:
		what = "has a name outside its authority's name constraints";
		break;
	default:
		snprintf(fault, sizeof(fault), "is refused: %s",
			 X509_verify_cert_error_string(error));
	}
	return blame(verdict, "the certificate of", certificate, what);
}

auth_cfg_t *certificate_rules(peer_cfg_t *config)
{
	enumerator_t *rounds = config->create_auth_cfg_enumerator(config, FALSE);
	auth_cfg_t *rules;
	bool found = rounds->enumerate(rounds, &rules) && rules->get(rules, AUTH_RULE_CA_CERT);

	rounds->destroy(rounds);
	return found ? rules : NULL;
}

static int original_index;

static void release_original(void *parsed, void *original, CRYPTO_EX_DATA *data, int index,
			     long number, void *pointer)
{
	certificate_t *certificate = original;

	DESTROY_IF(certificate);
}

void prepare_chains(void)
{
	original_index = X509_get_ex_new_index(0, NULL, NULL, NULL, release_original);
}

certificate_t *original_of(const X509 *parsed)
{
	return X509_get_ex_data(parsed, original_index);
}

/* NULL if OpenSSL cannot read it. */
static X509 *to_openssl(certificate_t *certificate)
{
	chunk_t der;

	if (!certificate->get_encoding(certificate, CERT_ASN1_DER, &der))
		return NULL;
	X509 *parsed = d2i_X509(NULL, &(const uint8_t *){der.ptr}, der.len);

	free(der.ptr);
	if (parsed)
		X509_set_ex_data(parsed, original_index, certificate->get_ref(certificate));
	return parsed;
}

static STACK_OF(X509) * collect(auth_cfg_t *from, auth_rule_t wanted)
{
	enumerator_t *each = from->create_enumerator(from);
	STACK_OF(X509) *all = sk_X509_new_null();
	certificate_t *certificate;
	auth_rule_t rule;
	X509 *parsed;

	while (each->enumerate(each, &rule, &certificate))
		if (rule == wanted && (parsed = to_openssl(certificate)))
			sk_X509_push(all, parsed);
	each->destroy(each);
	return all;
}

/* A peer leaves out the authorities that charon has asked for, which are all that it knows. */
static void add_known_issuers(STACK_OF(X509) * all)
{
	for (int i = 0; i < sk_X509_num(all) && i < ISSUERS_MAX; i++) {
		chunk_t der;

		X509_NAME_get0_der(X509_get_issuer_name(sk_X509_value(all, i)),
				   (const uint8_t **)&der.ptr, &der.len);
		identification_t *name = identification_create_from_encoding(ID_DER_ASN1_DN, der);
		enumerator_t *each = lib->credmgr->create_cert_enumerator(lib->credmgr, CERT_X509,
									  KEY_ANY, name, TRUE);
		certificate_t *issuer;
		X509 *parsed;

		while (each->enumerate(each, &issuer) && (parsed = to_openssl(issuer))) {
			X509_add_cert(all, parsed, X509_ADD_FLAG_UP_REF | X509_ADD_FLAG_NO_DUP);
			X509_free(parsed);
		}
		each->destroy(each);
		name->destroy(name);
	}
}

static bool has_issuer_among(STACK_OF(X509) * all, X509 *certificate)
{
	for (int i = 0; X509_self_signed(certificate, FALSE) != 1 && i < sk_X509_num(all); i++)
		if (X509_check_issued(sk_X509_value(all, i), certificate) == X509_V_OK &&
		    X509_verify(certificate, X509_get0_pubkey(sk_X509_value(all, i))) == 1)
			return TRUE;
	return FALSE;
}

/* A chain goes on to the highest certificate in ca, so that its limits and its list count. */
static X509_STORE *choose_anchors(auth_cfg_t *rules, STACK_OF(X509) * intermediates)
{
	STACK_OF(X509) *all = collect(rules, AUTH_RULE_CA_CERT);
	X509_STORE *anchors = X509_STORE_new();

	for (int i = 0; i < sk_X509_num(all); i++) {
		X509 *each = sk_X509_value(all, i);

		if (has_issuer_among(all, each))
			X509_add_cert(intermediates, each,
				      X509_ADD_FLAG_UP_REF | X509_ADD_FLAG_PREPEND);
		else
			X509_STORE_add_cert(anchors, each);
	}
	sk_X509_pop_free(all, X509_free);
	return anchors;
}

/* Returns OpenSSL's error. Its culprit is then the context's current certificate. */
static int validate(X509_STORE_CTX *context, bool legacy)
{
	X509_VERIFY_PARAM *parameters = X509_STORE_CTX_get0_param(context);

	X509_VERIFY_PARAM_set_flags(parameters,
				    X509_V_FLAG_PARTIAL_CHAIN | X509_V_FLAG_POLICY_CHECK);
	X509_VERIFY_PARAM_add0_policy(parameters, OBJ_nid2obj(NID_any_policy));
	X509_VERIFY_PARAM_set_auth_level(parameters, legacy ? 0 : SECURITY_LEVEL);
	if (X509_verify_cert(context) == 1)
		return X509_V_OK;
	return X509_STORE_CTX_get_error(context) ?: X509_V_ERR_UNSPECIFIED;
}

static bool build_chain(struct verdict *verdict, X509 *peer, auth_cfg_t *shown)
{
	STACK_OF(X509) *intermediates = collect(shown, AUTH_HELPER_IM_CERT);

	X509_add_cert(intermediates, peer, X509_ADD_FLAG_UP_REF | X509_ADD_FLAG_PREPEND);
	add_known_issuers(intermediates);
	X509_STORE *anchors = choose_anchors(certificate_rules(verdict->config), intermediates);
	X509_STORE_CTX *context = X509_STORE_CTX_new();

	X509_STORE_CTX_init(context, anchors, peer, intermediates);
	int error = validate(context, verdict->trust.legacy);

	if (error)
		explain(verdict, error, X509_STORE_CTX_get_current_cert(context) ?: peer);
	else
		verdict->chain = X509_STORE_CTX_get1_chain(context);
	X509_STORE_CTX_free(context);
	X509_STORE_free(anchors);
	sk_X509_pop_free(intermediates, X509_free);
	return !error;
}

/* With no issuer to check a list against, it can revoke, but not vouch. */
static enum status look_up(STACK_OF(X509_CRL) * lists, X509 *certificate, const X509 *issuer,
			   bool wants_good)
{
	enum status status = STATUS_UNKNOWN;

	for (int i = 0; i < sk_X509_CRL_num(lists); i++) {
		X509_CRL *list = sk_X509_CRL_value(lists, i);
		const ASN1_TIME *next = X509_CRL_get0_nextUpdate(list);
		X509_REVOKED *entry;

		if (X509_NAME_cmp(X509_CRL_get_issuer(list), X509_get_issuer_name(certificate)))
			continue;
		bool listed = X509_CRL_get0_by_cert(list, &entry, certificate) == 1;
		bool vouches = wants_good && issuer && (!next || X509_cmp_current_time(next) > 0) &&
			       X509_CRL_get_ext_by_NID(list, NID_delta_crl, -1) < 0;

		if (!(listed || vouches) ||
		    (issuer && X509_CRL_verify(list, X509_get0_pubkey(issuer)) != 1))
			continue;
		if (listed)
			return STATUS_REVOKED;
		status = STATUS_GOOD;
	}
	return status;
}

static bool check_links(struct verdict *verdict)
{
	for (int i = 0; i < sk_X509_num(verdict->chain); i++) {
		X509 *each = sk_X509_value(verdict->chain, i);
		struct tm end;

		/* OpenSSL would let a pinned version 1 certificate sign others. */
		if (i && X509_check_ca(each) != 1)
			return explain(verdict, X509_V_ERR_INVALID_CA, each);
		if (look_up(verdict->trust.lists, each, sk_X509_value(verdict->chain, i + 1),
			    FALSE) == STATUS_REVOKED)
			return blame(verdict, "the certificate of", each, "is revoked");
		if (ASN1_TIME_to_tm(X509_get0_notAfter(each), &end) &&
		    (!i || timegm(&end) < verdict->expiry))
			verdict->expiry = timegm(&end);
	}
	return TRUE;
}

bool judge_chain(struct verdict *verdict, peer_cfg_t *config, certificate_t *peer,
		 auth_cfg_t *shown)
{
	X509 *parsed = to_openssl(peer);

	*verdict = (struct verdict){config->get_ref(config)};
	if (!trust_load(&verdict->trust, config->get_name(config)))
		refuse(verdict, "a reload has removed its tunnel");
	else if (!parsed)
		refuse(verdict, "its certificate cannot be read");
	else if (build_chain(verdict, parsed, shown))
		check_links(verdict);
	X509_free(parsed);
	ERR_clear_error();
	return !*verdict->cause;
}

/* charon notes one result for each certificate, from the peer's upwards. */
static cert_validation_t online_result(auth_cfg_t *checked, int depth)
{
	enumerator_t *each = checked->create_enumerator(checked);
	auth_rule_t rule;
	uintptr_t result;
	cert_validation_t found = VALIDATION_SKIPPED;

	while (each->enumerate(each, &rule, &result))
		if (rule == AUTH_RULE_CRL_VALIDATION && !depth--)
			found = result;
	each->destroy(each);
	return found;
}

/* charon's standard error is esplaned's log. */
static void warn_of_silence(const X509 *certificate)
{
	char subject[SUBJECT_SHOWN_MAX];

	print_name(X509_get_subject_name(certificate), subject, sizeof(subject));
	fprintf(stderr,
		"warning: IKE: no server has said whether \"%s\" is revoked; check that host.allow "
		"lets the gateway call those that it names\n",
		subject);
}

bool judge_status(struct verdict *verdict, auth_cfg_t *checked)
{
	STACK_OF(X509_CRL) *earlier = fetched_lists();
	bool strict = verdict->trust.strict;

	for (int i = 0; i + 1 < sk_X509_num(verdict->chain); i++) {
		X509 *each = sk_X509_value(verdict->chain, i);
		const X509 *issuer = sk_X509_value(verdict->chain, i + 1);
		cert_validation_t online = online_result(checked, i);

		if (online == VALIDATION_GOOD)
			continue;
		if (online == VALIDATION_FAILED)
			warn_of_silence(each);
		enum status status = look_up(earlier, each, issuer, strict)
					     ?: look_up(verdict->trust.lists, each, issuer, strict);

		if (status == STATUS_REVOKED)
			blame(verdict, "the certificate of", each, "is revoked");
		else if (status == STATUS_UNKNOWN && strict)
			blame(verdict,
			      "revocation is strict, and no current list or OCSP answer covers",
			      each, "");
	}
	lists_free(earlier);
	ERR_clear_error();
	return !*verdict->cause;
}

void verdict_free(struct verdict *verdict)
{
	DESTROY_IF(verdict->config);
	lists_free(verdict->trust.lists);
	sk_X509_pop_free(verdict->chain, X509_free);
}
