#include "ctrl/ike/ike.h"
#include "ctrl/report/values.h"

static bool start(struct gateway *gateway, void **state,
		  __attribute__((unused)) char error[CONFIG_ERROR_MAX])
{
	struct ike *ike = must(calloc(1, sizeof(*ike)));

	ike->gateway = gateway;
	TAILQ_INIT(&ike->queue);
	ike->dispatcher = must(evtimer_new(gateway->events, attempts_dispatch, ike));
	charon_init(ike);
	connections_apply(ike);
	*state = ike;
	return true;
}

static void tunnel_removed(__attribute__((unused)) void *state, struct gateway_tunnel *tunnel)
{
	if (tunnel->ike)
		tunnel_detach(tunnel->ike);
}

static void reloaded(void *state, __attribute__((unused)) const struct config *old)
{
	connections_apply(state);
}

static void lifetime_reached(__attribute__((unused)) void *state, struct gateway_sa *held,
			     bool hard)
{
	struct child_sa *sa = held->ike;

	if (!sa)
		return;
	if (hard && sa->child->sending == 1 && held->sa->direction == OUTBOUND)
		tunnel_blame(sa->child->tunnel, "the SA expired before it could be replaced");
	sas_notify(sa, hard ? WIRE_EXPIRED : WIRE_REKEY, (struct wire_host){});
}

/* charon decides, since only the side that is not behind the NAT may follow (RFC 7296 2.23). */
static void report_move(struct ike_tunnel *tunnel, const struct dataplane_event *event)
{
	const struct child_sa *sa = sas_find(tunnel->ike, event->spi, &tunnel->base->config->local);

	if (sa)
		sas_notify(sa, WIRE_PEER_MOVED, address_to_wire(&event->address, event->udp_port));
}

static void take_event(void *state, const struct dataplane_event *event)
{
	if (event->kind != EVENT_ACQUIRE && event->kind != EVENT_PEER_MOVED)
		return;
	struct gateway_tunnel *base =
		gateway_tunnel_by_id(((struct ike *)state)->gateway, event->tunnel);

	if (base && base->ike && event->kind == EVENT_ACQUIRE)
		attempt_for_flow(base->ike, &event->flow);
	else if (base && base->ike)
		report_move(base->ike, event);
}

static const char *state_of(struct ike_tunnel *tunnel)
{
	if (gateway_tunnel_is_up(tunnel->base))
		return "up";
	FOR_EACH_CHILD(child, tunnel)
		if (child->attempt >= ATTEMPT_QUEUED)
			return "connecting";
	return tunnel_reason(tunnel) ? "down" : "idle";
}

static json_t *rekey_in(const struct gateway_tunnel *tunnel)
{
	const struct gateway_sa *held = gateway_outbound_sa(tunnel);
	const struct child_sa *sa = held ? held->ike : NULL;
	uint64_t now = clock_now();

	if (!sa)
		return json_null();
	return json_real(sa->rekey_time > now ? (double)(sa->rekey_time - now) / SECOND : 0);
}

static void describe(__attribute__((unused)) void *state, const struct gateway_tunnel *base,
		     json_t *object)
{
	struct ike_tunnel *tunnel = base->ike;

	if (!tunnel)
		return;
	const struct session *session = LIST_FIRST(&tunnel->connection->sessions);

	json_object_update_new(
		object, json_pack("{ss so so so so}", "state", state_of(tunnel), "reason",
				  text_json(tunnel_reason(tunnel)), "rekey_in_s", rekey_in(base),
				  "ike", text_json(session ? session->proposal : NULL), "remote_id",
				  text_json(session ? session->remote_id : NULL)));
}

static void describe_fault(void *state, __attribute__((unused)) const struct dataplane_stats *stats,
			   json_t *object)
{
	const struct ike *ike = state;

	if (*ike->charon.fault && !LIST_EMPTY(&ike->connections))
		json_array_append_new(json_object_get(object, "warnings"),
				      text_json(ike->charon.fault));
}

static void leaving(void *state)
{
	charon_leave(state);
}

static void stop(void *state)
{
	struct ike *ike = state;

	ike->charon.ready = ike->charon.open = false;
	connections_destroy(ike);
	charon_destroy(ike);
	event_free(ike->dispatcher);
	free(ike);
}

const struct service ike_service = {
	.live_only = true,
	.start = start,
	.tunnel_removed = tunnel_removed,
	.reloaded = reloaded,
	.lifetime_reached = lifetime_reached,
	.event = take_event,
	.describe_tunnel = describe,
	.describe_stats = describe_fault,
	.commands = ike_commands,
	.shutdown = leaving,
	.stop = stop,
};
