/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * When charon looks for a key to check the peer's signature with, each connection that could take
 * the call judges the certificate, and charon gets the chains that pass as trusted. A connection
 * demands membership of a group of its own name, which is granted only once the signature has been
 * checked with that same certificate. So charon's own idea of trust lets nobody in.
 */
#include "plugin/certificates/certificates.h"

#include <collections/array.h>
#include <credentials/sets/mem_cred.h>

/* One thread takes a peer from its certificate to the outcome. */
static _Thread_local struct inquiry {
	uint32_t session;
	certificate_t *peer;
	array_t *verdicts;
	mem_cred_t *trusted;
	char revoked[WIRE_TEXT_MAX]; /* what charon found online */
} inquiry;

static void end_inquiry(void)
{
	struct verdict verdict;

	while (array_remove(inquiry.verdicts, ARRAY_TAIL, &verdict))
		verdict_free(&verdict);
	array_destroy(inquiry.verdicts);
	DESTROY_IF(inquiry.peer);
	DESTROY_IF(inquiry.trusted);
	inquiry = (struct inquiry){};
}

static void trust_chain(const struct verdict *verdict)
{
	inquiry.trusted = inquiry.trusted ?: mem_cred_create();
	for (int i = 0; i < sk_X509_num(verdict->chain); i++) {
		certificate_t *each = original_of(sk_X509_value(verdict->chain, i));

		inquiry.trusted->add_cert(inquiry.trusted, TRUE, each->get_ref(each));
	}
}

/* A peer need not send a certificate that is in ca. */
static certificate_t *find_pinned(auth_cfg_t *rules, identification_t *identity)
{
	enumerator_t *each = rules->create_enumerator(rules);
	certificate_t *certificate, *found = NULL;
	auth_rule_t rule;

	while (!found && each->enumerate(each, &rule, &certificate))
		if (rule == AUTH_RULE_CA_CERT && certificate->has_subject(certificate, identity))
			found = certificate;
	each->destroy(each);
	return found;
}

static void consult(ike_sa_t *sa, peer_cfg_t *config)
{
	auth_cfg_t *rules = certificate_rules(config), *shown = sa->get_auth_cfg(sa, FALSE);
	identification_t *identity = sa->get_other_id(sa);
	struct verdict verdict = {};

	if (!rules)
		return;
	certificate_t *peer = inquiry.peer ?: shown->get(shown, AUTH_HELPER_SUBJECT_CERT)
					   ?: find_pinned(rules, identity);

	if (peer && !inquiry.peer)
		inquiry.peer = peer->get_ref(peer);
	if (!peer)
		refuse(&verdict, "it sent no certificate for \"%s\", and ca has none",
		       IDENTITY_TEXT(identity));
	else if (!peer->has_subject(peer, identity))
		refuse(&verdict, "its identity \"%s\" is not in its certificate, that of \"%s\"",
		       IDENTITY_TEXT(identity), IDENTITY_TEXT(peer->get_subject(peer)));
	else if (judge_chain(&verdict, config, peer, shown))
		trust_chain(&verdict);
	verdict.config = verdict.config ?: config->get_ref(config);
	array_insert_create_value(&inquiry.verdicts, sizeof(verdict), ARRAY_TAIL, &verdict);
}

/* If all refuse, the one that knows the issuer has most to say. */
static void report_refusal(ike_sa_t *sa)
{
	struct verdict verdict, telling = {};

	for (int i = 0; array_get(inquiry.verdicts, i, &verdict); i++) {
		if (!*verdict.cause)
			return;
		if (!telling.config || (telling.unknown_issuer && !verdict.unknown_issuer))
			telling = verdict;
	}
	if (!telling.config)
		return;
	if (telling.config != sa->get_peer_cfg(sa))
		sa->set_peer_cfg(sa, telling.config);
	report(sa, FAULT_CERTIFICATE, "%s", telling.cause);
}

static bool is_trusted(certificate_t *certificate)
{
	if (!inquiry.trusted)
		return FALSE;
	enumerator_t *each = inquiry.trusted->set.create_cert_enumerator(
		&inquiry.trusted->set, CERT_X509, KEY_ANY, NULL, TRUE);
	certificate_t *other;
	bool found = FALSE;

	while (!found && each->enumerate(each, &other))
		found = other->equals(other, certificate);
	each->destroy(each);
	return found;
}

/* Anybody can send these, and charon would fetch from the addresses in them. */
static void drop_unproven(auth_cfg_t *shown)
{
	enumerator_t *each = shown->create_enumerator(shown);
	auth_rule_t rule;
	void *value;

	while (each->enumerate(each, &rule, &value))
		if (rule == AUTH_HELPER_SUBJECT_HASH_URL || rule == AUTH_HELPER_IM_HASH_URL ||
		    (rule == AUTH_HELPER_IM_CERT && !is_trusted(value)))
			shown->replace(shown, each, AUTH_RULE_IDENTITY_LOOSE, FALSE);
	each->destroy(each);
}

static void begin_inquiry(ike_sa_t *sa)
{
	end_inquiry();
	inquiry.session = sa->get_unique_id(sa);
	if (sa->has_condition(sa, COND_ORIGINAL_INITIATOR)) {
		consult(sa, sa->get_peer_cfg(sa));
	} else {
		enumerator_t *each = charon->backends->create_peer_cfg_enumerator(
			charon->backends, sa->get_my_host(sa), sa->get_other_host(sa),
			sa->get_my_id(sa), sa->get_other_id(sa), IKEV2);
		peer_cfg_t *config;

		while (each->enumerate(each, &config))
			consult(sa, config);
		each->destroy(each);
	}
	drop_unproven(sa->get_auth_cfg(sa, FALSE));
	report_refusal(sa);
}

/* An established IKE SA is asked about when charon has put off its online checks until then. */
static void resume_inquiry(ike_sa_t *sa)
{
	enumerator_t *rounds = sa->create_auth_cfg_enumerator(sa, FALSE);
	peer_cfg_t *config = sa->get_peer_cfg(sa);
	struct verdict verdict = {};
	certificate_t *peer;
	auth_cfg_t *shown;

	end_inquiry();
	inquiry.session = sa->get_unique_id(sa);
	if (rounds->enumerate(rounds, &shown) && certificate_rules(config) &&
	    (peer = shown->get(shown, AUTH_RULE_SUBJECT_CERT)) &&
	    judge_chain(&verdict, config, peer, shown))
		trust_chain(&verdict);
	verdict_free(&verdict);
	rounds->destroy(rounds);
}

static enumerator_t *find_certificates(credential_set_t *set, certificate_type_t type,
				       key_type_t key, identification_t *identity, bool trusted)
{
	ike_sa_t *sa = charon->bus->get_sa(charon->bus);
	uint32_t session = sa ? sa->get_unique_id(sa) : 0;

	/* No other search is for any type of trusted certificate by its identity. */
	if (sa && session != inquiry.session && type == CERT_ANY && trusted && identity &&
	    sa->get_peer_cfg(sa))
		(sa->get_state(sa) == IKE_ESTABLISHED ? resume_inquiry : begin_inquiry)(sa);
	if (!inquiry.trusted || session != inquiry.session)
		return NULL;
	set = &inquiry.trusted->set;
	return set->create_cert_enumerator(set, type, key, identity, trusted);
}

/* The anchor may be no root, which charon's own account of the chain would then lack. */
static void grant(auth_cfg_t *proven, auth_cfg_t *rules)
{
	identification_t *group = rules->get(rules, AUTH_RULE_GROUP);
	certificate_t *authority = rules->get(rules, AUTH_RULE_CA_CERT);

	proven->add(proven, AUTH_RULE_GROUP, group->clone(group));
	proven->add(proven, AUTH_RULE_CA_CERT, authority->get_ref(authority));
}

static bool on_authorize(listener_t *this, ike_sa_t *sa, bool final, bool *success)
{
	if (final || inquiry.session != sa->get_unique_id(sa))
		return TRUE;
	auth_cfg_t *proven = sa->get_auth_cfg(sa, FALSE);
	certificate_t *signer = proven->get(proven, AUTH_RULE_SUBJECT_CERT);
	/* So it is while charon reauthenticates because the peer has asked (RFC 4478). */
	bool put_off = sa->has_condition(sa, COND_ONLINE_VALIDATION_SUSPENDED);
	enumerator_t *each = array_create_enumerator(inquiry.verdicts);
	struct verdict *verdict;

	while (each->enumerate(each, &verdict)) {
		if (!signer || !inquiry.peer || !signer->equals(signer, inquiry.peer))
			refuse(verdict, "it did not sign with the key of its certificate");
		if (*verdict->cause || (!put_off && !judge_status(verdict, proven)))
			continue;
		grant(proven, certificate_rules(verdict->config));
		plan_rechecks(verdict);
		if (put_off && verdict->trust.strict)
			recheck_certificates();
	}
	each->destroy(each);
	report_refusal(sa);
	end_inquiry();
	return TRUE;
}

static bool on_alert(listener_t *this, ike_sa_t *sa, alert_t alert, va_list arguments)
{
	if (alert != ALERT_CERT_REVOKED)
		return TRUE;
	certificate_t *revoked = va_arg(arguments, certificate_t *);

	snprintf(inquiry.revoked, WIRE_TEXT_MAX, "the certificate of \"%s\" is revoked",
		 IDENTITY_TEXT(revoked->get_subject(revoked)));
	if (sa)
		report(sa, FAULT_CERTIFICATE, "%s", inquiry.revoked);
	return TRUE;
}

/*
 * We have one chain, whatever the peer asks for. If charon knew one of the authorities that a
 * request names, but not our root, it would send none of our intermediate certificates.
 */
static bool on_message(listener_t *this, ike_sa_t *sa, message_t *message, bool incoming,
		       bool plain)
{
	if (!incoming || !plain)
		return TRUE;
	enumerator_t *each = message->create_payload_enumerator(message);
	payload_t *payload;

	while (each->enumerate(each, &payload)) {
		if (payload->get_type(payload) != PLV2_CERTREQ)
			continue;
		message->remove_payload_at(message, each);
		payload->destroy(payload);
	}
	each->destroy(each);
	return TRUE;
}

bool judge_online(struct verdict *verdict, identification_t *identity, certificate_t *peer)
{
	certificate_t *found;
	auth_cfg_t *checked;
	bool passed = FALSE;

	end_inquiry();
	trust_chain(verdict);
	enumerator_t *each =
		lib->credmgr->create_trusted_enumerator(lib->credmgr, KEY_ANY, identity, TRUE);

	while (!passed && each->enumerate(each, &found, &checked))
		passed = found->equals(found, peer);
	if (passed)
		judge_status(verdict, checked);
	else
		refuse(verdict, "%s",
		       *inquiry.revoked ? inquiry.revoked : "its certificate is no longer valid");
	each->destroy(each);
	end_inquiry();
	return !*verdict->cause;
}

static void on_fetched(credential_set_t *set, certificate_t *certificate)
{
	keep_fetched_list(certificate);
}

void attach_certificates(bool loading)
{
	static listener_t listener = {
		.alert = on_alert, .message = on_message, .authorize = on_authorize};
	static credential_set_t chains = {
		.create_private_enumerator = (void *)return_null,
		.create_cert_enumerator = find_certificates,
		.create_shared_enumerator = (void *)return_null,
		.create_cdp_enumerator = (void *)return_null,
		.cache_cert = on_fetched,
	};

	if (loading) {
		prepare_chains();
		charon->bus->add_listener(charon->bus, &listener);
		lib->credmgr->add_set(lib->credmgr, &chains);
		start_rechecks();
	} else {
		lib->credmgr->remove_set(lib->credmgr, &chains);
		charon->bus->remove_listener(charon->bus, &listener);
	}
}
