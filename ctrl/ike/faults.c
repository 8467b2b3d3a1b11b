#include "ctrl/ike/faults.h"

#include "ctrl/ike/calls/pairs.h"
#include "ctrl/ike/ike_sas.h"
#include "ctrl/ike/initiate.h"
#include "ctrl/ike/secrets.h"
#include "ctrl/ike/waiters.h"

/* Each is the peer's address, then before, the plugin's text and after. */
static const struct {
	const char *before, *after;
} wordings[FAULTS] = {
	[FAULT_SLOW_PEER] = {NO_ANSWER},
	[FAULT_SILENT_PEER] = {NO_ANSWER},
	[FAULT_OUR_AUTHENTICATION] = {"refused our authentication; check the key or certificate, "
				      "and the identities"},
	[FAULT_PEER_AUTHENTICATION] = {"failed authentication as \"",
				       "\"; check the key or certificate, and remote_id"},
	[FAULT_PEER_IDENTITY] = {"failed authentication: no tunnel expects the identity \"",
				 "\"; check local_id and remote_id"},
	[FAULT_CERTIFICATE] = {"failed authentication: "},
	[FAULT_CUT_OFF] = {"is cut off: "},
	[FAULT_OUR_IKE_PROPOSALS] = {"accepts none of our IKE proposals, or has no tunnel for this "
				     "address"},
	[FAULT_PEER_IKE_PROPOSALS] = {"offers no IKE proposal that matches: "},
	[FAULT_OUR_PROPOSALS] = {"accepts none of our ESP or AH proposals"},
	[FAULT_PEER_PROPOSALS] = {"offers no ESP or AH proposal that matches: "},
	[FAULT_OUR_SELECTORS] = {"refused our traffic selectors; check local_ts and remote_ts"},
	[FAULT_PEER_SELECTORS] = {"offers traffic selectors that do not match: "},
	[FAULT_OTHER] = {"answered with the error "},
};

/* Of the peer's request for a child SA, or of our rekey, charon does not say whose it was. */
static bool is_about_child(enum wire_fault fault)
{
	return fault == FAULT_OUR_PROPOSALS || fault == FAULT_OUR_SELECTORS ||
	       fault == FAULT_OTHER || fault == FAULT_PEER_PROPOSALS ||
	       fault == FAULT_PEER_SELECTORS;
}

static void blame_child(struct ike_child *child, enum wire_fault fault, const char *reason)
{
	if (fault == FAULT_OUR_SELECTORS && pairs_refused(child))
		return;
	tunnel_set_reason(child->tunnel, "%s", reason);
	child_attempt_failed(child, false);
}

/* The tunnels that are down are the likeliest. A failed IKE SA says nothing of the others. */
static void blame_tunnels(struct connection *connection, enum wire_fault fault, const char *reason)
{
	bool all_up = is_about_child(fault);
	struct ike_tunnel *tunnel;

	LIST_FOREACH(tunnel, &connection->tunnels, link)
		all_up &= tunnel->admin_down || gateway_tunnel_is_up(tunnel->base);
	LIST_FOREACH(tunnel, &connection->tunnels, link) {
		bool rekeying = false;

		FOR_EACH_CHILD(child, tunnel)
			rekeying |= child->rekey_asked && is_about_child(fault);
		if (tunnel->admin_down ||
		    (gateway_tunnel_is_up(tunnel->base) && !all_up && !rekeying))
			continue;
		tunnel_set_reason(tunnel, "%s", reason);
		if (rekeying)
			waiters_refuse(tunnel, reason);
	}
}

static void blame_connection(struct connection *connection, const struct wire_call *call,
			     const char *reason)
{
	struct ike_sa *ike_sa = ike_sa_find(connection, call->session);
	enum wire_fault fault = call->number;

	if (fault == FAULT_OUR_AUTHENTICATION && secrets_try_second(connection, call))
		return;
	if (connection->call && connection->call->id == call->session) {
		ike_sa = connection->call;
		/* A peer that is starting up has no proposals at all. */
		ike_sa->refused = fault > FAULT_SILENT_PEER && fault != FAULT_OUR_IKE_PROPOSALS;
	}
	if (ike_sa && ike_sa->child && is_about_child(fault) && fault != FAULT_PEER_PROPOSALS &&
	    fault != FAULT_PEER_SELECTORS)
		blame_child(ike_sa->child, fault, reason);
	else
		blame_tunnels(connection, fault, reason);
}

/* The connection that names the caller's address, or else the only one that could take it. */
static struct connection *guess_connection(struct ike *ike, const struct wire_call *call)
{
	struct ip_address local = address_from_wire(&call->source);
	struct ip_address remote = address_from_wire(&call->destination);
	struct connection *connection, *open = NULL;
	unsigned open_count = 0;

	LIST_FOREACH(connection, &ike->connections, link) {
		const struct config_tunnel *config = connection_config(connection);

		if (!ip_address_is_any(&config->local) && !ip_address_equal(&config->local, &local))
			continue;
		if (ip_address_equal(&config->remote, &remote))
			return connection;
		if (!config->remote.version) {
			open = connection;
			open_count++;
		}
	}
	return open_count == 1 ? open : NULL;
}

void report_fault(struct ike *ike, struct connection *connection, const struct wire_call *call)
{
	struct ip_address remote = address_from_wire(&call->destination);
	char reason[CONFIG_ERROR_MAX], address[IP_ADDRESS_TEXT_MAX];

	snprintf(reason, sizeof(reason), "the peer %s %s%s%s",
		 connection_peer(connection, &remote, address), wordings[call->number].before,
		 call->text, wordings[call->number].after ?: "");
	if (!connection)
		connection = guess_connection(ike, call);
	if (connection) {
		blame_connection(connection, call, reason);
	} else if (clock_now() - ike->last_stray_log >= SECOND) {
		ike->last_stray_log = clock_now();
		log_warning("IKE: %s", reason);
	}
}
