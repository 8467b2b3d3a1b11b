/*
 * What the control thread publishes and the stages read.
 *
 * The control thread publishes a new object, raises the epoch, and frees the old one when RX and TX
 * have both seen that epoch and TX has retired every batch that RX had begun by then. A worker
 * needs no part in this: it only reads while it holds a batch. What changes in place (a slot of an
 * index, a tunnel's settings, an SA's limits) changes one word at a time.
 *
 * RX keeps decisions: each SA's route, and the SA and hop of each packet in a QoS queue. One
 * stands, and its pointers are good, until the rules or its own tunnel change in a later epoch than
 * its own.
 */
#pragma once

#include "dataplane/tables/listeners.h"
#include "dataplane/tables/tunnel.h"
#include "ipsec/lookup/policy.h"
#include "ipsec/lookup/sa_index.h"

struct tables {
	uint64_t epoch;
	uint64_t rules_epoch; /* that began with the last change to more than one tunnel */
	struct policy *policy;
	struct sa_index *sas;
	struct listeners *listeners;
	struct policy *host_allow; /* bypass where the WAN may reach the gateway */
	struct fib *fib;	   /* NULL while no port has an address */
	struct qos *qos;	   /* NULL without QoS */
	struct trace *trace;	   /* NULL unless tracing */
	struct tunnel **tunnels;   /* by slot */
};

static inline struct tunnel *tables_find_tunnel(const struct tables *tables, uint32_t id)
{
	struct tunnel *tunnel =
		shared_acquire(tables->tunnels[id & ((1u << TUNNEL_SLOT_BITS) - 1)]);

	return tunnel && tunnel->id == id ? tunnel : NULL;
}

/* Whether what was decided in that epoch for the tunnel, which may be NULL, still holds. */
ALWAYS_INLINE bool tables_uphold(const struct tables *tables, const struct tunnel *tunnel,
				 uint64_t epoch)
{
	return epoch >= tables->rules_epoch && (!tunnel || epoch >= shared_load(tunnel->epoch));
}

/* A stage's own copy. The policy and the FIB's presence are of one moment; its routes are not. */
static inline struct tables tables_read(const struct tables *latest)
{
	struct tables tables = {.epoch = shared_acquire(latest->epoch), .tunnels = latest->tunnels};

	tables.rules_epoch = shared_load(latest->rules_epoch);
	tables.sas = shared_acquire(latest->sas);
	tables.listeners = shared_acquire(latest->listeners);
	tables.host_allow = shared_acquire(latest->host_allow);
	tables.qos = shared_acquire(latest->qos);
	tables.trace = shared_acquire(latest->trace);
	do {
		tables.policy = shared_acquire(latest->policy);
		tables.fib = shared_acquire(latest->fib);
	} while (tables.policy != shared_acquire(latest->policy));
	return tables;
}
