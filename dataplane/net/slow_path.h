/*
 * The ways a packet can end other than on a port: dropped, punted to Linux, or answered with an
 * ICMP error. RX and TX each have a slow path of their own, so every counter has one writer.
 */
#pragma once

#include "dataplane/core/events.h"
#include "dataplane/core/mailbox.h"
#include "dataplane/core/rate_limit.h"
#include "dataplane/core/stats.h"
#include "dataplane/core/trace.h"
#include "dataplane/net/forward.h"
#include "dataplane/net/fragment.h"

struct slow_path {
	const struct buffers *buffers;
	const struct port_table *ports;
	struct mailboxes *mailboxes;
	struct trace *trace; /* its stage keeps these two current */
	uint64_t now;
	uint64_t generated, to_host;
	uint64_t random; /* for sample_flows() */
	uint64_t drops[DROP_REASONS];
	struct rate_limit host_limits[HOST_TRAFFIC_KINDS], icmp_limit, event_limits[EVENT_KINDS];
	struct {
		struct rate_limit limit;
		uint64_t suppressed;
	} audits[DROP_REASONS];
	uint64_t next_resolve[256]; /* by a hash, so that one neighbour cannot use up the events */
};

/* These four take the packet. */
void slow_path_drop(struct slow_path *slow, struct rte_mbuf *mbuf, enum drop_reason reason);
void slow_path_punt(struct slow_path *slow, const struct arrival *arrival, enum host_traffic kind);
/*
 * Drops it. For ttl_exceeded and too_big, its source gets the ICMP error, back the way it came.
 * sa is the one that it came out of or was bound for, if any.
 */
void slow_path_reject(struct slow_path *slow, const struct arrival *arrival,
		      enum drop_reason reason, uint32_t mtu, const struct sa *sa);
/* Gives its fragments, or none if it had to be dropped. */
void slow_path_fragment(struct slow_path *slow, struct rte_mbuf *mbuf, uint32_t mtu,
			struct fragments *fragments);

void slow_path_raise(struct slow_path *slow, const struct dataplane_event *event);
/* Whether to tell of a drop with slow_path_audit(): RFC 4301 would have it so, and it is time. */
bool slow_path_wants_audit(struct slow_path *slow, enum drop_reason reason);
/* Raises the event as an EVENT_REFUSAL. */
void slow_path_audit(struct slow_path *slow, struct dataplane_event event);
/* Asks Linux for the neighbour of an unresolved hop. Returns a hash of its address. */
uint64_t slow_path_resolve(struct slow_path *slow, const struct next_hop *hop, unsigned version,
			   union ip_bits destination);
/* For the control thread. */
void slow_path_add_stats(const struct slow_path *slow, struct dataplane_stats *stats);
