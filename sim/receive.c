/* The receive buffer, and the state machine that rebuilds packets from it (Brooker, 4.2.2). */
#include "sim/model.h"

/* One pass of the link's loop is one mpacket. After an overrun the rest of the packet is lost. */
void receiver_deliver(struct model *model, const struct context *link, const struct step *step)
{
	struct receiver *receiver = &model->receiver;
	const struct loop *loop = &link->loops[0];
	int64_t *fate = &model->fates[link->packet];

	if (receiver->held == receiver->capacity || *fate == RX_MISSED) {
		if (*fate == IN_FLIGHT)
			*fate = RX_MISSED;
		return;
	}
	int place = (receiver->oldest + receiver->held++) % receiver->capacity;

	receiver->buffer[place] = (struct mpacket){
		.packet = link->packet,
		.start = loop->pass == 0,
		.end = loop->pass == loop->passes - 1,
		.damaged = loop->pass == step->amount.column[link->packet],
	};
	semaphore_signal(model, step->target);
}

/*
 * Consumes the oldest mpacket. The paper's COMPLETE and DONE states are what the receive program
 * does next, when it does not jump back for another.
 */
void receiver_reassemble(struct model *model, struct context *context, const struct step *step)
{
	struct receiver *receiver = &model->receiver;
	struct mpacket mpacket = receiver->buffer[receiver->oldest];

	receiver->oldest = (receiver->oldest + 1) % receiver->capacity;
	receiver->held--;
	context->packet = mpacket.packet;
	/* A start in any state begins afresh, abandoning a packet whose end was overrun. */
	if (mpacket.start)
		receiver->state = STATE_CONTINUE;
	if (mpacket.damaged)
		receiver->state = STATE_ERROR;
	if (mpacket.damaged && model->fates[mpacket.packet] == IN_FLIGHT) {
		model->fates[mpacket.packet] = RX_ERROR;
		if (step->target != NONE)
			semaphore_signal(model, step->target);
	}
	if (receiver->state != STATE_CONTINUE || !mpacket.end)
		context->position = step->jump;
	if (mpacket.end)
		receiver->state = STATE_WAIT;
}
