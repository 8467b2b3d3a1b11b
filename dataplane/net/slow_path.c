#include "dataplane/net/slow_path.h"

#include <rte_ether.h>

#include "dataplane/net/icmp.h"

#define ICMP_PER_SECOND 1000
#define ICMP_BURST 256
#define EVENTS_PER_SECOND 5000
#define EVENT_BURST 1024
#define HOST_BULK_PER_SECOND 250000
#define HOST_IKE_PER_SECOND 20000
#define HOST_NEIGHBOURS_PER_SECOND 5000
#define HOST_BURST 2048
#define RESOLVE_INTERVAL (10 * MILLISECOND)

static const uint32_t host_packets_per_second[HOST_TRAFFIC_KINDS] = {
	[HOST_LAN] = HOST_BULK_PER_SECOND,
	[HOST_WAN] = HOST_BULK_PER_SECOND,
	[HOST_DECRYPTED] = HOST_BULK_PER_SECOND,
	[HOST_IKE] = HOST_IKE_PER_SECOND,
	[HOST_NEIGHBOURS] = HOST_NEIGHBOURS_PER_SECOND,
};

void clerk_end_trace(struct clerk *clerk, uint32_t trace, enum trace_outcome outcome,
		     enum drop_reason reason, unsigned port)
{
	struct trace_record *record = pipeline_trace_record(clerk->pipeline, trace);

	if (!record)
		return;
	record->reason = reason;
	record->out_port = port;
	record->end = clock_now();
	shared_publish(record->outcome, outcome);
}

void clerk_drop(struct clerk *clerk, struct rte_mbuf *mbuf, uint32_t trace, enum drop_reason reason)
{
	shared_add(clerk->drops[reason], 1);
	if (trace)
		clerk_end_trace(clerk, trace, TRACE_DROPPED, reason, 0);
	rte_pktmbuf_free(mbuf);
}

static enum drop_reason post_to_host(struct clerk *clerk, const struct arrival *arrival,
				     enum host_traffic kind)
{
	struct rte_mbuf *mbuf = arrival->mbuf;
	struct host_packet packet = {mbuf, arrival->tunnel, arrival->port,
				     arrival->flags & ARRIVAL_FRAMED};

	if (!rate_limit_allows(&clerk->host_limits[kind], host_packets_per_second[kind], HOST_BURST,
			       clerk->now))
		return DROP_RATE_LIMITED;
	if (packet.framed)
		buffer_set(mbuf, buffer_data(mbuf) - RTE_ETHER_HDR_LEN,
			   mbuf->pkt_len + RTE_ETHER_HDR_LEN);
	/* Bulk traffic leaves part of the queue to what keeps the links and tunnels up. */
	struct mailbox *mailbox = &clerk->pipeline->to_host;
	bool vital = kind == HOST_NEIGHBOURS || kind == HOST_IKE;

	if (!vital && rte_ring_free_count(mailbox->ring) < rte_ring_get_capacity(mailbox->ring) / 4)
		return DROP_QUEUE_FULL;
	return mailbox_post(mailbox, &packet, sizeof(packet)) ? DROP_NONE : DROP_QUEUE_FULL;
}

void clerk_give_to_host(struct clerk *clerk, const struct arrival *arrival, enum host_traffic kind)
{
	enum drop_reason reason = post_to_host(clerk, arrival, kind);

	if (reason) {
		clerk_drop(clerk, arrival->mbuf, arrival->trace, reason);
		return;
	}
	shared_add(clerk->to_host, 1);
	clerk_end_trace(clerk, arrival->trace, TRACE_TO_HOST, DROP_NONE, arrival->port);
}

static const struct ip_address *port_address(const struct port *port, unsigned version)
{
	const struct ip_address *address = &port->addresses[version == 6];

	return address->version ? address : NULL;
}

/*
 * The address of the port where the packet came in. For one out of a tunnel that is a LAN port's,
 * which the peer's selectors are likely to cover. NULL if the gateway has none to offer.
 */
static const struct ip_address *error_source(const struct pipeline *pipeline,
					     const struct arrival *arrival, const struct sa *sa)
{
	unsigned version = ip_version(buffer_data(arrival->mbuf));
	const struct ip_address *address = NULL;

	/* Linux would take a packet from one of its own addresses for a forgery. */
	if (arrival->origin == ORIGIN_TWIN || arrival->origin == ORIGIN_INTERFACE)
		return NULL;
	if (arrival->origin == ORIGIN_PORT)
		address = port_address(pipeline->ports[arrival->port], version);
	for (unsigned i = 0; !address && i < pipeline->port_count; i++)
		if (pipeline->ports[i]->role == PORT_LAN)
			address = port_address(pipeline->ports[i], version);
	if (!address && sa && shared_acquire(sa->path)->ends.local.version == version)
		address = &shared_acquire(sa->path)->ends.local;
	return address;
}

static void send_error(struct clerk *clerk, const struct arrival *cause, struct rte_mbuf *error)
{
	struct arrival reply = {
		.mbuf = error,
		.time = clerk->now,
		.tunnel = cause->tunnel,
		.origin = ORIGIN_REPLY,
		.port = cause->port,
		.flags = ARRIVAL_KEEP_TTL,
		.traffic_class = NO_CLASS,
		.dscp = DSCP_COPY,
	};

	shared_add(clerk->generated, 1);
	if (cause->origin == ORIGIN_TWIN || cause->origin == ORIGIN_INTERFACE)
		clerk_give_to_host(clerk, &reply, HOST_LAN);
	else if (!pipeline_send_to_rx(clerk->pipeline, &reply))
		clerk_drop(clerk, error, NO_TRACE, DROP_QUEUE_FULL);
}

void clerk_refuse(struct clerk *clerk, const struct arrival *arrival, enum drop_reason reason,
		  uint32_t mtu, const struct sa *sa)
{
	const uint8_t *ip = buffer_data(arrival->mbuf);
	uint32_t length = arrival->mbuf->pkt_len;

	if (arrival->origin != ORIGIN_REPLY && icmp_error_is_allowed(ip, length) &&
	    rate_limit_allows(&clerk->icmp_limit, ICMP_PER_SECOND, ICMP_BURST, clerk->now)) {
		struct rte_mbuf *error = buffer_take(clerk->pipeline->buffers, ICMP_ERROR_MAX);

		if (error) {
			buffer_set(error, buffer_data(error),
				   icmp_write_error(buffer_data(error), ip, length,
						    error_source(clerk->pipeline, arrival, sa),
						    reason == DROP_TOO_BIG ? mtu : 0));
			send_error(clerk, arrival, error);
		}
	}
	clerk_drop(clerk, arrival->mbuf, arrival->trace, reason);
}

void clerk_raise(struct clerk *clerk, const struct dataplane_event *event)
{
	if (rate_limit_allows(&clerk->event_limits[event->kind], EVENTS_PER_SECOND, EVENT_BURST,
			      clerk->now))
		mailbox_post(&clerk->pipeline->events, event, sizeof(*event));
}

uint64_t clerk_resolve(struct clerk *clerk, const struct next_hop *hop, unsigned version,
		       union ip_bits destination)
{
	struct ip_address address =
		hop->gateway.version ? hop->gateway : (struct ip_address){destination, version};
	uint64_t hash = be64toh(address.bits.words[0]) >> 32 ^ be64toh(address.bits.words[1]);
	uint64_t *next = &clerk->next_resolve[hash % RTE_DIM(clerk->next_resolve)];

	if (clerk->now >= *next) {
		*next = clerk->now + RESOLVE_INTERVAL;
		clerk_raise(clerk, &(struct dataplane_event){.kind = EVENT_RESOLVE,
							     .port = hop->port,
							     .address = address});
	}
	return hash;
}

void clerk_add_stats(const struct clerk *clerk, struct dataplane_stats *stats)
{
	for (unsigned reason = 0; reason < DROP_REASONS; reason++)
		stats->drops[reason] += shared_load(clerk->drops[reason]);
	stats->host += shared_load(clerk->to_host);
	stats->generated += shared_load(clerk->generated);
}
