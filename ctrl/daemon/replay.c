/* esplaned replay: a gateway on capture files. */
#include <inttypes.h>

#include "ctrl/daemon/job.h"
#include "ctrl/report/values.h"
#include "ctrl/util/timer.h"

#define POLL_PERIOD (5 * MILLISECOND)

struct replay {
	struct job job;
	struct capture *capture;
	uint64_t next_progress;
};

static bool open_capture(struct replay *replay)
{
	struct job *job = &replay->job;
	const struct config *config = job->plan.config;
	struct capture_plan plan = job->options->capture;

	plan.mtus[PORT_LAN] = plan.mtus[PORT_WAN] = PORT_MTU_UNLIMITED;
	for (unsigned i = 0; i < config->port_count; i++) {
		const struct config_port *port = &config->ports[i];
		uint32_t *mtu = &plan.mtus[port->role == CONFIG_ROLE_LAN ? PORT_LAN : PORT_WAN];

		if (port->mtu && port->mtu < *mtu)
			*mtu = port->mtu;
	}
	replay->capture = capture_open(&plan, &job->plan.buffers, job->error, sizeof(job->error));
	if (!replay->capture)
		return job_fail(job, EXIT_BAD_INPUT);
	for (enum port_role role = 0; role < PORT_ROLES; role++)
		job->plan.ports[job->plan.port_count++] = capture_port(replay->capture, role);
	return true;
}

static void poll_progress(TIMER_PARAMETERS, void *argument)
{
	struct replay *replay = argument;
	const struct gateway *gateway = replay->job.gateway;

	if (dataplane_finished(gateway->dataplane) || capture_failed(replay->capture)) {
		event_base_loopbreak(gateway->events);
	} else if (clock_now() >= replay->next_progress) {
		log_info("progress: %.0f%% %" PRIu64 " packets",
			 100 * capture_progress(replay->capture),
			 shared_load(gateway->ports[PORT_LAN]->received) +
				 shared_load(gateway->ports[PORT_WAN]->received));
		replay->next_progress = clock_now() + SECOND;
	}
}

static void play(struct replay *replay)
{
	struct event_base *events = replay->job.plan.events;
	struct event *timer = timer_every(events, POLL_PERIOD, poll_progress, replay);

	replay->next_progress = clock_now() + SECOND;
	job_catch_signals(&replay->job);
	event_base_dispatch(events);
	event_free(timer);
}

static void warn(struct job *job, const char *sentence)
{
	log_warning("%s", sentence);
	json_array_append_new(json_object_get(job->result, "warnings"), text_json(sentence));
}

static bool has_ike(const struct config *config)
{
	for (uint32_t i = 0; i < config->tunnel_count; i++)
		if (config->tunnels[i].ike)
			return true;
	return false;
}

static void close_capture(struct replay *replay)
{
	struct job *job = &replay->job;
	char error[CONFIG_ERROR_MAX];

	for (enum port_role role = 0; role < PORT_ROLES && job->result; role++)
		if (capture_warning(replay->capture, role))
			warn(job, capture_warning(replay->capture, role));
	if (!capture_close(replay->capture, error, sizeof(error)) && !job->status) {
		fail(job->error, "%s", error);
		job_fail(job, EXIT_FAILURE);
	}
}

int run_replay(const struct options *options)
{
	struct replay replay = {0};
	struct job *job = &replay.job;

	if (!job_begin(job, options) || !job_start_dpdk(job) || !open_capture(&replay))
		return job_end(job);
	bool stands_in = has_ike(job->plan.config);

	if (job_start_gateway(job))
		play(&replay);
	job_stop_gateway(job);
	if (stands_in && job->result)
		warn(job, "a replay runs no IKE, so ike: tunnels have throwaway keys that keep "
			  "nothing secret");
	close_capture(&replay);
	return job_end(job);
}
