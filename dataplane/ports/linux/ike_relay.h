/*
 * IKE and ESP share a UDP port, and Linux may merge datagrams of both into one. So the port has
 * IKE's sockets too, and relays each message over a pair of datagram sockets, behind this header.
 */
#pragma once

#include <stdint.h>

/* On all that the port sends, ESP too, so that Linux routes it past the tunnels. */
#define OUTER_MARK 0x65737001
#define RELAYED_IKE_MAX 65535

struct relayed_ike {
	uint8_t local[16], remote[16];	  /* a local address of zeros leaves it to Linux */
	uint16_t local_port, remote_port; /* in host byte order */
	uint8_t version;
};
