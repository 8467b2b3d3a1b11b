/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Works out why a call failed, where charon has one alert for many causes, or none. */
#include "plugin/plugin.h"

#include <encoding/payloads/auth_payload.h>
#include <encoding/payloads/delete_payload.h>
#include <encoding/payloads/notify_payload.h>

#define NEWBORN_SECONDS 1

/* The message that this thread is acting on, or NULL. Alerts about it come before it is freed. */
static _Thread_local message_t *received;

auth_cfg_t *authentication_of(peer_cfg_t *config, bool local)
{
	enumerator_t *each = config->create_auth_cfg_enumerator(config, local);
	auth_cfg_t *first = NULL;

	each->enumerate(each, &first);
	each->destroy(each);
	return first;
}

/* Gives the IKE SA, which is about to end, the connection that comes nearest. */
static bool adopt_match(ike_sa_t *sa, identification_t *ours)
{
	enumerator_t *each = charon->backends->create_peer_cfg_enumerator(
		charon->backends, sa->get_my_host(sa), sa->get_other_host(sa), ours,
		sa->get_other_id(sa), IKEV2);
	peer_cfg_t *config;
	bool found = each->enumerate(each, &config);

	if (found)
		sa->set_peer_cfg(sa, config);
	each->destroy(each);
	return found;
}

static void report_no_connection(ike_sa_t *sa)
{
	if (adopt_match(sa, sa->get_my_id(sa))) /* so another's proposal was chosen */
		report(sa, FAULT_PEER_IKE_PROPOSALS, "%P", sa->get_proposal(sa));
	else if (adopt_match(sa, NULL))
		report(sa, FAULT_OUR_IDENTITY, "%s", IDENTITY_TEXT(sa->get_my_id(sa)));
	else
		report(sa, FAULT_PEER_IDENTITY, "%s", IDENTITY_TEXT(sa->get_other_id(sa)));
}

static void check_method(ike_sa_t *sa, auth_cfg_t *expected)
{
	auth_payload_t *proof = (auth_payload_t *)received->get_payload(received, PLV2_AUTH);
	bool has_psk = proof && proof->get_auth_method(proof) == AUTH_PSK;
	bool wants_psk = (uintptr_t)expected->get(expected, AUTH_RULE_AUTH_CLASS) == AUTH_CLASS_PSK;

	if (!proof || has_psk != wants_psk)
		report(sa, FAULT_PEER_METHOD,
		       !proof	 ? "EAP"
		       : has_psk ? "a pre-shared key"
				 : "a certificate");
}

/* RFC 8784 3: a request names the key after one byte for the type, and a response has no name. */
static void check_ppk(ike_sa_t *sa, peer_cfg_t *config)
{
	notify_payload_t *notify = received->get_notify(received, PPK_IDENTITY);
	chunk_t name = notify ? chunk_skip(notify->get_notification_data(notify), 1) : chunk_empty;
	identification_t *ours = config->get_ppk_id(config);

	if (!notify && config->ppk_required(config))
		report(sa, FAULT_NO_PPK, "");
	else if (name.len && !(ours && chunk_equals(name, ours->get_encoding(ours))) &&
		 (ours || !received->get_notify(received, NO_PPK_AUTH)))
		report(sa, FAULT_PEER_PPK, "%.*s", (int)name.len, name.ptr);
}

/* Only the first report counts. */
static void report_peer(ike_sa_t *sa)
{
	peer_cfg_t *config = sa->get_peer_cfg(sa);
	identification_t *identity = sa->get_other_id(sa);

	if (!config) {
		report_no_connection(sa);
		return;
	}
	auth_cfg_t *expected = authentication_of(config, FALSE);
	identification_t *wanted = expected->get(expected, AUTH_RULE_IDENTITY);

	if (received) {
		check_method(sa, expected);
		check_ppk(sa, config);
	}
	if (wanted && !identity->matches(identity, wanted))
		report(sa, FAULT_PEER_IDENTITY, "%s", IDENTITY_TEXT(identity));
	report(sa, FAULT_PEER_AUTHENTICATION, "%s", IDENTITY_TEXT(identity));
}

static void report_ourselves(ike_sa_t *sa)
{
	peer_cfg_t *config = sa->get_peer_cfg(sa);
	bool lacks_ppk =
		config && config->ppk_required(config) && !sa->supports_extension(sa, EXT_PPK);

	report(sa, lacks_ppk ? FAULT_NO_PPK : FAULT_OUR_AUTHENTICATION, "");
}

static bool on_alert(listener_t *this, ike_sa_t *sa, alert_t alert, va_list arguments)
{
	if (!sa)
		return TRUE;
	if (alert == ALERT_PEER_AUTH_FAILED) {
		report_peer(sa);
	} else if (alert == ALERT_LOCAL_AUTH_FAILED) {
		report_ourselves(sa);
	} else if (alert == ALERT_HALF_OPEN_TIMEOUT) {
		report(sa, FAULT_UNFINISHED, "");
	} else if (alert == ALERT_PARSE_ERROR_BODY && sa->get_state(sa) <= IKE_CONNECTING) {
		message_t *message = va_arg(arguments, message_t *);

		report(sa, FAULT_UNREADABLE, "%N", exchange_type_names,
		       message->get_exchange_type(message));
	}
	return TRUE;
}

/* The errors that have no alert. The peer recovers from the three that are left out. */
static void report_our_errors(ike_sa_t *sa, message_t *response)
{
	enumerator_t *each = response->create_payload_enumerator(response);
	payload_t *payload;

	while (each->enumerate(each, &payload)) {
		notify_payload_t *notify = (notify_payload_t *)payload;
		notify_type_t type = payload->get_type(payload) == PLV2_NOTIFY
					     ? notify->get_notify_type(notify)
					     : FIRST_STATUS_NOTIFY;

		if (type == NO_PROPOSAL_CHOSEN && !sa->get_ike_cfg(sa))
			report(sa, FAULT_STRANGER, "");
		else if (type == INTERNAL_ADDRESS_FAILURE)
			report(sa, FAULT_VIRTUAL_ADDRESS, "");
		else if (type < FIRST_STATUS_NOTIFY && type != INVALID_KE_PAYLOAD &&
			 type != TEMPORARY_FAILURE && type != CHILD_SA_NOT_FOUND)
			report(sa, FAULT_WE_REFUSED, "%N", notify_type_names, type);
	}
	each->destroy(each);
}

/* A caller that dislikes our answer can only delete what came of it. */
static void check_deletion(ike_sa_t *sa, message_t *request)
{
	delete_payload_t *payload = (delete_payload_t *)request->get_payload(request, PLV2_DELETE);
	child_sa_t *child = NULL;
	uint32_t spi;

	if (!payload)
		return;
	enumerator_t *each = payload->create_spi_enumerator(payload);

	if (each->enumerate(each, &spi))
		child = sa->get_child_sa(sa, payload->get_protocol_id(payload), spi, FALSE);
	each->destroy(each);
	if (child && child->get_state(child) == CHILD_INSTALLED &&
	    time_monotonic(NULL) - child->get_installtime(child) <= NEWBORN_SECONDS)
		report(sa, FAULT_DELETED, "");
}

static bool on_message(listener_t *this, ike_sa_t *sa, message_t *message, bool incoming,
		       bool plain)
{
	bool request = message->get_request(message);

	received = incoming && plain ? message : NULL;
	if (!sa || !plain || sa->get_version(sa) != IKEV2)
		return TRUE;
	if (!incoming && !request)
		report_our_errors(sa, message);
	else if (incoming && request && message->get_notify(message, AUTHENTICATION_FAILED))
		report(sa, FAULT_OUR_AUTHENTICATION, ""); /* RFC 7296 2.21.2 */
	else if (incoming && request)
		check_deletion(sa, message);
	return TRUE;
}

static bool on_state(listener_t *this, ike_sa_t *sa, ike_sa_state_t state)
{
	if (state == IKE_DESTROYING && sa->get_version(sa) == IKEV1)
		report(sa, FAULT_IKEV1, "");
	return TRUE;
}

/* With a pre-shared key and no local_id, charon would take any identity that a caller asks for. */
static bool on_authorize(listener_t *this, ike_sa_t *sa, bool final, bool *success)
{
	auth_cfg_t *ours = authentication_of(sa->get_peer_cfg(sa), TRUE);
	identification_t *identity = sa->get_my_id(sa);
	host_t *host = sa->get_my_host(sa);

	if (!final || ours->get(ours, AUTH_RULE_IDENTITY) ||
	    ours->get(ours, AUTH_RULE_SUBJECT_CERT) ||
	    chunk_equals(identity->get_encoding(identity), host->get_address(host)))
		return TRUE;
	report(sa, FAULT_OUR_IDENTITY, "%s", IDENTITY_TEXT(identity));
	*success = FALSE;
	return TRUE;
}

listener_t refusal_listener = {
	.authorize = on_authorize,
	.alert = on_alert,
	.message = on_message,
	.ike_state_change = on_state,
};
