/*
 * Where TX notes, packet by packet, what manual SAs have seen and carried: POSIX shared memory,
 * which outlives the process, though not the machine. A mapping of the ledger's own file would do
 * as much, but a store to it can wait for the file system's journal.
 */
#pragma once

#include "ctrl/util/list.h"
#include "ipsec/sa.h"

#define FINGERPRINT_LENGTH 16

struct tally_slot {
	struct sa_tally tally CACHE_ALIGNED;
	uint8_t fingerprint[FINGERPRINT_LENGTH];
	bool taken;
};

/* Closed while it is all zeros. */
struct tallies {
	uint64_t id; /* which names the memory, and is kept in the ledger's file */
	int fd;
	struct tally_slot *slots;
	uint32_t count;
	LIST_OF(struct tally_slot *) vacant;
};

/* Maps what a gateway has left under this id. To own it, nobody else may. False if it cannot. */
bool tallies_open(struct tallies *tallies, uint64_t id, bool own);
/* Discarding removes the memory as well. */
void tallies_close(struct tallies *tallies, bool discard);
/* Makes the memory if need be. NULL, with errno, if there is no room. */
struct sa_tally *tally_take(struct tallies *tallies, const uint8_t fingerprint[FINGERPRINT_LENGTH]);
void tally_give_back(struct tallies *tallies, struct sa_tally *tally);
