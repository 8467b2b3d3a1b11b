/* Reads a state directory, at the start. */
#include "ctrl/manual/ledger_file.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define VERSION_1_LINE "esplane-sequences 1\n"
#define WORD_DIGITS 16
#define CURE                                                                             \
	"restore it, or else delete it and give new keys to the tunnels that it stops; " \
	"then restart"

struct reading {
	struct ledger *ledger;
	uint8_t home; /* the file's bit, if it has this gateway's name */
	bool version_1, is_copy;
	struct stat status;
	unsigned unclean_stops;
	uint64_t tallies_id;
	char fault[CONFIG_ERROR_MAX];
};

static bool parse_word(const char *text, uint64_t *word)
{
	*word = strtoull(strndupa(text, WORD_DIGITS), NULL, 16);
	return strspn(text, "0123456789abcdef") >= WORD_DIGITS;
}

static bool read_record(const struct reading *reading, const char *line)
{
	uint64_t words[7] = {};
	size_t count = reading->version_1 ? 3 : 7;

	if (strlen(line) != (reading->version_1 ? 3 * WORD_DIGITS + 2 : RECORD_SIZE))
		return false;
	if (!reading->version_1 && strtoul(line + CHECKED_SIZE, NULL, 16) != record_check(line))
		return false;
	for (size_t i = 0; i < count; i++) /* the first two are the fingerprint */
		if (!parse_word(line + i * WORD_DIGITS + (i ? i - 1 : 0), &words[i]))
			return false;
	if (!(words[0] | words[1]))
		return true;
	struct ledger_record record = {{}, words[2], words[3], words[4], words[5], words[6]};

	memcpy(record.fingerprint, (uint64_t[]){htobe64(words[0]), htobe64(words[1])},
	       FINGERPRINT_LENGTH);
	struct ledger_entry *entry = ledger_merge(reading->ledger, &record);

	entry->is_in_copy |= reading->is_copy;
	entry->is_in_original |= !reading->is_copy;
	entry->homes |= reading->home;
	entry->ours |= reading->home;
	return true;
}

static const char *after(const char *label, const char *line)
{
	return strncmp(line, label, strlen(label)) ? NULL : line + strlen(label);
}

static bool read_third_line(struct reading *reading, const char *words)
{
	uint64_t inode, time;

	if (!parse_word(words, &reading->tallies_id))
		return false;
	if (strlen(words) > 3 * WORD_DIGITS + 2 && parse_word(words + WORD_DIGITS + 1, &inode) &&
	    parse_word(words + 2 * WORD_DIGITS + 2, &time) && time)
		reading->is_copy = inode != reading->status.st_ino ||
				   nanoseconds_of(reading->status.st_ctim) > time + WRITE_TIME_MAX;
	return true;
}

static bool read_line(struct reading *reading, const char *line, unsigned number)
{
	const char *value;

	if (number == 1) {
		reading->version_1 = !strcmp(line, VERSION_1_LINE);
		return reading->version_1 || !strcmp(line, FIRST_LINE);
	}
	if (number == 2 && (value = after(STOPS_LABEL, line))) {
		reading->unclean_stops = strtoul(value, NULL, 10);
		return true;
	}
	if (number == 3 && (value = after(TALLIES_LABEL, line)))
		return read_third_line(reading, value);
	return read_record(reading, line);
}

/* The number of the first line that is wrong or missing, or 0. It reads on past that one. */
static unsigned read_lines(struct reading *reading, FILE *stream)
{
	char line[2 * RECORD_SIZE];
	unsigned number = 1, first_bad = 0;

	for (; fgets(line, sizeof(line), stream); number++) {
		if (number > 2 && !strcmp(line, LAST_LINE) && getc(stream) == EOF)
			return first_bad;
		if (!read_line(reading, line, number) && !first_bad)
			first_bad = number;
	}
	return first_bad ?: number;
}

static void read_contents(struct reading *reading, int fd, const char *path)
{
	FILE *stream = fd < 0 || fstat(fd, &reading->status) ? NULL : fdopen(dup(fd), "r");

	if (!stream) {
		fail(reading->fault, "%s: cannot read the sequence numbers: %m; " CURE, path);
		return;
	}
	unsigned bad_line = S_ISREG(reading->status.st_mode) ? read_lines(reading, stream) : 1;

	fclose(stream);
	if (bad_line)
		fail(reading->fault,
		     "%s:%u: the record of sequence numbers is damaged, or from a later "
		     "release; " CURE,
		     path, bad_line);
}

/* What a gateway that died had seen since its last save. The file's next owner goes on with it. */
static void read_tallies(struct ledger *ledger, uint64_t id, bool own)
{
	struct tallies others = {}, *tallies = &ledger->tallies;

	own = own && tallies_open(tallies, id, true);
	if (!own && !tallies_open(tallies = &others, id, false))
		return;
	for (struct tally_slot *slot = tallies->slots; slot < tallies->slots + tallies->count;
	     slot++) {
		struct ledger_record record = {
			{}, slot->tally.highest, slot->tally.packets, slot->tally.bytes};

		memcpy(record.fingerprint, slot->fingerprint, FINGERPRINT_LENGTH);
		struct ledger_entry *entry = slot->taken ? ledger_merge(ledger, &record) : NULL;

		if (own && entry)
			entry->tally = &slot->tally;
	}
	tallies_close(&others, false);
}

static bool is_in_use(int fd)
{
	struct flock lock = {F_RDLCK};

	return !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

static uint8_t home_bit(const struct ledger_file *file, const char *name)
{
	const char *rest = after(file->name, name);

	return rest && !rest[strspn(rest, "+")] && strlen(rest) < NAMES_MAX ? 1 << strlen(rest) : 0;
}

static void read_file(struct ledger *ledger, struct ledger_file *file, const char *name)
{
	struct reading reading = {ledger, file->path ? 0 : home_bit(file, name)};
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", file->directory, name);
	int fd = reading.home ? open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1;
	bool locked = fd >= 0 && ledger_file_lock(fd);

	if (fd < 0)
		fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	/* A running gateway's file is its own affair, and may be caught in mid-write. */
	bool anothers = fd >= 0 && is_in_use(fd);

	if (anothers)
		reading.home = 0;
	read_contents(&reading, fd, path);
	bool own = locked && !*reading.fault;

	if (*reading.fault && !anothers) {
		fail(ledger->damage, "%s", reading.fault);
		ledger->needed_homes |= reading.home;
	}
	ledger->is_restored |= reading.is_copy && own;
	if (reading.is_copy)
		fail(ledger->copy,
		     "%s has been restored, copied or changed since a gateway wrote it; if it is "
		     "an "
		     "old copy, manual tunnels now reuse sequence numbers, which their peers "
		     "refuse, "
		     "and accept old packets again: give them new keys",
		     path);
	read_tallies(ledger, reading.tallies_id, own);
	if (own) {
		*file = (struct ledger_file){file->directory, file->name, must(strdup(path)), fd,
					     lseek(fd, 0, SEEK_END)};
		ledger->unclean_stops = reading.unclean_stops;
		ledger->needed_homes = ledger->needed_homes ?: reading.home;
	} else if (fd >= 0) {
		close(fd);
	}
}

static int is_ledger(const struct dirent *item)
{
	return after(FILE_PREFIX, item->d_name) &&
	       strcmp(strrchr(item->d_name, '.') ?: "", FRESH_SUFFIX) != 0;
}

void ledger_read(struct ledger *ledger, struct ledger_file *file)
{
	struct dirent **items = NULL;
	int count = scandir(file->directory, &items, is_ledger, alphasort);

	arc4random_buf(&ledger->tallies.id, sizeof(ledger->tallies.id));
	if (count < 0 && errno != ENOENT && errno != ENOTDIR)
		fail(ledger->damage,
		     "%s: cannot read the sequence numbers: %m; let this user read "
		     "state_directory, "
		     "and restart",
		     file->directory);
	for (int i = 0; i < count; i++) {
		read_file(ledger, file, items[i]->d_name);
		free(items[i]);
	}
	free(items);
}
