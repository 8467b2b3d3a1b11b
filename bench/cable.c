/* The cable between two gateways in one process. It takes no time. */
#include <rte_ring.h>

#include "bench/rig.h"
#include "ctrl/util/log.h"

static struct port ends[2];
static struct rte_ring *cable;

static unsigned receive(struct port *port, struct rte_mbuf **frames,
			uint64_t *arrivals __rte_unused, unsigned room, uint64_t now __rte_unused)
{
	return port == &ends[1] ? rte_ring_sc_dequeue_burst(cable, (void **)frames, room, NULL) : 0;
}

static unsigned transmit(struct port *port, struct rte_mbuf **frames, unsigned count,
			 uint64_t now __rte_unused)
{
	return port == &ends[0] ? rte_ring_sp_enqueue_burst(cable, (void **)frames, count, NULL)
				: 0;
}

void cable_create(struct port **sending, struct port **receiving, uint32_t mtu)
{
	static const struct port_ops ops = {.receive = receive, .transmit = transmit};

	cable = must(rte_ring_create("link", CABLE_FRAMES, SOCKET_ID_ANY, RING_F_EXACT_SZ));
	ends[0] = ends[1] = plain_port(&ops, PORT_WAN, mtu);
	ends[0].lossless = ends[1].lossless = true;
	*sending = &ends[0];
	*receiving = &ends[1];
}
