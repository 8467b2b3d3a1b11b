/*
 * The control thread as the host of a private strongSwan. charon speaks IKE. This service decides
 * when to initiate and when to rekey, and owns the SAs.
 */
#include "ctrl/gateway/suspended.h"
#include "ctrl/ike/calls/callers.h"
#include "ctrl/ike/calls/liveness.h"
#include "ctrl/ike/calls/pairs.h"
#include "ctrl/ike/calls/recall.h"
#include "ctrl/ike/certificates.h"
#include "ctrl/ike/child_sas.h"
#include "ctrl/ike/commands.h"
#include "ctrl/ike/connections.h"
#include "ctrl/ike/ike_sas.h"
#include "ctrl/ike/initiate.h"
#include "ctrl/ike/rpc.h"
#include "ctrl/ike/waiters.h"
#include "ctrl/report/values.h"
#include "dataplane/ports/linux/sockets.h"

static void charon_ready(struct ike *ike)
{
	connections_load(ike);
	callers_call(ike, NULL, NULL);
}

static void charon_died(struct ike *ike)
{
	callers_keep(ike);
	connections_reset(ike);
}

static void charon_failed(struct ike *ike)
{
	struct connection *connection;
	struct ike_tunnel *tunnel;

	LIST_FOREACH(connection, &ike->connections, link)
		LIST_FOREACH(tunnel, &connection->tunnels, link)
			waiters_refuse(tunnel, ike->charon.fault);
}

static bool start(struct gateway *gateway, void **state, char error[CONFIG_ERROR_MAX])
{
	static const struct charon_callbacks callbacks = {answer_call, charon_ready, charon_died,
							  charon_failed};
	struct suspended *suspended = suspended_open(gateway, error);

	if (!suspended)
		return false;
	struct ike *ike = *state = must(malloc(sizeof(*ike)));

	*ike = (struct ike){gateway, {gateway->events, &callbacks, ike}, suspended};
	charon_init(&ike->charon, gateway->config->control_socket);
	if (gateway->config->linux_ports)
		ike->charon.process.relay_fd = sockets_port_ike_fd(gateway->ports[PORT_WAN]);
	initiate_init(ike);
	connections_apply(ike);
	callers_open(ike);
	return true;
}

static bool prepare(void *ike, __rte_unused const struct config *next,
		    __rte_unused char error[CONFIG_ERROR_MAX])
{
	connections_pin(ike);
	return true;
}

static void abandon(void *ike)
{
	connections_unpin(ike);
}

static void tunnel_removed(__rte_unused void *state, struct gateway_tunnel *tunnel)
{
	if (tunnel->ike)
		tunnel_detach(tunnel->ike);
}

static void reloaded(void *state, __rte_unused const struct config *old)
{
	connections_apply(state);
	certificates_recheck(state);
}

static bool is_settled(void *state, char fault[CONFIG_ERROR_MAX])
{
	const struct ike *ike = state;
	bool needed = !LIST_EMPTY(&ike->connections);
	const char *cause = needed && *ike->charon.fault ? ike->charon.fault : ike->refusal;

	if (ike->unconfirmed || (needed && !ike->charon.open && !*ike->charon.fault))
		return fail(fault, "strongSwan has yet to confirm its part");
	if (*cause)
		fail(fault, "%s", cause);
	return true;
}

static void lifetime_reached(__rte_unused void *state, struct gateway_sa *base, bool hard)
{
	struct child_sa *sa = base->ike;

	if (!sa)
		return;
	if (hard && sa->child->sending == 1 && base->sa->direction == OUTBOUND)
		tunnel_set_reason(sa->child->tunnel, "the SA expired before it could be replaced");
	child_sa_notify(sa, hard ? WIRE_EXPIRED : WIRE_REKEY, (struct wire_host){});
}

static void poll_tunnel(__rte_unused void *state, struct gateway_tunnel *base, uint64_t now)
{
	if (base->ike)
		liveness_poll(base->ike, now);
}

static void call_now(__rte_unused void *state, struct gateway_tunnel *base)
{
	if (base->ike && base->config->ike->start != START_NEVER)
		tunnel_call_now(base->ike);
}

static void address_appeared(void *state, struct gateway_tunnel *base)
{
	if (base->ike && base->config->ike->start != START_NEVER)
		liveness_distrust(base->ike);
	call_now(state, base);
}

/* A rekey loses nothing if the alarm was false, and either end may start one. */
static void renegotiate(void *state, struct gateway_tunnel *base)
{
	if (base->ike)
		child_sa_rekey_all(base->ike);
	call_now(state, base);
}

/* charon decides, since only the side that is not behind the NAT may follow (RFC 7296 2.23). */
static void report_move(struct ike_tunnel *tunnel, const struct dataplane_event *event)
{
	const struct child_sa *sa =
		child_sa_find(tunnel->ike, event->spi,
			      &(struct ip_address){event->flow.local, event->address.version});

	if (sa)
		child_sa_notify(sa, WIRE_PEER_MOVED,
				address_to_wire(&event->address, event->udp_port));
}

static void take_event(void *state, const struct dataplane_event *event)
{
	if (event->kind == EVENT_UNKNOWN_SPI) {
		recall_peer(state, &event->flow);
		callers_call(state, NULL,
			     &(struct ip_address){event->flow.remote, event->flow.version});
	}
	if (event->kind != EVENT_ACQUIRE && event->kind != EVENT_PEER_MOVED)
		return;
	struct gateway_tunnel *base =
		gateway_tunnel_by_id(((struct ike *)state)->gateway, event->tunnel);

	if (base && base->ike && event->kind == EVENT_ACQUIRE && !can_initiate(base->config))
		callers_call(state, base->ike, NULL);
	else if (base && base->ike && event->kind == EVENT_ACQUIRE)
		tunnel_acquire(base->ike, &event->flow);
	else if (base && base->ike)
		report_move(base->ike, event);
}

static const char *state_of(struct ike_tunnel *tunnel)
{
	if (tunnel_path_reason(tunnel))
		return "down";
	if (gateway_tunnel_is_up(tunnel->base))
		return "up";
	FOR_EACH_CHILD(child, tunnel)
		if (child->attempt >= ATTEMPT_QUEUED)
			return "connecting";
	return tunnel_reason(tunnel) ? "down" : "idle";
}

static json_t *rekey_in(const struct gateway_tunnel *tunnel)
{
	const struct gateway_sa *base = gateway_outbound_sa(tunnel);
	const struct child_sa *sa = base ? base->ike : NULL;
	uint64_t now = clock_now();

	if (!sa)
		return json_null();
	return json_real(sa->rekey_time > now ? (double)(sa->rekey_time - now) / SECOND : 0);
}

static void describe(__rte_unused void *state, const struct gateway_tunnel *base, json_t *object)
{
	struct ike_tunnel *tunnel = base->ike;

	if (!tunnel)
		return;
	const struct ike_sa *ike_sa = LIST_FIRST(&tunnel->connection->ike_sas);

	json_object_update_new(
		object, json_pack("{ss so so so so}", "state", state_of(tunnel), "reason",
				  text_json(tunnel_reason(tunnel)), "rekey_in_s", rekey_in(base),
				  "ike", text_json(ike_sa ? ike_sa->proposal : NULL), "remote_id",
				  text_json(ike_sa ? ike_sa->remote_id : NULL)));
}

static void describe_fault(void *state, __rte_unused const struct dataplane_stats *stats,
			   json_t *object)
{
	const struct ike *ike = state;

	if (*ike->charon.fault && !LIST_EMPTY(&ike->connections))
		json_array_append_new(json_object_get(object, "warnings"),
				      text_json(ike->charon.fault));
}

static void shut_down(void *state)
{
	charon_shutdown(&((struct ike *)state)->charon);
}

static void stop(void *state)
{
	struct ike *ike = state;

	ike->charon.ready = ike->charon.open = false;
	callers_close(ike);
	connections_destroy(ike);
	charon_destroy(&ike->charon);
	suspended_close(ike->suspended);
	event_free(ike->dispatcher);
	free(ike);
}

const struct service ike_service = {
	.live_only = true,
	.start = start,
	.prepare = prepare,
	.abandon = abandon,
	.tunnel_removed = tunnel_removed,
	.reloaded = reloaded,
	.is_settled = is_settled,
	.poll_tunnel = poll_tunnel,
	.poll_period = LIVENESS_POLL_PERIOD,
	.renegotiate = renegotiate,
	.call_now = call_now,
	.address_appeared = address_appeared,
	.lifetime_reached = lifetime_reached,
	.event = take_event,
	.describe_tunnel = describe,
	.describe_stats = describe_fault,
	.commands = ike_commands,
	.shutdown = shut_down,
	.stop = stop,
};
