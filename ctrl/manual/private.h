/* For the files of ctrl/manual/ only. */
#pragma once

#include "ctrl/gateway/sas.h"
#include "ctrl/manual/ledger.h"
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

struct manual {
	struct gateway *gateway;
	struct ledger ledger;
	struct manual_keys *prepared; /* for each tunnel of the configuration that is to come */
	bool waiting;		      /* an SA waits for its predecessor to be released */
	struct event *resume;	      /* installs it */

	/* Reservations, on a live gateway. */
	char *path, *directory;
	struct event *timer;
	uint64_t block;
	uint64_t started, looked; /* clock_now() */
	uint64_t frames;	  /* through the ports, at the last look */
	bool due, written;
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

/* Installs each SA that is wanted and absent, unless it has to wait. */
void manual_install_missing(struct manual *manual);
void manual_install_tunnel(struct manual *manual, uint32_t index);

/* reserve.c. These do nothing in a replay. */

bool reserve_start(struct manual *manual, char error[CONFIG_ERROR_MAX]);
void reserve_stop(struct manual *manual);
/* Plans a block for an outbound SA that is to start after this number. */
void reserve_plan(struct manual *manual, struct ledger_entry *entry, uint64_t sequence);
/* Plans to record an inbound SA's highest number, if its high bits would be lost without. */
void reserve_note_inbound(struct manual *manual, const struct gateway_sa *sa);
/* Saves the plans, if any is due. */
bool reserve_save(struct manual *manual, char error[CONFIG_ERROR_MAX]);
/* Lets an outbound SA use what has been saved. */
void reserve_grant(const struct manual *manual, struct gateway_sa *sa);
