/* What a slot of the ring holds. It belongs to one stage at a time. */
#pragma once

#include "dataplane/core/arrival.h"
#include "ipsec/transform.h"
#include "ring/ordered_ring.h"

#define BATCH_MAX TRANSFORM_BATCH_MAX

/* What TX does with a packet that it accepts. */
enum exit {
	EXIT_SEND,    /* the buffer holds the finished frame; for the others, the IP packet */
	EXIT_FORWARD, /* it needs fragmenting, or a neighbour */
	EXIT_HOST,
	EXIT_MONITOR, /* see dataplane/net/monitor_ping.h */
	EXIT_HAIRPIN, /* back to RX, for the outbound policy */
};

struct metadata {
	uint64_t arrival;
	const struct next_hop *hop; /* from RX; for a decrypted packet, from the worker */

	uint8_t in_port;
	uint8_t flags; /* ARRIVAL_* */
	uint8_t traffic_class;
	uint8_t exit;	   /* enum exit, from the worker */
	bool checks_ports; /* from the worker: a fragment whose fate depends on its ports */
};

/* Where a packet with PACKET_FROM_ELSEWHERE came from. */
struct udp_source {
	struct ip_address address;
	uint16_t port;
};

struct batch {
	unsigned count CACHE_ALIGNED;
	uint64_t first;	     /* how many packets RX had put in this ring before */
	uint32_t slow_bytes; /* of suites that are slow */
	bool classed;
	struct rte_mbuf *mbufs[BATCH_MAX] CACHE_ALIGNED;
	struct ipsec_packet packets[BATCH_MAX];
	struct metadata metadata[BATCH_MAX];
	struct udp_source sources[BATCH_MAX];
};

/* One direction's ring. */
struct lane {
	struct ordered_ring ring;
	struct batch batches[ORDERED_RING_SLOTS];
};

static inline struct batch *lane_batch(struct lane *lane, uint64_t position)
{
	return &lane->batches[ordered_ring_slot(position)];
}
