#include "ctrl/util/state_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctrl/util/log.h"

char *state_file_name(const char *prefix, const char *control_socket)
{
	char *socket = realpath(control_socket, NULL);
	char *name;

	if (!socket)
		socket = must(strdup(control_socket));
	for (char *c = socket; *c; c++)
		if (*c == '/')
			*c = '-';
	/* A name must not end as that of a file in the making does. */
	bool looks_fresh = !strcmp(strrchr(socket, '.') ?: "", FRESH_SUFFIX);

	if (asprintf(&name, "%s%s%s", prefix, socket, looks_fresh ? "-" : "") < 0)
		name = NULL;
	free(socket);
	return must(name);
}

bool make_folders(char *path)
{
	char *slash = strrchr(path, '/');

	if (!mkdir(path, 0700) || errno == EEXIST)
		return true;
	if (errno != ENOENT || !slash || slash == path)
		return false;
	*slash = '\0';
	bool has_parent = make_folders(path);

	*slash = '/';
	return has_parent && (!mkdir(path, 0700) || errno == EEXIST);
}

bool sync_folder(const char *path)
{
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return false;
	bool synced = !fsync(fd);

	return !close(fd) && synced;
}
