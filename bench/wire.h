/* The tester on two real ports, with the device under test somewhere between them. */
#pragma once

#include "bench/rig.h"

enum wire_end {
	WIRE_SEND,
	WIRE_RECEIVE
};

void wire_transmit(struct port *port, const void *frame, uint32_t length);
/* Answers ARP for the tester's addresses, and notes what it hears. False for any other frame. */
bool arp_take(enum wire_end end, const struct rte_mbuf *frame);
/* Takes what has come to one end between trials. */
void wire_listen(enum wire_end end);
