#include "dataplane/net/slow_path.h"

#include <rte_ether.h>

#include "dataplane/net/icmp.h"

#define ICMP_PER_SECOND 1000
#define ICMP_BURST 256
#define EVENTS_PER_SECOND 5000
#define EVENT_BURST 1024
#define HINTS_SHARE 16	    /* an unknown SPI, which anyone can send, gets so much less */
#define AUDITS_PER_SECOND 1 /* of each reason */
#define AUDIT_BURST 10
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

void slow_path_drop(struct slow_path *slow, struct rte_mbuf *mbuf, enum drop_reason reason)
{
	shared_add(slow->drops[reason], 1);
	trace_end(trace_record_of(slow->trace, mbuf), TRACE_DROPPED, reason, 0);
	if (fate_mark_of(mbuf))
		fate_write_drop(*fate_mark_of(mbuf), reason);
	rte_pktmbuf_free(mbuf);
}

void slow_path_fragment(struct slow_path *slow, struct rte_mbuf *mbuf, uint32_t mtu,
			struct fragments *fragments)
{
	enum drop_reason reason =
		fragment_packet(slow->buffers, buffer_data(mbuf), mbuf->pkt_len, mtu, fragments);

	if (reason) {
		fragments->count = 0;
		slow_path_drop(slow, mbuf, reason);
		return;
	}
	trace_carry(fragments->pieces[0], mbuf);
	for (unsigned i = 1; i < fragments->count; i++)
		fate_carry(fragments->pieces[i], mbuf);
	rte_pktmbuf_free(mbuf);
	shared_add(slow->generated, fragments->count - 1);
}

static enum drop_reason post_to_host(struct slow_path *slow, const struct arrival *arrival,
				     enum host_traffic kind)
{
	struct rte_mbuf *mbuf = arrival->mbuf;
	struct host_packet packet = {mbuf, arrival->tunnel, slow->ports->wholes[arrival->port],
				     arrival->flags & ARRIVAL_FRAMED};

	if (!rate_limit_allows(&slow->host_limits[kind], host_packets_per_second[kind], HOST_BURST,
			       slow->now))
		return DROP_RATE_LIMITED;
	if (packet.framed)
		buffer_set(mbuf, buffer_data(mbuf) - RTE_ETHER_HDR_LEN,
			   mbuf->pkt_len + RTE_ETHER_HDR_LEN);
	/* Bulk traffic leaves part of the queue to what keeps the links and tunnels up. */
	struct mailbox *mailbox = &slow->mailboxes->to_host;
	bool vital = kind == HOST_NEIGHBOURS || kind == HOST_IKE;

	if (!vital && rte_ring_free_count(mailbox->ring) < rte_ring_get_capacity(mailbox->ring) / 4)
		return DROP_QUEUE_FULL;
	return mailbox_post(mailbox, &packet, sizeof(packet)) ? DROP_NONE : DROP_QUEUE_FULL;
}

void slow_path_punt(struct slow_path *slow, const struct arrival *arrival, enum host_traffic kind)
{
	struct trace_record *record = trace_record_of(slow->trace, arrival->mbuf);
	unsigned header = arrival->flags & ARRIVAL_FRAMED ? RTE_ETHER_HDR_LEN : 0;
	uint32_t length = header + arrival->mbuf->pkt_len;

	if (record)
		trace_copy(record, TRACE_LEFT, buffer_data(arrival->mbuf) - header, length, length,
			   header);
	enum drop_reason reason = post_to_host(slow, arrival, kind);

	if (reason) {
		slow_path_drop(slow, arrival->mbuf, reason);
		return;
	}
	shared_add(slow->to_host, 1);
	trace_end(record, TRACE_TO_HOST, DROP_NONE, arrival->port);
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
static const struct ip_address *error_source(const struct port_table *ports,
					     const struct arrival *arrival, const struct sa *sa)
{
	unsigned version = ip_version(buffer_data(arrival->mbuf));
	const struct ip_address *address = NULL;

	/* Linux would take a packet from one of its own addresses for a forgery. */
	if (arrival->origin == ORIGIN_TWIN || arrival->origin == ORIGIN_INTERFACE)
		return NULL;
	if (arrival->origin == ORIGIN_PORT)
		address = port_address(ports->items[arrival->port], version);
	for (unsigned i = 0; !address && i < ports->count; i++)
		if (ports->items[i]->role == PORT_LAN)
			address = port_address(ports->items[i], version);
	if (!address && sa && shared_acquire(sa->path)->ends.local.version == version)
		address = &shared_acquire(sa->path)->ends.local;
	return address;
}

static void send_error(struct slow_path *slow, const struct arrival *cause, struct rte_mbuf *error)
{
	struct arrival reply = arrival_from(ORIGIN_REPLY, cause->port, error, slow->now);

	reply.tunnel = cause->tunnel;
	reply.flags = ARRIVAL_KEEP_TTL;
	shared_add(slow->generated, 1);
	if (cause->origin == ORIGIN_TWIN || cause->origin == ORIGIN_INTERFACE)
		slow_path_punt(slow, &reply, HOST_LAN);
	else if (!mailbox_send_to_rx(slow->mailboxes, &reply))
		slow_path_drop(slow, error, DROP_QUEUE_FULL);
}

void slow_path_reject(struct slow_path *slow, const struct arrival *arrival,
		      enum drop_reason reason, uint32_t mtu, const struct sa *sa)
{
	const uint8_t *ip = buffer_data(arrival->mbuf);
	uint32_t length = arrival->mbuf->pkt_len;

	if ((reason == DROP_TTL_EXCEEDED || reason == DROP_TOO_BIG) &&
	    arrival->origin != ORIGIN_REPLY && icmp_error_is_allowed(ip, length) &&
	    rate_limit_allows(&slow->icmp_limit, ICMP_PER_SECOND, ICMP_BURST, slow->now)) {
		struct rte_mbuf *error = buffer_take(slow->buffers, ICMP_ERROR_MAX);

		if (error) {
			buffer_set(error, buffer_data(error),
				   icmp_write_error(buffer_data(error), ip, length,
						    error_source(slow->ports, arrival, sa),
						    reason == DROP_TOO_BIG ? mtu : 0));
			send_error(slow, arrival, error);
		}
	}
	slow_path_drop(slow, arrival->mbuf, reason);
}

void slow_path_raise(struct slow_path *slow, const struct dataplane_event *event)
{
	unsigned share = event->kind == EVENT_UNKNOWN_SPI ? HINTS_SHARE : 1;

	if (rate_limit_allows(&slow->event_limits[event->kind], EVENTS_PER_SECOND / share,
			      EVENT_BURST / share, slow->now))
		mailbox_post(&slow->mailboxes->events, event, sizeof(*event));
}

bool slow_path_wants_audit(struct slow_path *slow, enum drop_reason reason)
{
	/* RFC 4301 5.1 and 5.2, RFC 4302 4, RFC 4303 4. */
	static const bool auditable[DROP_REASONS] = {
		[DROP_NO_POLICY] = true,
		[DROP_POLICY_DISCARD] = true,
		[DROP_UNPROTECTED] = true,
		[DROP_BAD_SOURCE] = true,
		[DROP_NO_SA] = true,
		[DROP_SA_EXPIRED] = true,
		[DROP_SEQUENCE_EXHAUSTED] = true,
		[DROP_UNKNOWN_SPI] = true,
		[DROP_BAD_ICV] = true,
		[DROP_BAD_PADDING] = true,
		[DROP_REPLAYED] = true,
		[DROP_TOO_LATE] = true,
		[DROP_SELECTOR_MISMATCH] = true,
	};

	if (!auditable[reason])
		return false;
	if (rate_limit_allows(&slow->audits[reason].limit, AUDITS_PER_SECOND, AUDIT_BURST,
			      slow->now))
		return true;
	slow->audits[reason].suppressed++;
	return false;
}

void slow_path_audit(struct slow_path *slow, struct dataplane_event event)
{
	event.kind = EVENT_REFUSAL;
	event.suppressed = slow->audits[event.reason].suppressed;
	slow->audits[event.reason].suppressed = 0;
	slow_path_raise(slow, &event);
}

uint64_t slow_path_resolve(struct slow_path *slow, const struct next_hop *hop, unsigned version,
			   union ip_bits destination)
{
	struct ip_address address =
		hop->gateway.version ? hop->gateway : (struct ip_address){destination, version};
	uint64_t hash = hop_neighbour_hash(hop, destination);
	uint64_t *next = &slow->next_resolve[hash % RTE_DIM(slow->next_resolve)];

	if (slow->now >= *next) {
		*next = slow->now + RESOLVE_INTERVAL;
		slow_path_raise(slow,
				&(struct dataplane_event){.kind = EVENT_RESOLVE,
							  .port = slow->ports->wholes[hop->port],
							  .address = address});
	}
	return hash;
}

void slow_path_add_stats(const struct slow_path *slow, struct dataplane_stats *stats)
{
	for (unsigned reason = 0; reason < DROP_REASONS; reason++)
		stats->drops[reason] += shared_load(slow->drops[reason]);
	stats->host += shared_load(slow->to_host);
	stats->generated += shared_load(slow->generated);
}
