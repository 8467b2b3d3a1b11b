/*
 * Keeps each tunnel's manual SAs as the configuration says. Endpoints, selectors, lifetimes and
 * the window change in place. Any other change makes a new SA. If that has the old one's keys, it
 * waits until no packet holds the old one, and goes on from its last number.
 */
#include "ctrl/gateway/service.h"
#include "ctrl/manual/private.h"
#include "ctrl/report/describe.h"
#include "ctrl/report/values.h"
#include "ctrl/util/timer.h"

#define START_WAIT_SECONDS 3 /* past which the gateway starts, and its manual tunnels follow */

static void release_keys(struct manual *manual, const struct manual_keys *keys)
{
	for (unsigned direction = 0; direction < DIRECTIONS; direction++)
		for (unsigned protocol = 0; protocol < PROTOCOLS; protocol++)
			ledger_release(&manual->ledger, keys->entries[direction][protocol]);
}

/* What the keys of the next configuration ask of the ledger. */
struct needs {
	bool save; /* of new numbers, or a run's first */
	bool lost_record;
};

static void hold_keys(struct manual *manual, struct sa_spec *spec, struct manual_keys *keys,
		      struct needs *needs)
{
	for (unsigned protocol = 0; protocol < PROTOCOLS; protocol++) {
		const struct sa_protocol_spec *wanted = spec_protocol(spec, protocol);

		if (!wanted->spi)
			continue;
		struct ledger_entry *entry = ledger_hold(&manual->ledger, spec->direction, wanted);
		bool is_new = entry->holders == 1;

		keys->entries[spec->direction][protocol] = entry;
		if (ledger_has_lost(&manual->ledger, entry)) {
			needs->lost_record |= is_new;
		} else if (manual->gateway->live && spec->direction == OUTBOUND) {
			reserve_plan(manual, entry, wanted->sequence);
			needs->save |=
				is_new || wanted->sequence > RTE_MAX(entry->last, entry->saved);
		} else if (is_new) {
			ledger_touch(&manual->ledger, entry);
			needs->save |= manual->gateway->live && !manual->saver.has_saved;
		}
	}
}

static struct needs hold_changed(struct manual *manual, const struct config *next)
{
	struct needs needs = {};
	struct sa_spec spec;

	FOR_EACH_CHANGED_TUNNEL(manual->gateway, i) {
		struct manual_keys *keys = list_add(&manual->prepared);

		for (unsigned direction = 0; direction < DIRECTIONS; direction++)
			if (manual_spec(manual->gateway, next, i, direction, &spec))
				hold_keys(manual, &spec, keys, &needs);
	}
	return needs;
}

static void abandon(void *state)
{
	struct manual *manual = state;

	while (manual->prepared.count)
		release_keys(manual, &manual->prepared.items[--manual->prepared.count]);
	manual->saver.reload_waits = 0;
}

/* The old SAs go on until the new ones' numbers are on the disk. */
static bool prepare(void *state, const struct config *next, char error[CONFIG_ERROR_MAX])
{
	struct manual *manual = state;
	struct needs needs = hold_changed(manual, next);

	if (needs.lost_record) {
		abandon(manual);
		return fail(error, "%s", manual->ledger.damage);
	}
	if (needs.save)
		save_before_reload(manual);
	return true;
}

/* Takes the SA from its tunnel's keeping. The caller removes it. */
static struct gateway_sa *disown(struct manual_tunnel *state, enum direction direction)
{
	struct gateway_sa *sa = state->sas[direction];

	for (unsigned protocol = 0; protocol < PROTOCOLS; protocol++) {
		struct ledger_entry *entry = sa->manual->entries[protocol];

		if (entry) {
			entry->draining++;
			entry->sender = NULL;
		}
	}
	state->sas[direction] = NULL;
	return sa;
}

static void tunnel_removed(void *state, struct gateway_tunnel *tunnel)
{
	struct manual *manual = state;

	for (unsigned direction = 0; direction < DIRECTIONS; direction++)
		if (tunnel->manual->sas[direction])
			gateway_remove_sa(manual->gateway, disown(tunnel->manual, direction));
	release_keys(manual, &tunnel->manual->keys);
	free(tunnel->manual->move);
	free(tunnel->manual);
	tunnel->manual = NULL;
}

static bool same_suite(const struct crypto_suite *a, const struct crypto_suite *b)
{
	return a->cipher == b->cipher && a->integrity == b->integrity && a->esn == b->esn;
}

static bool same_ends(const struct endpoints *a, const struct endpoints *b)
{
	return ip_address_equal(&a->local, &b->local) && ip_address_equal(&a->remote, &b->remote) &&
	       a->local_port == b->local_port && a->remote_port == b->remote_port;
}

/* A difference in padding would only cost a needless update. */
static bool has_selectors(const struct sa *sa, const struct selector_list *list)
{
	return sa->selectors->count == list->count &&
	       (!list->count ||
		!memcmp(sa->selectors->items, list->items, list->count * sizeof(*list->items)));
}

static bool can_stay(const struct gateway_sa *sa, struct sa_spec *spec,
		     struct ledger_entry *const entries[PROTOCOLS])
{
	const struct sa *core = sa->sa;
	const struct crypto_suite *suites[PROTOCOLS] = {&core->esp_suite, &core->ah_suite};

	for (unsigned protocol = 0; protocol < PROTOCOLS; protocol++) {
		const struct sa_protocol_spec *wanted = spec_protocol(spec, protocol);

		if (sa->manual->entries[protocol] != entries[protocol])
			return false;
		if (wanted->spi && (!same_suite(suites[protocol], &wanted->suite) ||
				    wanted->sequence > protocol_position(core, protocol)))
			return false;
	}
	/* Packets in the ring were measured against the old outer headers. */
	if (core->path->ends.local.version != spec->ends.local.version ||
	    !core->path->ends.local_port != !spec->ends.local_port)
		return false;
	/* An SA that has expired stays so. */
	if (memcmp(&sa->hard, &spec->hard, sizeof(sa->hard)) != 0 &&
	    (sa->hard_reached || core->expired || shared_load(core->drops[DROP_SA_EXPIRED])))
		return false;
	return core->mode == spec->mode && core->cpi == spec->cpi;
}

static void update_in_place(struct gateway *gateway, struct gateway_sa *sa,
			    const struct sa_spec *spec)
{
	struct gateway_tunnel *tunnel = sa->tunnel;
	const struct endpoints *ends =
		tunnel->manual->move ? &tunnel->manual->move->to : &spec->ends;

	if (!same_ends(&sa->sa->path->ends, ends))
		gateway_move_sa(gateway, sa, ends);
	if (!has_selectors(sa->sa, &tunnel->config->selectors)) {
		dataplane_set_sa_selectors(gateway->dataplane, sa->sa, &tunnel->config->selectors);
		gateway_tunnel_changed(gateway, tunnel);
	}
	if (memcmp(&sa->soft, &tunnel->config->soft, sizeof(sa->soft)) != 0) {
		sa->soft = tunnel->config->soft;
		sa->soft_reached = false;
		gateway_tunnel_changed(gateway, tunnel);
	}
	if (memcmp(&sa->hard, &spec->hard, sizeof(sa->hard)) != 0) {
		manual_limit(sa, &spec->hard);
		gateway_tunnel_changed(gateway, tunnel);
	}
	if (sa->manual->replay_window != spec->replay_window) {
		sa->manual->replay_window = spec->replay_window;
		dataplane_resize_window(gateway->dataplane, sa->sa, spec->replay_window);
		gateway_tunnel_changed(gateway, tunnel);
	}
}

/* Returns an outbound SA that must go. It sends until its successor has been installed. */
static struct gateway_sa *review(struct gateway *gateway, uint32_t index, enum direction direction)
{
	struct gateway_tunnel *tunnel = gateway->tunnels[index];
	struct manual_tunnel *state = tunnel->manual;
	struct gateway_sa *sa = state->sas[direction];
	struct sa_spec spec;

	manual_spec(gateway, gateway->config, index, direction, &spec);
	if (state->move && !same_ends(&state->move->from, &spec.ends)) {
		free(state->move);
		state->move = NULL;
	}
	if (!sa)
		return NULL;
	if (can_stay(sa, &spec, state->keys.entries[direction])) {
		update_in_place(gateway, sa, &spec);
		return NULL;
	}
	disown(state, direction);
	gateway_tunnel_changed(gateway, tunnel);
	if (direction == OUTBOUND)
		return sa;
	gateway_remove_sa(gateway, sa); /* its SPI may be wanted again */
	return NULL;
}

static void commit(void *state)
{
	struct manual *manual = state;
	struct gateway *gateway = manual->gateway;
	const struct manual_keys *prepared = manual->prepared.items;
	LIST_OF(struct gateway_sa *) stale = {};

	FOR_EACH_CHANGED_TUNNEL(gateway, i) {
		struct gateway_tunnel *tunnel = gateway->tunnels[i];

		if (!tunnel->manual)
			tunnel->manual = must(calloc(1, sizeof(*tunnel->manual)));
		release_keys(manual, &tunnel->manual->keys);
		tunnel->manual->keys = *prepared++;
		review(gateway, i, INBOUND);
		*list_add(&stale) = review(gateway, i, OUTBOUND);
	}
	FOR_EACH_CHANGED_TUNNEL(gateway, i)
		manual_install(manual, gateway->tunnels[i]);
	for (uint32_t i = 0; i < stale.count; i++)
		if (stale.items[i])
			gateway_remove_sa(gateway, stale.items[i]);
	free(stale.items);
	manual->prepared.count = 0; /* the tunnels hold the keys now */
}

/* A peer behind a NAT may change its address and port. */
static void follow_peer(void *manual, const struct dataplane_event *event)
{
	struct gateway *gateway = ((struct manual *)manual)->gateway;
	struct gateway_tunnel *tunnel = event->kind == EVENT_PEER_MOVED
						? gateway_tunnel_by_id(gateway, event->tunnel)
						: NULL;
	struct manual_tunnel *state = tunnel ? tunnel->manual : NULL;
	char text[IP_ADDRESS_TEXT_MAX];

	if (!state || !state->sas[INBOUND] || sa_outer_spi(state->sas[INBOUND]->sa) != event->spi)
		return;
	const struct endpoints *present = &state->sas[INBOUND]->sa->path->ends;
	struct endpoints ends = {present->local, event->address, present->local_port,
				 event->udp_port};

	if (!ends.local_port || !ends.remote_port || ends.remote.version != ends.local.version ||
	    same_ends(&ends, present))
		return;
	log_info("tunnel \"%s\": the peer has moved to %s port %u", tunnel->config->name,
		 ip_address_format(&ends.remote, text), ends.remote_port);
	if (!state->move) {
		state->move = must(malloc(sizeof(*state->move)));
		state->move->from = *present;
	}
	state->move->to = ends;
	for (unsigned direction = 0; direction < DIRECTIONS; direction++)
		if (state->sas[direction])
			gateway_move_sa(gateway, state->sas[direction], &ends);
}

static void resume(TIMER_PARAMETERS, void *argument)
{
	struct manual *manual = argument;
	const typeof(manual->waiting) waiting = manual->waiting;

	manual->waiting = (typeof(manual->waiting)){};
	for (uint32_t i = 0; i < waiting.count; i++) {
		struct gateway_tunnel *tunnel =
			gateway_tunnel_by_id(manual->gateway, waiting.items[i]);

		if (tunnel)
			manual_install(manual, tunnel);
	}
	free(waiting.items);
}

static bool is_settled(void *state, char fault[CONFIG_ERROR_MAX])
{
	const struct manual *manual = state;

	return !manual->waiting.count || *manual->gateway->disk_fault ||
	       fail(fault, "a new SA waits for the disk, or for the packets of the one before it");
}

/* NULL if nothing about its keys keeps it from sending. */
static const char *reason_of(const struct manual *manual, const struct gateway_tunnel *tunnel)
{
	const struct manual_tunnel *state = tunnel->manual;
	const struct gateway_sa *sa = state->sas[OUTBOUND];

	if (manual_is_lost(manual, &state->keys))
		return manual->ledger.damage;
	if (!state->keys.entries[OUTBOUND][ESP] && !state->keys.entries[OUTBOUND][AH])
		return "it has no outbound keys; add out: or ike:";
	if (sa && sa->hard_reached)
		return "its outbound SA has expired; give it new keys";
	if (sa && !sa_lacks_numbers(manual->gateway, sa))
		return NULL;
	return *manual->gateway->disk_fault ? manual->gateway->disk_fault
					    : "it waits for its sequence numbers to be saved";
}

static void describe(void *manual, const struct gateway_tunnel *tunnel, json_t *object)
{
	const char *reason = tunnel->config->ike ? NULL : reason_of(manual, tunnel);

	if (reason)
		json_object_set_new(object, "reason", text_json(reason));
}

static void describe_damage(void *state, __rte_unused const struct dataplane_stats *stats,
			    json_t *object)
{
	const struct manual *manual = state;
	json_t *warnings = json_object_get(object, "warnings");

	if (*manual->ledger.damage)
		json_array_append_new(warnings, text_json(manual->ledger.damage));
	if (manual->uses_copy)
		json_array_append_new(warnings, text_json(manual->ledger.copy));
}

static void destroy(void *state)
{
	struct manual *manual = state;

	if (manual->timer)
		reserve_stop(manual);
	ledger_free(&manual->ledger);
	event_free(manual->resume);
	free(manual->prepared.items);
	free(manual->waiting.items);
	free(manual);
}

static bool start(struct gateway *gateway, void **state, char error[CONFIG_ERROR_MAX])
{
	struct manual *manual = *state = must(calloc(1, sizeof(*manual)));

	manual->gateway = gateway;
	manual->resume = must(evtimer_new(gateway->events, resume, manual));
	if (!ledger_init(&manual->ledger, error)) {
		destroy(manual);
		return false;
	}
	if (gateway->live)
		reserve_start(manual);
	hold_changed(manual, gateway->config);
	if (gateway->live && !TAILQ_EMPTY(&manual->ledger.dirty)) {
		save_soon(manual);
		save_await(manual, START_WAIT_SECONDS);
	}
	commit(manual);
	return true;
}

/* The dataplane releases in order, so the ledger's last save has every SA's exact numbers. */
static void stop(void *state)
{
	const struct gateway *gateway = ((struct manual *)state)->gateway;

	for (uint32_t i = 0; i < gateway->config->tunnel_count; i++)
		tunnel_removed(state, gateway->tunnels[i]);
	dataplane_retire(gateway->dataplane, destroy, state);
}

const struct service manual_service = {
	.start = start,
	.prepare = prepare,
	.abandon = abandon,
	.tunnel_removed = tunnel_removed,
	.commit = commit,
	.is_settled = is_settled,
	.event = follow_peer,
	.describe_tunnel = describe,
	.describe_stats = describe_damage,
	.stop = stop,
};
