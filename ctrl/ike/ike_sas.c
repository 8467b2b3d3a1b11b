#include "ctrl/ike/ike_sas.h"

#include "ctrl/ike/child_sas.h"
#include "ctrl/ike/initiate.h"
#include "ctrl/ike/requests.h"
#include "ctrl/util/list.h"

#define COLLISION_TIME (30 * SECOND)
#define DUPLICATE_GRACE SECOND

static void free_ike_sa(struct ike_sa *ike_sa)
{
	LIST_REMOVE(ike_sa, link);
	free(ike_sa);
}

static bool is_same_peer(const struct ike_sa *a, const struct ike_sa *b)
{
	return a != b && !strcmp(a->remote_id, b->remote_id);
}

/* Before the peer is told, so that nothing is sent to an SA that it has deleted. */
static void stop_sending(struct connection *connection, const struct ike_sa *ike_sa)
{
	struct ike_tunnel *tunnel;

	LIST_FOREACH(tunnel, &connection->tunnels, link)
		LIST_FOREACH_SAFE(sa, &tunnel->base->sas)
			if (sa->ike && sa->ike->ike_sa == ike_sa->id &&
			    sa->sa->direction == OUTBOUND)
				child_sa_remove(sa->ike);
}

/* Both ends initiated at once. The one with the lower identity deletes its own IKE SA. */
static void drop_duplicate(TIMER_PARAMETERS, void *argument)
{
	struct connection *connection = argument;
	struct ike_sa *ours, *theirs;

	LIST_FOREACH(ours, &connection->ike_sas, link) {
		if (!ours->initiator || ours->rekeyed ||
		    strcmp(ours->local_id, ours->remote_id) >= 0)
			continue;
		LIST_FOREACH(theirs, &connection->ike_sas, link) {
			if (!is_same_peer(ours, theirs) || theirs->initiator ||
			    ours->established > theirs->established + COLLISION_TIME)
				continue;
			stop_sending(connection, ours);
			if (connection->ike->charon.ready)
				request_terminate_ike_sa(connection->ike, ours->id, false);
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

void ike_sa_up(struct connection *connection, const struct wire_call *call)
{
	struct ike_sa *ike_sa = must(malloc(sizeof(*ike_sa))), *other;

	*ike_sa = (struct ike_sa){call->session, call->initiator, call->number, clock_now(),
				  address_from_wire(&call->destination)};
	memcpy(ike_sa->local_id, call->peer.local_id, WIRE_TEXT_MAX);
	memcpy(ike_sa->remote_id, call->peer.remote_id, WIRE_TEXT_MAX);
	memcpy(ike_sa->proposal, call->text, WIRE_TEXT_MAX);
	free(connection->last_remote_id);
	connection->last_remote_id = must(strdup(ike_sa->remote_id));
	LIST_FOREACH(other, &connection->ike_sas, link) {
		if (ike_sa->rekeyed || !is_same_peer(ike_sa, other))
			continue;
		/* RFC 7296 2.4: the peer has forgotten the others. */
		if (call->peer.initial_contact && connection->ike->charon.ready)
			request_terminate_ike_sa(connection->ike, other->id, true);
		else
			note_duplicate(connection);
	}
	LIST_INSERT_HEAD(&connection->ike_sas, ike_sa, link);
}

void ike_sa_down(struct connection *connection, const struct wire_call *call)
{
	struct ike_sa *ike_sa;
	struct ike_tunnel *tunnel;

	LIST_FOREACH(ike_sa, &connection->ike_sas, link)
		if (ike_sa->id == call->session)
			break;
	bool was_up = ike_sa;

	if (was_up)
		free_ike_sa(ike_sa);
	/* An attempt rides on an IKE SA of its own, or on one that was there. */
	if (was_up ? LIST_EMPTY(&connection->ike_sas) : call->initiator)
		LIST_FOREACH(tunnel, &connection->tunnels, link)
			FOR_EACH_CHILD(child, tunnel)
				child_attempt_failed(child);
}

/* The peer would delete every IKE SA between the two identities, of whichever connection. */
bool ike_sa_is_first(const struct connection *connection, const struct wire_call *call)
{
	const char *known =
		connection->last_remote_id ?: connection_config(connection)->ike->remote_id;
	struct ip_address remote = address_from_wire(&call->destination);
	const struct connection *each;
	const struct ike_sa *ike_sa;

	LIST_FOREACH(each, &connection->ike->connections, link)
		LIST_FOREACH(ike_sa, &each->ike_sas, link)
			if (each == connection ||
			    (known ? !strcmp(known, ike_sa->remote_id)
				   : ip_address_equal(&remote, &ike_sa->remote)))
				return false;
	return true;
}

void ike_sas_forget(struct connection *connection)
{
	LIST_FOREACH_SAFE(each, &connection->ike_sas)
		free_ike_sa(each);
	if (connection->duplicate_timer)
		event_free(connection->duplicate_timer);
	free(connection->last_remote_id);
	connection->duplicate_timer = NULL;
	connection->last_remote_id = NULL;
}
