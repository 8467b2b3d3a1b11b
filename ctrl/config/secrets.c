/* Keys that are no secret: those that we have published, and those in a file that all can read. */
#include <ctype.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "ctrl/config/sections.h"

#define COUNTED_BYTES 16

/* Of every release's examples and manual, without spaces. Never remove one. */
static const char *const published_phrases[] = {
	"alongrandomkey",
	"replacethiswithalongrandomkey",
	"replacethiswiththefirstkey",
	"replacethiswiththesecondkey",
	"replace1",
	"replace2",
	"replace3",
};

/* The examples' manual keys count up from 0x00, 0x20, 0x40 and 0x60, and may be cut or extended. */
static bool counts_up(const uint8_t *key, size_t length)
{
	for (size_t i = 1; i < MIN(length, COUNTED_BYTES); i++)
		if (key[i] != key[0] + i)
			return false;
	return length >= COUNTED_BYTES / 2 && !(key[0] & ~0x60);
}

/* Letter case, spaces and punctuation make no secret of a key, and nor does writing it in hex. */
static bool is_published(struct reader *reader, const uint8_t *key, size_t length)
{
	char *text = reader_scratch(reader, length + 1, 1);
	size_t used = 0;

	for (size_t i = 0; i < length; i++)
		if (isalnum(key[i]))
			text[used++] = tolower(key[i]);
	for (size_t i = 0; i < COUNT_OF(published_phrases); i++)
		if (!strcmp(text, published_phrases[i]))
			return true;
	if (counts_up(key, length))
		return true;
	text += strncmp(text, "0x", 2) ? 0 : 2;
	used = strlen(text);
	if (used < COUNTED_BYTES || text[strspn(text, "0123456789abcdef")])
		return false;
	for (size_t i = 0; i < used / 2; i++)
		text[i] = strtoul((char[]){text[2 * i], text[2 * i + 1], 0}, NULL, 16);
	return is_published(reader, (const uint8_t *)text, used / 2);
}

void note_secret_file(struct reader *reader, unsigned line, const char *path)
{
	const void **seen = lookup_place(reader, &reader->secret_files, path, strlen(path));
	struct stat status;

	if (*seen)
		return;
	*seen = path;
	if (stat(path, &status) || !S_ISREG(status.st_mode) ||
	    !(status.st_mode & (S_IROTH | S_IWOTH)))
		return;
	struct config_exposed_file *file = reader_keep(reader, 1, sizeof(*file));

	*file = (struct config_exposed_file){path, line, reader->config->exposed_files};
	reader->config->exposed_files = file;
}

void check_secret(struct reader *reader, unsigned line, const void *key, size_t length,
		  const char *path)
{
	if (!is_published(reader, key, length))
		note_secret_file(reader, line, path ?: config_place(reader->config, line).path);
	else if (config_has_devices(reader->config))
		reader_refuse_live(reader, line,
				   "%s has a key from esplane's examples, which anybody can read; "
				   "`esplane init` makes fresh ones",
				   reader->key->name);
}
