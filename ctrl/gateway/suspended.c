#include "ctrl/gateway/suspended.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "ctrl/util/background.h"
#include "ctrl/util/list.h"
#include "ctrl/util/state_files.h"

struct waiter {
	suspended_callback *callback;
	void *argument;
};

struct suspended {
	struct event_base *events;
	char *folder, path[PATH_MAX];
	json_t *names; /* the keys of an object, in lower case */
	LIST_OF(struct waiter) waiters;

	/* The save under way, which answers the first so many waiters. */
	struct background *task;
	uint32_t served;
	char *text, error[CONFIG_ERROR_MAX];
};

static const char *key_of(const char *name, char key[CONFIG_NAME_MAX + 1])
{
	for (size_t i = 0; (key[i] = tolower((unsigned char)name[i])); i++)
		continue;
	return key;
}

struct suspended *suspended_open(const struct gateway *gateway, char error[CONFIG_ERROR_MAX])
{
	struct suspended *suspended = must(calloc(1, sizeof(*suspended)));
	char *name = state_file_name("down", gateway->config->control_socket);

	suspended->events = gateway->events;
	suspended->folder = must(strdup(gateway->config->state_directory));
	snprintf(suspended->path, sizeof(suspended->path), "%s/%s", suspended->folder, name);
	free(name);
	suspended->names = access(suspended->path, F_OK) ? json_object()
							 : json_load_file(suspended->path, 0, NULL);
	if (json_is_object(suspended->names))
		return suspended;
	fail(error,
	     "%s: cannot read which tunnels `esplane down` holds down; restore the file, or delete "
	     "it to let them all come up",
	     suspended->path);
	suspended_close(suspended);
	return NULL;
}

void suspended_close(struct suspended *suspended)
{
	while (suspended->task)
		background_finish(suspended->task);
	json_decref(suspended->names);
	free(suspended->waiters.items);
	free(suspended->folder);
	free(suspended);
}

bool suspended_has(const struct suspended *suspended, const char *name)
{
	char key[CONFIG_NAME_MAX + 1];

	return json_object_get(suspended->names, key_of(name, key));
}

static void write_file(void *argument)
{
	struct suspended *suspended = argument;
	char fresh[PATH_MAX + sizeof(FRESH_SUFFIX)];

	snprintf(fresh, sizeof(fresh), "%s" FRESH_SUFFIX, suspended->path);
	int fd = make_folders(suspended->folder)
			 ? open(fresh, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600)
			 : -1;

	*suspended->error = 0;
	if (fd < 0 || dprintf(fd, "%s\n", suspended->text) < 0 || fsync(fd) ||
	    rename(fresh, suspended->path) || !sync_folder(suspended->folder))
		fail(suspended->error, "%s cannot be written: %m", suspended->path);
	if (fd >= 0)
		close(fd);
}

static void save(struct suspended *suspended);

static void take_outcome(void *argument)
{
	struct suspended *suspended = argument;
	struct waiter *waiters = suspended->waiters.items;
	const char *error = *suspended->error ? suspended->error : NULL;

	suspended->task = NULL;
	free(suspended->text);
	if (error)
		log_warning("%s, so a restart undoes `esplane down` and `esplane up`", error);
	for (uint32_t i = 0; i < suspended->served; i++)
		if (waiters[i].callback)
			waiters[i].callback(waiters[i].argument, error);
	suspended->waiters.count -= suspended->served;
	memmove(waiters, waiters + suspended->served, suspended->waiters.count * sizeof(*waiters));
	if (suspended->waiters.count)
		save(suspended);
}

static void save(struct suspended *suspended)
{
	suspended->served = suspended->waiters.count;
	suspended->text = must(json_dumps(suspended->names, JSON_INDENT(1)));
	suspended->task = background_start(suspended->events, write_file, take_outcome, suspended);
}

void suspended_set(struct suspended *suspended, const char *name, bool down,
		   suspended_callback *callback, void *argument)
{
	char key[CONFIG_NAME_MAX + 1];

	if (down)
		json_object_set_new(suspended->names, key_of(name, key), json_true());
	else
		json_object_del(suspended->names, key_of(name, key));
	*list_add(&suspended->waiters) = (struct waiter){callback, argument};
	if (!suspended->task)
		save(suspended);
}
