#include "ctrl/ike/rpc.h"

#include "ctrl/ike/calls/callers.h"
#include "ctrl/ike/calls/liveness.h"
#include "ctrl/ike/certificates.h"
#include "ctrl/ike/child_sas.h"
#include "ctrl/ike/faults/faults.h"
#include "ctrl/ike/ike_sas.h"
#include "ctrl/ike/secrets.h"

/* A peer chooses some of this text, which goes into logs and JSON. */
static void make_printable(char *text, size_t size)
{
	text[size - 1] = '\0';
	for (uint8_t *c = (uint8_t *)text; *c; c++) {
		/* In UTF-8, the C1 controls and the marks that turn the direction of text. */
		if (*c == 0xc2 && c[1] && c[1] < 0xa0)
			memset(c, '?', 2);
		else if (*c == 0xe2 && (c[1] == 0x80 || c[1] == 0x81) && c[2] >= 0xa6)
			memset(c, '?', 3);
		else if (*c < ' ' || *c == 0x7f)
			*c = '?';
	}
}

static void describe_use(const struct sa *sa, struct wire_reply *reply)
{
	uint64_t used = shared_load(sa->last_used), now = clock_now();

	reply->use.bytes = shared_load(sa->bytes);
	reply->use.packets = shared_load(sa->packets);
	reply->use.idle_seconds = now > used ? (now - used) / SECOND : 0;
}

static bool answer_about_sa(struct ike *ike, const struct wire_call *call, struct wire_reply *reply)
{
	struct ip_address destination = address_from_wire(&call->destination);
	struct child_sa *sa = child_sa_find(ike, call->spi, &destination);

	if (sa && call->kind == WIRE_MOVE_SA)
		child_sa_move(sa, call);
	else if (sa && call->kind == WIRE_QUERY_SA)
		describe_use(sa->base->sa, reply);
	else if (sa)
		child_sa_remove(sa);
	return sa;
}

static bool answer_about_ike_sa(struct connection *connection, struct wire_call *call,
				struct wire_reply *reply)
{
	switch (call->kind) {
	case WIRE_GET_TRUST:
		return certificates_describe_trust(connection, call->number, &reply->trust);
	case WIRE_IS_FIRST:
		if (connection->call && connection->call->id == call->session)
			connection->call->answered = true;
		return ike_sa_is_first(connection, call);
	case WIRE_INITIATING:
		return ike_sa_initiating(connection, call);
	case WIRE_UNANSWERED:
		return liveness_report(connection, call);
	case WIRE_SESSION_UP:
		make_printable(call->peer.local_id, WIRE_TEXT_MAX);
		make_printable(call->peer.remote_id, WIRE_TEXT_MAX);
		/* It has rekeyed one that we had just given up, perhaps for its key. */
		if (call->number && !ike_sa_find(connection, call->number))
			secrets_review(connection);
		ike_sa_up(connection, call);
		return true;
	case WIRE_SESSION_DOWN:
		ike_sa_down(connection, call);
		return true;
	default:
		return false;
	}
}

static bool answer(struct ike *ike, struct wire_call *call, struct wire_reply *reply)
{
	struct connection *connection = connection_find(ike, call->connection);
	struct ip_address peer = address_from_wire(&call->destination);

	switch (call->kind) {
	case WIRE_HELLO:
		memcpy(ike->charon.built_for, call->text, WIRE_TEXT_MAX);
		return call->number == WIRE_VERSION;
	case WIRE_NEW_SPI:
		reply->number = child_sa_new_spi(ike, call);
		return true;
	case WIRE_ADD_SA:
		return child_sa_add(ike, call);
	case WIRE_MOVE_SA:
	case WIRE_QUERY_SA:
	case WIRE_DELETE_SA:
		return answer_about_sa(ike, call, reply);
	case WIRE_GET_PSK:
	case WIRE_GET_PPK:
		return secrets_answer(ike, connection, call, callers_had_second_psk(ike, &peer),
				      reply);
	case WIRE_FAULT:
		make_printable(call->detail, WIRE_DETAIL_MAX);
		if (call->number < FAULTS && (connection || !*call->connection))
			report_fault(ike, connection, call);
		return true;
	default:
		return connection && answer_about_ike_sa(connection, call, reply);
	}
}

void answer_call(struct ike *ike, struct wire_call *call, struct wire_reply *reply)
{
	make_printable(call->text, WIRE_TEXT_MAX);
	make_printable(call->connection, WIRE_TEXT_MAX);
	reply->done = answer(ike, call, reply);
}
