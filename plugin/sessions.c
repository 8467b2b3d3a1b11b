/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Tells esplaned how each IKE SA fares. */
#include "plugin/plugin.h"

#include <encoding/payloads/notify_payload.h>

#define REPORTED_RETRANSMITS 14 /* and from then on one in so many */

/* One thread takes a message from its arrival to its outcome. */
static _Thread_local bool initial_contact, in_response, answering_for_child, blamed;
static _Atomic uint32_t newest_session;

bool is_answering_for_child(void)
{
	return answering_for_child;
}

static struct wire_handle handle_of(ike_sa_t *sa)
{
	ike_sa_id_t *id = sa->get_id(sa);

	return (struct wire_handle){id->get_initiator_spi(id), id->get_responder_spi(id),
				    id->is_initiator(id)};
}

struct wire_call about_session(enum wire_call_kind kind, ike_sa_t *sa)
{
	peer_cfg_t *config = sa->get_peer_cfg(sa);
	struct wire_call call = {
		.kind = kind,
		.session = sa->get_unique_id(sa),
		.handle = handle_of(sa),
		.initiator = sa->has_condition(sa, COND_ORIGINAL_INITIATOR),
		.source = host_to_wire(sa->get_my_host(sa)),
		.destination = host_to_wire(sa->get_other_host(sa)),
	};

	if (config)
		snprintf(call.connection, WIRE_TEXT_MAX, "%s", config->get_name(config));
	return call;
}

void report(ike_sa_t *sa, enum wire_fault fault, const char *format, ...)
{
	struct wire_call call = about_session(WIRE_FAULT, sa);
	va_list arguments;

	if (fault > FAULT_UNFINISHED && blamed)
		return;
	blamed = TRUE;
	call.number = fault;
	va_start(arguments, format);
	if (vsnprintf(call.detail, WIRE_DETAIL_MAX, format, arguments) >= WIRE_DETAIL_MAX)
		memcpy(call.detail + WIRE_DETAIL_MAX - sizeof("..."), "...", sizeof("..."));
	va_end(arguments);
	call_daemon(&call, NULL);
}

static void report_selectors(ike_sa_t *sa, va_list arguments)
{
	linked_list_t *initiators = va_arg(arguments, linked_list_t *);
	linked_list_t *responders = va_arg(arguments, linked_list_t *);

	if (in_response)
		report(sa, FAULT_OUR_SELECTORS, "");
	else
		report(sa, FAULT_PEER_SELECTORS, "%#R <-> %#R", responders, initiators);
}

/*
 * esplaned says when to give up an established IKE SA. Any other is not worth the wait. charon puts
 * retransmissions before all other work, so few of them may wait for esplaned.
 */
static void report_unanswered(ike_sa_t *sa, int retransmits)
{
	struct wire_call call = about_session(WIRE_UNANSWERED, sa);
	bool kept = FALSE;

	call.number = retransmits;
	if (sa->get_state(sa) != IKE_CONNECTING)
		kept = (retransmits && retransmits < WIRE_RETRANSMITS_LATE) ||
		       (retransmits > REPORTED_RETRANSMITS && retransmits % REPORTED_RETRANSMITS) ||
		       call_daemon(&call, NULL);
	else if (retransmits == WIRE_RETRANSMITS_LATE)
		report(sa, FAULT_SLOW_PEER, "");
	else if (retransmits == WIRE_RETRANSMITS_SILENT)
		report(sa, FAULT_SILENT_PEER, "");
	if (retransmits >= WIRE_RETRANSMITS_SILENT && !kept)
		control_session(&(struct wire_notice){WIRE_ABANDON, .handle = call.handle});
}

static bool on_alert(listener_t *this, ike_sa_t *sa, alert_t alert, va_list arguments)
{
	if (!sa)
		return TRUE;
	switch (alert) {
	case ALERT_RETRANSMIT_SEND:
		(void)va_arg(arguments, packet_t *);
		report_unanswered(sa, va_arg(arguments, int));
		break;
	case ALERT_RETRANSMIT_SEND_CLEARED:
		report_unanswered(sa, 0);
		break;
	case ALERT_INSTALL_CHILD_SA_FAILED:
		blamed = TRUE; /* esplaned knows why */
		break;
	case ALERT_PROPOSAL_MISMATCH_IKE:
		report(sa, in_response ? FAULT_OUR_IKE_PROPOSALS : FAULT_PEER_IKE_PROPOSALS,
		       in_response ? "" : "%#P", va_arg(arguments, void *));
		break;
	case ALERT_PROPOSAL_MISMATCH_CHILD:
		report(sa, in_response ? FAULT_OUR_PROPOSALS : FAULT_PEER_PROPOSALS,
		       in_response ? "" : "%#P", va_arg(arguments, void *));
		break;
	case ALERT_TS_MISMATCH:
		report_selectors(sa, arguments);
		break;
	default:
		break;
	}
	return TRUE;
}

static void report_refusal(ike_sa_t *sa, message_t *response, notify_type_t type)
{
	bool opening = response->get_exchange_type(response) == IKE_SA_INIT;

	switch (type) {
	case NO_PROPOSAL_CHOSEN:
		report(sa, opening ? FAULT_OUR_IKE_PROPOSALS : FAULT_OUR_PROPOSALS, "");
		break;
	case TS_UNACCEPTABLE:
	case SINGLE_PAIR_REQUIRED:
		report(sa, FAULT_OUR_SELECTORS, "");
		break;
	case AUTHENTICATION_FAILED: /* refusals.c */
	case INVALID_KE_PAYLOAD:    /* charon recovers from these three */
	case TEMPORARY_FAILURE:
	case CHILD_SA_NOT_FOUND:
		break;
	default:
		if (type < FIRST_STATUS_NOTIFY)
			report(sa, FAULT_OTHER, "%N", notify_type_names, type);
	}
}

static void read_response(ike_sa_t *sa, message_t *response)
{
	enumerator_t *each = response->create_payload_enumerator(response);
	payload_t *payload;

	while (each->enumerate(each, &payload)) {
		notify_payload_t *notify = (notify_payload_t *)payload;

		if (payload->get_type(payload) == PLV2_NOTIFY)
			report_refusal(sa, response, notify->get_notify_type(notify));
	}
	each->destroy(each);
}

/* A reload may have replaced the settings, with the same peer and keys but another lifetime. */
static void follow_settings(ike_sa_t *sa)
{
	peer_cfg_t *held = sa->get_peer_cfg(sa);
	peer_cfg_t *latest =
		charon->backends->get_peer_cfg_by_name(charon->backends, held->get_name(held));

	if (latest && latest != held)
		sa->set_peer_cfg(sa, latest);
	DESTROY_IF(latest);
}

/* A peer that is calling too would take INITIAL_CONTACT for a reason to drop its own call's SAs. */
static bool is_first_contact(ike_sa_t *sa)
{
	ike_sa_manager_t *manager = charon->ike_sa_manager;
	struct wire_call call = about_session(WIRE_IS_FIRST, sa);

	return call_daemon(&call, NULL) &&
	       !manager->get_half_open_count(manager, sa->get_other_host(sa), TRUE);
}

static void on_request_sent(ike_sa_t *sa, message_t *request)
{
	/* charon would send it only to a peer whose identity is configured. */
	if (request->get_exchange_type(request) == IKE_AUTH && is_first_contact(sa))
		request->add_notify(request, FALSE, INITIAL_CONTACT, chunk_empty);
	offer_same_selectors(sa, request);
}

static bool on_message(listener_t *this, ike_sa_t *sa, message_t *message, bool incoming,
		       bool plain)
{
	if (incoming)
		blamed = FALSE;
	if (!sa || !plain)
		return TRUE;
	if (incoming && sa->get_state(sa) == IKE_ESTABLISHED)
		follow_settings(sa);
	answering_for_child = incoming && message->get_request(message) &&
			      message->get_payload(message, PLV2_TS_INITIATOR);
	if (incoming) {
		initial_contact = message->get_notify(message, INITIAL_CONTACT);
		in_response = !message->get_request(message);
		if (in_response)
			read_response(sa, message);
	} else if (message->get_request(message)) {
		on_request_sent(sa, message);
	}
	return TRUE;
}

static void report_up(ike_sa_t *sa, uint32_t rekeyed)
{
	struct wire_call call = about_session(WIRE_SESSION_UP, sa);

	call.number = rekeyed;
	call.peer.newest_session = newest_session;
	call.peer.psk_tag = proven_psk_tag(sa);
	call.peer.initial_contact = !rekeyed && initial_contact;
	snprintf(call.text, WIRE_TEXT_MAX, "%P%s", sa->get_proposal(sa),
		 sa->has_condition(sa, COND_PPK) ? "/PPK" : "");
	print_identity(sa->get_my_id(sa), call.peer.local_id);
	print_identity(sa->get_other_id(sa), call.peer.remote_id);
	call_daemon(&call, NULL);
}

static bool on_updown(listener_t *this, ike_sa_t *sa, bool up)
{
	if (up)
		report_up(sa, 0);
	return TRUE;
}

static bool on_rekey(listener_t *this, ike_sa_t *old, ike_sa_t *new)
{
	report_up(new, old->get_unique_id(old));
	return TRUE;
}

static bool on_state(listener_t *this, ike_sa_t *sa, ike_sa_state_t state)
{
	/* One that is deleted in the middle of a rekey may yet hand its child SAs on. */
	bool ends = state == IKE_DESTROYING ||
		    (state == IKE_DELETING && sa->get_state(sa) == IKE_ESTABLISHED);

	if (state == IKE_CONNECTING) /* the bus calls one listener at a time */
		newest_session = max(newest_session, sa->get_unique_id(sa));
	if (ends && sa->get_peer_cfg(sa)) {
		struct wire_call call = about_session(WIRE_SESSION_DOWN, sa);

		call_daemon(&call, NULL);
	}
	return TRUE;
}

listener_t session_listener = {
	.alert = on_alert,
	.message = on_message,
	.ike_updown = on_updown,
	.ike_rekey = on_rekey,
	.ike_state_change = on_state,
};
