/* Loads and frees a configuration. */
#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "ctrl/config/sections.h"

/* It lives in its own arena. */
struct stored_config {
	struct config config;
	struct arena arena;
	struct stored_config *original; /* of a copy */
	_Atomic unsigned copies;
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

	release_bundles(&reader);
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
	struct stored_config *stored = (struct stored_config *)config, *original = stored->original;
	struct arena arena = stored->arena;

	if (!stored->copies--)
		arena_release(&arena);
	config_free(original ? &original->config : NULL);
}

static void *duplicate(struct arena *arena, const void *items, size_t size, size_t room)
{
	void *copy = arena_allocate(arena, size + room);

	if (!copy)
		abort();
	return size ? memcpy(copy, items, size) : copy;
}

struct config *config_copy(const struct config *config)
{
	struct stored_config *source = (struct stored_config *)config;
	struct arena arena = {};
	struct stored_config *stored =
		duplicate(&arena, config, sizeof(*config), sizeof(*stored) - sizeof(*config));
	struct config *copy = &stored->config;

	stored->original = source->original ?: source;
	stored->original->copies++;
	copy->tunnels =
		duplicate(&arena, copy->tunnels, copy->tunnel_count * sizeof(*copy->tunnels), 0);
	copy->ports = duplicate(&arena, copy->ports, copy->port_count * sizeof(*copy->ports), 0);
	for (struct config_port *port = copy->ports; port < copy->ports + copy->port_count; port++)
		port->addresses.items = duplicate(&arena, port->addresses.items,
						  port->addresses.count * sizeof(struct ip_prefix),
						  sizeof(struct ip_prefix));
	stored->arena = arena;
	return copy;
}
