#include "dataplane/core/pipeline.h"

#include <sys/eventfd.h>

struct sa_route pipeline_route_sa(const struct pipeline *pipeline, const struct fib *routes,
				  const struct sa *sa)
{
	const struct endpoints *ends = &shared_acquire(sa->path)->ends;
	const struct next_hop *hop =
		pipeline_next_hop(pipeline, routes, PORT_WAN, ends->remote.version,
				  ends->local.bits, ends->remote.bits);
	uint32_t path_mtu = shared_load(sa->tunnel->settings.path_mtu);
	uint32_t tunnel_mtu = shared_load(sa->tunnel->settings.mtu);
	struct sa_route route = {
		.hop = hop,
		.outer_mtu = hop_is_port(hop) ? hop->mtu : pipeline->role_hops[PORT_WAN].mtu,
	};

	if (path_mtu && path_mtu < route.outer_mtu)
		route.outer_mtu = path_mtu;
	route.inner_mtu = sa_largest_clear_length(sa, route.outer_mtu);
	if (tunnel_mtu && tunnel_mtu < route.inner_mtu)
		route.inner_mtu = tunnel_mtu;
	return route;
}

struct trace_record *pipeline_trace_record(const struct pipeline *pipeline, uint32_t id)
{
	struct trace *trace = id ? shared_acquire(pipeline->tables.trace) : NULL;
	uint32_t index = (id & 0xffff) - 1;

	return trace && trace->serial == id >> 16 && index < trace->wanted ? &trace->records[index]
									   : NULL;
}

bool pipeline_send_to_rx(struct pipeline *pipeline, const struct arrival *arrival)
{
	if (!rte_ring_mp_enqueue_bulk_elem(pipeline->to_rx, arrival, sizeof(*arrival), 1, NULL))
		return false;
	doorbell_ring(&pipeline->rx_bell, 1);
	return true;
}

bool mailbox_post(struct mailbox *mailbox, const void *item, size_t size)
{
	if (!rte_ring_mp_enqueue_bulk_elem(mailbox->ring, item, size, 1, NULL))
		return false;
	if (!atomic_exchange(&mailbox->signalled, true))
		eventfd_write(mailbox->fd, 1);
	return true;
}

unsigned mailbox_take(struct mailbox *mailbox, void *items, size_t size, unsigned room)
{
	/* First, so that an item posted from here on is either taken now or signalled again. */
	atomic_exchange(&mailbox->signalled, false);
	return rte_ring_mc_dequeue_burst_elem(mailbox->ring, items, size, room, NULL);
}
