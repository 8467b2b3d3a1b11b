/*
 * What each manual SA has sent, seen and used of its lifetime. It outlives the SAs and, through
 * its file, the process. An SA is known by a hash of its direction, SPI and keys.
 */
#pragma once

#include <sys/queue.h>

#include "ctrl/config/config.h"
#include "ctrl/manual/tallies.h"

/* Enough to remove every tunnel of the largest configuration and put it back. */
#define IDLE_ENTRIES_MAX (4 * CONFIG_TUNNELS_MAX)

/* One line of the file. */
struct ledger_record {
	uint8_t fingerprint[FINGERPRINT_LENGTH];
	uint64_t number; /* outbound, the last that may be sent; inbound, the highest seen */
	uint64_t packets, bytes;
	uint64_t born;	    /* nanoseconds since 1970; 0 if it has never been installed */
	uint64_t iv_offset; /* 0 until one is drawn */
};

struct ledger_entry {
	struct ledger_record record; /* what the next save writes */
	uint64_t last;		     /* the last number of the SAs that have gone */
	uint64_t saved;		     /* the file's number is at least this */
	struct sa_tally *tally;	     /* NULL until an SA needs it */
	struct gateway_sa *sender;   /* the outbound SA that takes its numbers */
	uint32_t holders;
	uint32_t draining; /* removed SAs, whose last number is not known yet */
	uint32_t line;	   /* among the file's records, from 1; 0 for none */
	uint8_t homes;	   /* a bit for each file of this gateway's name that has it whole */
	bool ours;	   /* it belongs in this gateway's file */
	bool dirty;
	bool is_in_copy, is_in_original; /* of the files that were read */
	TAILQ_ENTRY(ledger_entry) link, dirty_link;
};

TAILQ_HEAD(ledger_entries, ledger_entry);

struct ledger {
	void *tree;			  /* tsearch()'s */
	struct ledger_entries held, idle; /* idle ones are in the order that they became so */
	struct ledger_entries dirty;	  /* changed since the last save began */
	uint32_t idle_count;
	bool has_forgotten;	/* an entry, since the last save began */
	unsigned unclean_stops; /* in a row, as the next start is to see it */
	struct tallies tallies;
	char damage[CONFIG_ERROR_MAX]; /* to any file that was read, or "" */
	char copy[CONFIG_ERROR_MAX];   /* the warning about a file that is one, or "" */
	bool is_restored;	       /* this gateway's own file is one */
	uint8_t needed_homes;	       /* an entry that is whole in these has lost nothing by it */
	struct crypto_engine *engine;
	struct crypto_key *hash_key;
};

bool ledger_init(struct ledger *ledger, char error[CONFIG_ERROR_MAX]);
void ledger_free(struct ledger *ledger);

struct ledger_entry *ledger_find(const struct ledger *ledger,
				 const uint8_t fingerprint[FINGERPRINT_LENGTH]);
/* Finds or makes the entry, and adds a holder. */
struct ledger_entry *ledger_hold(struct ledger *ledger, enum direction direction,
				 const struct sa_protocol_spec *protocol);
/* Takes NULL. */
void ledger_release(struct ledger *ledger, struct ledger_entry *entry);
/* Takes in a record that was read. Where two disagree, the one that has gone further holds. */
struct ledger_entry *ledger_merge(struct ledger *ledger, const struct ledger_record *record);
/* The next save is to write its record. */
void ledger_touch(struct ledger *ledger, struct ledger_entry *entry);

/* Whether the damage may have taken its latest record. */
static inline bool ledger_has_lost(const struct ledger *ledger, const struct ledger_entry *entry)
{
	return *ledger->damage && (!ledger->needed_homes || ledger->needed_homes & ~entry->homes);
}
