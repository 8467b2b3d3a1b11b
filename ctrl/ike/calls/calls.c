#include "ctrl/ike/calls/calls.h"

#include "ctrl/ike/calls/names.h"
#include "ctrl/ike/requests.h"
#include "ctrl/ike/waiters.h"

#define LOOKUP_PERIOD SECOND

static struct ike_child *waiting_child(const struct connection *connection)
{
	struct ike_tunnel *tunnel;

	LIST_FOREACH(tunnel, &connection->tunnels, link)
		FOR_EACH_CHILD(child, tunnel)
			if (child_is_initiating(child))
				return child;
	return NULL;
}

void calls_hang_up(struct connection *connection, enum wire_notice_kind how)
{
	if (connection->call)
		request_of(connection->call, how);
	free(connection->call);
	connection->call = NULL;
}

static void name_resolved(struct connection *connection, const struct ip_address *address)
{
	struct ike_tunnel *tunnel;

	if (address && !ip_address_equal(address, &connection->resolved)) {
		connection->resolved = *address;
		calls_hang_up(connection, WIRE_WITHDRAW);
		calls_proceed(connection);
	}
	if (!waiting_child(connection) || trusted_ike_sa(connection))
		return;
	name_look_up(connection, LOOKUP_PERIOD, name_resolved); /* the name may be moving */
	LIST_FOREACH(tunnel, &connection->tunnels, link) {
		if (connection->resolved.version || gateway_tunnel_is_up(tunnel->base))
			continue;
		tunnel_set_reason(tunnel, "the peer %s has no address that can be found",
				  tunnel->base->config->remote_name);
		waiters_refuse(tunnel, tunnel->reason);
	}
}

/* A name's last address is called while it is looked up again, so a dead resolver stops nothing. */
static struct ike_sa *begin_call(struct connection *connection)
{
	const struct config_tunnel *config = connection_config(connection);
	struct ip_address remote = config->remote_name ? connection->resolved : config->remote;

	if (config->remote_name)
		name_look_up(connection, 0, name_resolved);
	if (!remote.version)
		return NULL;
	connection->call = must(malloc(sizeof(*connection->call)));
	*connection->call = (struct ike_sa){connection, .remote = remote, .port = IKE_PORT};
	return connection->call;
}

void calls_ask(struct ike_child *child)
{
	struct connection *connection = child->tunnel->connection;
	struct ike_sa *ike_sa = trusted_ike_sa(connection);

	/* A call that went on could bring a second SA, so it must end or succeed first. */
	if (connection->call && ike_sa)
		request_of(connection->call, WIRE_WITHDRAW);
	if (connection->call)
		return;
	if (!ike_sa)
		ike_sa = begin_call(connection);
	if (!ike_sa || ike_sa->child)
		return;
	ike_sa->child = child;
	request_initiate(child, ike_sa);
}

static void take_turn(TIMER_PARAMETERS, void *argument)
{
	struct connection *connection = argument;
	struct ike_child *child = waiting_child(connection);

	if (child)
		calls_ask(child);
	else if (connection->call)
		request_of(connection->call, WIRE_WITHDRAW);
}

void calls_proceed(struct connection *connection)
{
	if (!connection->turn)
		connection->turn =
			must(evtimer_new(connection->ike->gateway->events, take_turn, connection));
	event_active(connection->turn, EV_TIMEOUT, 0);
}

void calls_forget(struct connection *connection)
{
	calls_hang_up(connection, WIRE_ABANDON);
	name_cancel(connection);
	if (connection->turn)
		event_free(connection->turn);
	connection->turn = NULL;
}

void calls_release(struct ike_child *child)
{
	struct connection *connection = child->tunnel->connection;
	struct ike_sa *ike_sa;

	if (connection->call && connection->call->child == child)
		connection->call->child = NULL;
	LIST_FOREACH(ike_sa, &connection->ike_sas, link)
		if (ike_sa->child == child)
			ike_sa->child = NULL;
	calls_proceed(connection);
}
