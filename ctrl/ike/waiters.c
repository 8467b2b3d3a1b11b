#include "ctrl/ike/waiters.h"

#include "ctrl/report/describe.h"
#include "ctrl/report/stats.h"
#include "ctrl/report/values.h"
#include "ctrl/util/list.h"

#define WAIT_SECONDS 45
#define PATH_WAIT_SECONDS 3 /* for a link or an address that is just coming up */

struct waiter {
	struct ike_tunnel *tunnel;
	struct control_client *client;
	bool for_rekey;
	unsigned seconds;
	struct event *timer;
	LIST_ENTRY(waiter) link;
};

void answer_tunnel_state(const struct ike_tunnel *tunnel, struct control_client *client)
{
	control_answer(client, json_pack("{si so sb}", "version", RESULT_VERSION, "name",
					 text_json(tunnel->base->config->name), "up",
					 tunnel_can_send(tunnel->ike->gateway, tunnel->base)));
}

void answer_tunnel_fault(const struct ike_tunnel *tunnel, struct control_client *client,
			 const char *reason)
{
	control_refuse(client, false, "tunnel \"%s\": %s", tunnel->base->config->name, reason);
}

/* The reason is NULL for success. */
static void finish(struct waiter *waiter, const char *reason)
{
	LIST_REMOVE(waiter, link);
	if (reason)
		answer_tunnel_fault(waiter->tunnel, waiter->client, reason);
	else
		answer_tunnel_state(waiter->tunnel, waiter->client);
	event_free(waiter->timer);
	free(waiter);
}

static bool is_satisfied(const struct waiter *waiter)
{
	FOR_EACH_CHILD(child, waiter->tunnel)
		if (waiter->for_rekey ? child->rekey_asked : !child->sending || child->unconfirmed)
			return false;
	return gateway_tunnel_is_up(waiter->tunnel->base) && !tunnel_path_reason(waiter->tunnel);
}

void waiters_review(struct ike_tunnel *tunnel)
{
	LIST_FOREACH_SAFE(each, &tunnel->waiters)
		if (is_satisfied(each))
			finish(each, NULL);
}

void waiters_refuse(struct ike_tunnel *tunnel, const char *reason)
{
	LIST_FOREACH_SAFE(each, &tunnel->waiters)
		finish(each, reason);
}

static void look_again(TIMER_PARAMETERS, void *argument)
{
	struct waiter *waiter = argument;
	const char *path_reason = tunnel_path_reason(waiter->tunnel);

	if (is_satisfied(waiter))
		finish(waiter, NULL);
	else if (++waiter->seconds >= (path_reason ? PATH_WAIT_SECONDS : WAIT_SECONDS))
		finish(waiter, path_reason ?: waiter->tunnel->reason ?: "the peer has not agreed in time");
}

void waiters_add(struct ike_tunnel *tunnel, struct control_client *client, bool for_rekey)
{
	struct waiter *waiter = must(malloc(sizeof(*waiter)));

	*waiter = (struct waiter){tunnel, client, for_rekey};
	waiter->timer = timer_every(tunnel->ike->gateway->events, SECOND, look_again, waiter);
	LIST_INSERT_HEAD(&tunnel->waiters, waiter, link);
	waiters_review(tunnel);
}
