/* What contexts wait for: semaphores, packet queues and turnstiles. A waiter uses no engine. */
#include "sim/model.h"

#include <stddef.h>

void semaphore_wait(struct semaphore *semaphore, struct context *context)
{
	if (semaphore->count > 0) {
		semaphore->count--;
		return;
	}
	*context->ready_at = NEVER;
	context->next_waiter = NULL;
	if (semaphore->first)
		semaphore->last->next_waiter = context;
	else
		semaphore->first = context;
	semaphore->last = context;
}

/* The unit goes straight to the longest waiter, so a latecomer cannot take it. */
void semaphore_signal(struct model *model, int index)
{
	struct semaphore *semaphore = &model->semaphores[index];
	struct context *waiter = semaphore->first;

	if (!waiter) {
		semaphore->count++;
		return;
	}
	semaphore->first = waiter->next_waiter;
	context_wake(model, waiter);
}

static void append(struct model *model, struct queue *queue, int packet, int priority)
{
	model->next_in_queue[packet] = NONE;
	if (queue->first[priority] == NONE)
		queue->first[priority] = packet;
	else
		model->next_in_queue[queue->last[priority]] = packet;
	queue->last[priority] = packet;
	semaphore_signal(model, queue->items);
}

void queue_put(struct model *model, struct queue *queue, int packet, int priority)
{
	if (!queue->early) {
		append(model, queue, packet, priority);
		return;
	}
	queue->early[model->sequences[packet]] = packet;
	while (queue->early[queue->next_sequence] != NONE)
		append(model, queue, queue->early[queue->next_sequence++], 0);
}

/* The caller holds a unit of queue->items, so there is a packet. */
int queue_pop(struct model *model, struct queue *queue)
{
	int priority = PRIORITIES - 1;
	while (priority > 0 && queue->first[priority] == NONE)
		priority--;
	int packet = queue->first[priority];
	queue->first[priority] = model->next_in_queue[packet];
	return packet;
}

void turnstile_wait(struct turnstile *turnstile, struct context *context, int64_t turn)
{
	if (turn <= turnstile->passed)
		return;
	*context->ready_at = NEVER;
	context->awaited_turn = turn;
	context->next_waiter = turnstile->waiters;
	turnstile->waiters = context;
}

void turnstile_advance(struct model *model, struct turnstile *turnstile)
{
	turnstile->passed++;
	for (struct context **link = &turnstile->waiters; *link; link = &(*link)->next_waiter) {
		struct context *waiter = *link;
		if (waiter->awaited_turn == turnstile->passed) {
			*link = waiter->next_waiter;
			context_wake(model, waiter);
			return;
		}
	}
}
