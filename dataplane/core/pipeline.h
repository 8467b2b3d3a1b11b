/*
 * All that the stages share.
 *
 * The control thread changes nothing in place. It publishes a new table, raises the epoch, and
 * frees the old one when RX and TX have both seen that epoch and TX has retired every batch that
 * RX had begun by then. A worker needs no part in this: it only reads while it holds a batch.
 */
#pragma once

#include <rte_ring.h>

#include "dataplane/core/batch.h"
#include "dataplane/core/buffers.h"
#include "dataplane/core/clock.h"
#include "dataplane/core/doorbell.h"
#include "dataplane/core/events.h"
#include "dataplane/core/port.h"
#include "dataplane/core/trace.h"
#include "dataplane/qos/scheduler.h"
#include "dataplane/tables/listeners.h"
#include "dataplane/tables/tunnel.h"
#include "ipsec/policy.h"
#include "ipsec/sa_index.h"

struct tables {
	struct policy *policy;
	struct sa_index *sas;
	struct listeners *listeners;
	struct policy *host_allow; /* bypass where the WAN may reach the gateway */
	struct fib *routes;	   /* NULL while no port has an address */
	struct qos *qos;	   /* NULL without QoS */
	struct trace *trace;	   /* NULL unless tracing */
};

/* A bounded queue to the control thread, and the eventfd that wakes it. */
struct mailbox {
	struct rte_ring *ring;
	int fd;
	_Atomic bool signalled; /* saves a system call for each item while the reader is behind */
};

struct pipeline {
	/* Constant. */
	struct port *ports[PORTS_MAX];
	unsigned port_count;
	const struct buffers *buffers;
	struct next_hop port_hops[PORTS_MAX]; /* to each port's peer_mac */
	struct next_hop
		role_hops[PORT_ROLES]; /* HOP_READY if the role's first port has no address */
	struct rte_ring *to_rx;	       /* of struct arrival, from any thread */
	bool profile;

	/* Written by the control thread. */
	uint64_t epoch CACHE_ALIGNED;
	struct tables tables;
	struct tunnel **tunnels; /* by slot */
	bool stopping;

	struct mailbox events CACHE_ALIGNED, to_host;
	struct doorbell rx_bell, worker_bell, tx_bell;
	bool under_load CACHE_ALIGNED;	 /* RX is making large batches, in a folded placement */
	unsigned tx_holds CACHE_ALIGNED; /* packets that TX has retired but still has */
	struct lane lanes[DIRECTIONS];
};

static inline struct tunnel *pipeline_find_tunnel(const struct pipeline *pipeline, uint32_t id)
{
	struct tunnel *tunnel =
		shared_acquire(pipeline->tunnels[id & ((1u << TUNNEL_SLOT_BITS) - 1)]);

	return tunnel && tunnel->id == id ? tunnel : NULL;
}

/* The way to a destination that is expected on one side. Routes may say otherwise. */
ALWAYS_INLINE const struct next_hop *
pipeline_next_hop(const struct pipeline *pipeline, const struct fib *routes, enum port_role side,
		  unsigned version, union ip_bits source, union ip_bits destination)
{
	const struct next_hop *fixed = &pipeline->role_hops[side];

	if (!routes)
		return fixed;
	const struct next_hop *hop = fib_lookup(routes, version, source, destination);

	return fixed->kind == HOP_READY && hop->kind < HOP_HOST ? fixed : hop;
}

static inline bool hop_is_port(const struct next_hop *hop)
{
	return hop->kind == HOP_READY || hop->kind == HOP_UNRESOLVED;
}

static inline bool pipeline_is_empty(const struct pipeline *pipeline)
{
	return ordered_ring_is_empty(&pipeline->lanes[OUTBOUND].ring) &&
	       ordered_ring_is_empty(&pipeline->lanes[INBOUND].ring) &&
	       !shared_acquire(pipeline->tx_holds);
}

/* How an SA's packets reach the peer. */
struct sa_route {
	const struct next_hop *hop;
	uint32_t outer_mtu;
	uint32_t inner_mtu; /* the largest clear packet that needs no fragmentation */
};

struct sa_route pipeline_route_sa(const struct pipeline *pipeline, const struct fib *routes,
				  const struct sa *sa);
/* NULL if the packet is not traced, or its trace has been replaced. */
struct trace_record *pipeline_trace_record(const struct pipeline *pipeline, uint32_t id);
/* False if the queue is full. */
bool pipeline_send_to_rx(struct pipeline *pipeline, const struct arrival *arrival);
bool mailbox_post(struct mailbox *mailbox, const void *item, size_t size);
unsigned mailbox_take(struct mailbox *mailbox, void *items, size_t size, unsigned room);
