/* Writes this gateway's file. It runs on a background thread, and touches only what it is given. */
#include "ctrl/manual/ledger_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define WORD " %016" PRIx64

bool ledger_file_lock(int fd)
{
	return !fcntl(fd, F_OFD_SETLK, &(struct flock){F_WRLCK});
}

void ledger_file_close(struct ledger_file *file)
{
	if (file->path)
		close(file->fd);
	free(file->path);
	file->path = NULL;
}

static void format_head(const struct ledger_save *save, uint64_t inode, uint64_t time,
			char line[RECORD_SIZE + 1])
{
	int length =
		sprintf(line, FIRST_LINE STOPS_LABEL "%u\n" TALLIES_LABEL "%016" PRIx64 WORD WORD,
			save->unclean_stops, save->tallies_id, inode, time);

	sprintf(line + length, "%*s", RECORD_SIZE - length, "\n");
}

static void format_record(const struct ledger_record *record, char line[RECORD_SIZE + 1])
{
	uint64_t name[2];

	memcpy(name, record->fingerprint, sizeof(name));
	sprintf(line, "%016" PRIx64 "%016" PRIx64 WORD WORD WORD WORD WORD "  ", be64toh(name[0]),
		be64toh(name[1]), record->number, record->packets, record->bytes, record->born,
		record->iv_offset);
	sprintf(line + CHECKED_SIZE, "%08x\n", record_check(line));
}

/* Last of all, and again if the thread was held up between the clock and the write. */
static bool write_head(int fd, const struct ledger_save *save)
{
	char line[RECORD_SIZE + 1];
	struct stat status;

	if (fstat(fd, &status))
		return false;
	for (unsigned tries = 0; tries < 4; tries++) {
		uint64_t time = wall_clock();

		format_head(save, status.st_ino, time, line);
		if (pwrite(fd, line, RECORD_SIZE, 0) != RECORD_SIZE)
			return false;
		if (wall_clock() - time < WRITE_TIME_MAX)
			break;
	}
	return true;
}

static bool write_in_place(int fd, const struct ledger_save *save)
{
	char line[RECORD_SIZE + 1];

	/* First as well, so that a crash among the records does not look like a restore. */
	if (!write_head(fd, save))
		return false;
	for (uint32_t i = 0; i < save->records.count; i++) {
		const struct placed_record *each = &save->records.items[i];

		format_record(&each->record, line);
		if (pwrite(fd, line, RECORD_SIZE, (off_t)each->line * RECORD_SIZE) != RECORD_SIZE)
			return false;
	}
	return write_head(fd, save) && !fdatasync(fd);
}

static bool write_all(int fd, const struct ledger_save *save)
{
	static const struct ledger_record vacant;
	FILE *stream = fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "w");
	char line[RECORD_SIZE + 1];

	if (!stream)
		return false;
	format_head(save, 0, 0, line);
	fputs(line, stream);
	for (uint32_t i = 0; i < save->room; i++) {
		format_record(i < save->records.count ? &save->records.items[i].record : &vacant,
			      line);
		fputs(line, stream);
	}
	fputs(LAST_LINE, stream);
	bool written = !ferror(stream);

	return !fclose(stream) && written && !fsync(fd);
}

/* Over the gateway's own file, or else under the first of its names that is free. */
static bool put_in_place(struct ledger_file *file, const char *fresh)
{
	char path[PATH_MAX];

	if (file->path)
		return !rename(fresh, file->path) && (close(file->fd), true);
	errno = EEXIST;
	for (int i = 0; i < NAMES_MAX && errno == EEXIST; i++) {
		snprintf(path, sizeof(path), "%s/%s%.*s", file->directory, file->name, i,
			 "++++++++");
		if (!renameat2(AT_FDCWD, fresh, AT_FDCWD, path, RENAME_NOREPLACE)) {
			file->path = must(strdup(path));
			return true;
		}
	}
	return false;
}

static bool write_anew(struct ledger_file *file, const struct ledger_save *save)
{
	char fresh[PATH_MAX];

	snprintf(fresh, sizeof(fresh), "%s/" FILE_PREFIX ".XXXXXX" FRESH_SUFFIX, file->directory);
	int fd = make_folders(strdupa(file->directory))
			 ? mkostemps(fresh, strlen(FRESH_SUFFIX), O_CLOEXEC)
			 : -1;

	if (fd < 0)
		return false;
	if (!ledger_file_lock(fd) || !write_all(fd, save) || !put_in_place(file, fresh)) {
		int cause = errno;

		unlink(fresh);
		close(fd);
		errno = cause;
		return false;
	}
	file->fd = fd;
	file->size = lseek(fd, 0, SEEK_END);
	return sync_folder(file->directory) && write_head(fd, save) && !fdatasync(fd);
}

/* False once somebody has removed, replaced or cut it. */
static bool is_as_left(const struct ledger_file *file)
{
	struct stat named, held;

	return !stat(file->path, &named) && !fstat(file->fd, &held) &&
	       named.st_ino == held.st_ino && held.st_size == file->size;
}

void ledger_write(struct ledger_file *file, struct ledger_save *save)
{
	if (file->path && !is_as_left(file))
		ledger_file_close(file);
	if (save->room ? !write_anew(file, save) : !file->path || !write_in_place(file->fd, save))
		fail(save->error,
		     "%s: cannot reserve sequence numbers: %m; state_directory must be a folder "
		     "that this user can write, on a disk with room",
		     file->directory);
}
