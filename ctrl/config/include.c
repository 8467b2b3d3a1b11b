/* include: appends other files' tunnels and policies to the main file's, before any is read. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctrl/config/sections.h"

#define PATTERNS_MAX 256
#define WILDCARDS "*?["

ssize_t read_whole_file(const char *path, char *text, size_t size)
{
	int file = open(path, O_RDONLY | O_CLOEXEC);
	size_t length = 0;
	ssize_t got;

	if (file < 0)
		return -1;
	while ((got = TEMP_FAILURE_RETRY(read(file, text + length, size - length))) > 0)
		length += got;
	close(file);
	return got < 0 ? -1 : (ssize_t)length;
}

/* The folder of the main file is no pattern, whatever its name. */
static char *pattern_for(struct reader *reader, const char *path, size_t literal, const char *tail)
{
	char *pattern = reader_scratch(reader, 2 * strlen(path) + strlen(tail) + 1, 1),
	     *end = pattern;

	for (size_t i = 0; path[i]; i++) {
		if (i < literal && strchr(WILDCARDS "\\", path[i]))
			*end++ = '\\';
		*end++ = path[i];
	}
	stpcpy(end, tail);
	return pattern;
}

static bool is_yaml(const char *path)
{
	const char *suffix = strrchr(path, '.') ?: "";

	return !strcasecmp(suffix, ".yaml") || !strcasecmp(suffix, ".yml");
}

/* An empty folder is a hub with no spokes yet. A missing one is a slip, which must not pass. */
static struct node find_files(struct reader *reader, const struct node *item)
{
	const char *path;
	struct stat status;
	glob_t found;

	read_path(reader, item, &path);
	bool is_folder = !stat(path, &status) && S_ISDIR(status.st_mode);
	size_t literal = strlen(path) - (is_folder ? 0 : item->count);
	int fault = glob(pattern_for(reader, path, literal, is_folder ? "/*" : ""), GLOB_ERR, NULL,
			 &found);
	struct node files = {.kind = NODE_LIST};

	if (fault && (fault != GLOB_NOMATCH || !(is_folder || strpbrk(item->text, WILDCARDS))))
		reader_fail(reader, item->line, "cannot include %s: %m", path);
	files.items = reader_scratch(reader, found.gl_pathc, sizeof(*files.items));
	for (size_t i = 0; i < found.gl_pathc; i++) {
		if (is_folder && !is_yaml(found.gl_pathv[i]))
			continue;
		struct node *file = reader_scratch(reader, 1, sizeof(*file));

		*file = (struct node){.text = reader_keep_text(reader, "%s", found.gl_pathv[i]),
				      .line = item->line};
		files.items[files.count++] = file;
	}
	globfree(&found);
	return files;
}

/* NULL if it is empty, or is the main file, which a pattern such as *.yaml matches too. */
static const struct node *parse_file(struct reader *reader, const struct node *file)
{
	struct config *config = reader->config;
	struct stat status, main;

	if (stat(file->text, &status))
		reader_fail(reader, file->line, "cannot include %s: %m", file->text);
	if (!S_ISREG(status.st_mode))
		reader_fail(reader, file->line, "cannot include %s: it is no ordinary file",
			    file->text);
	if (!stat(config->path, &main) && main.st_dev == status.st_dev &&
	    main.st_ino == status.st_ino)
		return NULL;
	size_t size = status.st_size > CONFIG_FILE_MAX ? CONFIG_FILE_MAX + 1 : status.st_size;
	char *text = reader_scratch(reader, size + 1, 1);
	ssize_t length = read_whole_file(file->text, text, size);

	if (length < 0)
		reader_fail(reader, file->line, "cannot include %s: %m", file->text);
	config->included[config->included_count++] =
		(struct config_place){file->text, reader->lines};
	return document_parse(reader, text, length);
}

/* The files are spliced in before the keys are read, and are printed as if they had been typed. */
void read_include(struct reader *reader, const struct node *node, void *field)
{
	(void)reader, (void)node, (void)field;
}

json_t *write_include(__attribute__((unused)) const struct value *value)
{
	return NULL;
}

static const struct key included_keys[] = {
	{"tunnels", .read = read_include}, {"policies", .read = read_include}, {}};
static const struct section included_section = {"included", included_keys, .templates = true};

/* Sets one list of root, which has room for another key, to the items of all the documents. */
static void join(struct reader *reader, struct node *root, const struct node *documents,
		 const struct key *key)
{
	struct node *name = reader_scratch(reader, 2, sizeof(*name)), *list = name + 1;
	size_t total = 0;
	uint32_t place = 0;

	reader->key = key;
	for (uint32_t i = 0; i < documents->count; i++) {
		const struct node *part = node_find(documents->items[i], key->name);

		total += part ? node_count(reader, part, UINT32_MAX) : 0;
	}
	*name = (struct node){.text = key->name, NODE_TEXT, root->line};
	*list = (struct node){.items = reader_scratch(reader, total, sizeof(*list->items)),
			      NODE_LIST,
			      root->line};
	for (uint32_t i = 0; i < documents->count; i++) {
		const struct node *part = node_find(documents->items[i], key->name);

		for (uint32_t j = 0; part && j < node_count(reader, part, UINT32_MAX); j++)
			list->items[list->count++] = node_item(part, j);
	}
	while (place < root->count && strcasecmp(root->items[place]->text, key->name) != 0)
		place += 2;
	if (place == root->count) {
		root->items[place] = name;
		root->count += 2;
	}
	root->items[place + 1] = list;
}

const struct node *include_files(struct reader *reader, const struct node *root)
{
	struct config *config = reader->config;
	const struct node *include = node_find(root, "include");
	struct node matches[PATTERNS_MAX], documents = {};
	size_t total = 0;

	if (!include)
		return root;
	reader->key = &(const struct key){"include"};
	uint32_t count = node_count(reader, include, PATTERNS_MAX);

	for (uint32_t i = 0; i < count; i++) {
		matches[i] = find_files(reader, node_item(include, i));
		total += matches[i].count;
		if (total > CONFIG_INCLUDES_MAX)
			reader_fail(reader, include->line, "include passes the limit of %d files",
				    CONFIG_INCLUDES_MAX);
	}
	reader->key = NULL;
	config->included = reader_keep(reader, total, sizeof(struct config_place));
	documents.items = reader_scratch(reader, total + 1, sizeof(*documents.items));
	documents.items[documents.count++] = root;
	for (const struct node *files = matches; files < matches + count; files++)
		for (uint32_t i = 0; i < files->count; i++) {
			const struct node *document = parse_file(reader, files->items[i]);

			if (!document)
				continue;
			read_section(reader, document, &included_section, config);
			documents.items[documents.count++] = document;
		}
	struct node *joined = reader_scratch(reader, 1, sizeof(*joined));

	*joined = *root;
	joined->items = reader_scratch(reader, root->count + 2 * COUNT_OF(included_keys),
				       sizeof(*root->items));
	memcpy(joined->items, root->items, root->count * sizeof(*root->items));
	for (const struct key *key = included_keys; key->name; key++)
		join(reader, joined, &documents, key);
	reader->key = NULL;
	return joined;
}
