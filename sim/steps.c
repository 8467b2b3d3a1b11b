/* What each kind of step does as it ends. sim/job.py describes them to the programmer. */
#include "sim/model.h"

static void enter_loop(struct context *context, const struct step *step)
{
	int64_t passes = operand_value(&step->amount, context);

	if (passes == 0)
		context->position = step->jump;
	else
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

/* One pass of the link's loop is one mpacket. After an overrun the rest of the packet is lost. */
static void deliver(struct model *model, const struct context *link, const struct step *step)
{
	const struct loop *loop = &link->loops[0];
	struct mpacket mpacket = {
		.packet = link->packet,
		.start = loop->pass == 0,
		.end = loop->pass == loop->passes - 1,
		.damaged = loop->pass == step->amount.column[link->packet],
	};

	if (model->fates[link->packet] == RX_MISSED)
		return;
	if (receiver_store(&model->receiver, mpacket))
		semaphore_signal(model, step->target);
	else if (model->fates[link->packet] == IN_FLIGHT)
		model->fates[link->packet] = RX_MISSED;
}

static void reassemble(struct model *model, struct context *context, const struct step *step)
{
	enum reassembly_result result = receiver_reassemble(&model->receiver, &context->packet);

	if (result == PACKET_DAMAGED && model->fates[context->packet] == IN_FLIGHT) {
		model->fates[context->packet] = RX_ERROR;
		if (step->target != NONE)
			semaphore_signal(model, step->target);
	}
	if (result != PACKET_COMPLETE)
		context->position = step->jump;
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
		deliver(model, context, step);
		break;
	case REASSEMBLE:
		reassemble(model, context, step);
		break;
	case DEPART:
		model->fates[context->packet] = SENT;
		break;
	}
}
