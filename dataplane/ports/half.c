#include "dataplane/ports/half.h"

#include <stdio.h>
#include <stdlib.h>

#include "dataplane/ports/ethdev/queues.h"

struct half {
	struct port port;
	struct port *whole;
};

static unsigned receive(__rte_unused struct port *port, __rte_unused struct rte_mbuf **frames,
			__rte_unused uint64_t *arrivals, __rte_unused unsigned room,
			__rte_unused uint64_t now)
{
	return 0;
}

static unsigned transmit(struct port *port, struct rte_mbuf **frames, unsigned count, uint64_t now)
{
	return port_transmit_by(port, ((struct half *)port)->whole, frames, count, now);
}

static void refresh(struct port *port)
{
	const struct port *whole = ((struct half *)port)->whole;

	shared_store(port->link_up, whole->link_up);
	port->link_mbps = whole->link_mbps;
}

static void close_half(struct port *port)
{
	free(port);
}

struct port *half_open(struct port *whole, const char *name)
{
	static const struct port_ops ops = {
		.receive = receive, .transmit = transmit, .refresh = refresh, .close = close_half};
	struct half *half = aligned_alloc(_Alignof(struct half), sizeof(*half));

	if (!half)
		return NULL;
	*half = (struct half){*whole, whole};
	half->port.ops = &ops;
	half->port.role = PORT_LAN;
	*half->port.notice = '\0';
	snprintf(half->port.name, sizeof(half->port.name), "%s", name);
	return &half->port;
}
