/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * IKE looks at a certificate once, and rekeys for ever. Here the peers that are in are judged
 * again, and those that fail are cut off (RFC 4301 4.4.2.1). The others notice nothing.
 */
#include "plugin/certificates/certificates.h"

#include <collections/array.h>
#include <processing/jobs/callback_job.h>
#include <pthread.h>
#include <stdatomic.h>

#define NEVER INT64_MAX

/* Each has a thread, so that a silent server delays no verdict that can do without it. */
static struct watch {
	time_t due;
	bool reloaded;
} offline = {NEVER}, online = {NEVER};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t planned = PTHREAD_COND_INITIALIZER;
static atomic_bool stopping;
static time_t started;

struct peer {
	uint32_t session;
	peer_cfg_t *config;
	identification_t *identity;
	auth_cfg_t *shown;
};

static time_t wall_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now); /* time() may lag behind the clock of a timed wait */
	return now.tv_sec;
}

static void plan(struct watch *watch, time_t due, bool reloaded)
{
	pthread_mutex_lock(&lock);
	watch->reloaded |= reloaded;
	if (due < watch->due) {
		watch->due = due;
		pthread_cond_broadcast(&planned);
	}
	pthread_mutex_unlock(&lock);
}

/* All peers keep one beat, so that they share each list that is fetched. */
static time_t next_beat(time_t after, uint32_t period)
{
	return after + period - (after - started) % period;
}

void plan_rechecks(const struct verdict *verdict)
{
	plan(&offline, verdict->expiry + 1, FALSE);
	plan(&online, next_beat(wall_clock(), verdict->trust.reauth_seconds), FALSE);
}

void recheck_certificates(void)
{
	trust_forget();
	plan(&offline, 0, TRUE);
	plan(&online, 0, TRUE);
}

/* Copies, so that no IKE SA is held while a server is asked. */
static array_t *list_peers(void)
{
	enumerator_t *each = charon->controller->create_ike_sa_enumerator(charon->controller, TRUE);
	array_t *peers = array_create(sizeof(struct peer), 0);
	ike_sa_t *sa;

	while (each->enumerate(each, &sa)) {
		enumerator_t *rounds = sa->create_auth_cfg_enumerator(sa, FALSE);
		identification_t *identity = sa->get_other_id(sa);
		peer_cfg_t *config = sa->get_peer_cfg(sa);
		auth_cfg_t *shown;

		if (config && certificate_rules(config) && rounds->enumerate(rounds, &shown) &&
		    shown->get(shown, AUTH_RULE_SUBJECT_CERT))
			array_insert(peers, ARRAY_TAIL,
				     &(struct peer){sa->get_unique_id(sa), config->get_ref(config),
						    identity->clone(identity),
						    shown->clone(shown)});
		rounds->destroy(rounds);
	}
	each->destroy(each);
	return peers;
}

/* The fault comes last, since a tunnel that is up takes no reason. */
static void cut_off(uint32_t session, const char *cause)
{
	ike_sa_t *sa = charon->ike_sa_manager->checkout_by_id(charon->ike_sa_manager, session);

	if (!sa)
		return;
	struct wire_call call = about_session(WIRE_FAULT, sa);

	call.number = FAULT_CUT_OFF;
	snprintf(call.detail, WIRE_DETAIL_MAX, "%s", cause);
	sa->delete (sa, TRUE);
	charon->ike_sa_manager->checkin_and_destroy(charon->ike_sa_manager, sa);
	call_daemon(&call, NULL);
}

/* It is asked about online if a beat has fallen after since. */
static void recheck(struct watch *watch, struct peer *peer, time_t since)
{
	certificate_t *certificate = peer->shown->get(peer->shown, AUTH_RULE_SUBJECT_CERT);
	struct verdict verdict;

	if (judge_chain(&verdict, peer->config, certificate, peer->shown) && watch == &online &&
	    (!since || next_beat(since, verdict.trust.reauth_seconds) <= wall_clock()))
		judge_online(&verdict, peer->identity, certificate);
	if (!*verdict.cause) {
		plan_rechecks(&verdict);
	} else if (verdict.trust.lists) { /* else esplaned is ending it already */
		cut_off(peer->session, verdict.cause);
		plan(watch, wall_clock() + 1, TRUE); /* a rekey may have replaced that IKE SA */
	}
	verdict_free(&verdict);
}

static void sweep(struct watch *watch, time_t since)
{
	if (watch == &online) {
		lib->credmgr->flush_cache(lib->credmgr, CERT_X509_CRL);
		lib->credmgr->flush_cache(lib->credmgr, CERT_X509_OCSP_RESPONSE);
	}
	array_t *peers = list_peers();
	struct peer peer;

	while (array_remove(peers, ARRAY_TAIL, &peer)) {
		if (!stopping)
			recheck(watch, &peer, since);
		peer.config->destroy(peer.config);
		peer.identity->destroy(peer.identity);
		peer.shown->destroy(peer.shown);
	}
	array_destroy(peers);
}

static job_requeue_t keep_watch(void *argument)
{
	struct watch *watch = argument;
	time_t last = started;

	pthread_mutex_lock(&lock);
	while (!stopping) {
		time_t now = wall_clock(), since = watch->reloaded ? 0 : last;

		if (now < watch->due) {
			pthread_cond_timedwait(&planned, &lock, &(struct timespec){watch->due});
			continue;
		}
		*watch = (struct watch){NEVER};
		pthread_mutex_unlock(&lock);
		sweep(watch, since);
		last = now;
		pthread_mutex_lock(&lock);
	}
	pthread_mutex_unlock(&lock);
	return JOB_REQUEUE_NONE;
}

static bool stop(void *watch)
{
	pthread_mutex_lock(&lock);
	stopping = TRUE;
	pthread_cond_broadcast(&planned);
	pthread_mutex_unlock(&lock);
	return TRUE;
}

static void start(struct watch *watch)
{
	callback_job_t *job =
		callback_job_create_with_prio(keep_watch, watch, NULL, stop, JOB_PRIO_CRITICAL);

	lib->processor->queue_job(lib->processor, &job->job);
}

void start_rechecks(void)
{
	started = wall_clock();
	start(&offline);
	start(&online);
}
