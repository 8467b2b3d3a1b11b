/* Reads the job that sim/job.py wrote, and writes its results. */
#include "sim/model.h"

#include <err.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UNPACK(value, ...)                                              \
	do {                                                            \
		json_error_t error;                                     \
		if (json_unpack_ex(value, &error, 0, __VA_ARGS__) != 0) \
			errx(1, "bad job: %s", error.text);             \
	} while (0)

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

static struct operand read_operand(json_t *json, const struct model *model)
{
	json_int_t constant;
	int column;

	UNPACK(json, "[Ii]", &constant, &column);
	if (column == NONE)
		return (struct operand){.constant = constant};
	return (struct operand){.column = model->columns + (size_t)column * model->packet_count};
}

static struct program *read_programs(json_t *list, const struct model *model)
{
	struct program *programs = zeros(json_array_size(list), sizeof(*programs));
	json_t *steps, *json, *time, *amount;
	size_t p, s;

	json_array_foreach(list, p, steps) {
		programs[p].length = json_array_size(steps);
		programs[p].steps = zeros(programs[p].length, sizeof(struct step));
		json_array_foreach(steps, s, json) {
			struct step *step = &programs[p].steps[s];
			int action;
			UNPACK(json, "[iiiioo]", &action, &step->target, &step->jump, &step->repeat,
			       &time, &amount);
			step->action = action;
			step->time = read_operand(time, model);
			step->amount = read_operand(amount, model);
		}
	}
	return programs;
}

static void read_engines(json_t *list, struct model *model)
{
	json_t *contexts, *program;
	size_t e, c;
	int next_id = 0;

	model->engine_count = json_array_size(list);
	model->engines = zeros(model->engine_count, sizeof(struct engine));
	json_array_foreach(list, e, contexts) {
		struct engine *engine = &model->engines[e];
		engine->id = e;
		engine->context_count = json_array_size(contexts);
		if (e >= MAX_ENGINES || engine->context_count > MAX_CONTEXTS)
			errx(1, "bad job: too many engines or contexts");
		engine->contexts = zeros(engine->context_count, sizeof(struct context));
		json_array_foreach(contexts, c, program)
			engine->contexts[c] = (struct context){
				.program = &model->programs[json_integer_value(program)],
				.engine = engine,
				.ready_at = &engine->ready_at[c],
				.id = next_id++,
			};
	}
}

static void read_buses(json_t *list, struct model *model)
{
	json_int_t setup, word_bytes, word_time, latency;
	json_t *json;
	size_t i;
	int units;

	model->bus_count = json_array_size(list);
	model->buses = zeros(model->bus_count, sizeof(struct bus));
	json_array_foreach(list, i, json) {
		UNPACK(json, "[iIIII]", &units, &setup, &word_bytes, &word_time, &latency);
		if (units > MAX_CONTEXTS)
			errx(1, "bad job: too many units");
		model->buses[i] = (struct bus){.units = units,
					       .setup = setup,
					       .word_bytes = word_bytes,
					       .word_time = word_time,
					       .latency = latency};
	}
}

static void read_semaphores(json_t *list, struct model *model)
{
	json_t *count;
	size_t i;

	model->semaphores = zeros(json_array_size(list), sizeof(struct semaphore));
	json_array_foreach(list, i, count)
		model->semaphores[i].count = json_integer_value(count);
}

static void read_queues(json_t *list, struct model *model)
{
	json_t *json;
	size_t i;
	int ordered;

	model->queues = zeros(json_array_size(list), sizeof(struct queue));
	json_array_foreach(list, i, json) {
		struct queue *queue = &model->queues[i];
		UNPACK(json, "[ib]", &queue->items, &ordered);
		for (int priority = 0; priority < PRIORITIES; priority++)
			queue->first[priority] = NONE;
		if (ordered)
			queue->early = nones(model->packet_count, sizeof(int));
	}
}

static void read_columns(const char *path, int columns, struct model *model)
{
	size_t cells = (size_t)columns * model->packet_count;
	FILE *file = fopen(path, "rb");

	model->columns = zeros(cells, sizeof(int64_t));
	if (!file || fread(model->columns, sizeof(int64_t), cells, file) != cells)
		err(1, "%s", path);
	fclose(file);
}

void job_read(struct model *model, const char *description_path, const char *columns_path)
{
	json_t *programs, *engines, *buses, *semaphores, *queues;
	json_error_t syntax;
	int columns, turnstiles;

	json_t *job = json_load_file(description_path, 0, &syntax);
	if (!job)
		errx(1, "bad job: %s", syntax.text);
	UNPACK(job, "{si si si si si so so so so so}", "packets", &model->packet_count, "columns",
	       &columns, "stamps", &model->stamp_count, "turnstiles", &turnstiles,
	       "receive_mpackets", &model->receiver.capacity, "programs", &programs, "engines",
	       &engines, "buses", &buses, "semaphores", &semaphores, "queues", &queues);

	read_columns(columns_path, columns, model);
	model->programs = read_programs(programs, model);
	read_engines(engines, model);
	read_buses(buses, model);
	read_semaphores(semaphores, model);
	read_queues(queues, model);
	json_decref(job);

	size_t packets = model->packet_count;
	model->turnstiles = zeros(turnstiles, sizeof(struct turnstile));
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

/* 64-bit cells: the end time, the event count, then by engine, by bus and by packet. */
void job_write(const struct model *model, const char *results_path)
{
	size_t packets = model->packet_count;
	FILE *file = fopen(results_path, "wb");

	if (!file)
		err(1, "%s", results_path);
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
		err(1, "%s", results_path);
}
