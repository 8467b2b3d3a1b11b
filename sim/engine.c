/*
 * The event loop. Each engine has one pending event, the end of the step that it runs next, so
 * the calendar is a short array. A step does nothing until it ends, which lets an idle engine
 * plan ahead for a sleeping context and change its mind if another wakes sooner.
 */
#include "sim/model.h"

#define ID_BITS 6
#define ID_MASK ((1 << ID_BITS) - 1)

static inline int64_t later(int64_t a, int64_t b)
{
	return a > b ? a : b;
}

static inline int64_t earlier(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

/* Inside a loop, a packet's own value is shared out over the passes, with nothing lost. */
int64_t operand_value(const struct operand *operand, const struct context *context)
{
	if (!operand->column)
		return operand->constant;
	int64_t value = operand->column[context->packet];
	for (int depth = 0; depth < context->depth; depth++) {
		const struct loop *loop = &context->loops[depth];
		value = value / loop->passes + (loop->pass < value % loop->passes);
	}
	return value;
}

/* The first context to be ready, and among equals the next in round-robin order. */
static inline int choose_context(const struct engine *engine, int64_t now)
{
	int count = engine->context_count;
	int64_t best = INT64_MAX;
	for (int i = 0; i < count; i++) {
		int distance = (i - engine->last - 1) & ID_MASK;
		best = earlier(best, later(engine->ready_at[i], now) << ID_BITS | distance);
	}
	return (engine->last + 1 + (int)(best & ID_MASK)) & ID_MASK;
}

static inline void schedule(struct model *model, struct engine *engine, int chosen)
{
	const struct context *context = &engine->contexts[chosen];
	int64_t ends = NEVER;

	engine->chosen = chosen;
	engine->starts = later(engine->ready_at[chosen], model->now);
	if (engine->starts < NEVER) {
		const struct step *step = &context->program->steps[context->position];
		ends = earlier(engine->starts + operand_value(&step->time, context), NEVER);
	}
	model->next_event[engine->id] = ends << ID_BITS | engine->id;
}

void context_wake(struct model *model, struct context *context)
{
	struct engine *engine = context->engine;

	*context->ready_at = model->now;
	if (engine->starts > model->now)
		schedule(model, engine, choose_context(engine, model->now));
}

/* Returns when the requester has its answer. Latency is pipelined and does not hold the bus. */
static inline int64_t bus_request(struct bus *bus, int64_t now, uint32_t bytes)
{
	int unit = 0;
	for (int i = 1; i < bus->units; i++)
		if (bus->free_at[i] < bus->free_at[unit])
			unit = i;

	uint32_t width = bus->word_bytes;
	int64_t words = bytes == width ? 1 : (bytes + width - 1) / width;
	int64_t held = bus->setup + words * bus->word_time;
	int64_t starts = later(now, bus->free_at[unit]);

	bus->free_at[unit] = starts + held;
	bus->busy += held;
	bus->waited += starts - now;
	bus->requests++;
	return earlier(starts + held + bus->latency, NEVER);
}

static inline void finish_step(struct model *model, struct engine *engine)
{
	struct context *context = &engine->contexts[engine->chosen];
	const struct step *step = &context->program->steps[context->position];

	engine->busy += model->now - engine->starts;
	engine->last = engine->chosen;
	if (++context->repeated == step->repeat) {
		context->repeated = 0;
		if (++context->position == context->program->length)
			context->position = 0;
	}
	if (step->action == ACCESS) {
		int64_t bytes = operand_value(&step->amount, context);
		*context->ready_at = bus_request(&model->buses[step->target], model->now, bytes);
	} else {
		step_take_effect(model, context, step);
	}
	/* Nothing preempts a context: it keeps the engine until it has to wait. */
	bool waits = *context->ready_at > model->now;
	schedule(model, engine, waits ? choose_context(engine, model->now) : engine->chosen);
}

void model_run(struct model *model)
{
	for (int i = 0; i < model->engine_count; i++)
		schedule(model, &model->engines[i], 0);
	for (;; model->events++) {
		int64_t next = INT64_MAX;
		for (int i = 0; i < model->engine_count; i++)
			next = earlier(next, model->next_event[i]);
		if (next >> ID_BITS >= NEVER)
			return;
		model->now = next >> ID_BITS;
		finish_step(model, &model->engines[next & ID_MASK]);
	}
}
