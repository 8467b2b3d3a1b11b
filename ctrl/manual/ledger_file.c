/*
 * The ledger's file:
 *
 *	esplane-sequences 1
 *	unclean-stops 0
 *	FINGERPRINT NUMBER	(one line for each SA, both in hex)
 *	end
 */
#include "ctrl/manual/ledger.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "ctrl/util/log.h"

#define FIRST_LINE "esplane-sequences 1\n"
#define STOPS_LABEL "unclean-stops "
#define LAST_LINE "end\n"
#define WORD_DIGITS 16
#define LINE_LENGTH_MAX 64

static bool parse_word(const char *text, uint64_t *word)
{
	*word = strtoull(strndupa(text, WORD_DIGITS), NULL, 16);
	return strspn(text, "0123456789abcdef") >= WORD_DIGITS;
}

static bool load_entry(struct ledger *ledger, const char *line)
{
	uint64_t words[2], number;

	if (strlen(line) != 3 * WORD_DIGITS + 2 || !parse_word(line, &words[0]) ||
	    !parse_word(line + WORD_DIGITS, &words[1]) ||
	    !parse_word(line + 2 * WORD_DIGITS + 1, &number))
		return false;
	words[0] = htobe64(words[0]);
	words[1] = htobe64(words[1]);
	struct ledger_entry *entry = ledger_hold_fingerprint(ledger, (const uint8_t *)words);

	entry->last = entry->saved = entry->planned = number;
	ledger_release(ledger, entry);
	return true;
}

/* The number of the first line that is wrong or missing, or 0. */
static unsigned load_lines(struct ledger *ledger, FILE *file)
{
	char line[LINE_LENGTH_MAX];
	unsigned number = 3;

	if (!fgets(line, sizeof(line), file) || strcmp(line, FIRST_LINE) != 0)
		return 1;
	if (!fgets(line, sizeof(line), file) ||
	    strncmp(line, STOPS_LABEL, strlen(STOPS_LABEL)) != 0)
		return 2;
	ledger->unclean_stops = strtoul(line + strlen(STOPS_LABEL), NULL, 10);
	for (; fgets(line, sizeof(line), file); number++) {
		if (!strcmp(line, LAST_LINE))
			return 0;
		if (!load_entry(ledger, line))
			break;
	}
	return number;
}

bool ledger_load(struct ledger *ledger, const char *path, char error[CONFIG_ERROR_MAX])
{
	FILE *file = fopen(path, "re");

	if (!file)
		return errno == ENOENT || errno == ENOTDIR ||
		       fail(error, "%s: cannot read the sequence numbers: %m", path);
	unsigned bad_line = load_lines(ledger, file);

	fclose(file);
	return !bad_line ||
	       fail(error,
		    "%s:%u: the record of sequence numbers is damaged, or from a later release; "
		    "delete it, and give the manual tunnels new keys",
		    path, bad_line);
}

static void write_entries(FILE *file, const struct ledger_entries *entries)
{
	const struct ledger_entry *entry;
	uint64_t words[2];

	TAILQ_FOREACH(entry, entries, link) {
		memcpy(words, entry->fingerprint, sizeof(words));
		if (entry->planned)
			fprintf(file, "%016" PRIx64 "%016" PRIx64 " %016" PRIx64 "\n",
				be64toh(words[0]), be64toh(words[1]), entry->planned);
	}
}

static bool write_file(const struct ledger *ledger, const char *path)
{
	unlink(path); /* what a crash left; O_EXCL then follows no link */
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0)
		return false;
	FILE *file = must(fdopen(fd, "w"));

	fprintf(file, FIRST_LINE STOPS_LABEL "%u\n", ledger->unclean_stops);
	write_entries(file, &ledger->idle);
	write_entries(file, &ledger->held);
	fputs(LAST_LINE, file);
	bool written = !fflush(file) && !ferror(file) && !fsync(fd);

	return !fclose(file) && written;
}

static bool sync_folder(const char *path_inside)
{
	int fd = open(dirname(strdupa(path_inside)), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return false;
	bool synced = !fsync(fd);

	return !close(fd) && synced;
}

bool ledger_save(struct ledger *ledger, const char *path, char error[CONFIG_ERROR_MAX])
{
	char fresh[PATH_MAX + 8];
	struct ledger_entry *entry;

	snprintf(fresh, sizeof(fresh), "%s.new", path);
	if (!write_file(ledger, fresh) || rename(fresh, path) || !sync_folder(path)) {
		fail(error, "%s: cannot reserve sequence numbers: %m", path);
		unlink(fresh);
		return false;
	}
	TAILQ_FOREACH(entry, &ledger->held, link)
		entry->saved = entry->planned;
	return true;
}
