#include "ctrl/util/programs.h"

#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

const char *beside_daemon(const char *name, char path[PATH_MAX])
{
	char own[PATH_MAX] = "";

	if (readlink("/proc/self/exe", own, sizeof(own) - 1) < 0)
		*own = '\0';
	snprintf(path, PATH_MAX, "%s/%s", dirname(own), name);
	return path;
}

int spawn_child(pid_t *pid, const char *program, const posix_spawn_file_actions_t *actions,
		char *const *arguments, char *const *environment)
{
	posix_spawnattr_t attributes;
	sigset_t none;

	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
	sigemptyset(&none);
	posix_spawnattr_setsigmask(&attributes, &none);
	int error = posix_spawn(pid, program, actions, &attributes, arguments, environment);

	posix_spawnattr_destroy(&attributes);
	return error;
}
