#include "ctrl/daemon/options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>

#include "ctrl/util/log.h"

#define BUFFERS_MIN 1024
#define BUFFERS_MAX (1u << 24)
#define RATE_MIN 1e-9
#define RATE_MAX 1e12

const char usage[] =
	"esplaned is the daemon behind the esplane command, which is the easier way in.\n"
	"\n"
	"esplaned check -c FILE [--run] [--json] [--with-keys]\n"
	"esplaned needs -c FILE\n"
	"esplaned guard -c FILE\n"
	"esplaned clean -c FILE\n"
	"esplaned reference\n"
	"esplaned run -c FILE [--workers N] [--stats F.json] [--buffers N] [--profile]\n"
	"esplaned replay -c FILE [--lan-in F] [--wan-in F] [--lan-out F] [--wan-out F]\n"
	"    [--workers N] [--stats F.json] [--buffers N] [--profile] [--stall-seed N]\n"
	"    [--topspeed | --multiplier X | --mbps X | --pps X] [--loop N] [--skip-idle]\n"
	"    [--virtual-time] [--fates F [--rtp F]]\n"
	"esplaned --version\n";

static const char *const command_names[] = {
	[COMMAND_CHECK] = "check",	   [COMMAND_NEEDS] = "needs",
	[COMMAND_REFERENCE] = "reference", [COMMAND_RUN] = "run",
	[COMMAND_REPLAY] = "replay",	   [COMMAND_HELP] = "--help",
	[COMMAND_VERSION] = "--version",   [COMMAND_CLEAN] = "clean",
	[COMMAND_GUARD] = "guard",
};

#define CHECK (1u << COMMAND_CHECK)
#define NEEDS (1u << COMMAND_NEEDS)
#define CLEAN (1u << COMMAND_CLEAN)
#define GUARD (1u << COMMAND_GUARD)
#define RUN (1u << COMMAND_RUN)
#define REPLAY (1u << COMMAND_REPLAY)

/* A flag sets one of text, on, count and rate. One with a pace sets that too. */
struct flag {
	const char *name;
	unsigned commands;
	const char **text;
	bool *on;
	uint64_t *count, min, max;
	double *rate;
	bool has_pace;
	enum pace pace;
};

static bool read_count(const struct flag *flag, const char *text, char error[CONFIG_ERROR_MAX])
{
	char *end;

	errno = 0;
	*flag->count = strtoull(text, &end, 10);
	if (isdigit((unsigned char)*text) && !*end && !errno && *flag->count >= flag->min &&
	    *flag->count <= flag->max)
		return true;
	return fail(error, "--%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"",
		    flag->name, flag->min, flag->max, text);
}

static bool read_rate(const struct flag *flag, const char *text, char error[CONFIG_ERROR_MAX])
{
	char *end;

	*flag->rate = strtod(text, &end);
	if (!*end && *flag->rate >= RATE_MIN && *flag->rate <= RATE_MAX)
		return true;
	return fail(error, "--%s takes a number from %g to %g, not \"%s\"", flag->name, RATE_MIN,
		    RATE_MAX, text);
}

static bool read_value(const struct flag *flag, const char *text, char error[CONFIG_ERROR_MAX])
{
	if (flag->count)
		return read_count(flag, text, error);
	if (flag->rate)
		return read_rate(flag, text, error);
	if (flag->text)
		*flag->text = text;
	if (flag->on)
		*flag->on = true;
	return true;
}

/* argv[0] is the command, and flags[0] is the one that -c stands for. */
static bool read_flags(struct options *options, const struct flag *flags, unsigned count, int argc,
		       char **argv, char error[CONFIG_ERROR_MAX])
{
	struct option known[count + 1];
	const struct flag *pace = NULL;
	int found, index;

	memset(known, 0, sizeof(known));
	for (unsigned i = 0; i < count; i++)
		known[i] = (struct option){
			flags[i].name, flags[i].text || flags[i].count || flags[i].rate, NULL, i};
	while ((found = getopt_long(argc, argv, ":c:", known, &index)) != -1) {
		if (found == ':')
			return fail(error, "%s needs a value", argv[optind - 1]);
		if (found == '?')
			return fail(error, "%s is not a flag of esplaned", argv[optind - 1]);
		const struct flag *flag = &flags[found == 'c' ? 0 : found];

		if (!(flag->commands & 1u << options->command))
			return fail(error, "--%s is not a flag of %s", flag->name, argv[0]);
		if (flag->has_pace && pace && pace != flag)
			return fail(error, "give --%s or --%s, not both", pace->name, flag->name);
		if (flag->has_pace) {
			pace = flag;
			options->capture.pace = flag->pace;
		}
		if (!read_value(flag, optarg, error))
			return false;
	}
	return optind == argc || fail(error, "\"%s\" follows no flag", argv[optind]);
}

static bool parse_flags(struct options *options, int argc, char **argv,
			char error[CONFIG_ERROR_MAX])
{
	struct capture_plan *capture = &options->capture;
	const struct flag flags[] = {
		{"config", CHECK | CLEAN | GUARD | NEEDS | RUN | REPLAY, .text = &options->config},
		{"run", CHECK, .on = &options->for_run},
		{"json", CHECK, .on = &options->json},
		{"with-keys", CHECK, .on = &options->with_keys},
		{"workers", RUN | REPLAY, .count = &options->workers, 1, CONFIG_WORKERS_MAX},
		{"stats", RUN | REPLAY, .text = &options->stats},
		{"buffers", RUN | REPLAY, .count = &options->buffers, BUFFERS_MIN, BUFFERS_MAX},
		{"profile", RUN | REPLAY, .on = &options->profile},
		{"lan-in", REPLAY, .text = &capture->inputs[PORT_LAN]},
		{"wan-in", REPLAY, .text = &capture->inputs[PORT_WAN]},
		{"lan-out", REPLAY, .text = &capture->outputs[PORT_LAN]},
		{"wan-out", REPLAY, .text = &capture->outputs[PORT_WAN]},
		{"fates", REPLAY, .text = &capture->fates},
		{"rtp", REPLAY, .text = &capture->rtp},
		{"virtual-time", REPLAY, .on = &capture->virtual_time},
		{"topspeed", REPLAY, .has_pace = true, PACE_TOPSPEED},
		{"multiplier", REPLAY, .rate = &capture->rate, true, PACE_CAPTURE},
		{"mbps", REPLAY, .rate = &capture->rate, true, PACE_MBPS},
		{"pps", REPLAY, .rate = &capture->rate, true, PACE_PPS},
		{"loop", REPLAY, .count = &capture->loops, 0, UINT32_MAX},
		{"skip-idle", REPLAY, .on = &capture->skip_idle},
		{"stall-seed", REPLAY, .count = &options->stall_seed, 0, UINT64_MAX},
	};

	return read_flags(options, flags, RTE_DIM(flags), argc, argv, error);
}

bool options_parse(struct options *options, int argc, char **argv, char error[CONFIG_ERROR_MAX])
{
	unsigned command = 0;

	while (argc > 1 && command < RTE_DIM(command_names) &&
	       strcmp(argv[1], command_names[command]) != 0)
		command++;
	if (argc < 2 || command == RTE_DIM(command_names))
		return fail(
			error,
			"esplaned needs check, clean, guard, reference, run or replay; see --help");
	*options = (struct options){.command = command, .capture = {.rate = 1, .loops = 1}};
	if (!parse_flags(options, argc - 1, argv + 1, error))
		return false;
	if (1u << command & (CHECK | CLEAN | GUARD | NEEDS | RUN | REPLAY) && !options->config)
		return fail(error, "%s needs -c FILE", argv[1]);
	if (command == COMMAND_REPLAY && !options->capture.inputs[PORT_LAN] &&
	    !options->capture.inputs[PORT_WAN])
		return fail(error, "replay needs --lan-in or --wan-in");
	return true;
}
