/* A live gateway keeps other users from its keys. A refusal would leave them just as readable. */
#include "ctrl/gateway/private.h"

#include <sys/stat.h>

void guard_key_files(const struct config *config)
{
	struct stat status;

	for (const struct config_exposed_file *file = config->exposed_files; file;
	     file = file->next)
		if (stat(file->path, &status) || chmod(file->path, status.st_mode & ~S_IRWXO))
			log_warning("%s holds keys, and its mode lets every user in, which the "
				    "gateway cannot change: %m",
				    file->path);
		else
			log_info("%s holds keys, so other users can no longer read or change it",
				 file->path);
}
