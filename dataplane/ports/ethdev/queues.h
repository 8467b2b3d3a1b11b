/* One port made of a port for each queue of a device. A port with one queue needs none of this. */
#pragma once

#include "dataplane/core/port.h"

/*
 * Takes the queues, and closes them from the last to the first. All receive, the first `senders`
 * send, and the first speaks for the link.
 */
struct port *queues_join(struct port *const *queues, unsigned count, unsigned senders);
/* From refresh: gives the outer port what the inner one knows of its link. */
void port_copy_link(struct port *outer, struct port *inner);
/* From refresh: makes the outer port's losses the sum of the inner ones'. */
void port_sum_losses(struct port *outer, struct port *const *inner, unsigned count);

static inline unsigned port_transmit_by(struct port *outer, struct port *inner,
					struct rte_mbuf **frames, unsigned count, uint64_t now)
{
	unsigned sent = inner->ops->transmit(inner, frames, count, now);

	outer->refusal = inner->refusal;
	inner->refusal = DROP_NONE;
	return sent;
}
