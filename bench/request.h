/* esplane-bench reads one JSON request a line, and answers each with one line. */
#pragma once

#include <jansson.h>
#include <stdint.h>
#include <time.h>

#define EXIT_BAD_INPUT 2

/* One message on stderr, and the end: every fault here ends the benchmark. */
__attribute__((format(printf, 2, 3))) _Noreturn void quit(int status, const char *format, ...);
/* json_unpack(), or quit(). */
void unpack(json_t *request, const char *format, ...);
/* Zeroed and aligned to a cache line. Aborts if memory is short. */
void *allocate(size_t size);

static inline double seconds_on(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec + time.tv_nsec * 1e-9;
}

static inline double cpu_seconds(void)
{
	return seconds_on(CLOCK_PROCESS_CPUTIME_ID);
}

/* The requests. esplane/bench/program.py is the other end. */
json_t *answer_bare(json_t *request);
json_t *answer_round_trip(json_t *request);
json_t *answer_routes(json_t *request);
json_t *answer_open(json_t *request);
json_t *answer_load(json_t *request);
json_t *answer_trial(json_t *request);
json_t *answer_arp(json_t *request);
json_t *answer_wire(json_t *request);
void close_rig(void);
