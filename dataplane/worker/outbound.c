/* A batch on its way out. */
#include "dataplane/worker/passes.h"

/* RFC 4301 5.1.2.1: entering a tunnel is a hop. Transport mode is a bump in the wire. */
static void prepare(const struct worker *worker, struct batch *batch)
{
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

void worker_outbound(struct worker *worker, struct batch *batch)
{
	worker_prefetch(worker, batch);
	prepare(worker, batch);
	ipsec_protect(worker->transformer, batch->packets, batch->count);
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
