#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <intel-ipsec-mb.h>
#include <rte_version.h>

#include "bench/request.h"
#include "ctrl/util/log.h"

void quit(int status, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
	_exit(status);
}

void unpack(json_t *request, const char *format, ...)
{
	json_error_t error;
	va_list arguments;

	va_start(arguments, format);
	if (json_vunpack_ex(request, &error, 0, format, arguments))
		quit(EXIT_BAD_INPUT, "esplane-bench: bad request: %s", error.text);
	va_end(arguments);
}

void *allocate(size_t size)
{
	return memset(must(aligned_alloc(64, (size + 63) / 64 * 64)), 0, size);
}

static json_t *answer_versions(json_t *request)
{
	(void)request;
	return json_pack("{ss ss ss ss}", "esplane", ESPLANE_VERSION, "dpdk",
			 rte_version() + strlen("DPDK "), "ipsec_mb", imb_get_version_str(),
			 "compiler", __VERSION__);
}

static const struct {
	const char *name;
	json_t *(*answer)(json_t *request);
} commands[] = {
	{"versions", answer_versions}, {"bare", answer_bare},	{"open", answer_open},
	{"load", answer_load},	       {"trial", answer_trial}, {"round_trip", answer_round_trip},
	{"routes", answer_routes},     {"arp", answer_arp},	{"wire", answer_wire},
};

static json_t *answer(json_t *request)
{
	const char *name;

	unpack(request, "{ss}", "command", &name);
	for (size_t i = 0; i < sizeof(commands) / sizeof(commands[0]); i++)
		if (strcmp(name, commands[i].name) == 0)
			return commands[i].answer(request);
	quit(EXIT_BAD_INPUT, "esplane-bench: no such command: %s", name);
}

int main(int argc, char **argv)
{
	if (argc > 1)
		quit(EXIT_BAD_INPUT, "%s takes no arguments; `esplane bench` drives it", argv[0]);
	/* DPDK's drivers may print, so the answers get a stream of their own. */
	FILE *answers = fdopen(dup(STDOUT_FILENO), "w");
	char *line = NULL;
	size_t room = 0;

	if (!answers || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
		quit(EXIT_FAILURE, "esplane-bench: cannot write answers");
	while (getline(&line, &room, stdin) > 0) {
		json_t *request = json_loads(line, 0, NULL);
		json_t *result = answer(request);

		json_dumpf(result, answers, JSON_COMPACT);
		fputc('\n', answers);
		fflush(answers);
		json_decref(result);
		json_decref(request);
	}
	free(line);
	fclose(answers);
	close_rig();
	return EXIT_SUCCESS;
}
