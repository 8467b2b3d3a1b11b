/* A live gateway keeps other users from its keys. A refusal would leave them just as readable. */
#include "ctrl/gateway/private.h"

#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

/* As the package's /etc/esplane, which the service sees read-only. */
static bool folder_is_private(const char *path)
{
	char whole[PATH_MAX];
	struct stat status;

	return realpath(path, whole) && !stat(dirname(whole), &status) &&
	       !(status.st_mode & S_IXOTH);
}

void guard_key_files(const struct config *config)
{
	struct stat status;

	for (const struct config_exposed_file *file = config->exposed_files; file;
	     file = file->next) {
		bool is_hidden = folder_is_private(file->path);

		if (!stat(file->path, &status) && !chmod(file->path, status.st_mode & ~S_IRWXO))
			log_info("%s holds keys, so other users can no longer read or change it",
				 file->path);
		else if (!is_hidden)
			log_warning("%s holds keys, and its mode lets every user in, which the "
				    "gateway cannot change: %m",
				    file->path);
	}
}
