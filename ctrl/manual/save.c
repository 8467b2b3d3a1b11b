/*
 * Takes the ledger to the disk, one save at a time and never on the control thread. A save writes
 * the records that have changed. Only a run's first, one that outgrows the file, and one that
 * follows a failure write them all.
 */
#include "ctrl/manual/private.h"

#include "ctrl/gateway/service.h"
#include "ctrl/util/background.h"
#include "dataplane/core/clock.h"

#define SPARE_LINES 16

static void add_record(struct saver *saver, struct ledger_entry *entry)
{
	if (!entry->line)
		entry->line = ++saver->lines;
	*list_add(&saver->save.records) = (struct placed_record){entry->line, entry->record, entry};
}

static void add_all(struct saver *saver, const struct ledger_entries *entries)
{
	struct ledger_entry *entry;

	TAILQ_FOREACH(entry, entries, link) {
		entry->line = 0;
		if (entry->ours)
			add_record(saver, entry);
	}
}

static void collect(struct saver *saver, struct ledger *ledger)
{
	struct ledger_entry *entry;

	saver->save = (struct ledger_save){.unclean_stops = ledger->unclean_stops,
					   .tallies_id = ledger->tallies.id};
	TAILQ_FOREACH(entry, &ledger->dirty, dirty_link) {
		entry->dirty = false;
		add_record(saver, entry);
	}
	TAILQ_INIT(&ledger->dirty);
	ledger->has_forgotten = false;
	if (saver->room && saver->lines <= saver->room)
		return;
	saver->lines = saver->save.records.count = 0;
	add_all(saver, &ledger->idle);
	add_all(saver, &ledger->held);
	saver->room = saver->save.room = saver->lines + saver->lines / 2 + SPARE_LINES;
}

void save_grant(struct gateway_sa *sa)
{
	uint64_t last = UINT64_MAX;

	if (sa->manual->entries[ESP])
		last = sa->manual->entries[ESP]->saved;
	if (sa->manual->entries[AH]) {
		int64_t offset = sa->manual->entries[ESP] ? (int64_t)sa->sa->ah_sequence_offset : 0;
		__int128 ah_last = (__int128)sa->manual->entries[AH]->saved - offset;

		if (ah_last < last)
			last = ah_last < 0 ? 0 : ah_last;
	}
	sa_reserve_sequence(sa->sa, last);
}

static void grant_all(struct manual *manual, const struct ledger_save *save)
{
	for (uint32_t i = 0; i < save->records.count; i++) {
		const struct ledger_record *written = &save->records.items[i].record;
		struct ledger_entry *entry =
			manual->ledger.has_forgotten
				? ledger_find(&manual->ledger, written->fingerprint)
				: save->records.items[i].entry;

		if (!entry)
			continue;
		/* Numbers that went back meanwhile are not to be had. */
		entry->saved = RTE_MIN(written->number, entry->record.number);
		if (entry->sender)
			save_grant(entry->sender);
	}
	manual->saver.has_saved = true;
	event_active(manual->resume, EV_TIMEOUT, 0);
}

static void report(struct gateway *gateway, const char *error)
{
	if (*error && !*gateway->disk_fault)
		log_warning("%s; manual tunnels send no more than they have reserved", error);
	else if (!*error && *gateway->disk_fault)
		log_info("sequence numbers are being reserved again");
	fail(gateway->disk_fault, "%s", error);
}

static void write_file(void *argument)
{
	struct saver *saver = &((struct manual *)argument)->saver;

	ledger_write(&saver->file, &saver->save);
	sem_post(&saver->written);
}

static void take_outcome(void *argument)
{
	struct manual *manual = argument;
	struct saver *saver = &manual->saver;
	const struct ledger_save save = saver->save;
	bool answers_reload = saver->reload_waits && saver->count >= saver->reload_waits;

	saver->task = NULL;
	saver->duration = clock_now() - saver->began;
	if (*save.error)
		saver->room = 0;
	else
		grant_all(manual, &save);
	free(save.records.items);
	if (*save.error && !save.room) { /* a new file may yet succeed */
		save_soon(manual);
		return;
	}
	report(manual->gateway, save.error);
	if (saver->due)
		save_soon(manual);
	if (answers_reload) {
		saver->reload_waits = 0;
		gateway_reload_resume(manual->gateway, *save.error ? save.error : NULL);
	}
}

void save_soon(struct manual *manual)
{
	struct saver *saver = &manual->saver;

	saver->due = saver->task;
	if (saver->task)
		return;
	collect(saver, &manual->ledger);
	saver->began = clock_now();
	saver->count++;
	sem_init(&saver->written, 0, 0);
	saver->task = background_start(manual->gateway->events, write_file, take_outcome, manual);
}

void save_before_reload(struct manual *manual)
{
	manual->saver.reload_waits = manual->saver.count + 1;
	gateway_reload_pause(manual->gateway);
	save_soon(manual);
}

void save_await(struct manual *manual, time_t seconds)
{
	struct saver *saver = &manual->saver;
	struct timespec deadline;

	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec += seconds;
	while (saver->task && !sem_clockwait(&saver->written, CLOCK_MONOTONIC, &deadline))
		background_finish(saver->task);
}
