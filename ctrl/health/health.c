/* Watches each tunnel's SAs for silence and for dead pairs, and keeps its backups ready. */
#include "ctrl/health/health.h"

#include "ctrl/gateway/service.h"
#include "ctrl/gateway/usable.h"
#include "ctrl/util/log.h"
#include "dataplane/core/clock.h"

#define PERIOD (500 * MILLISECOND)
/* A last acknowledgement goes unanswered too, so it takes several sends over some time. */
#define SILENT_AFTER (5 * SECOND)
#define SILENT_ROUNDS 4
#define IDLE_AFTER (30 * SECOND)
#define NEGOTIATION_TIME (2 * SECOND)
#define CALL_GAP (10 * SECOND)

const char *const pair_state_names[PAIR_STATES] = {
	[PAIR_IDLE] = "idle", [PAIR_UP] = "up", [PAIR_SILENT] = "silent", [PAIR_DOWN] = "down"};

struct use {
	uint64_t last[DIRECTIONS];
	bool has_sa[DIRECTIONS];
};

/* The peer may have narrowed it. */
static bool serves(const struct sa *sa, const struct selector *pair)
{
	for (uint32_t i = 0; i < sa->selectors->count; i++)
		if (selector_covers(pair, &sa->selectors->items[i]) ||
		    selector_covers(&sa->selectors->items[i], pair))
			return true;
	return false;
}

/* Of the SAs for one pair, or of all for NULL. */
static struct use use_of(const struct gateway_tunnel *tunnel, const struct selector *pair)
{
	const struct gateway_sa *held;
	struct use use = {};

	LIST_FOREACH(held, &tunnel->sas, link) {
		const struct sa *sa = held->sa;

		if (!held->in_use || held->hard_reached || (pair && !serves(sa, pair)))
			continue;
		use.has_sa[sa->direction] = true;
		use.last[sa->direction] =
			RTE_MAX(use.last[sa->direction], shared_load(sa->last_used));
	}
	return use;
}

static void hear(struct hearing *hearing, struct use use, uint64_t heard_elsewhere, uint64_t now)
{
	bool has_sent = use.last[OUTBOUND] > hearing->sent;

	hearing->sent = RTE_MAX(hearing->sent, use.last[OUTBOUND]);
	hearing->heard = RTE_MAX(hearing->heard, use.last[INBOUND]);
	if (has_sent && !hearing->rounds++)
		hearing->since = hearing->sent;
	if (RTE_MAX(hearing->heard, heard_elsewhere) >= hearing->since ||
	    now > hearing->sent + IDLE_AFTER || !use.has_sa[INBOUND] || !use.has_sa[OUTBOUND])
		hearing->rounds = 0;
	hearing->is_silent =
		hearing->rounds >= SILENT_ROUNDS && hearing->sent >= hearing->since + SILENT_AFTER;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare */
#define FOR_EACH_IN_GROUP(rule, gateway, member)                             \
	for (const struct policy_rule *rule =                                \
		     policy_primary_of((gateway)->policy, (member)->tunnel); \
	     rule; rule = policy_backup_of((gateway)->policy, rule))
/* NOLINTEND(bugprone-macro-parentheses) */

/* The latest use of the tunnel's primary and backups, by any of which a peer may answer. */
static struct use use_of_others(const struct gateway *gateway, const struct gateway_tunnel *tunnel)
{
	struct use use = {};

	FOR_EACH_IN_GROUP(rule, gateway, tunnel)
	{
		const struct hearing *other =
			&gateway_tunnel_by_id(gateway, rule->tunnel->id)->health->hearing;

		if (rule->tunnel == tunnel->tunnel)
			continue;
		use.last[OUTBOUND] = RTE_MAX(use.last[OUTBOUND], other->sent);
		use.last[INBOUND] = RTE_MAX(use.last[INBOUND], other->heard);
	}
	return use;
}

/* Returns whether each has an SA. */
static bool watch_pairs(const struct gateway_tunnel *tunnel, uint64_t heard_elsewhere, uint64_t now)
{
	bool is_whole = true;

	for (uint32_t i = 0; i < tunnel->health->pair_count; i++) {
		struct pair *pair = &tunnel->health->pairs[i];
		struct use use = use_of(tunnel, &tunnel->config->selectors.items[i]);

		hear(&pair->hearing, use, heard_elsewhere, now);
		is_whole &= use.has_sa[OUTBOUND];
		if (use.has_sa[OUTBOUND]) {
			pair->asked = 0;
			pair->state = pair->hearing.is_silent ? PAIR_SILENT : PAIR_UP;
			continue;
		}
		if (!pair->asked && tunnel->config->ike->start == START_ALWAYS)
			pair->asked = now;
		pair->state = pair->asked && now >= pair->asked + NEGOTIATION_TIME ? PAIR_DOWN
										   : PAIR_IDLE;
	}
	return is_whole;
}

/* With start: always, IKE is calling already. */
static void call(const struct gateway *gateway, struct gateway_tunnel *tunnel, uint64_t now)
{
	const struct config_ike *ike = tunnel->config->ike;

	if (!ike || ike->start != START_ON_TRAFFIC || now < tunnel->health->next_call)
		return;
	tunnel->health->next_call = now + CALL_GAP;
	services_call_now(gateway, tunnel);
}

static void watch(void *gateway, struct gateway_tunnel *tunnel, uint64_t now)
{
	struct tunnel_health *health = tunnel->health;
	struct use use = use_of(tunnel, NULL), others = use_of_others(gateway, tunnel);
	bool was_silent = health->hearing.is_silent;
	bool is_whole = watch_pairs(tunnel, others.last[INBOUND], now) && use.has_sa[OUTBOUND];
	bool others_work = others.last[OUTBOUND] && now < others.last[OUTBOUND] + CALL_GAP;

	hear(&health->hearing, use, others.last[INBOUND], now);
	if (health->hearing.is_silent != was_silent)
		gateway_emit(gateway, was_silent ? "silence_ended" : "silence", tunnel, NULL);
	/* No packet asks for a tunnel that another stands in for, or that only a monitor uses. */
	if (!is_whole && (others_work || (health->monitor && !use.has_sa[OUTBOUND])))
		call(gateway, tunnel, now);
}

static void note_acquire(void *state, const struct dataplane_event *event)
{
	const struct gateway *gateway = state;
	struct gateway_tunnel *tunnel =
		event->kind == EVENT_ACQUIRE ? gateway_tunnel_by_id(gateway, event->tunnel) : NULL;

	if (!tunnel)
		return;
	for (uint32_t i = 0; i < tunnel->health->pair_count; i++)
		if (!tunnel->health->pairs[i].asked &&
		    selector_matches(&tunnel->config->selectors.items[i], &event->flow))
			tunnel->health->pairs[i].asked = clock_now();
	FOR_EACH_IN_GROUP(rule, gateway, tunnel)
	if (rule->tunnel != tunnel->tunnel)
		call(gateway, gateway_tunnel_by_id(gateway, rule->tunnel->id), clock_now());
}

/* A pair is up as soon as it has an SA, and not only at the next look. */
static void note_newest_sa(__rte_unused void *state, struct gateway_tunnel *tunnel)
{
	struct tunnel_health *health = tunnel->health;
	const struct gateway_sa *newest = gateway_outbound_sa(tunnel);

	for (uint32_t i = 0; newest && i < health->pair_count; i++)
		if (health->pairs[i].state != PAIR_SILENT &&
		    serves(newest->sa, &tunnel->config->selectors.items[i])) {
			health->pairs[i].state = PAIR_UP;
			health->pairs[i].asked = 0;
		}
}

static json_t *complaint(const struct gateway_tunnel *tunnel)
{
	const struct tunnel_health *health = tunnel->health;
	char text[SELECTOR_TEXT_MAX];

	if (health->hearing.is_silent)
		return json_sprintf(
			"it has sent for %.0f s and heard nothing; unless its traffic goes "
			"one way, check the peer, and that ESP or UDP 4500 can come in",
			(double)(health->hearing.sent - health->hearing.since) / SECOND);
	for (uint32_t i = 0; i < health->pair_count; i++)
		if (health->pairs[i].state >= PAIR_SILENT)
			return json_sprintf(
				"%s %s", selector_format(&tunnel->config->selectors.items[i], text),
				health->pairs[i].state == PAIR_DOWN ? "has no SA"
								    : "sends and hears nothing");
	return NULL;
}

/* A monitor says that the tunnel should be up, but only the peer can see to that. */
static bool is_awaited(const struct gateway_tunnel *tunnel)
{
	const struct config_tunnel *config = tunnel->config;

	return config->monitor && config->ike &&
	       (config->ike->start == START_NEVER ||
		!(config->remote.version || config->remote_name));
}

static void describe(__rte_unused void *state, const struct gateway_tunnel *tunnel, json_t *object)
{
	bool up = json_is_true(json_object_get(object, "up"));
	json_t *own = up && tunnel->health ? complaint(tunnel) : NULL;

	if (!up && is_awaited(tunnel) && !json_is_string(json_object_get(object, "reason"))) {
		own = json_string("it has a monitor and no SA, and the peer has not called");
		json_object_set_new(object, "state", json_string("down"));
	}
	if (own)
		tunnel_status_add_reason(object, json_string_value(own));
	json_decref(own);
}

static void take_changes(void *state, __rte_unused const struct config *old)
{
	struct gateway *gateway = state;

	FOR_EACH_CHANGED_TUNNEL(gateway, i) {
		struct gateway_tunnel *tunnel = gateway->tunnels[i];
		uint32_t pairs = tunnel->config->ike ? tunnel->config->selectors.count : 0;
		struct tunnel_health *health = tunnel->health =
			tunnel->health ?: must(calloc(1, sizeof(*health)));

		free(health->pairs);
		health->pair_count = pairs > 1 && pairs <= CONFIG_IKE_PAIRS_MAX ? pairs : 0;
		health->pairs =
			health->pair_count ? must(calloc(pairs, sizeof(*health->pairs))) : NULL;
		health->monitor = monitor_apply(gateway, tunnel, health->monitor);
	}
}

static void forget(__rte_unused void *state, struct gateway_tunnel *tunnel)
{
	monitor_destroy(tunnel->health->monitor);
	free(tunnel->health->pairs);
	free(tunnel->health);
	tunnel->health = NULL;
}

static bool start(struct gateway *gateway, __rte_unused void **state,
		  __rte_unused char error[CONFIG_ERROR_MAX])
{
	take_changes(gateway, NULL);
	return true;
}

static void stop(void *state)
{
	const struct gateway *gateway = state;

	for (uint32_t i = 0; i < gateway->config->tunnel_count; i++)
		forget(state, gateway->tunnels[i]);
}

const struct service health_service = {
	.live_only = true,
	.start = start,
	.tunnel_removed = forget,
	.reloaded = take_changes,
	.poll_tunnel = watch,
	.poll_period = PERIOD,
	.tunnel_changed = note_newest_sa,
	.event = note_acquire,
	.describe_tunnel = describe,
	.stop = stop,
};
