/*
 * A discrete-event model of engines, their hardware contexts and the buses that they share.
 *
 * The core knows no design. sim/job.py hands it programs, each an endless loop of steps. A step
 * holds its engine for a time and then takes effect: a memory reference, a semaphore, a queue.
 * Every memory reference is one event. Times are picoseconds.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MAX_ENGINES 64
#define MAX_CONTEXTS 64
#define MAX_LOOP_DEPTH 2
#define PRIORITIES 2
#define NONE (-1)
/* Leaves six bits beside a time for an engine's or a context's number. */
#define NEVER ((int64_t)1 << 56)

/* sim/job.py numbers these two in the same order. */
enum action {
	RUN,
	ACCESS,
	LOOP,
	END_LOOP,
	WAIT,
	SIGNAL,
	ADMIT,
	PUT,
	POP,
	NUMBER,
	AWAIT_TURN,
	ADVANCE,
	STAMP,
	ARRIVE,
	DELIVER,
	REASSEMBLE,
	DEPART,
};
enum fate {
	IN_FLIGHT,
	SENT,
	QUEUE_FULL,
	RX_MISSED,
	RX_ERROR
};

/* A constant, or one value for each packet. */
struct operand {
	int64_t constant;
	const int64_t *column;
};

struct step {
	enum action action;
	int target; /* the bus, semaphore, queue, turnstile or stamp acted on */
	int jump;
	int repeat;
	struct operand time;
	struct operand amount;
};

struct program {
	struct step *steps;
	int length;
};

struct loop {
	int64_t pass, passes;
};

struct context {
	const struct program *program;
	struct engine *engine;
	int64_t *ready_at; /* NEVER while it waits for another context */
	int id;
	int position;
	int repeated;
	int packet;
	int depth;
	struct loop loops[MAX_LOOP_DEPTH];
	int64_t awaited_turn;
	struct context *next_waiter;
};

struct engine {
	int64_t ready_at[MAX_CONTEXTS];
	struct context contexts[MAX_CONTEXTS];
	int context_count;
	int id;
	int last;	/* the context that ran last, where round robin resumes */
	int chosen;	/* the context whose step ends at this engine's next event */
	int64_t starts; /* when that step starts */
	int64_t busy;
};

/* A memory's bus, or a bank of accelerators. Requests are served in order of arrival. */
struct bus {
	int64_t free_at[MAX_CONTEXTS];
	int units;
	int64_t setup, word_bytes, word_time, latency;
	int64_t busy, waited, requests;
};

struct semaphore {
	int64_t count;
	struct context *first, *last;
};

struct queue {
	int items; /* a semaphore that counts the packets ready to pop */
	int first[PRIORITIES], last[PRIORITIES];
	int *early; /* in an ordered queue: by sequence number, the packets held behind a gap */
	int next_sequence;
};

/* Lets packets through in order of their sequence numbers. */
struct turnstile {
	int64_t passed;
	struct context *waiters;
};

struct mpacket {
	int packet;
	bool start, end, damaged;
};

enum reassembly_state {
	STATE_WAIT,
	STATE_CONTINUE,
	STATE_ERROR
};

struct receiver {
	struct mpacket *buffer;
	int capacity, oldest, held;
	enum reassembly_state state;
};

struct model {
	int64_t now;
	int64_t next_event[MAX_ENGINES]; /* time << 6 | engine */
	struct program *programs;
	struct engine engines[MAX_ENGINES];
	struct bus *buses;
	struct semaphore *semaphores;
	struct queue *queues;
	struct turnstile *turnstiles;
	struct receiver receiver;
	int engine_count, bus_count;
	int packet_count, stamp_count;
	int arrived, numbered;
	int *next_in_queue;
	/* The results, by packet. The last two hold stamp_count rows. */
	int64_t *fates, *sequences, *stamp_times, *stamp_contexts;
	int64_t events;
};

/* engine.c */
void model_run(struct model *model);
void context_wake(struct model *model, struct context *context);
int64_t operand_value(const struct operand *operand, const struct context *context);

/* steps.c: every action but ACCESS. The context already points at its next step. */
void step_take_effect(struct model *model, struct context *context, const struct step *step);

/* sync.c */
void semaphore_wait(struct semaphore *semaphore, struct context *context);
void semaphore_signal(struct model *model, int semaphore);
void queue_put(struct model *model, struct queue *queue, int packet, int priority);
int queue_pop(struct model *model, struct queue *queue);
void turnstile_wait(struct turnstile *turnstile, struct context *context, int64_t turn);
void turnstile_advance(struct model *model, struct turnstile *turnstile);

/* receive.c */
void receiver_deliver(struct model *model, const struct context *link, const struct step *step);
void receiver_reassemble(struct model *model, struct context *context, const struct step *step);
