#include "ctrl/ike/calls/liveness.h"

#include "ctrl/ike/calls/calls.h"
#include "ctrl/ike/child_sas.h"
#include "ctrl/ike/initiate.h"
#include "ctrl/ike/requests.h"

/* The last packet of a conversation has no answer either, so it takes two this far apart. */
#define UNANSWERED_TIME (400 * MILLISECOND)
#define PROBE_INTERVAL_MIN SECOND
#define SILENT_TIME (10 * SECOND)
/* On a path that is merely slow, each doubt would leave a half-open IKE SA at the peer. */
#define FALSE_ALARM_TIME (2 * SECOND)
#define FALSE_ALARM_PAUSE (10 * SECOND)

static void note_received(struct ike_sa *ike_sa, uint64_t time)
{
	if (time <= ike_sa->heard)
		return;
	ike_sa->heard = time;
	ike_sa->unanswered = 0;
	if (ike_sa->standing == SILENT)
		child_sas_set_standing(ike_sa, DOUBTED);
}

/* charon's own timer is not used, since from 6.0.1 it ignores ESP that is not inside UDP. */
static bool is_probe_due(struct ike_sa *ike_sa, uint64_t sent, uint64_t now, uint64_t idle_time)
{
	uint64_t since = RTE_MAX(ike_sa->heard, ike_sa->probed);

	if (sent > since && !ike_sa->unanswered)
		ike_sa->unanswered = sent;
	if (ike_sa->unanswered && sent >= ike_sa->unanswered + UNANSWERED_TIME)
		return now >= ike_sa->probed + PROBE_INTERVAL_MIN;
	return now >= RTE_MAX(since, ike_sa->established) + idle_time;
}

void liveness_poll(struct ike_tunnel *tunnel, uint64_t now)
{
	uint64_t idle_time = tunnel->base->config->ike->dpd_seconds * SECOND;
	const struct gateway_sa *sa;

	LIST_FOREACH(sa, &tunnel->base->sas, link)
		if (sa->ike && sa->ike->ike_sa && sa->sa->direction == INBOUND)
			note_received(sa->ike->ike_sa, shared_load(sa->sa->last_used));
	LIST_FOREACH(sa, &tunnel->base->sas, link) {
		struct ike_sa *ike_sa = sa->ike ? sa->ike->ike_sa : NULL;

		if (!idle_time || !ike_sa || ike_sa->standing != TRUSTED ||
		    sa->sa->direction == INBOUND ||
		    !is_probe_due(ike_sa, shared_load(sa->sa->last_used), now, idle_time))
			continue;
		ike_sa->unanswered = 0;
		ike_sa->probed = now;
		request_of(ike_sa, WIRE_PROBE);
	}
}

static void call_again(struct ike_sa *ike_sa)
{
	const struct child_sa *sa;

	LIST_FOREACH(sa, &ike_sa->sas, link)
		if (sa->child->tunnel->base->config->ike->start != START_NEVER)
			child_want(sa->child);
}

static void fall_silent(struct ike_sa *ike_sa)
{
	char address[IP_ADDRESS_TEXT_MAX];
	const struct child_sa *sa;

	child_sas_set_standing(ike_sa, SILENT);
	LIST_FOREACH(sa, &ike_sa->sas, link)
		if (!gateway_tunnel_is_up(sa->child->tunnel->base))
			tunnel_set_reason(
				sa->child->tunnel, "the peer %s " NO_ANSWER,
				connection_peer(ike_sa->connection, &ike_sa->remote, address));
}

static void doubt(struct ike_sa *ike_sa, uint64_t now)
{
	if (ike_sa->standing == TRUSTED) {
		ike_sa->doubted = now;
		ike_sa->child = NULL;
		child_sas_set_standing(ike_sa, DOUBTED);
		calls_proceed(ike_sa->connection);
	}
	if (ike_sa->standing == DOUBTED &&
	    now >= RTE_MAX(ike_sa->doubted, ike_sa->heard) + SILENT_TIME)
		fall_silent(ike_sa);
	if (ike_sa->standing == DOUBTED)
		call_again(ike_sa);
	else if (LIST_EMPTY(&ike_sa->sas) || ike_sa_is_redundant(ike_sa))
		ike_sa_abandon(ike_sa);
}

void liveness_distrust(struct ike_tunnel *tunnel)
{
	const struct gateway_sa *sa;

	LIST_FOREACH(sa, &tunnel->base->sas, link)
		if (sa->ike && sa->ike->ike_sa && sa->ike->ike_sa->standing == TRUSTED) {
			request_of(sa->ike->ike_sa, WIRE_PROBE);
			if (can_initiate(tunnel->base->config)) /* or nothing would end the doubt */
				doubt(sa->ike->ike_sa, clock_now());
		}
}

static void trust(struct ike_sa *ike_sa, uint64_t now)
{
	if (ike_sa->standing == TRUSTED)
		return;
	if (now < ike_sa->doubted + FALSE_ALARM_TIME)
		ike_sa->next_doubt = now + FALSE_ALARM_PAUSE;
	child_sas_set_standing(ike_sa, TRUSTED);
	calls_proceed(ike_sa->connection);
}

bool liveness_report(struct connection *connection, const struct wire_call *call)
{
	struct ike_sa *ike_sa = ike_sa_find(connection, call->session);
	uint64_t now = clock_now();

	if (ike_sa && !call->number)
		trust(ike_sa, now);
	else if (ike_sa && call->number >= WIRE_RETRANSMITS_LATE && now >= ike_sa->next_doubt)
		doubt(ike_sa, now);
	return ike_sa;
}
