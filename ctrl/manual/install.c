/* Installs manual SAs, each going on from where its keys were last used. */
#include "ctrl/manual/private.h"

static uint64_t what_is_left(uint64_t limit, uint64_t used)
{
	return limit ? limit - RTE_MIN(used, limit) : UINT64_MAX;
}

static struct sa_tally *tally_of(const struct gateway_sa *sa, struct ledger_entry *entry)
{
	struct manual *manual = sa->manual->manual;

	if (!entry->tally)
		entry->tally = tally_take(&manual->ledger.tallies, entry->record.fingerprint);
	if (entry->tally) {
		entry->tally->packets = sa->earlier_packets + shared_load(sa->sa->packets);
		entry->tally->bytes = sa->earlier_bytes + shared_load(sa->sa->bytes);
	} else if (!manual->lacks_tallies) {
		manual->lacks_tallies = true;
		log_warning("cannot use /dev/shm: %m; a crash would lose the last second of what "
			    "manual tunnels have seen");
	}
	return entry->tally;
}

/* It costs TX a cache line, so an outbound SA has one only if it has a count to keep to. */
static void keep_tally(struct gateway_sa *sa)
{
	struct ledger_entry *const *entries = sa->manual->entries;
	bool inbound = sa->sa->direction == INBOUND;

	if (sa->sa->tally || !(inbound || sa->hard.packets || sa->hard.bytes))
		return;
	shared_publish(sa->sa->tally, tally_of(sa, entries[ESP] ?: entries[AH]));
	if (inbound && entries[ESP] && entries[AH])
		shared_publish(sa->sa->bundle_tally, tally_of(sa, entries[AH]));
}

void manual_limit(struct gateway_sa *sa, const struct lifetime *hard)
{
	sa->hard = *hard;
	sa_set_limits(sa->sa, what_is_left(hard->packets, sa->earlier_packets),
		      what_is_left(hard->bytes, sa->earlier_bytes));
	if (sa->manual->manual->gateway->live)
		keep_tally(sa);
}

static void resume_numbers(struct sa_spec *spec, struct ledger_entry *const entries[PROTOCOLS])
{
	for (unsigned protocol = 0; protocol < PROTOCOLS; protocol++) {
		struct sa_protocol_spec *wanted = spec_protocol(spec, protocol);

		if (entries[protocol] && entries[protocol]->last > wanted->sequence)
			wanted->sequence = entries[protocol]->last;
		if (!wanted->suite.esn && wanted->sequence > UINT32_MAX)
			wanted->sequence = UINT32_MAX;
	}
}

/* No packet holds the SA any more, so the ledger can have its last numbers. */
static void released(struct gateway_sa *sa)
{
	struct manual *manual = sa->manual->manual;

	reserve_note_use(manual, sa);
	for (unsigned protocol = 0; protocol < PROTOCOLS; protocol++) {
		struct ledger_entry *entry = sa->manual->entries[protocol];

		if (!entry)
			continue;
		entry->last = RTE_MAX(entry->last, protocol_position(sa->sa, protocol));
		entry->draining--;
		ledger_release(&manual->ledger, entry);
	}
	free(sa->manual);
	if (manual->waiting.count)
		event_active(manual->resume, EV_TIMEOUT, 0);
}

static void hold_entries(struct gateway_sa *sa, struct ledger_entry *const entries[PROTOCOLS])
{
	struct crypto_key *keys[PROTOCOLS] = {sa->sa->esp.key, sa->sa->ah.key};

	for (unsigned protocol = 0; protocol < PROTOCOLS; protocol++) {
		struct ledger_entry *entry = sa->manual->entries[protocol] = entries[protocol];

		if (!entry)
			continue;
		entry->holders++;
		if (sa->sa->direction == OUTBOUND)
			entry->sender = sa;
		/* The ledger repeats no number, so with one offset no IV repeats either. */
		if (entry->record.iv_offset)
			crypto_key_set_iv_offset(keys[protocol], entry->record.iv_offset);
	}
}

static struct gateway_sa *create(struct manual *manual, struct gateway_tunnel *tunnel,
				 struct sa_spec *spec)
{
	struct ledger_entry *const *entries = tunnel->manual->keys.entries[spec->direction];
	const struct ledger_record *past = &entries[spec->esp.spi ? ESP : AH]->record;
	uint64_t now = wall_clock();

	if (tunnel->manual->move)
		spec->ends = tunnel->manual->move->to;
	spec->selectors = tunnel->config->selectors;
	resume_numbers(spec, entries);
	struct gateway_sa *sa = must(gateway_create_sa(
		manual->gateway, tunnel, spec, tunnel->config->ike ? NULL : &tunnel->config->soft));

	sa->manual = must(malloc(sizeof(*sa->manual)));
	*sa->manual = (struct manual_sa){manual, .replay_window = spec->replay_window};
	sa->released = released;
	sa->earlier_packets = past->packets;
	sa->earlier_bytes = past->bytes;
	sa->earlier_time = past->born && past->born < now ? now - past->born : 0;
	hold_entries(sa, entries);
	manual_limit(sa, &spec->hard);
	if (gateway_sa_has_aged(sa, &sa->hard))
		dataplane_expire_sa(manual->gateway->dataplane, sa->sa);
	return sa;
}

bool manual_is_lost(const struct manual *manual, const struct manual_keys *keys)
{
	for (unsigned direction = 0; direction < DIRECTIONS; direction++)
		for (unsigned protocol = 0; protocol < PROTOCOLS; protocol++)
			if (keys->entries[direction][protocol] &&
			    ledger_has_lost(&manual->ledger, keys->entries[direction][protocol]))
				return true;
	return false;
}

static bool must_wait(const struct ledger_entry *entry, enum direction direction)
{
	bool lacks_numbers =
		entry && entry->saved <= entry->last && entry->last < entry->record.number;

	return (entry && entry->draining) || (direction == OUTBOUND && lacks_numbers);
}

/* False if it has to wait. */
static bool install(struct manual *manual, struct gateway_tunnel *tunnel, enum direction direction)
{
	struct gateway *gateway = manual->gateway;
	struct manual_tunnel *state = tunnel->manual;
	struct ledger_entry *const *entries = state->keys.entries[direction];
	uint32_t index = tunnel->config - gateway->config->tunnels;
	struct sa_spec spec;

	if (state->sas[direction] ||
	    !manual_spec(gateway, gateway->config, index, direction, &spec))
		return true;
	if (must_wait(entries[ESP], direction) || must_wait(entries[AH], direction))
		return false;
	/* What it received before then, the next start could not know. */
	if (gateway->live && !manual->saver.has_saved)
		return false;
	struct gateway_sa *sa = state->sas[direction] = create(manual, tunnel, &spec);

	if (direction == OUTBOUND && gateway->live) {
		state->position = sa_position(sa->sa);
		save_grant(sa);
	}
	gateway_use_sa(gateway, sa);
	if (direction == INBOUND)
		gateway_tunnel_changed(gateway, tunnel);
	return true;
}

void manual_install(struct manual *manual, struct gateway_tunnel *tunnel)
{
	if (manual_is_lost(manual, &tunnel->manual->keys))
		return;
	bool receives = install(manual, tunnel, INBOUND);

	if (!install(manual, tunnel, OUTBOUND) || !receives)
		*list_add(&manual->waiting) = tunnel->tunnel->id;
}
