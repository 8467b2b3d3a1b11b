/* What each kind of step does as it ends. sim/job.py describes them to the programmer. */
#include "sim/model.h"

/* A loop has at least one pass. */
static void enter_loop(struct context *context, const struct step *step)
{
	int64_t passes = operand_value(&step->amount, context);

	context->loops[context->depth++] = (struct loop){.passes = passes};
}

static void end_loop(struct context *context, const struct step *step)
{
	struct loop *loop = &context->loops[context->depth - 1];

	if (++loop->pass < loop->passes)
		context->position = step->jump;
	else
		context->depth--;
}

static void admit(struct model *model, struct context *context, struct semaphore *room)
{
	if (room->count > 0) {
		room->count--;
		return;
	}
	model->fates[context->packet] = QUEUE_FULL;
	context->position = 0;
}

static void arrive(struct model *model, struct context *context, const struct step *step)
{
	if (model->arrived == model->packet_count) {
		*context->ready_at = NEVER;
		return;
	}
	context->packet = model->arrived++;
	*context->ready_at = operand_value(&step->amount, context);
}

static void stamp(struct model *model, const struct context *context, int row)
{
	int64_t cell = (int64_t)row * model->packet_count + context->packet;

	model->stamp_times[cell] = model->now;
	model->stamp_contexts[cell] = context->id;
}

void step_take_effect(struct model *model, struct context *context, const struct step *step)
{
	switch (step->action) {
	case RUN:
	case ACCESS:
		break;
	case LOOP:
		enter_loop(context, step);
		break;
	case END_LOOP:
		end_loop(context, step);
		break;
	case WAIT:
		semaphore_wait(&model->semaphores[step->target], context);
		break;
	case SIGNAL:
		semaphore_signal(model, step->target);
		break;
	case ADMIT:
		admit(model, context, &model->semaphores[step->target]);
		break;
	case PUT:
		queue_put(model, &model->queues[step->target], context->packet,
			  (int)operand_value(&step->amount, context));
		break;
	case POP:
		context->packet = queue_pop(model, &model->queues[step->target]);
		break;
	case NUMBER:
		model->sequences[context->packet] = model->numbered++;
		break;
	case AWAIT_TURN:
		turnstile_wait(&model->turnstiles[step->target], context,
			       model->sequences[context->packet] - step->amount.constant);
		break;
	case ADVANCE:
		turnstile_advance(model, &model->turnstiles[step->target]);
		break;
	case STAMP:
		stamp(model, context, step->target);
		break;
	case ARRIVE:
		arrive(model, context, step);
		break;
	case DELIVER:
		receiver_deliver(model, context, step);
		break;
	case REASSEMBLE:
		receiver_reassemble(model, context, step);
		break;
	case DEPART:
		model->fates[context->packet] = SENT;
		break;
	}
}
