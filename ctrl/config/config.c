/* Loads and frees a configuration. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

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
	if (length > CONFIG_FILE_MAX)
		reader_fail(reader, 1, "the file passes the limit of %d MiB",
			    CONFIG_FILE_MAX >> 20);
	read_gateway(reader, document_parse(reader, text, length));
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

/* The number of bytes read, or -1 with errno set. A pipe will do as well as a file. */
static ssize_t read_file(const char *path, char *text, size_t size)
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

struct config *config_load(const char *path, enum config_use use, char error[CONFIG_ERROR_MAX])
{
	const size_t size = CONFIG_FILE_MAX + 1; /* only the pages that are filled cost memory */
	char *text = mmap(NULL, size, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	ssize_t length = text == MAP_FAILED ? -1 : read_file(path, text, size);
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

void config_free(struct config *config)
{
	if (!config)
		return;
	struct arena arena = ((struct stored_config *)config)->arena;

	arena_release(&arena);
}
