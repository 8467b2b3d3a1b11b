#include "dataplane/ports/ethdev/trunk.h"

#include <arpa/inet.h>

#include <rte_ether.h>

#include "dataplane/ports/ethdev/device.h"
#include "dataplane/ports/ethdev/queues.h"

#define BURST 128

struct trunk {
	char device[DEVICE_NAME_MAX];
	struct port *whole;
	struct port *members[PORTS_MAX]; /* the first also answers for the device's own drops */
	unsigned member_count, closed_count;

	/* RX's: one burst, which the members empty before the next is read. */
	unsigned count;
	struct rte_mbuf *frames[BURST];
};

struct member {
	struct port port;
	struct trunk *trunk;
};

static struct trunk trunks[PORTS_MAX];
static struct member members[PORTS_MAX];
static unsigned member_count;

static const struct port *owner_of(const struct trunk *trunk, const struct rte_mbuf *frame)
{
	const unaligned_uint16_t *words = rte_pktmbuf_mtod(frame, const unaligned_uint16_t *);
	uint16_t vlan = words[6] == htons(RTE_ETHER_TYPE_VLAN) ? ntohs(words[7]) & 0xfff : 0;

	for (unsigned i = 1; i < trunk->member_count; i++)
		if (trunk->members[i]->vlan == vlan)
			return trunk->members[i];
	return trunk->members[0];
}

static unsigned receive(struct port *port, struct rte_mbuf **frames,
			uint64_t *arrivals __rte_unused, unsigned room, uint64_t now)
{
	struct trunk *trunk = ((struct member *)port)->trunk;
	struct port *whole = trunk->whole;
	unsigned taken = 0, kept = 0;

	if (!trunk->count)
		trunk->count = whole->ops->receive(whole, trunk->frames, NULL, BURST, now);
	for (unsigned i = 0; i < trunk->count; i++) {
		if (taken < room && owner_of(trunk, trunk->frames[i]) == port)
			frames[taken++] = trunk->frames[i];
		else
			trunk->frames[kept++] = trunk->frames[i];
	}
	trunk->count = kept;
	return taken;
}

static unsigned transmit(struct port *port, struct rte_mbuf **frames, unsigned count, uint64_t now)
{
	return port_transmit_by(port, ((struct member *)port)->trunk->whole, frames, count, now);
}

static void refresh(struct port *port)
{
	struct trunk *trunk = ((struct member *)port)->trunk;
	struct port *whole = trunk->whole;

	whole->ops->refresh(whole);
	port_copy_link(port, whole);
	port_sum_losses(trunk->members[0], &whole, 1);
}

static void leave(struct port *port)
{
	struct trunk *trunk = ((struct member *)port)->trunk;

	if (++trunk->closed_count < trunk->member_count)
		return;
	rte_pktmbuf_free_bulk(trunk->frames, trunk->count);
	trunk->whole->ops->close(trunk->whole);
}

static const struct port_ops ops = {
	.receive = receive, .transmit = transmit, .refresh = refresh, .close = leave};

/* The device's trunk, or else an unused one. */
static struct trunk *trunk_of(const char *device)
{
	struct trunk *trunk = trunks;

	while (trunk->whole && strcmp(trunk->device, device) != 0)
		trunk++;
	return trunk;
}

struct port *trunk_find(const char *device)
{
	return trunk_of(device)->whole;
}

struct port *trunk_join(const char *device, struct port *whole, const struct port *settings)
{
	struct trunk *trunk = trunk_of(device);
	struct member *member = &members[member_count++];

	snprintf(trunk->device, sizeof(trunk->device), "%s", device);
	trunk->whole = whole;
	trunk->members[trunk->member_count++] = &member->port;
	*member = (struct member){.port = *settings, .trunk = trunk};
	member->port.ops = &ops;
	memcpy(member->port.mac, whole->mac, sizeof(whole->mac));
	refresh(&member->port);
	return &member->port;
}
