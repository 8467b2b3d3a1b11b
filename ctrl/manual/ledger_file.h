/*
 * The ledger's files. A gateway reads all that its state directory holds, and writes one, which it
 * keeps locked. That is named after its control socket, with a + for each such name that is taken.
 *
 *	esplane-sequences 2
 *	unclean-stops 0
 *	tallies ID INODE TIME
 *	FINGERPRINT NUMBER PACKETS BYTES BORN IV-OFFSET  CRC	(in hex; all zeros if vacant)
 *	end
 *
 * The first three lines together, and each record, take RECORD_SIZE bytes. None crosses a sector,
 * so each can be replaced in place. Version 1 had no third line, and records of two fields.
 * A copy of a file has another inode, or has changed later than the TIME at which it was written.
 */
#pragma once

#include <libdeflate.h>
#include <time.h>

#include "ctrl/manual/ledger.h"
#include "ctrl/util/state_files.h"
#include "dataplane/core/clock.h"

#define FILE_PREFIX "sequences"
#define NAMES_MAX 8

#define FIRST_LINE "esplane-sequences 2\n"
#define STOPS_LABEL "unclean-stops "
#define TALLIES_LABEL "tallies "
#define LAST_LINE "end\n"
#define WRITE_TIME_MAX (50 * MILLISECOND) /* from TIME to the inode's last change */
#define RECORD_SIZE 128
#define CHECKED_SIZE (RECORD_SIZE - 9)

struct ledger_file {
	char *directory, *name; /* without any + */
	char *path;		/* the one that is locked, or NULL */
	int fd;
	off_t size;
};

struct placed_record {
	uint32_t line;
	struct ledger_record record;
	struct ledger_entry *entry; /* not for the thread that writes */
};

/* All that a save needs, so that another thread can make it. */
struct ledger_save {
	LIST_OF(struct placed_record) records;
	uint32_t room; /* not 0: a new file with so many lines, of which these are the first */
	unsigned unclean_stops;
	uint64_t tallies_id;
	char error[CONFIG_ERROR_MAX]; /* "" once it is on the disk */
};

/* The caller has set directory and name. What cannot be read becomes the ledger's damage. */
void ledger_read(struct ledger *ledger, struct ledger_file *file);
/* Waits for the disk. */
void ledger_write(struct ledger_file *file, struct ledger_save *save);
/* For as long as it is open. */
bool ledger_file_lock(int fd);
void ledger_file_close(struct ledger_file *file);

static inline uint64_t nanoseconds_of(struct timespec time)
{
	return time.tv_sec * SECOND + time.tv_nsec;
}

/* Nanoseconds since 1970. */
static inline uint64_t wall_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return nanoseconds_of(now);
}

static inline uint32_t record_check(const char *line)
{
	return libdeflate_crc32(0, line, CHECKED_SIZE);
}
