/* Starts Debian's charon with our plugin, and with nothing of the system's configuration. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "ctrl/util/error.h"

struct charon_process {
	pid_t pid; /* 0 while there is none */
	int call_fd, notice_fd;
	int relay_fd; /* its owner's: the port's end for charon, or 0 if charon has sockets */
};

bool charon_spawn(struct charon_process *process, const char *vici_path,
		  char error[CONFIG_ERROR_MAX]);
