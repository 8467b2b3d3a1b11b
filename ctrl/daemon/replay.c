/* esplaned replay: a gateway on capture files. */
#include <inttypes.h>
#include <sched.h>

#include "ctrl/daemon/job.h"
#include "ctrl/daemon/replay_host.h"
#include "ctrl/daemon/stand_in_keys.h"
#include "ctrl/report/values.h"
#include "ctrl/util/timer.h"

#define POLL_PERIOD (5 * MILLISECOND)

struct replay {
	struct job job;
	struct capture *capture;
	struct replay_host host;
	unsigned polls;
};

static bool open_capture(struct replay *replay)
{
	struct job *job = &replay->job;
	const struct config *config = job->plan.config;
	struct capture_plan plan = job->options->capture;

	plan.mtus[PORT_LAN] = plan.mtus[PORT_WAN] = PORT_MTU_UNLIMITED;
	for (unsigned i = 0; i < config->port_count; i++) {
		const struct config_port *port = &config->ports[i];
		uint32_t limit = config_port_mtu(config, port);
		uint32_t *mtu = &plan.mtus[port->role == CONFIG_ROLE_LAN ? PORT_LAN : PORT_WAN];

		if (limit && limit < *mtu)
			*mtu = limit;
	}
	replay_host_init(&replay->host, config, &plan);
	replay->capture = capture_open(&plan, &job->plan.buffers, job->error, sizeof(job->error));
	if (!replay->capture)
		return job_fail(job, EXIT_BAD_INPUT);
	for (enum port_role role = 0; role < PORT_ROLES; role++)
		job->plan.ports[job->plan.port_count++] = capture_port(replay->capture, role);
	return true;
}

/* One thread runs every stage, so that nothing depends on which of them gets a CPU first. */
static void enter_virtual_time(struct job *job)
{
	unsigned cpu = sched_getcpu();

	placement_plan(&job->plan.placement, &cpu, 1, 1, job->error, sizeof(job->error));
	clock_detach();
}

static void poll_progress(TIMER_PARAMETERS, void *argument)
{
	struct replay *replay = argument;
	const struct gateway *gateway = replay->job.gateway;

	if (dataplane_finished(gateway->dataplane) || capture_failed(replay->capture)) {
		event_base_loopbreak(gateway->events);
	} else if (++replay->polls % (SECOND / POLL_PERIOD) == 0) {
		log_info("progress: %.0f%% %" PRIu64 " packets",
			 100 * capture_progress(replay->capture),
			 shared_load(gateway->ports[PORT_LAN]->received) +
				 shared_load(gateway->ports[PORT_WAN]->received));
	}
}

static void play(struct replay *replay)
{
	struct event_base *events = replay->job.plan.events;
	struct event *timer = timer_every(events, POLL_PERIOD, poll_progress, replay);

	job_catch_signals(&replay->job);
	event_base_dispatch(events);
	event_free(timer);
}

static void warn(struct job *job, const char *sentence)
{
	log_warning("%s", sentence);
	json_array_append_new(json_object_get(job->result, "warnings"), text_json(sentence));
}

/* What a live gateway would learn from others. */
struct unknowns {
	bool keys, routes, host;
};

static struct unknowns unknowns_of(const struct config *config)
{
	struct unknowns unknowns = {.host = config->default_action == POLICY_HOST};

	for (uint32_t i = 0; i < config->tunnel_count; i++) {
		unknowns.keys |= config->tunnels[i].ike != NULL;
		unknowns.routes |= config->tunnels[i].interface && config_has_routes(config);
	}
	return unknowns;
}

static void say_what_is_unknown(struct replay *replay, struct unknowns unknowns)
{
	struct job *job = &replay->job;
	char text[CONFIG_ERROR_MAX];

	if (unknowns.keys)
		warn(job,
		     "a replay runs no IKE, so ike: tunnels have throwaway keys, which whoever "
		     "knows or guesses their pre-shared key can make too");
	if (unknowns.routes)
		warn(job, "a replay cannot know the routes that lead into routed tunnels, so it "
			  "gives them whatever their selectors match and no other rule takes");
	if (unknowns.host)
		warn(job, "a replay has no Linux, so it cannot know what default: host would do "
			  "with the packets that no rule matches, and drops them");
	if (replay->host.withheld) {
		snprintf(
			text, sizeof(text),
			"packets for the gateway's own addresses, or with an address that a router "
			"does not forward, count as not_for_us (%" PRIu64 " of them); a live "
			"gateway gives some to Linux, whose answers a replay cannot know",
			replay->host.withheld);
		warn(job, text);
	}
	if (replay->host.delivered) {
		snprintf(text, sizeof(text),
			 "decrypted packets for the gateway's own addresses leave on the LAN "
			 "(%" PRIu64
			 " of them); a live gateway gives them to Linux, which a replay lacks",
			 replay->host.delivered);
		warn(job, text);
	}
}

static void close_capture(struct replay *replay)
{
	struct job *job = &replay->job;
	char error[CONFIG_ERROR_MAX];

	for (enum port_role role = 0; role < PORT_ROLES && job->result; role++)
		if (capture_warning(replay->capture, role))
			warn(job, capture_warning(replay->capture, role));
	if (job->result)
		json_object_set_new(
			job->result, "longest_stall_us",
			json_real((double)capture_longest_stall(replay->capture) / MICROSECOND));
	if (!capture_close(replay->capture, error, sizeof(error)) && !job->status) {
		fail(job->error, "%s", error);
		job_fail(job, EXIT_FAILURE);
	}
}

int run_replay(const struct options *options)
{
	struct replay replay = {0};
	struct job *job = &replay.job;

	if (!job_begin(job, options))
		return job_end(job);
	if (!make_stand_in_keys(job->plan.config, job->error))
		job_fail(job, EXIT_FAILURE);
	if (job->status || !job_start_dpdk(job) || !open_capture(&replay))
		return job_end(job);
	struct unknowns unknowns = unknowns_of(job->plan.config);

	if (options->capture.virtual_time)
		enter_virtual_time(job);
	if (job_start_gateway(job))
		play(&replay);
	job_stop_gateway(job);
	if (job->result)
		say_what_is_unknown(&replay, unknowns);
	close_capture(&replay);
	return job_end(job);
}
