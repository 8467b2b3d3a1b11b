#include "ctrl/ike/ike_sas.h"

#include "ctrl/ike/calls/calls.h"
#include "ctrl/ike/child_sas.h"
#include "ctrl/ike/initiate.h"
#include "ctrl/ike/requests.h"
#include "ctrl/util/list.h"
#include "ctrl/util/prefixes.h"

#define COLLISION_TIME (30 * SECOND)
#define DUPLICATE_GRACE SECOND

/* Nothing more is sent, since the peer may have deleted the SAs. What is on its way still comes in.
 */
static void free_ike_sa(struct ike_sa *ike_sa)
{
	LIST_REMOVE(ike_sa, link);
	LIST_FOREACH_SAFE(sa, &ike_sa->sas) {
		if (sa->base->sa->direction == OUTBOUND)
			child_sa_remove(sa);
		else
			sa->ike_sa = NULL;
	}
	free(ike_sa);
}

void ike_sa_abandon(struct ike_sa *ike_sa)
{
	request_of(ike_sa, WIRE_ABANDON);
	calls_proceed(ike_sa->connection);
	free_ike_sa(ike_sa);
}

static bool is_same_peer(const struct ike_sa *a, const struct ike_sa *b)
{
	return a != b && !strcmp(a->remote_id, b->remote_id);
}

bool ike_sa_is_redundant(const struct ike_sa *ike_sa)
{
	const struct ike_sa *other;

	LIST_FOREACH(other, &ike_sa->connection->ike_sas, link)
		if (other->standing == TRUSTED && is_same_peer(ike_sa, other))
			return true;
	return false;
}

/* Both ends come to the same answer. */
static bool yields_to(const struct ike_sa *ours, const struct ike_sa *theirs)
{
	return (strcmp(ours->local_id, ours->remote_id)
			?: ORDER(ours->handle.initiator_spi, theirs->handle.initiator_spi)) < 0;
}

/* Both ends initiated at once. The one with the lower identity deletes its own IKE SA. */
static void drop_duplicate(TIMER_PARAMETERS, void *argument)
{
	struct connection *connection = argument;
	struct ike_sa *ours, *theirs;

	LIST_FOREACH(ours, &connection->ike_sas, link) {
		if (!ours->initiator || ours->rekeyed)
			continue;
		LIST_FOREACH(theirs, &connection->ike_sas, link)
			if (is_same_peer(ours, theirs) && !theirs->initiator &&
			    theirs->standing == TRUSTED && yields_to(ours, theirs) &&
			    ours->established <= theirs->established + COLLISION_TIME &&
			    child_sas_are_covered(ours, theirs))
				request_of(ours, WIRE_DELETE);
	}
}

static void note_duplicate(struct connection *connection)
{
	if (!connection->duplicate_timer)
		connection->duplicate_timer = must(
			evtimer_new(connection->ike->gateway->events, drop_duplicate, connection));
	timer_set(connection->duplicate_timer, DUPLICATE_GRACE);
}

bool ike_sa_initiating(struct connection *connection, const struct wire_call *call)
{
	struct ike_child *child = child_find(connection->ike, call->number);
	struct ike_sa *ours = connection->call;
	struct ip_address remote = address_from_wire(&call->destination);
	bool wanted = child && child_is_initiating(child);

	if (!can_initiate(connection_config(connection))) /* calls/callers.c tries only once */
		return child;
	if (call->initiator &&
	    (!ours || ours->id || (call->session && !ip_address_equal(&remote, &ours->remote))))
		return false;
	if (call->initiator && wanted && call->session) {
		ours->id = call->session;
		ours->handle = call->handle;
	} else if (call->initiator) {
		calls_hang_up(connection, WIRE_ABANDON);
	}
	if (wanted && !call->session)
		child_attempt_failed(child, true);
	else if (!wanted)
		calls_proceed(connection);
	return wanted;
}

/* RFC 7296 2.4: the peer has forgotten those that were up before it began this one. */
static void meet_others(struct ike_sa *ike_sa, bool initial_contact)
{
	LIST_FOREACH_SAFE(other, &ike_sa->connection->ike_sas) {
		if (!is_same_peer(ike_sa, other))
			continue;
		if (other->standing != TRUSTED ||
		    (initial_contact && other->newest_session < ike_sa->id)) {
			ike_sa_abandon(other);
		} else {
			ike_sa->has_twin = other->has_twin = true;
			note_duplicate(ike_sa->connection);
		}
	}
}

static struct ike_sa *add_ike_sa(struct connection *connection, const struct wire_call *call)
{
	struct ike_sa *ike_sa = connection->call;

	if (ike_sa && ike_sa->id == call->session)
		connection->call = NULL;
	else
		ike_sa = must(calloc(1, sizeof(*ike_sa)));
	ike_sa->connection = connection;
	ike_sa->initiator = call->initiator;
	ike_sa->established = clock_now();
	ike_sa->psk_tag = call->peer.psk_tag;
	ike_sa->newest_session = call->peer.newest_session;
	LIST_INSERT_HEAD(&connection->ike_sas, ike_sa, link);
	return ike_sa;
}

void ike_sa_up(struct connection *connection, const struct wire_call *call)
{
	struct ike_sa *ike_sa = call->number ? ike_sa_find(connection, call->number) : NULL;

	if (!ike_sa)
		ike_sa = add_ike_sa(connection, call);
	ike_sa->id = call->session;
	ike_sa->handle = call->handle;
	ike_sa->rekeyed = call->number;
	ike_sa->remote = address_from_wire(&call->destination);
	ike_sa->port = call->destination.port;
	memcpy(ike_sa->local_id, call->peer.local_id, WIRE_TEXT_MAX);
	memcpy(ike_sa->remote_id, call->peer.remote_id, WIRE_TEXT_MAX);
	memcpy(ike_sa->proposal, call->text, WIRE_TEXT_MAX);
	free(connection->last_remote_id);
	connection->last_remote_id = must(strdup(ike_sa->remote_id));
	if (ike_sa->rekeyed)
		return;
	meet_others(ike_sa, call->peer.initial_contact);
	calls_proceed(connection);
}

/* Every child that is initiating waits for the call. */
static void call_failed(struct connection *connection)
{
	bool absent = !connection->call->refused;
	struct ike_tunnel *tunnel;

	calls_hang_up(connection, WIRE_ABANDON);
	LIST_FOREACH(tunnel, &connection->tunnels, link)
		FOR_EACH_CHILD(child, tunnel)
			if (!trusted_ike_sa(connection))
				child_attempt_failed(child, absent);
}

void ike_sa_down(struct connection *connection, const struct wire_call *call)
{
	struct ike_sa *ike_sa = ike_sa_find(connection, call->session);

	if (ike_sa) {
		struct ike_child *child = ike_sa->child;

		free_ike_sa(ike_sa);
		if (child)
			child_attempt_failed(child, false);
	} else if (connection->call && connection->call->id == call->session) {
		call_failed(connection);
	}
	calls_proceed(connection);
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
			if (each == connection
				    ? ike_sa->standing == TRUSTED &&
					      (can_initiate(connection_config(each)) ||
					       ip_address_equal(&remote, &ike_sa->remote))
			    : known ? !strcmp(known, ike_sa->remote_id)
				    : ip_address_equal(&remote, &ike_sa->remote))
				return false;
	return true;
}

void ike_sas_forget(struct connection *connection)
{
	LIST_FOREACH_SAFE(each, &connection->ike_sas)
		free_ike_sa(each);
	calls_forget(connection);
	if (connection->duplicate_timer)
		event_free(connection->duplicate_timer);
	free(connection->last_remote_id);
	connection->duplicate_timer = NULL;
	connection->last_remote_id = NULL;
}
