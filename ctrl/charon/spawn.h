/* Starts Debian's charon with our plugin, and with nothing of the system's configuration. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "ctrl/util/error.h"

struct charon_process {
	pid_t pid; /* 0 while there is none */
	int call_fd, notice_fd;
};

bool charon_spawn(struct charon_process *process, const char *vici_path,
		  char error[CONFIG_ERROR_MAX]);
