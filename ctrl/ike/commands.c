/* The control socket's "up", "down" and "rekey". The first and last answer once it is done. */
#include "ctrl/ike/ike.h"
#include "ctrl/report/stats.h"
#include "ctrl/report/values.h"
#include "ctrl/socket/control.h"

#define WAIT_SECONDS 45

struct waiter {
	struct ike_tunnel *tunnel;
	struct control_client *client;
	bool for_rekey;
	struct event *timer;
	LIST_ENTRY(waiter) link;
};

static void confirm(const struct ike_tunnel *tunnel, struct control_client *client)
{
	control_answer(client, json_pack("{si so sb}", "version", RESULT_VERSION, "name",
					 text_json(tunnel->base->config->name), "up",
					 gateway_tunnel_is_up(tunnel->base)));
}

static void refuse(const struct ike_tunnel *tunnel, struct control_client *client,
		   const char *reason)
{
	control_refuse(client, false, "tunnel \"%s\": %s", tunnel->base->config->name, reason);
}

/* The reason is NULL for success. */
static void finish(struct waiter *waiter, const char *reason)
{
	LIST_REMOVE(waiter, link);
	if (reason)
		refuse(waiter->tunnel, waiter->client, reason);
	else
		confirm(waiter->tunnel, waiter->client);
	event_free(waiter->timer);
	free(waiter);
}

static bool is_satisfied(const struct waiter *waiter)
{
	FOR_EACH_CHILD(child, waiter->tunnel)
		if (waiter->for_rekey ? child->rekey_asked : !child->sending)
			return false;
	return true;
}

void waiters_review(struct ike_tunnel *tunnel)
{
	for (struct waiter *each = LIST_FIRST(&tunnel->waiters), *next; each; each = next) {
		next = LIST_NEXT(each, link);
		if (is_satisfied(each))
			finish(each, NULL);
	}
}

void waiters_refuse(struct ike_tunnel *tunnel, const char *reason)
{
	for (struct waiter *each = LIST_FIRST(&tunnel->waiters), *next; each; each = next) {
		next = LIST_NEXT(each, link);
		finish(each, reason);
	}
}

static void give_up(TIMER_PARAMETERS, void *argument)
{
	struct waiter *waiter = argument;

	finish(waiter, waiter->tunnel->reason ?: "the peer has not agreed in time");
}

static void await(struct ike_tunnel *tunnel, struct control_client *client, bool for_rekey)
{
	struct waiter *waiter = must(malloc(sizeof(*waiter)));

	*waiter = (struct waiter){tunnel, client, for_rekey};
	waiter->timer = must(evtimer_new(tunnel->ike->gateway->events, give_up, waiter));
	timer_set(waiter->timer, WAIT_SECONDS * SECOND);
	LIST_INSERT_HEAD(&tunnel->waiters, waiter, link);
	waiters_review(tunnel);
}

/* NULL once the request has been refused. */
static struct ike_tunnel *named_tunnel(const struct ike *ike, const json_t *request,
				       struct control_client *client)
{
	const char *name = json_string_value(json_object_get(request, "name")) ?: "";
	const struct gateway_tunnel *base = gateway_find_tunnel(ike->gateway, name);

	if (!base)
		control_refuse(client, true, "the gateway has no tunnel \"%.64s\"", name);
	else if (!base->ike)
		control_refuse(client, true, "tunnel \"%s\" has manual keys, and no ike: section",
			       name);
	return base ? base->ike : NULL;
}

static void bring_up(void *state, const json_t *request, struct control_client *client)
{
	struct ike *ike = state;
	struct ike_tunnel *tunnel = named_tunnel(ike, request, client);

	if (!tunnel)
		return;
	if (tunnel->held_down) {
		tunnel->held_down = false;
		tunnel->connection->stale = true;
		connections_load(ike);
	}
	if (*ike->charon.fault || tunnel->connection->refused) {
		refuse(tunnel, client, tunnel_reason(tunnel) ?: "strongSwan refused the settings");
	} else if (!can_call(tunnel->base->config)) {
		confirm(tunnel, client);
	} else {
		FOR_EACH_CHILD(child, tunnel) {
			if (!child_is_calling(child))
				child_cancel(child); /* its wait after a failure */
			child_want(child);
		}
		await(tunnel, client, false);
	}
}

static void take_down(void *state, const json_t *request, struct control_client *client)
{
	struct ike_tunnel *tunnel = named_tunnel(state, request, client);

	if (!tunnel)
		return;
	tunnel->held_down = true;
	waiters_refuse(tunnel, tunnel_reason(tunnel));
	free(tunnel->reason);
	tunnel->reason = NULL;
	tunnel_hang_up(tunnel);
	connections_load(state);
	confirm(tunnel, client);
}

static void rekey(void *state, const json_t *request, struct control_client *client)
{
	struct ike_tunnel *tunnel = named_tunnel(state, request, client);
	struct gateway_sa *held;

	if (!tunnel)
		return;
	if (!gateway_tunnel_is_up(tunnel->base)) {
		refuse(tunnel, client, "it is down, so it has no keys to replace");
		return;
	}
	FOR_EACH_CHILD(child, tunnel)
		child->rekey_asked = child->sending;
	LIST_FOREACH(held, &tunnel->base->sas, link)
		if (held->ike && held->sa->direction == OUTBOUND)
			sas_notify(held->ike, WIRE_REKEY, (struct wire_host){});
	await(tunnel, client, true);
}

const struct control_command ike_commands[] = {
	{"up", bring_up},
	{"down", take_down},
	{"rekey", rekey},
	{},
};
