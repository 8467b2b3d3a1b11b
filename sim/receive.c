/* The receive buffer, and the state machine that rebuilds packets from it (Brooker, 4.2.2). */
#include "sim/model.h"

bool receiver_store(struct receiver *receiver, struct mpacket mpacket)
{
	if (receiver->held == receiver->capacity)
		return false;
	receiver->buffer[(receiver->oldest + receiver->held++) % receiver->capacity] = mpacket;
	return true;
}

/*
 * Consumes the oldest mpacket. The paper's COMPLETE and DONE states last no longer than one
 * call: they are the result PACKET_COMPLETE, and what the receive program does next.
 */
enum reassembly_result receiver_reassemble(struct receiver *receiver, int *packet)
{
	struct mpacket mpacket = receiver->buffer[receiver->oldest];
	enum reassembly_result result = PACKET_INCOMPLETE;

	receiver->oldest = (receiver->oldest + 1) % receiver->capacity;
	receiver->held--;
	*packet = mpacket.packet;

	/* A start in any state begins afresh, abandoning a packet whose end was overrun. */
	if (mpacket.start)
		receiver->state = STATE_CONTINUE;
	if (receiver->state == STATE_CONTINUE && mpacket.damaged) {
		receiver->state = STATE_ERROR;
		result = PACKET_DAMAGED;
	}
	if (mpacket.end) {
		if (receiver->state == STATE_CONTINUE)
			result = PACKET_COMPLETE;
		receiver->state = STATE_WAIT;
	}
	return result;
}
