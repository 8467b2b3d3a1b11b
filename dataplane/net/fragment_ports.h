/*
 * Stateful fragment checking (RFC 4301 7.3, 7.4): a later fragment is judged by the ports of its
 * first one, without reassembly. One that comes ahead of its first goes without. One thread's.
 */
#pragma once

#include "dataplane/net/reassembly.h"

#define FRAGMENT_PORTS_BITS 11

struct fragment_ports {
	struct first_fragment {
		struct datagram_key key;
		uint64_t deadline;
		uint32_t way;
		int32_t missing; /* bytes of payload; the last fragment adds their total */
		uint16_t local_port, remote_port;
		uint8_t protocol, ports;
		bool has_last;
	} entries[1 << FRAGMENT_PORTS_BITS];
};

/*
 * Notes a first fragment's ports, or lends them to a later one's flow. Returns false for a later
 * one that goes without. way tells apart where fragments come from. again: it has been here before.
 */
bool fragment_ports_share(struct fragment_ports *table, struct parsed *fragment, uint32_t way,
			  bool again, uint64_t now);
