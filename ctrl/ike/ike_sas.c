/* A connection's IKE SAs, of which each peer should have just one. */
#include "ctrl/ike/ike.h"

#define CROSSED_CALLS_TIME (30 * SECOND)
#define DUPLICATE_GRACE SECOND

static void free_session(struct session *session)
{
	LIST_REMOVE(session, link);
	free(session);
}

static bool is_same_peer(const struct session *a, const struct session *b)
{
	return a != b && !strcmp(a->remote_id, b->remote_id);
}

/* Before the peer is told, so that nothing is sent to an SA that it has deleted. */
static void stop_sending(struct connection *connection, const struct session *session)
{
	struct ike_tunnel *tunnel;

	LIST_FOREACH(tunnel, &connection->tunnels, link)
		for (struct gateway_sa *sa = LIST_FIRST(&tunnel->base->sas), *next; sa; sa = next) {
			struct child_sa *owner = sa->ike;

			next = LIST_NEXT(sa, link);
			if (owner && owner->session == session->id && sa->sa->direction == OUTBOUND)
				sas_remove(owner);
		}
}

/* Both ends called at once. The one with the lower identity withdraws its own call. */
static void drop_duplicate(TIMER_PARAMETERS, void *argument)
{
	struct connection *connection = argument;
	struct session *ours, *theirs;

	LIST_FOREACH(ours, &connection->sessions, link) {
		if (!ours->initiator || ours->rekeyed ||
		    strcmp(ours->local_id, ours->remote_id) >= 0)
			continue;
		LIST_FOREACH(theirs, &connection->sessions, link) {
			if (!is_same_peer(ours, theirs) || theirs->initiator ||
			    ours->established > theirs->established + CROSSED_CALLS_TIME)
				continue;
			stop_sending(connection, ours);
			if (connection->ike->charon.ready)
				request_end_session(connection->ike, ours->id, false);
			return;
		}
	}
}

static void note_duplicate(struct connection *connection)
{
	if (!connection->duplicate_timer)
		connection->duplicate_timer = must(
			evtimer_new(connection->ike->gateway->events, drop_duplicate, connection));
	timer_set(connection->duplicate_timer, DUPLICATE_GRACE);
}

void session_up(struct connection *connection, const struct wire_call *call)
{
	struct session *session = must(malloc(sizeof(*session))), *other;

	*session = (struct session){call->session, call->initiator, call->number, clock_now(),
				    address_from_wire(&call->destination)};
	memcpy(session->local_id, call->peer.local_id, WIRE_TEXT_MAX);
	memcpy(session->remote_id, call->peer.remote_id, WIRE_TEXT_MAX);
	memcpy(session->proposal, call->text, WIRE_TEXT_MAX);
	free(connection->last_remote_id);
	connection->last_remote_id = must(strdup(session->remote_id));
	LIST_FOREACH(other, &connection->sessions, link) {
		if (session->rekeyed || !is_same_peer(session, other))
			continue;
		/* RFC 7296 2.4: the peer has forgotten the others. */
		if (call->peer.initial_contact && connection->ike->charon.ready)
			request_end_session(connection->ike, other->id, true);
		else
			note_duplicate(connection);
	}
	LIST_INSERT_HEAD(&connection->sessions, session, link);
}

void session_down(struct connection *connection, const struct wire_call *call)
{
	struct session *session;
	struct ike_tunnel *tunnel;

	LIST_FOREACH(session, &connection->sessions, link)
		if (session->id == call->session)
			break;
	bool was_up = session;

	if (was_up)
		free_session(session);
	/* An attempt rides on an IKE SA of its own, or on one that was there. */
	if (was_up ? LIST_EMPTY(&connection->sessions) : call->initiator)
		LIST_FOREACH(tunnel, &connection->tunnels, link)
			FOR_EACH_CHILD(child, tunnel)
				child_attempt_failed(child);
}

/* The peer would delete every IKE SA between the two identities, of whichever connection. */
bool session_is_first(const struct connection *connection, const struct wire_call *call)
{
	const char *known = connection->last_remote_id ?: connection->config->ike->remote_id;
	struct ip_address remote = address_from_wire(&call->destination);
	const struct connection *each;
	const struct session *session;

	LIST_FOREACH(each, &connection->ike->connections, link)
		LIST_FOREACH(session, &each->sessions, link)
			if (each == connection ||
			    (known ? !strcmp(known, session->remote_id)
				   : ip_address_equal(&remote, &session->remote)))
				return false;
	return true;
}

void sessions_forget(struct connection *connection)
{
	for (struct session *each = LIST_FIRST(&connection->sessions), *next; each; each = next) {
		next = LIST_NEXT(each, link);
		free_session(each);
	}
	if (connection->duplicate_timer)
		event_free(connection->duplicate_timer);
	free(connection->last_remote_id);
	connection->duplicate_timer = NULL;
	connection->last_remote_id = NULL;
}
