/* Loads and frees a configuration. */
#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/mman.h>

#include "ctrl/config/sections.h"

/* It lives in its own arena. */
struct stored_config {
	struct config config;
	struct arena arena;
};

static bool read_document(struct reader *reader, const char *text, size_t length)
{
	if (setjmp(reader->failed))
		return false;
	reader->config->path = reader_keep_text(reader, "%s", reader->config->path);
	const struct node *root = document_parse(reader, text, length);

	if (!root)
		reader_fail(reader, 1, "the file is empty; esplane init writes one");
	read_gateway(reader, include_files(reader, root));
	return true;
}

struct config *config_parse(const char *path, const char *text, size_t length, enum config_use use,
			    char error[CONFIG_ERROR_MAX])
{
	struct arena arena = {};
	struct stored_config *stored = arena_allocate(&arena, sizeof(*stored));

	if (!stored) {
		snprintf(error, CONFIG_ERROR_MAX, "%s: %s", path, strerror(ENOMEM));
		return NULL;
	}
	*stored = (struct stored_config){{.path = path}, arena};
	struct reader reader = {&stored->config, use, .kept = &stored->arena, .error = error};
	bool valid = read_document(&reader, text, length);

	arena_release(&reader.scratch);
	malloc_trim(0);
	if (valid)
		return &stored->config;
	config_free(&stored->config);
	return NULL;
}

struct config *config_load(const char *path, enum config_use use, char error[CONFIG_ERROR_MAX])
{
	const size_t size = CONFIG_FILE_MAX + 1; /* only the pages that are filled cost memory */
	char *text = mmap(NULL, size, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	ssize_t length = text == MAP_FAILED ? -1 : read_whole_file(path, text, size);
	struct config *config = NULL;

	if (length < 0) {
		snprintf(error, CONFIG_ERROR_MAX, "%s: %s", path, strerror(errno));
	} else {
		config = config_parse(path, text, length, use, error);
		explicit_bzero(text, length);
	}
	if (text != MAP_FAILED)
		munmap(text, size);
	return config;
}

struct config_place config_place(const struct config *config, unsigned line)
{
	struct config_place file = {config->path};

	for (uint32_t low = 0, high = config->included_count; low < high;) {
		uint32_t middle = (low + high) / 2;

		if (config->included[middle].line < line) {
			file = config->included[middle];
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return (struct config_place){file.path, line - file.line};
}

void config_free(struct config *config)
{
	if (!config)
		return;
	struct arena arena = ((struct stored_config *)config)->arena;

	arena_release(&arena);
}
