#include <signal.h>
#include <sys/prctl.h>

#include "ctrl/daemon/job.h"
#include "ctrl/host/boot_guard.h"
#include "ctrl/host/clean.h"
#include "ctrl/report/stats.h"
#include "ctrl/report/values.h"
#include "ctrl/socket/control.h"
#include "ctrl/util/log.h"
#include "ctrl/util/log_queue.h"

static void print_json(json_t *object)
{
	char *line = json_line(object);

	fputs(line, stdout);
	free(line);
}

static int check(const struct options *options)
{
	char error[CONFIG_ERROR_MAX];
	struct config *config = config_load(
		options->config, options->for_run ? CONFIG_FOR_RUN : CONFIG_FOR_REPLAY, error);

	if (!config) {
		log_info("%s", error);
		return EXIT_BAD_INPUT;
	}
	for (unsigned i = 0; i < config->warning_count; i++)
		log_warning("%s", config->warnings[i]);
	for (const struct config_exposed_file *file = config->exposed_files; file;
	     file = file->next)
		log_warning("%s:%u: every user can read or change the key in %s; `chmod o= FILE` "
			    "stops that, and so will a gateway that runs it",
			    CONFIG_PLACE(config, file->line), file->path);
	if (options->json)
		print_json(config_to_json(config, options->with_keys));
	config_free(config);
	return EXIT_SUCCESS;
}

/* It holds the control socket meanwhile, which a running gateway would not let it. */
static int clean(const struct options *options)
{
	char error[CONFIG_ERROR_MAX];
	struct config *config = config_load(options->config, CONFIG_FOR_GUARD, error);
	struct control *control = config ? control_open(config->control_socket, error) : NULL;
	int status = !config ? EXIT_BAD_INPUT : !control || !host_clean(config, error);

	if (status)
		log_info("%s", error);
	if (control)
		control_close(control);
	config_free(config);
	return status;
}

/* A file that a live gateway would refuse, as for a lapsed certificate, needs it most. */
static int guard(const struct options *options)
{
	char error[CONFIG_ERROR_MAX];
	struct config *config = config_load(options->config, CONFIG_FOR_GUARD, error);
	int status = !config ? EXIT_BAD_INPUT : !boot_guard_set(config, error);

	if (status)
		log_info("%s", error);
	config_free(config);
	return status;
}

static void print_reference(void)
{
	json_t *reference = config_reference_json();

	json_object_set_new(reference, "drop_reasons", drop_reasons_json(NULL));
	print_json(reference);
}

static int run_command(const struct options *options)
{
	switch (options->command) {
	case COMMAND_CHECK:
		return check(options);
	case COMMAND_NEEDS:
		return print_needs(options);
	case COMMAND_CLEAN:
		return clean(options);
	case COMMAND_GUARD:
		return guard(options);
	case COMMAND_RUN:
		log_queue_start();
		atexit(log_queue_flush);
		return run_gateway(options);
	case COMMAND_REPLAY:
		return run_replay(options);
	case COMMAND_REFERENCE:
		print_reference();
		break;
	case COMMAND_HELP:
		fputs(usage, stdout);
		break;
	case COMMAND_VERSION:
		puts("esplaned " ESPLANE_VERSION);
		break;
	}
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	char error[CONFIG_ERROR_MAX];
	struct options options;

	prctl(PR_SET_DUMPABLE, 0); /* a core dump would hold the keys */
	/* A reader that has gone, or a file that is too large, is an error like any other. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	if (!options_parse(&options, argc, argv, error)) {
		log_info("%s", error);
		return EXIT_BAD_INPUT;
	}
	int status = run_command(&options);

	if (fflush(stdout) || ferror(stdout)) {
		log_info("cannot write to standard output: %m");
		return EXIT_FAILURE;
	}
	return status;
}
