#include "ctrl/ike/initiate.h"

#include "ctrl/ike/calls/calls.h"
#include "ctrl/ike/waiters.h"
#include "ctrl/report/describe.h"

/* A hub initiates to its spokes a few at a time, and a silent one soon gives up its place. */
#define FRESH_ATTEMPTS_MAX 16
#define FRESH_TIME (500 * MILLISECOND)
#define BUSY_TIME_MAX (5 * SECOND)
#define ATTEMPT_TIME_MAX (40 * SECOND)	    /* in case charon reports no outcome */
#define RETRY_DOUBLINGS_MAX 4		    /* from one second, between the starts of attempts */
#define ABSENT_DOUBLINGS_MAX 1		    /* the same, for a peer that may be starting up */
#define RECONNECT_DELAY (300 * MILLISECOND) /* a peer that deleted it may initiate */
#define PATH_PERIOD (200 * MILLISECOND)	    /* between looks for a missing address or route */
#define PATH_PERIOD_A_TUNNEL (50 * MICROSECOND)

bool can_initiate(const struct config_tunnel *config)
{
	return config->remote.version || config->remote_name;
}

static bool should_initiate(const struct ike_child *child)
{
	const struct ike_tunnel *tunnel = child->tunnel;
	const struct connection *connection = tunnel->connection;
	const struct config_tunnel *config = tunnel->base->config;

	return tunnel->ike->charon.open && !connection->stale && !connection->loading &&
	       !connection->refused && !tunnel->admin_down &&
	       (!child->sending || child->offer != OFFER_ALL) && can_initiate(config) &&
	       (child->wanted || config->ike->start == START_ALWAYS);
}

static void enter(struct ike_child *child, enum attempt next, uint64_t time)
{
	struct ike *ike = child->tunnel->ike;
	bool ends = child_is_initiating(child) && next < ATTEMPT_FRESH;

	if (child->attempt == ATTEMPT_QUEUED)
		TAILQ_REMOVE(&ike->queue, child, queue_link);
	if (child->attempt == ATTEMPT_FRESH) {
		ike->fresh_attempts--;
		event_active(ike->dispatcher, EV_TIMEOUT, 0);
	}
	child->attempt = next;
	ike->fresh_attempts += next == ATTEMPT_FRESH;
	evtimer_del(child->timer);
	if (time)
		timer_set(child->timer, time);
	if (ends)
		calls_release(child);
	if (next != ATTEMPT_QUEUED)
		return;
	if (child->wanted)
		TAILQ_INSERT_HEAD(&ike->queue, child, queue_link);
	else
		TAILQ_INSERT_TAIL(&ike->queue, child, queue_link);
	event_active(ike->dispatcher, EV_TIMEOUT, 0);
}

static void dispatch(TIMER_PARAMETERS, void *argument)
{
	struct ike *ike = argument;

	while (ike->fresh_attempts < FRESH_ATTEMPTS_MAX && !TAILQ_EMPTY(&ike->queue)) {
		struct ike_child *child = TAILQ_FIRST(&ike->queue);

		if (!should_initiate(child)) {
			enter(child, ATTEMPT_NONE, 0);
			continue;
		}
		/* charon would send from another address, or blame the peer. */
		if (tunnel_path_fault(ike->gateway, child->tunnel->base) != PATH_OK) {
			enter(child, ATTEMPT_DELAYED,
			      PATH_PERIOD +
				      ike->gateway->config->tunnel_count * PATH_PERIOD_A_TUNNEL);
			continue;
		}
		child->wanted = false;
		child->last_start = clock_now();
		enter(child, ATTEMPT_FRESH, FRESH_TIME);
		calls_ask(child);
	}
}

void initiate_init(struct ike *ike)
{
	TAILQ_INIT(&ike->queue);
	ike->dispatcher = must(evtimer_new(ike->gateway->events, dispatch, ike));
}

void child_consider(struct ike_child *child)
{
	if (child->attempt != ATTEMPT_NONE || !should_initiate(child))
		return;
	uint64_t now = clock_now();
	uint64_t due = child->failures ? child->last_start + (SECOND << (child->failures - 1)) : 0;

	if (due > now)
		enter(child, ATTEMPT_DELAYED, due - now);
	else
		enter(child, ATTEMPT_QUEUED, 0);
}

void child_want(struct ike_child *child)
{
	if (child->sending || child_is_initiating(child))
		return;
	child->wanted = true;
	child_consider(child);
}

void child_cancel(struct ike_child *child)
{
	child->failures = 0;
	child->offer = OFFER_ALL;
	enter(child, ATTEMPT_NONE, 0);
}

void tunnel_call_now(struct ike_tunnel *tunnel)
{
	FOR_EACH_CHILD(child, tunnel) {
		if (tunnel->admin_down || child->sending || child_is_initiating(child))
			continue;
		child_cancel(child); /* its wait after a failure */
		child_want(child);
	}
}

void child_offer(struct ike_child *child, enum wire_offer offer)
{
	child->offer = offer;
	child->wanted = true;
	enter(child, ATTEMPT_QUEUED, 0);
}

void child_attempt_failed(struct ike_child *child, bool peer_is_absent)
{
	struct ike_tunnel *tunnel = child->tunnel;
	unsigned doublings = peer_is_absent ? ABSENT_DOUBLINGS_MAX : RETRY_DOUBLINGS_MAX;

	if (!child_is_initiating(child))
		return;
	if (child->sending) {
		child_cancel(child);
		return;
	}
	if (!tunnel->reason)
		tunnel_set_reason(tunnel, "the negotiation ended without an SA");
	waiters_refuse(tunnel, tunnel_reason(tunnel));
	child->failures = RTE_MIN(child->failures, doublings) + 1;
	child->offer = OFFER_ALL;
	enter(child, ATTEMPT_NONE, 0);
	child_consider(child);
}

void child_came_up(struct ike_child *child)
{
	child->wanted = false;
	child_cancel(child);
	free(child->tunnel->reason);
	child->tunnel->reason = NULL;
}

void child_went_down(struct ike_child *child)
{
	if (child->attempt == ATTEMPT_NONE && should_initiate(child))
		enter(child, ATTEMPT_DELAYED,
		      RECONNECT_DELAY + arc4random_uniform(RECONNECT_DELAY));
}

/* More calls would only delay this one, since charon does IKE_AUTH after all other work. */
static bool is_busy_with(const struct ike_child *child)
{
	const struct ike_sa *call = child->tunnel->connection->call;

	return call && call->child == child &&
	       (!call->id || (call->answered && clock_now() < child->last_start + BUSY_TIME_MAX));
}

static void time_passed(TIMER_PARAMETERS, void *argument)
{
	struct ike_child *child = argument;

	if (child->attempt == ATTEMPT_DELAYED)
		enter(child, ATTEMPT_QUEUED, 0);
	else if (child->attempt == ATTEMPT_FRESH && is_busy_with(child))
		timer_set(child->timer, FRESH_TIME);
	else if (child->attempt == ATTEMPT_FRESH)
		enter(child, ATTEMPT_SLOW, ATTEMPT_TIME_MAX);
	else
		child_attempt_failed(child, true);
}

void child_init(struct ike_child *child)
{
	child->timer = must(evtimer_new(child->tunnel->ike->gateway->events, time_passed, child));
}
