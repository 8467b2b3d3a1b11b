/* What a run and a replay have in common: the process's one gateway, and its surroundings. */
#pragma once

#include "ctrl/daemon/options.h"
#include "ctrl/gateway/gateway.h"

struct job {
	const struct options *options;
	struct gateway_plan plan;
	struct gateway *gateway;
	struct event *signals[3];
	json_t *result; /* the final counters */
	bool has_eal, has_buffers;
	int status;
	char error[CONFIG_ERROR_MAX];
};

/* Each of these returns false with the job's status and error set. */

/* Reads the configuration and places the stages. */
bool job_begin(struct job *job, const struct options *options);
/* Starts DPDK, with the configuration's devices if the job is live, and makes the buffers. */
bool job_start_dpdk(struct job *job);
/* The memory that job_start_dpdk() would take. */
size_t job_megabytes(const struct job *job);
/* Starts a gateway on the plan's ports. */
bool job_start_gateway(struct job *job);
/* The cause is in error already. */
bool job_fail(struct job *job, int status);

/* From now on a signal waits for the event loop, and ends it or reloads. A live job has this. */
void job_catch_signals(struct job *job);
/* Drains the gateway, if there is one, takes its result, and frees it. */
void job_stop_gateway(struct job *job);
/* Once the ports are closed. Writes the result, frees the rest, and returns the exit status. */
int job_end(struct job *job);

int print_needs(const struct options *options);
int run_gateway(const struct options *options);
int run_replay(const struct options *options);
