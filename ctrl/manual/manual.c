/*
 * Keeps each tunnel's manual SAs as the configuration says. Endpoints, selectors, soft
 * lifetimes and seconds change in place. Any other change makes a new SA. If that has the old one's
 * keys, it waits until no packet holds the old one, and goes on from its last number.
 */
#include "ctrl/gateway/service.h"
#include "ctrl/manual/private.h"
#include "ctrl/util/timer.h"

static void release_keys(struct manual *manual, const struct manual_keys *keys)
{
	for (unsigned direction = 0; direction < DIRECTIONS; direction++)
		for (unsigned protocol = 0; protocol < PROTOCOLS; protocol++)
			ledger_release(&manual->ledger, keys->entries[direction][protocol]);
}

static void hold_keys(struct manual *manual, struct sa_spec *spec, struct manual_keys *keys)
{
	for (unsigned protocol = 0; protocol < PROTOCOLS; protocol++) {
		const struct sa_protocol_spec *wanted = spec_protocol(spec, protocol);
		struct ledger_entry **entry = &keys->entries[spec->direction][protocol];

		if (!wanted->spi)
			continue;
		*entry = ledger_hold(&manual->ledger, spec->direction, wanted);
		if (spec->direction == OUTBOUND)
			reserve_plan(manual, *entry, wanted->sequence);
	}
}

static void drop_prepared(void *state)
{
	struct manual *manual = state;

	FOR_EACH_CHANGED_TUNNEL(manual->gateway, i)
		release_keys(manual, &manual->prepared[i]);
	free(manual->prepared);
}

/* Reserves numbers for next's SAs. False if the disk fails. */
static bool prepare(void *state, const struct config *next, char error[CONFIG_ERROR_MAX])
{
	struct manual *manual = state;
	struct sa_spec spec;

	manual->prepared = must(calloc(next->tunnel_count + 1, sizeof(*manual->prepared)));
	FOR_EACH_CHANGED_TUNNEL(manual->gateway, i)
		for (unsigned direction = 0; direction < DIRECTIONS; direction++)
			if (manual_spec(manual->gateway, next, i, direction, &spec))
				hold_keys(manual, &spec, &manual->prepared[i]);
	if (reserve_save(manual, error))
		return true;
	drop_prepared(manual);
	return false;
}

/* Takes the SA from its tunnel's keeping. The caller removes it. */
static struct gateway_sa *disown(struct manual_tunnel *state, enum direction direction)
{
	struct gateway_sa *sa = state->sas[direction];

	for (unsigned protocol = 0; protocol < PROTOCOLS; protocol++)
		if (sa->manual->entries[protocol])
			sa->manual->entries[protocol]->draining++;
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
	/* The stages count bytes and packets, and an SA that has expired stays so. */
	if (sa->hard.bytes != spec->hard.bytes || sa->hard.packets != spec->hard.packets ||
	    (sa->hard.seconds != spec->hard.seconds && gateway_sa_has_aged(sa, &sa->hard)))
		return false;
	return core->mode == spec->mode && core->cpi == spec->cpi &&
	       (spec->direction == OUTBOUND || core->window.size == spec->replay_window);
}

static void update_in_place(struct gateway *gateway, struct gateway_sa *sa,
			    const struct endpoints *ends)
{
	struct gateway_tunnel *tunnel = sa->tunnel;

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
	if (sa->hard.seconds != tunnel->config->hard.seconds) {
		sa->hard.seconds = tunnel->config->hard.seconds;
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
		update_in_place(gateway, sa, state->move ? &state->move->to : &spec.ends);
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
	uint32_t count = gateway->config->tunnel_count;
	struct gateway_sa **stale = must(calloc(count + 1, sizeof(*stale)));

	FOR_EACH_CHANGED_TUNNEL(gateway, i) {
		struct gateway_tunnel *tunnel = gateway->tunnels[i];

		if (!tunnel->manual)
			tunnel->manual = must(calloc(1, sizeof(*tunnel->manual)));
		release_keys(manual, &tunnel->manual->keys);
		tunnel->manual->keys = manual->prepared[i];
		review(gateway, i, INBOUND);
		stale[i] = review(gateway, i, OUTBOUND);
	}
	FOR_EACH_CHANGED_TUNNEL(gateway, i)
		manual_install_tunnel(manual, i);
	FOR_EACH_CHANGED_TUNNEL(gateway, i)
		if (stale[i])
			gateway_remove_sa(gateway, stale[i]);
	free(stale);
	free(manual->prepared); /* the tunnels hold the keys now */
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

static void resume(TIMER_PARAMETERS, void *manual)
{
	manual_install_missing(manual);
}

static bool is_settled(void *state, char fault[CONFIG_ERROR_MAX])
{
	return !((struct manual *)state)->waiting ||
	       fail(fault, "a new SA waits for the packets of the one that it replaces");
}

static void destroy(void *state)
{
	struct manual *manual = state;

	reserve_stop(manual);
	ledger_free(&manual->ledger);
	event_free(manual->resume);
	free(manual);
}

static bool start(struct gateway *gateway, void **state, char error[CONFIG_ERROR_MAX])
{
	struct manual *manual = *state = must(calloc(1, sizeof(*manual)));

	manual->gateway = gateway;
	manual->resume = must(evtimer_new(gateway->events, resume, manual));
	if (!ledger_init(&manual->ledger, error) || !reserve_start(manual, error) ||
	    !prepare(manual, gateway->config, error)) {
		destroy(manual);
		return false;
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
	.abandon = drop_prepared,
	.tunnel_removed = tunnel_removed,
	.commit = commit,
	.is_settled = is_settled,
	.event = follow_peer,
	.stop = stop,
};
