/*
 * On a live gateway, an outbound manual SA sends only numbers that are already on disk, so after
 * a crash it goes on from above them (RFC 4303 3.3.3). A crash wastes the rest of a block, so
 * blocks shrink while crashes follow each other. All else that an SA has used is saved each second.
 */
#include "ctrl/manual/private.h"

#include "ctrl/util/background.h"
#include "ctrl/util/timer.h"

#define BLOCK_MAX (1ull << 22) /* half of it lasts 100 ms at 20 Mpps */
#define BLOCK_HALVINGS_MAX 6u
#define SETTLED_AFTER (600 * SECOND)
#define IDLE_NOTE_PERIOD (60 * SECOND) /* in case the clock has been set */
#define TICK (10 * MILLISECOND)

static uint64_t add_saturating(uint64_t a, uint64_t b)
{
	return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

/* Asks for more numbers once less than margin is left. */
static void plan(struct manual *manual, struct ledger_entry *entry, uint64_t position,
		 uint64_t margin)
{
	if (entry->saved >= add_saturating(position, margin))
		return;
	entry->record.number = RTE_MAX(entry->record.number, add_saturating(position, 2 * margin));
	ledger_touch(&manual->ledger, entry);
}

static void announce_copy(struct manual *manual)
{
	if (!manual->uses_copy)
		log_warning("%s", manual->ledger.copy);
	manual->uses_copy = true;
}

/* Its numbers may come again, so its nonces must start elsewhere (RFC 4106 3.1). */
static void distrust_copy(struct manual *manual, struct ledger_entry *entry)
{
	if (!entry->is_in_copy || entry->is_in_original)
		return;
	entry->is_in_copy = false;
	entry->record.iv_offset = 0;
	announce_copy(manual);
}

/* The first save makes the file look original, also for the keys that this run does not use. */
static void distrust_restored(struct manual *manual)
{
	struct ledger_entry *entry;

	announce_copy(manual);
	TAILQ_FOREACH(entry, &manual->ledger.idle, link)
		distrust_copy(manual, entry);
}

void reserve_plan(struct manual *manual, struct ledger_entry *entry, uint64_t sequence)
{
	distrust_copy(manual, entry);
	while (!entry->record.iv_offset)
		entry->record.iv_offset = arc4random();
	plan(manual, entry, RTE_MAX(entry->last, sequence), manual->block / 2);
}

void reserve_note_use(struct manual *manual, const struct gateway_sa *sa)
{
	/* Worked out afresh, so that it follows the machine's clock when that is set. */
	uint64_t born = wall_clock() - gateway_sa_age(sa);

	for (unsigned protocol = 0; protocol < PROTOCOLS; protocol++) {
		struct ledger_entry *entry = sa->manual->entries[protocol];

		if (!entry)
			continue;
		struct ledger_record now = entry->record;

		now.number = RTE_MAX(now.number, protocol_position(sa->sa, protocol));
		now.packets = sa->earlier_packets + shared_load(sa->sa->packets);
		now.bytes = sa->earlier_bytes + shared_load(sa->sa->bytes);
		if (!now.born || llabs((int64_t)(born - now.born)) > (int64_t)SECOND)
			now.born = born;
		if (memcmp(&now, &entry->record, sizeof(now)) != 0)
			ledger_touch(&manual->ledger, entry);
		entry->record = now;
	}
}

static void top_up(struct manual *manual, struct manual_tunnel *state, uint64_t elapsed)
{
	const struct gateway_sa *sa = state->sas[OUTBOUND];
	uint64_t position = sa_position(sa->sa);
	/* Long enough for the save under way and the next, on a disk as slow as it last was. */
	double horizon = SECOND + 2 * manual->saver.duration;
	uint64_t at_this_rate = (position - state->position) * horizon / elapsed;
	uint64_t margin = RTE_MAX(at_this_rate, manual->block / 2);

	state->position = position;
	for (unsigned protocol = 0; protocol < PROTOCOLS; protocol++)
		if (sa->manual->entries[protocol])
			plan(manual, sa->manual->entries[protocol],
			     protocol_position(sa->sa, protocol), margin);
}

static bool was_active(const struct gateway_sa *sa, uint64_t since)
{
	return RTE_MAX(sa->installed, shared_load(sa->sa->last_used)) + SECOND >= since;
}

static void look(struct manual *manual, uint64_t now)
{
	bool notes = now - manual->noted >= SECOND;
	bool notes_all = now / IDLE_NOTE_PERIOD != manual->noted / IDLE_NOTE_PERIOD;

	for (uint32_t i = 0; i < manual->gateway->config->tunnel_count; i++) {
		struct manual_tunnel *state = manual->gateway->tunnels[i]->manual;

		if (state->sas[OUTBOUND])
			top_up(manual, state, now - manual->looked);
		for (unsigned direction = 0; notes && direction < DIRECTIONS; direction++) {
			const struct gateway_sa *sa = state->sas[direction];

			if (sa && (notes_all || was_active(sa, manual->noted)))
				reserve_note_use(manual, sa);
		}
	}
	manual->looked = now;
	if (notes)
		manual->noted = now;
}

static uint64_t count_frames(const struct gateway *gateway)
{
	uint64_t frames = 0;

	for (unsigned i = 0; i < gateway->port_count; i++)
		frames += shared_load(gateway->ports[i]->received) +
			  shared_load(gateway->ports[i]->sent);
	return frames;
}

static void tick(TIMER_PARAMETERS, void *argument)
{
	struct manual *manual = argument;
	uint64_t now = clock_now(), frames = count_frames(manual->gateway);
	bool failing = *manual->gateway->disk_fault;
	/* A look touches every SA, so it waits until some could have used much of its block. */
	bool busy = frames - manual->frames >= manual->block / 16 && !failing;
	bool settles = manual->block < BLOCK_MAX && now - manual->started > SETTLED_AFTER;

	if (now - manual->noted < SECOND && (!busy || now - manual->looked < TICK / 2))
		return;
	if (settles) {
		manual->block = BLOCK_MAX;
		manual->ledger.unclean_stops = 1;
	}
	manual->frames = frames;
	look(manual, now);
	if (!TAILQ_EMPTY(&manual->ledger.dirty) || failing || (settles && manual->saver.count))
		save_soon(manual);
}

void reserve_start(struct manual *manual)
{
	const struct gateway *gateway = manual->gateway;
	struct ledger_file *file = &manual->saver.file;

	file->directory = must(strdup(gateway->config->state_directory));
	file->name = state_file_name(FILE_PREFIX, gateway->config->control_socket);
	ledger_read(&manual->ledger, file);
	unsigned stops = RTE_MIN(manual->ledger.unclean_stops, BLOCK_HALVINGS_MAX);

	if (*manual->ledger.damage)
		log_warning("%s", manual->ledger.damage);
	if (manual->ledger.is_restored)
		distrust_restored(manual);
	if (stops)
		log_info("the last run did not stop cleanly; manual tunnels skip the sequence "
			 "numbers that it had reserved");
	manual->block = BLOCK_MAX >> stops;
	manual->ledger.unclean_stops = stops + 1;
	manual->started = manual->looked = manual->noted = clock_now();
	manual->timer = timer_every(gateway->events, TICK, tick, manual);
}

void reserve_stop(struct manual *manual)
{
	struct saver *saver = &manual->saver;

	event_free(manual->timer);
	manual->ledger.unclean_stops = 0;
	if (saver->count)
		save_soon(manual);
	while (saver->task)
		background_finish(saver->task);
	tallies_close(&manual->ledger.tallies, saver->count && !*manual->gateway->disk_fault);
	ledger_file_close(&saver->file);
	free(saver->file.directory);
	free(saver->file.name);
}
