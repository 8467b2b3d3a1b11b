/*
 * The simulator's compiled core, which `esplane sim` runs. The job and the results are files of
 * 64-bit cells, and esplane/sim/job.py is the other end. All memory lasts until the process ends.
 */
#include "sim/model.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static FILE *job;

static void *zeros(size_t count, size_t size)
{
	void *memory = calloc(count + 1, size);
	if (!memory)
		err(1, "calloc");
	return memory;
}

/* With one spare element, at which a scan for NONE ends. */
static void *nones(size_t count, size_t size)
{
	return memset(zeros(count, size), 0xff, (count + 1) * size);
}

static int64_t *read_cells(int64_t *cells, size_t count)
{
	if (fread(cells, sizeof(int64_t), count, job) != count)
		errx(1, "bad job: it ends early");
	return cells;
}

static int64_t next(void)
{
	return *read_cells(&(int64_t){0}, 1);
}

static struct operand read_operand(size_t packets)
{
	bool is_column = next();

	if (is_column)
		return (struct operand){
			.column = read_cells(zeros(packets, sizeof(int64_t)), packets)};
	return (struct operand){.constant = next()};
}

static void read_program(struct program *program, size_t packets)
{
	program->length = next();
	program->steps = zeros(program->length, sizeof(struct step));
	for (struct step *step = program->steps; step < program->steps + program->length; step++) {
		step->action = next();
		step->target = next();
		step->jump = next();
		step->repeat = next();
		step->time = read_operand(packets);
		step->amount = read_operand(packets);
	}
}

static void read_engines(struct model *model)
{
	int program_count = next();

	model->programs = zeros(program_count, sizeof(struct program));
	for (int i = 0; i < program_count; i++)
		read_program(&model->programs[i], model->packet_count);
	model->engine_count = next();
	for (int e = 0, next_id = 0; e < model->engine_count; e++) {
		int program = next(), contexts = next();

		if (e >= MAX_ENGINES || contexts > MAX_CONTEXTS)
			errx(1, "bad job: too many engines or contexts");
		struct engine *engine = &model->engines[e];

		engine->id = e;
		engine->context_count = contexts;
		for (int c = 0; c < contexts; c++)
			engine->contexts[c] = (struct context){.program = &model->programs[program],
							       .engine = engine,
							       .ready_at = &engine->ready_at[c],
							       .id = next_id++};
	}
}

static void read_shared_parts(struct model *model)
{
	model->bus_count = next();
	model->buses = zeros(model->bus_count, sizeof(struct bus));
	for (struct bus *bus = model->buses; bus < model->buses + model->bus_count; bus++) {
		bus->units = next();
		bus->setup = next();
		bus->word_bytes = next();
		bus->word_time = next();
		bus->latency = next();
		if (bus->units > MAX_CONTEXTS)
			errx(1, "bad job: too many units");
	}
	int semaphore_count = next(), queue_count = next();

	model->semaphores = zeros(semaphore_count, sizeof(struct semaphore));
	for (int i = 0; i < semaphore_count; i++)
		model->semaphores[i].count = next();
	model->queues = zeros(queue_count, sizeof(struct queue));
	for (struct queue *queue = model->queues; queue < model->queues + queue_count; queue++) {
		bool ordered = next();

		*queue = (struct queue){.items = next(), .first = {NONE, NONE}};
		if (ordered)
			queue->early = nones(model->packet_count, sizeof(int));
	}
}

static void read_job(struct model *model)
{
	size_t packets = model->packet_count = next();

	model->stamp_count = next();
	model->turnstiles = zeros(next(), sizeof(struct turnstile));
	model->receiver.capacity = next();
	read_engines(model);
	read_shared_parts(model);
	model->receiver.buffer = zeros(model->receiver.capacity, sizeof(struct mpacket));
	model->next_in_queue = zeros(packets, sizeof(int));
	model->fates = zeros(packets, sizeof(int64_t));
	model->sequences = nones(packets, sizeof(int64_t));
	model->stamp_times = nones(packets * model->stamp_count, sizeof(int64_t));
	model->stamp_contexts = nones(packets * model->stamp_count, sizeof(int64_t));
}

static void write_cells(FILE *file, const int64_t *cells, size_t count)
{
	if (fwrite(cells, sizeof(int64_t), count, file) != count)
		err(1, "cannot write the results");
}

/* The end time, the event count, then by engine, by bus and by packet. */
static void write_results(const struct model *model, FILE *file)
{
	size_t packets = model->packet_count;

	write_cells(file, (int64_t[]){model->now, model->events}, 2);
	for (int i = 0; i < model->engine_count; i++)
		write_cells(file, &model->engines[i].busy, 1);
	for (int i = 0; i < model->bus_count; i++) {
		const struct bus *bus = &model->buses[i];
		write_cells(file, (int64_t[]){bus->busy, bus->waited, bus->requests}, 3);
	}
	write_cells(file, model->fates, packets);
	write_cells(file, model->sequences, packets);
	write_cells(file, model->stamp_times, packets * model->stamp_count);
	write_cells(file, model->stamp_contexts, packets * model->stamp_count);
	if (fclose(file) != 0)
		err(1, "cannot write the results");
}

int main(int argc, char **argv)
{
	static struct model model;

	if (argc != 3)
		errx(2, "usage: esplane-sim JOB RESULTS");
	job = fopen(argv[1], "rb");
	FILE *results = job ? fopen(argv[2], "wb") : NULL;

	if (!results)
		err(1, "%s", argv[job ? 2 : 1]);
	read_job(&model);
	model_run(&model);
	write_results(&model, results);
	return 0;
}
