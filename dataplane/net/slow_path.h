/*
 * The ways a packet can end other than on a port, and their accounts. RX and TX each have a slow
 * of their own, so every counter has one writer.
 */
#pragma once

#include "dataplane/core/pipeline.h"
#include "dataplane/core/rate_limit.h"
#include "dataplane/core/stats.h"

/* Each has its own allowance, so that a flood of one kind cannot crowd out another. */
enum host_traffic {
	HOST_LAN,
	HOST_WAN,
	HOST_NEIGHBOURS, /* ARP and neighbour discovery on the WAN */
	HOST_IKE,
	HOST_DECRYPTED,
	HOST_TRAFFIC_KINDS,
};

struct slow_path {
	struct pipeline *pipeline;
	uint64_t now; /* its stage keeps this current */
	uint64_t generated, to_host;
	uint64_t drops[DROP_REASONS];
	struct rate_limit host_limits[HOST_TRAFFIC_KINDS], icmp_limit, event_limits[EVENT_KINDS];
	uint64_t next_resolve[256]; /* by that hash, so that one neighbour cannot use up the events
				     */
};

/* These three take the packet. */
void slow_path_drop(struct slow_path *slow, struct rte_mbuf *mbuf, uint32_t trace,
		    enum drop_reason reason);
void slow_path_punt(struct slow_path *slow, const struct arrival *arrival, enum host_traffic kind);
/*
 * Drops it as ttl_exceeded or too_big, and sends its source the ICMP error, back the way it came.
 * sa is the one that it came out of or was bound for, if any.
 */
void slow_path_reject(struct slow_path *slow, const struct arrival *arrival,
		      enum drop_reason reason, uint32_t mtu, const struct sa *sa);

void slow_path_raise(struct slow_path *slow, const struct dataplane_event *event);
/* Asks Linux for the neighbour of an unresolved hop. Returns a hash of its address. */
uint64_t slow_path_resolve(struct slow_path *slow, const struct next_hop *hop, unsigned version,
			   union ip_bits destination);
void slow_path_end_trace(struct slow_path *slow, uint32_t trace, enum trace_outcome outcome,
			 enum drop_reason reason, unsigned port);
/* For the control thread. */
void slow_path_add_stats(const struct slow_path *slow, struct dataplane_stats *stats);
