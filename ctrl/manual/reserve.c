/*
 * On a live gateway, an outbound manual SA sends only numbers that are already on disk, so after
 * a crash it goes on from above them (RFC 4303 3.3.3). A crash wastes the rest of a block, so
 * blocks shrink while crashes follow each other.
 */
#include "ctrl/manual/private.h"

#include <errno.h>
#include <sys/stat.h>

#include "ctrl/util/timer.h"

#define BLOCK_MAX (1ull << 22) /* half of it lasts 100 ms at 20 Mpps */
#define BLOCK_HALVINGS_MAX 6u
#define SETTLED_AFTER (600 * SECOND)
#define TICK (10 * MILLISECOND)
/* An inbound ESN's high bits can be inferred from any number that is less than 2^32 behind. */
#define ESN_NOTE_STEP (1ull << 30)

static uint64_t add_saturating(uint64_t a, uint64_t b)
{
	return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

/* A save is due with less than margin left. Any save then tops up every SA. */
static void plan(struct manual *manual, struct ledger_entry *entry, uint64_t position,
		 uint64_t margin)
{
	entry->planned = RTE_MAX(entry->planned, add_saturating(position, 2 * margin));
	if (entry->saved < add_saturating(position, margin))
		manual->due = true;
}

void reserve_plan(struct manual *manual, struct ledger_entry *entry, uint64_t sequence)
{
	if (manual->path)
		plan(manual, entry, RTE_MAX(entry->last, sequence), manual->block / 2);
}

void reserve_grant(const struct manual *manual, struct gateway_sa *sa)
{
	uint64_t last = UINT64_MAX;

	if (!manual->path)
		return;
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

/* As mkdir -p. */
static bool make_folders(char *path)
{
	char *slash = strrchr(path, '/');

	if (!mkdir(path, 0700) || errno == EEXIST)
		return true;
	if (errno != ENOENT || !slash || slash == path)
		return false;
	*slash = '\0';
	bool has_parent = make_folders(path);

	*slash = '/';
	return has_parent && (!mkdir(path, 0700) || errno == EEXIST);
}

bool reserve_save(struct manual *manual, char error[CONFIG_ERROR_MAX])
{
	const struct gateway *gateway = manual->gateway;

	if (!manual->due)
		return true;
	manual->due = false;
	if (!make_folders(manual->directory))
		return fail(error,
			    "%s: cannot make the folder for sequence numbers: %m; "
			    "set state_directory to one that this user can write",
			    manual->directory);
	if (!ledger_save(&manual->ledger, manual->path, error))
		return false;
	manual->written = true;
	for (uint32_t i = 0; gateway->tunnels && i < gateway->config->tunnel_count; i++) {
		const struct manual_tunnel *state = gateway->tunnels[i]->manual;

		if (state && state->sas[OUTBOUND])
			reserve_grant(manual, state->sas[OUTBOUND]);
	}
	return true;
}

static void look_outbound(struct manual *manual, struct manual_tunnel *state, double elapsed_s,
			  double horizon_s)
{
	const struct gateway_sa *sa = state->sas[OUTBOUND];
	uint64_t position = sa_position(sa->sa);
	uint64_t at_this_rate = (position - state->position) / elapsed_s * horizon_s;
	uint64_t margin = RTE_MAX(at_this_rate, manual->block / 2);

	state->position = position;
	for (unsigned protocol = 0; protocol < PROTOCOLS; protocol++)
		if (sa->manual->entries[protocol])
			plan(manual, sa->manual->entries[protocol],
			     protocol_position(sa->sa, protocol), margin);
}

void reserve_note_inbound(struct manual *manual, const struct gateway_sa *sa)
{
	for (unsigned protocol = 0; protocol < PROTOCOLS; protocol++) {
		struct ledger_entry *entry = sa->manual->entries[protocol];

		if (!manual->path || !entry ||
		    !(protocol == ESP ? sa->sa->esp.esn : sa->sa->ah.esn))
			continue;
		uint64_t highest = protocol_position(sa->sa, protocol);

		if (highest > add_saturating(entry->saved, ESN_NOTE_STEP)) {
			entry->planned = highest;
			manual->due = true;
		}
	}
}

static void look(struct manual *manual, uint64_t elapsed)
{
	uint32_t count = manual->gateway->config->tunnel_count;
	/* Long enough for a slow disk, and for this thread to reload that many tunnels. */
	double horizon_s = 1 + count * 200e-6;

	for (uint32_t i = 0; i < count; i++) {
		struct manual_tunnel *state = manual->gateway->tunnels[i]->manual;

		if (state->sas[OUTBOUND])
			look_outbound(manual, state, (double)elapsed / SECOND, horizon_s);
		if (state->sas[INBOUND])
			reserve_note_inbound(manual, state->sas[INBOUND]);
	}
}

static void save_and_report(struct manual *manual)
{
	char error[CONFIG_ERROR_MAX], *fault = manual->gateway->disk_fault;

	if (!manual->due)
		return;
	if (reserve_save(manual, error)) {
		if (*fault)
			log_info("%s: sequence numbers are being reserved again", manual->path);
		*fault = '\0';
	} else if (!*fault) {
		fail(fault, "%s; manual tunnels stop sending when their numbers run out", error);
		log_warning("%s", fault);
	}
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
	uint64_t elapsed = now - manual->looked;
	/* A look touches every SA, so it waits until some could have used much of its block. */
	bool busy = frames - manual->frames >= manual->block / 16 && !*manual->gateway->disk_fault;

	if (elapsed < (busy ? TICK / 2 : SECOND))
		return;
	if (manual->block < BLOCK_MAX && now - manual->started > SETTLED_AFTER) {
		manual->block = BLOCK_MAX;
		manual->ledger.unclean_stops = 1;
		manual->due = manual->written;
	}
	manual->looked = now;
	manual->frames = frames;
	look(manual, elapsed);
	save_and_report(manual);
}

/* One gateway runs on a control socket at a time, so its name keeps their files apart. */
static char *file_path(const struct config *config)
{
	char *socket = realpath(config->control_socket, NULL);
	char *path;

	if (!socket)
		socket = must(strdup(config->control_socket));
	for (char *c = socket; *c; c++)
		if (*c == '/')
			*c = '-';
	if (asprintf(&path, "%s/sequences%s", config->state_directory, socket) < 0)
		path = NULL;
	free(socket);
	return must(path);
}

bool reserve_start(struct manual *manual, char error[CONFIG_ERROR_MAX])
{
	const struct gateway *gateway = manual->gateway;

	if (!gateway->live)
		return true;
	manual->directory = must(strdup(gateway->config->state_directory));
	manual->path = file_path(gateway->config);
	if (!ledger_load(&manual->ledger, manual->path, error))
		return false;
	unsigned stops = RTE_MIN(manual->ledger.unclean_stops, BLOCK_HALVINGS_MAX);

	if (stops)
		log_info("the last run did not stop cleanly; manual tunnels skip the sequence "
			 "numbers that it had reserved");
	manual->block = BLOCK_MAX >> stops;
	manual->ledger.unclean_stops = stops + 1;
	manual->started = manual->looked = clock_now();
	manual->timer = timer_every(gateway->events, TICK, tick, manual);
	return true;
}

void reserve_stop(struct manual *manual)
{
	char error[CONFIG_ERROR_MAX];

	manual->ledger.unclean_stops = 0;
	manual->due |= manual->written;
	if (!reserve_save(manual, error))
		log_warning("%s; the next start skips those that were reserved", error);
	if (manual->timer)
		event_free(manual->timer);
	free(manual->path);
	free(manual->directory);
}
