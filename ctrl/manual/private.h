/* For the files of ctrl/manual/ only. */
#pragma once

#include <semaphore.h>

#include "ctrl/gateway/sas.h"
#include "ctrl/manual/ledger_file.h"
#include "ctrl/util/log.h"

enum {
	ESP,
	AH,
	PROTOCOLS
};

/* One tunnel's entries, each held. NULL for a protocol or direction that it does not have. */
struct manual_keys {
	struct ledger_entry *entries[DIRECTIONS][PROTOCOLS];
};

/* What a gateway_sa with manual keys holds of the ledger. */
struct manual_sa {
	struct manual *manual;
	struct ledger_entry *entries[PROTOCOLS];
	uint32_t replay_window; /* as configured */
};

struct move {
	struct endpoints from, to;
};

struct manual_tunnel {
	struct manual_keys keys; /* what the configuration asks for */
	struct gateway_sa *sas[DIRECTIONS];
	struct move *move; /* NULL unless the peer has left its configured endpoint */
	uint64_t position; /* outbound, at the last look */
};

struct saver {
	struct background *task; /* the save under way, which has the next three to itself */
	struct ledger_file file;
	struct ledger_save save;
	sem_t written;
	bool has_saved;		  /* so the file names this run's tallies */
	bool due;		  /* another follows it */
	uint64_t count;		  /* of saves begun */
	uint64_t reload_waits;	  /* for the save of this number, or 0 */
	uint64_t began, duration; /* of the last */
	uint32_t lines, room; /* for records in the file; no room while it is to be written anew */
};

struct manual {
	struct gateway *gateway;
	struct ledger ledger;
	LIST_OF(struct manual_keys)
	prepared; /* for each tunnel that the next configuration changes */
	LIST_OF(uint32_t)
	waiting;	      /* tunnels whose SA waits for its predecessor's end, or the disk */
	struct event *resume; /* installs those */

	/* On a live gateway. */
	struct saver saver;
	struct event *timer;
	uint64_t block;
	uint64_t started, looked, noted; /* clock_now() */
	uint64_t frames;		 /* through the ports, at the last look */
	bool lacks_tallies;
	bool uses_copy; /* some SA sends on from a record that may be out of date */
};

/* spec.c */

/* Leaves out the selectors. False if the tunnel has no such SA. */
bool manual_spec(const struct gateway *gateway, const struct config *config, uint32_t tunnel,
		 enum direction direction, struct sa_spec *spec);
/* The last number sent or the highest seen. */
uint64_t protocol_position(const struct sa *sa, unsigned protocol);

static inline struct sa_protocol_spec *spec_protocol(struct sa_spec *spec, unsigned protocol)
{
	return protocol == ESP ? &spec->esp : &spec->ah;
}

/* install.c */

/* Installs each SA that the tunnel wants and lacks, or has it wait. */
void manual_install(struct manual *manual, struct gateway_tunnel *tunnel);
/* Gives an SA these hard limits, less what its keys had used before it. */
void manual_limit(struct gateway_sa *sa, const struct lifetime *hard);
/* Whether damage to the ledger has stopped the tunnel. */
bool manual_is_lost(const struct manual *manual, const struct manual_keys *keys);

/* reserve.c */

void reserve_start(struct manual *manual);
void reserve_stop(struct manual *manual);
/* Plans a block for an outbound SA that is to start after this number. */
void reserve_plan(struct manual *manual, struct ledger_entry *entry, uint64_t sequence);
/* Brings the SA's records up to date. */
void reserve_note_use(struct manual *manual, const struct gateway_sa *sa);

/* save.c */

/* Begins a save: now, or after the one under way. */
void save_soon(struct manual *manual);
/* The same, from a prepare. The reload waits for it, and fails with it. */
void save_before_reload(struct manual *manual);
/* Holds up this thread until nothing is being saved, but no longer than this. */
void save_await(struct manual *manual, time_t seconds);
/* Lets an outbound SA use the numbers that have been saved. */
void save_grant(struct gateway_sa *sa);
