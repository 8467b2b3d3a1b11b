/* esplaned's command line. */
#pragma once

#include "ctrl/config/config.h"
#include "dataplane/ports/capture.h"

#define EXIT_BAD_INPUT 2

enum command {
	COMMAND_CHECK,
	COMMAND_NEEDS,
	COMMAND_REFERENCE,
	COMMAND_RUN,
	COMMAND_REPLAY,
	COMMAND_CLEAN,
	COMMAND_GUARD,
	COMMAND_HELP,
	COMMAND_VERSION,
};

struct options {
	enum command command;
	const char *config, *stats;
	bool for_run, json, with_keys, profile;
	uint64_t workers, buffers, stall_seed;
	struct capture_plan capture;
};

extern const char usage[];

bool options_parse(struct options *options, int argc, char **argv, char error[CONFIG_ERROR_MAX]);
