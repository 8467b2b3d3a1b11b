#include "ctrl/daemon/job.h"

#include <signal.h>

#include "ctrl/report/stats.h"
#include "ctrl/report/values.h"
#include "ctrl/services/all.h"
#include "ctrl/util/log.h"
#include "dataplane/ports/eal.h"
#include "dataplane/ports/eal_errors.h"

bool job_fail(struct job *job, int status)
{
	job->status = status;
	return false;
}

static void take_signal(evutil_socket_t number, __rte_unused short what, void *argument)
{
	struct job *job = argument;

	if (number == SIGHUP && job->plan.live)
		gateway_reload(job->gateway, NULL, RELOAD_FILE, NULL, NULL);
	else
		event_base_loopbreak(job->plan.events);
}

void job_catch_signals(struct job *job)
{
	const int numbers[RTE_DIM(job->signals)] = {SIGTERM, SIGINT, SIGHUP};

	for (unsigned i = 0; i < RTE_DIM(numbers); i++) {
		job->signals[i] =
			must(evsignal_new(job->plan.events, numbers[i], take_signal, job));
		event_add(job->signals[i], NULL);
	}
}

static struct event_base *create_events(void)
{
	struct event_config *settings = must(event_config_new());

	/* The coarse clock ticks only every few milliseconds. */
	event_config_set_flag(settings, EVENT_BASE_FLAG_PRECISE_TIMER);
	struct event_base *events = must(event_base_new_with_config(settings));

	event_config_free(settings);
	return events;
}

/* Unless they are all that there is, or cores names them. */
static bool leave_cpus_to_scheduler(const struct config *config, char error[CONFIG_ERROR_MAX])
{
	cpu_set_t allowed, taken = cryptodev_plan_cpus(&(struct cryptodev_plan){
				   config->crypto_devices, config->crypto_device_count});

	for (long cpu = sysconf(_SC_NPROCESSORS_CONF); cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &taken))
			return fail(
				error,
				"%s: the crypto scheduler names CPU %ld, which this machine lacks",
				config->path, cpu);
	if (config->core_count || !CPU_COUNT(&taken) ||
	    sched_getaffinity(0, sizeof(allowed), &allowed))
		return true;
	CPU_AND(&taken, &taken, &allowed);
	CPU_XOR(&allowed, &allowed, &taken);
	sched_setaffinity(0, sizeof(allowed), &allowed);
	return true;
}

bool job_begin(struct job *job, const struct options *options)
{
	bool live = options->command == COMMAND_RUN;
	char cause[CONFIG_ERROR_MAX];

	*job = (struct job){
		.options = options,
		.plan = {.events = create_events(),
			 .services = all_services,
			 .live = live,
			 .profile = options->profile,
			 .stall_seed = options->stall_seed},
	};
	if (live)
		job_catch_signals(job);
	struct config *config =
		config_load(options->config, live ? CONFIG_FOR_RUN : CONFIG_FOR_REPLAY, job->error);

	job->plan.config = config;
	if (!config || !leave_cpus_to_scheduler(config, job->error))
		return job_fail(job, EXIT_BAD_INPUT);
	if (!placement_plan(&job->plan.placement, config->cores, config->core_count,
			    options->workers ? options->workers : config->workers, cause,
			    sizeof(cause))) {
		fail(job->error, "%s: %s", config->path, cause);
		return job_fail(job, EXIT_BAD_INPUT);
	}
	for (unsigned i = 0; i < config->warning_count; i++)
		log_warning("%s", config->warnings[i]);
	return true;
}

static struct buffer_plan plan_buffers(const struct job *job)
{
	struct buffer_plan buffers =
		gateway_buffer_plan(job->plan.config, &job->plan.placement, job->plan.live);

	if (job->options->buffers)
		buffers.common_count = job->options->buffers;
	return buffers;
}

static struct eal_plan plan_eal(const struct job *job, const char *devices[CONFIG_PORTS_MAX])
{
	const struct config *config = job->plan.config;
	struct buffer_plan buffers = plan_buffers(job);
	struct eal_plan eal = {.devices = devices,
			       .rx_cpu = &job->plan.placement.threads[0].cpu,
			       .telemetry = job->plan.live};

	for (unsigned i = 0; job->plan.live && i < config->written_port_count; i++) {
		eal.queues[eal.device_count] = config->ports[i].queues;
		devices[eal.device_count++] = config->ports[i].device;
	}
	eal.memory_bytes = buffer_plan_bytes(&buffers);
	eal.crypto = gateway_cryptodev_plan(config, &job->plan.placement);
	return eal;
}

size_t job_megabytes(const struct job *job)
{
	const char *devices[CONFIG_PORTS_MAX];
	struct eal_plan eal = plan_eal(job, devices);

	return eal_megabytes(&eal);
}

static bool open_cryptodev(struct job *job, const struct cryptodev_plan *plan)
{
	char cause[CONFIG_ERROR_MAX];

	job->plan.cryptodev = cryptodev_open(plan, cause, sizeof(cause));
	if (job->plan.cryptodev)
		return true;
	fail(job->error, "a crypto device cannot be used: %s", eal_take_errors(cause));
	return job_fail(job, EXIT_FAILURE);
}

bool job_start_dpdk(struct job *job)
{
	const char *devices[CONFIG_PORTS_MAX];
	struct buffer_plan buffers = plan_buffers(job);
	struct eal_plan eal = plan_eal(job, devices);

	job->has_eal = eal_start(&eal, job->error, sizeof(job->error));
	if (!job->has_eal)
		return job_fail(job, EXIT_FAILURE);
	if (eal.crypto.device_count && !open_cryptodev(job, &eal.crypto))
		return false;
	job->has_buffers = buffers_create(&job->plan.buffers, &buffers);
	if (job->has_buffers)
		return true;
	fail(job->error, "there is no memory for %u buffers (%zu MB); ask for fewer with --buffers",
	     buffers.common_count, eal.memory_bytes >> 20);
	return job_fail(job, EXIT_FAILURE);
}

static void log_setting(const struct gateway *gateway)
{
	const struct placement *placement = &gateway->placement;
	char stages[STAGES_TEXT_MAX];

	log_info("crypto: %s", dataplane_crypto_engine(gateway->dataplane));
	log_info("memory: %s on NUMA node %d",
		 eal_uses_hugepages() ? "hugepages" : "ordinary pages",
		 buffers_node(&gateway->buffers));
	for (unsigned i = 0; i < placement->thread_count; i++)
		log_info("CPU %u: %s%s", placement->threads[i].cpu,
			 stages_format(&placement->threads[i], stages),
			 placement->crowded ? " (there are more threads than CPUs)" : "");
}

bool job_start_gateway(struct job *job)
{
	job->gateway = gateway_create(&job->plan, job->error);
	job->plan.config = NULL;
	if (!job->gateway || !gateway_start(job->gateway, job->error))
		return job_fail(job, EXIT_FAILURE);
	log_setting(job->gateway);
	return true;
}

void job_stop_gateway(struct job *job)
{
	if (job->gateway && !job->status) {
		gateway_stop(job->gateway);
		job->result = stats_json(job->gateway);
	}
	gateway_destroy(job->gateway);
	job->gateway = NULL;
}

static bool write_result(struct job *job)
{
	const char *path = job->options->stats;
	FILE *file = fopen(path, "we");

	json_object_set_new(job->result, "buffers_in_use",
			    json_integer(buffers_in_use(&job->plan.buffers)));
	if (file) {
		char *line = json_line(json_incref(job->result));
		bool written = fputs(line, file) != EOF;

		free(line);
		if (!fclose(file) && written)
			return true;
	}
	return fail(job->error, "%s: cannot write: %m", path);
}

int job_end(struct job *job)
{
	if (!job->status && job->options->stats && !write_result(job))
		job_fail(job, EXIT_FAILURE);
	json_decref(job->result);
	cryptodev_close(job->plan.cryptodev);
	if (job->has_buffers)
		buffers_destroy(&job->plan.buffers);
	if (job->has_eal)
		eal_stop();
	config_free(job->plan.config);
	for (unsigned i = 0; i < RTE_DIM(job->signals); i++)
		if (job->signals[i])
			event_free(job->signals[i]);
	event_base_free(job->plan.events);
	if (job->status)
		log_info("%s", job->error);
	return job->status;
}
