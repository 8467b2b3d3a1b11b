/* esplaned needs: what a run would ask of this machine, for `esplane doctor`. It opens no device.
 */
#include "ctrl/daemon/job.h"
#include "ctrl/report/values.h"
#include "ctrl/util/log.h"

int print_needs(const struct options *options)
{
	struct job job = {.options = options, .plan.live = true};
	struct placement *placement = &job.plan.placement;
	struct config *config = config_load(options->config, CONFIG_FOR_RUN, job.error);
	char cores_fault[CONFIG_ERROR_MAX] = "";
	json_t *cpus = json_array();

	if (!config) {
		log_info("%s", job.error);
		json_decref(cpus);
		return EXIT_BAD_INPUT;
	}
	job.plan.config = config;
	if (placement_plan(placement, config->cores, config->core_count, config->workers,
			   cores_fault, sizeof(cores_fault)))
		for (unsigned i = 0; i < placement->thread_count; i++)
			json_array_append_new(cpus, json_integer(placement->threads[i].cpu));
	else
		placement->thread_count = RTE_MIN(config->core_count, (unsigned)THREADS_MAX);

	char *line = json_line(
		json_pack("{sI so ss ss}", "megabytes", (json_int_t)job_megabytes(&job), "cpus",
			  cpus, "cores_fault", cores_fault, "driver_folder", RTE_EAL_PMD_PATH));

	fputs(line, stdout);
	free(line);
	config_free(config);
	return EXIT_SUCCESS;
}
