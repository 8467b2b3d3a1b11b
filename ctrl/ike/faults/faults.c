#include "ctrl/ike/faults/faults.h"

#include "ctrl/gateway/service.h"
#include "ctrl/ike/calls/pairs.h"
#include "ctrl/ike/child_sas.h"
#include "ctrl/ike/faults/wording.h"
#include "ctrl/ike/initiate.h"
#include "ctrl/ike/secrets.h"
#include "ctrl/ike/waiters.h"

static bool refuses_our_child(enum wire_fault fault)
{
	return fault == FAULT_OUR_PROPOSALS || fault == FAULT_OUR_SELECTORS || fault == FAULT_OTHER;
}

static void announce_refusal(const struct ike *ike, const struct gateway_tunnel *tunnel,
			     enum wire_fault fault, const char *reason)
{
	if (fault > FAULT_UNFINISHED && fault != FAULT_DELETED)
		gateway_emit(ike->gateway, "refusal", tunnel, json_pack("{ss}", "reason", reason));
}

/* Of a peer that leaves no tunnel down. A stranger can cause all but a cut-off at will. */
static void report_stray(struct ike *ike, const struct ike_tunnel *tunnel,
			 const struct wire_call *call)
{
	char reason[REASON_MAX];

	word_fault(call, tunnel, reason);
	announce_refusal(ike, tunnel ? tunnel->base : NULL, call->number, reason);
	if (call->number != FAULT_CUT_OFF && clock_now() - ike->last_stray_log < SECOND)
		return;
	ike->last_stray_log = clock_now();
	log_warning("IKE: %s", reason);
}

static void blame(struct ike_tunnel *tunnel, const struct wire_call *call)
{
	char reason[REASON_MAX];

	word_fault(call, tunnel, reason);
	tunnel_set_reason(tunnel, "%s", reason);
	announce_refusal(tunnel->ike, tunnel->base, call->number, reason);
}

static void blame_child(struct ike_child *child, const struct wire_call *call)
{
	if (call->number == FAULT_OUR_SELECTORS && pairs_refused(child))
		return;
	blame(child->tunnel, call);
	child_attempt_failed(child, false);
}

/*
 * The tunnels that are down are the likeliest. A failed IKE SA says nothing of the others, but a
 * failed child SA may have been a rekey.
 */
static void blame_tunnels(struct connection *connection, const struct wire_call *call)
{
	bool ours = refuses_our_child(call->number);
	bool all_up = ours || call->number == FAULT_PEER_PROPOSALS ||
		      call->number == FAULT_PEER_SELECTORS || call->number == FAULT_DELETED;
	struct ike_tunnel *tunnel, *spared = NULL;
	bool blamed = false;

	LIST_FOREACH(tunnel, &connection->tunnels, link)
		all_up &= tunnel->admin_down || gateway_tunnel_is_up(tunnel->base);
	LIST_FOREACH(tunnel, &connection->tunnels, link) {
		bool rekeying = false;

		FOR_EACH_CHILD(child, tunnel)
			rekeying |= ours && child->rekey_asked;
		if (tunnel->admin_down)
			continue;
		if (gateway_tunnel_is_up(tunnel->base) && !all_up && !rekeying) {
			spared = tunnel;
			continue;
		}
		blamed = true;
		blame(tunnel, call);
		if (rekeying)
			waiters_refuse(tunnel, tunnel->reason);
	}
	if (spared && !blamed && call->number > FAULT_UNFINISHED && call->number != FAULT_DELETED)
		report_stray(connection->ike, spared, call);
}

static void blame_connection(struct connection *connection, const struct wire_call *call)
{
	struct ike_sa *ike_sa = ike_sa_find(connection, call->session);
	enum wire_fault fault = call->number;
	const struct child_sa *sa;

	if (fault == FAULT_OUR_AUTHENTICATION && secrets_try_second(connection, call))
		return;
	if (connection->call && connection->call->id == call->session) {
		ike_sa = connection->call;
		/* A peer that is starting up has no proposals at all. */
		ike_sa->refused = fault > FAULT_SILENT_PEER && fault != FAULT_OUR_IKE_PROPOSALS;
	}
	if (ike_sa && ike_sa->child && refuses_our_child(fault))
		blame_child(ike_sa->child, call);
	else
		blame_tunnels(connection, call);
	if (ike_sa && fault == FAULT_OUR_AUTHENTICATION) /* these are about to go */
		LIST_FOREACH(sa, &ike_sa->sas, link)
			blame(sa->child->tunnel, call);
}

/*
 * Blames the connections that name the caller's address, or else the only one that could take it,
 * or else the only one that has the address that was called. False if there is none.
 */
static bool guess_connection(struct ike *ike, const struct wire_call *call)
{
	struct ip_address local = address_from_wire(&call->source);
	struct ip_address remote = address_from_wire(&call->destination);
	struct connection *connection, *open = NULL, *other = NULL;
	unsigned named_count = 0, open_count = 0, other_count = 0;

	LIST_FOREACH(connection, &ike->connections, link) {
		const struct config_tunnel *config = connection_config(connection);

		if (!ip_address_is_any(&config->local) && !ip_address_equal(&config->local, &local))
			continue;
		if (ip_address_equal(&config->remote, &remote) ||
		    ip_address_equal(&connection->resolved, &remote)) {
			blame_connection(connection, call);
			named_count++;
		} else if (!config->remote.version) {
			open = connection;
			open_count++;
		} else {
			other = connection;
			other_count++;
		}
	}
	connection = open_count == 1 ? open : !open_count && other_count == 1 ? other : NULL;
	if (connection && !named_count)
		blame_connection(connection, call);
	return connection || named_count;
}

void report_fault(struct ike *ike, struct connection *connection, const struct wire_call *call)
{
	if (connection)
		blame_connection(connection, call);
	else if (!guess_connection(ike, call))
		report_stray(ike, NULL, call);
}
