/* What the worker's files offer each other. */
#pragma once

#include <netinet/tcp.h>

#include "dataplane/net/ethernet.h"
#include "dataplane/worker/worker.h"

void worker_prefetch(const struct worker *worker, const struct batch *batch);
void worker_outbound(struct worker *worker, struct batch *batch);
void worker_inbound(struct worker *worker, struct batch *batch);
/* The same two in halves, around ESP's jobs. */
void worker_outbound_begin(struct worker *worker, struct batch *batch, struct job_list *esp);
void worker_outbound_end(struct worker *worker, struct batch *batch, const struct job_list *esp);
void worker_inbound_begin(struct worker *worker, struct batch *batch, struct job_list *esp);
void worker_inbound_end(struct worker *worker, struct batch *batch, struct job_list *esp);
COLD void worker_stall_at_random(struct worker *worker);

/* False if memory is short. Free it even then. */
bool offload_init(struct worker *worker);
void offload_free(struct offload *offload);
unsigned offload_step(struct worker *worker);

ALWAYS_INLINE void worker_free_outgrown(struct worker *worker)
{
	if (RARELY(worker->outgrown_count)) {
		rte_pktmbuf_free_bulk(worker->outgrown, worker->outgrown_count);
		worker->outgrown_count = 0;
	}
}

/* The last thing before a batch is marked as done. A slow one was taken at start. */
ALWAYS_INLINE void worker_count_batch(struct worker *worker, const struct batch *batch,
				      unsigned count, uint64_t start)
{
	worker_free_outgrown(worker);
	if (RARELY(worker->plan.stall_seed))
		worker_stall_at_random(worker);
	shared_add(worker->stats.packets, count);
	shared_add(worker->stats.batches, 1);
	if (RARELY(batch->slow_bytes))
		shared_store(worker->plan.pipeline->slow_byte_time,
			     (clock_now() - start) / batch->slow_bytes + 1);
}

/* Lowers a SYN's maximum segment size to what the SA's tunnel takes whole. */
void worker_clamp_mss(const struct worker *worker, const struct ipsec_packet *packet);

/* Errs towards yes: worker_clamp_mss() looks properly. */
ALWAYS_INLINE bool may_be_tcp_syn(const uint8_t *ip)
{
	enum {
		TCP_FLAGS = 13
	};

	if (ip[0] == 0x45)
		return (ip[IPV4_PROTOCOL] == IPPROTO_TCP) &
		       !!(ip[IPV4_HEADER + TCP_FLAGS] & TH_SYN);
	if (ip_version(ip) == 4)
		return ip[IPV4_PROTOCOL] == IPPROTO_TCP;
	return ip[IPV6_NEXT] == IPPROTO_TCP ? ip[IPV6_HEADER + TCP_FLAGS] & TH_SYN
					    : !ip_protocol_has_ports(ip[IPV6_NEXT]);
}

/* For a packet that passes in clear. RX has seen to its TTL, its size and its neighbour. */
ALWAYS_INLINE void finish_clear(struct rte_mbuf *mbuf, const struct ipsec_packet *packet,
				const struct metadata *meta)
{
	if (RARELY(meta->flags & ARRIVAL_SEND_FRAME)) {
		link_frame(mbuf, packet->data, packet->length, packet->data - RTE_ETHER_HDR_LEN,
			   meta->hop->vlan, get16(packet->data - 2));
		return;
	}
	if (!(meta->flags & ARRIVAL_KEEP_TTL))
		ip_decrement_ttl(packet->data);
	link_frame_ip(mbuf, packet->data, packet->length, meta->hop);
}

/* For a packet that TX has more to do with than to send it. */
static inline void leave_to_tx(struct rte_mbuf *mbuf, const struct ipsec_packet *packet,
			       struct metadata *meta, enum exit exit)
{
	buffer_set(mbuf, packet->data, packet->length);
	meta->exit = exit;
}
