#include "ctrl/ike/faults.h"

#include "ctrl/ike/ike_sas.h"
#include "ctrl/ike/initiate.h"
#include "ctrl/ike/waiters.h"

/* Each is the peer's address, then before, the plugin's text and after. */
static const struct {
	const char *before, *after;
} wordings[FAULTS] = {
	[FAULT_SLOW_PEER] = {"does not answer; check its address, and that UDP 500 and 4500 pass"},
	[FAULT_SILENT_PEER] =
		{"does not answer; check its address, and that UDP 500 and 4500 pass"},
	[FAULT_UNKNOWN_HOST] = {"has no address that can be found"},
	[FAULT_OUR_AUTHENTICATION] = {"refused our authentication; check the key or certificate, "
				      "and the identities"},
	[FAULT_PEER_AUTHENTICATION] = {"failed authentication as \"",
				       "\"; check the key or certificate, and remote_id"},
	[FAULT_PEER_IDENTITY] = {"failed authentication: no tunnel expects the identity \"",
				 "\"; check local_id and remote_id"},
	[FAULT_EXPIRED_CERTIFICATE] = {"failed authentication: the certificate of \"",
				       "\" has expired, or is not yet valid"},
	[FAULT_UNKNOWN_ISSUER] = {"failed authentication: no authority in ca signed \"", "\""},
	[FAULT_OUR_IKE_PROPOSALS] = {"accepts none of our IKE proposals, or has no tunnel for this "
				     "address"},
	[FAULT_PEER_IKE_PROPOSALS] = {"offers no IKE proposal that matches: "},
	[FAULT_OUR_PROPOSALS] = {"accepts none of our ESP or AH proposals"},
	[FAULT_PEER_PROPOSALS] = {"offers no ESP or AH proposal that matches: "},
	[FAULT_OUR_SELECTORS] = {"refused our traffic selectors; check local_ts and remote_ts"},
	[FAULT_PEER_SELECTORS] = {"offers traffic selectors that do not match: "},
	[FAULT_OTHER] = {"answered with the error "},
};

enum concern {
	CONCERNS_UP,
	CONCERNS_DOWN,
	CONCERNS_INITIATING,
};

static enum concern concern_of(struct ike_tunnel *tunnel)
{
	FOR_EACH_CHILD(child, tunnel)
		if (child_is_initiating(child))
			return CONCERNS_INITIATING;
	return gateway_tunnel_is_up(tunnel->base) ? CONCERNS_UP : CONCERNS_DOWN;
}

/* charon does not say which of a connection's tunnels a fault is about, so take the likeliest. */
static void blame_connection(struct connection *connection, enum wire_fault fault,
			     const char *reason)
{
	bool ours = fault == FAULT_OUR_PROPOSALS || fault == FAULT_OUR_SELECTORS ||
		    fault == FAULT_OTHER;
	bool theirs = fault == FAULT_PEER_PROPOSALS || fault == FAULT_PEER_SELECTORS;
	/* A failed IKE SA says nothing of a tunnel that another one keeps up. */
	enum concern least =
		ours || theirs ||
				(fault == FAULT_SILENT_PEER && !LIST_EMPTY(&connection->ike_sas) &&
				 !LIST_NEXT(LIST_FIRST(&connection->ike_sas), link))
			? CONCERNS_UP
			: CONCERNS_DOWN;
	struct ike_tunnel *tunnel;

	LIST_FOREACH(tunnel, &connection->tunnels, link)
		if (ours || theirs)
			least = RTE_MAX(least, concern_of(tunnel));
	LIST_FOREACH(tunnel, &connection->tunnels, link) {
		if (concern_of(tunnel) < least || tunnel->admin_down)
			continue;
		tunnel_set_reason(tunnel, "%s", reason);
		if (ours)
			waiters_refuse(tunnel, reason);
		for (uint32_t i = 0; ours && i < tunnel->child_count; i++)
			child_attempt_failed(&tunnel->children[i]);
	}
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

		if (!ip_address_equal(&config->local, &local))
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
	const char *name = connection ? connection_config(connection)->remote_name : NULL;

	snprintf(reason, sizeof(reason), "the peer %s %s%s%s",
		 name ? name : ip_address_format(&remote, address), wordings[call->number].before,
		 call->text, wordings[call->number].after ?: "");
	if (!connection)
		connection = guess_connection(ike, call);
	if (connection) {
		blame_connection(connection, call->number, reason);
	} else if (clock_now() - ike->last_stray_log >= SECOND) {
		ike->last_stray_log = clock_now();
		log_warning("IKE: %s", reason);
	}
}
