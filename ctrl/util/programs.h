/* The daemon's child processes. */
#pragma once

#include <limits.h>
#include <spawn.h>

/* Returns path. */
const char *beside_daemon(const char *name, char path[PATH_MAX]);
/* As posix_spawn(), in a process group of its own, so that Ctrl-C reaches only the daemon. */
int spawn_child(pid_t *pid, const char *program, const posix_spawn_file_actions_t *actions,
		char *const *arguments, char *const *environment);
