/* A packet that RX has not numbered yet. Queues hold these by value. */
#pragma once

#include <rte_mbuf.h>

#include "dataplane/tables/fib.h"
#include "ipsec/ip.h"
#include "ipsec/packet.h"

#define NO_CLASS 0xff

enum origin {
	ORIGIN_PORT,
	ORIGIN_TWIN,	  /* Linux sent it on a port's twin */
	ORIGIN_INTERFACE, /* Linux sent it into a routed tunnel */
	ORIGIN_DECRYPTED, /* it came out of one tunnel and may go into another */
	ORIGIN_REPLY, /* our own, for the tunnel if one is named, else for port's side in clear */
};

enum {
	ARRIVAL_FRAMED = 1,	   /* its untagged Ethernet header lies just before the data */
	ARRIVAL_SEND_FRAME = 2,	   /* leave with that header */
	ARRIVAL_KEEP_TTL = 4,	   /* the gateway is its source, or Linux has lowered the TTL */
	ARRIVAL_SCHEDULED = 8,	   /* it has been through the QoS queues, or is exempt from them */
	ARRIVAL_MAY_FRAGMENT = 16, /* fragment the outer packet if need be */
	ARRIVAL_IN_UDP = 32,
	ARRIVAL_NOT_IP = 64, /* such as the host's ARP */
	ARRIVAL_REASSEMBLED = 128,
};

struct arrival {
	struct rte_mbuf *mbuf; /* its data is the IP packet, once RX has looked at it */
	uint64_t time;
	/* RX's decision. It holds pointers, so RX decides again unless tables_uphold() it. */
	struct sa *sa;
	const struct next_hop *hop;
	uint64_t epoch;
	uint32_t carrier; /* in a QoS queue: the id of sa's tunnel, which may outlive sa */
	uint32_t tunnel;  /* the id of the one that origin speaks of */

	uint16_t offset; /* inbound, with an SA: of the ESP or AH header */
	uint8_t origin, port, flags;
	uint8_t traffic_class; /* set by QoS */
	uint8_t dscp;	       /* set by QoS: of the outer header, or DSCP_COPY */
	uint8_t verdict;       /* set by QoS: enum drop_reason */
};

/* What classifying a packet has found out. */
struct parsed {
	uint8_t *ip;
	uint32_t length;
	struct flow flow;
	struct ip_layout layout;
};

/* A packet that QoS has not seen. */
static inline struct arrival arrival_from(enum origin origin, unsigned port, struct rte_mbuf *mbuf,
					  uint64_t time)
{
	return (struct arrival){.mbuf = mbuf,
				.time = time,
				.origin = origin,
				.port = port,
				.traffic_class = NO_CLASS,
				.dscp = DSCP_COPY};
}
