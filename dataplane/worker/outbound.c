/* A batch on its way out. */
#include "dataplane/worker/passes.h"

/* RFC 4301 5.1.2.1: entering a tunnel is a hop. Transport mode is a bump in the wire. */
ALWAYS_INLINE void prepare(const struct worker *worker, struct batch *batch)
{
	worker_prefetch(worker, batch);
	for (unsigned i = 0, count = batch->count; i < count; i++) {
		struct ipsec_packet *packet = &batch->packets[i];

		if (!packet->sa)
			continue;
		if (packet->sa->mode == MODE_TUNNEL &&
		    !(batch->metadata[i].flags & ARRIVAL_KEEP_TTL))
			ip_decrement_ttl(packet->data);
		if (RARELY(may_be_tcp_syn(packet->data)))
			worker_clamp_mss(worker, packet);
	}
}

ALWAYS_INLINE void frame(struct batch *batch)
{
	for (unsigned i = 0, count = batch->count; i < count; i++) {
		const struct ipsec_packet *packet = &batch->packets[i];
		struct metadata *meta = &batch->metadata[i];

		if (!packet->sa)
			finish_clear(batch->mbufs[i], packet, meta);
		else if (RARELY(packet->verdict))
			continue;
		else if (RARELY(packet->length > meta->hop->mtu ||
				packet->flags & PACKET_MAY_FRAGMENT))
			leave_to_tx(batch->mbufs[i], packet, meta, EXIT_FORWARD);
		else
			link_frame_ip(batch->mbufs[i], packet->data, packet->length, meta->hop);
	}
}

void worker_outbound(struct worker *worker, struct batch *batch)
{
	prepare(worker, batch);
	ipsec_protect(worker->transformer, batch->packets, batch->count);
	frame(batch);
}

void worker_outbound_begin(struct worker *worker, struct batch *batch, struct job_list *esp)
{
	prepare(worker, batch);
	ipsec_protect_begin(worker->transformer, batch->packets, batch->count, esp);
}

void worker_outbound_end(struct worker *worker, struct batch *batch, const struct job_list *esp)
{
	ipsec_protect_end(worker->transformer, batch->packets, batch->count, esp);
	frame(batch);
}
