/* What RX asks of QoS, which queues outbound packets before they are numbered. */
#pragma once

#include "dataplane/core/arrival.h"

/* Good only during the call. */
struct qos_facts {
	const struct flow *flow;
	uint32_t tunnel;      /* the id of the one that will carry it, or NO_TUNNEL */
	uint32_t wire_length; /* IP bytes after encapsulation */
	uint32_t length; /* that classes match: of the whole packet, if we have fragmented it */
};

/* Four bytes are returned in a register. Three go through the stack, and stall the load. */
struct qos_pass {
	uint16_t granted;
	uint8_t traffic_class, dscp;
};

struct qos;

/* Only RX calls these, but for qos_destroy(). Times are clock_now(). */

/* Accounts for a packet that need not queue, as nothing waits and the link is free. */
struct qos_pass qos_pass(struct qos *qos, const uint8_t *ip, const struct qos_facts *facts,
			 uint64_t now);
/* Copies the arrival, or refuses it, and then the packet stays the caller's. */
enum drop_reason qos_enqueue(struct qos *qos, const struct arrival *arrival,
			     const struct qos_facts *facts, uint64_t now);
/*
 * The packets that may leave now. One with a verdict is for RX to drop. With now NEVER, everything
 * that it holds, each class in its order, unshaped.
 */
unsigned qos_dequeue(struct qos *qos, struct arrival *arrivals, unsigned room, uint64_t now);
/* When qos_dequeue() may next give a packet. NEVER only if it holds none. */
uint64_t qos_next_due(const struct qos *qos);
unsigned qos_held(const struct qos *qos);
/* How many packets of any class it can surely take, for a port that must lose none. */
unsigned qos_room(const struct qos *qos);
/* A replay has jumped over this much idle time, in which the link would have come free. */
void qos_age(struct qos *qos, uint64_t time);
/* The control thread's, once it is empty and retired. */
void qos_destroy(struct qos *qos);
