#include "dataplane/ports/ethdev/ethdev.h"

#include <stdalign.h>
#include <stdlib.h>

#include <rte_ethdev.h>

#include "dataplane/core/trace.h"
#include "dataplane/ports/eal.h"
#include "dataplane/ports/eal_errors.h"
#include "dataplane/ports/ethdev/device.h"
#include "dataplane/ports/ethdev/linux.h"
#include "dataplane/ports/ethdev/nic.h"
#include "dataplane/ports/ethdev/packet.h"
#include "dataplane/ports/ethdev/queues.h"
#include "dataplane/ports/ethdev/trunk.h"
#include "dataplane/ports/ethdev/xdp.h"
#include "dataplane/ports/offload/segment.h"

/* Vector drivers round a burst down to a multiple of 4 to 32, so a small one returns nothing. */
#define VECTOR_BURST 32

/* One queue. Queue 0 tends and closes the device. */
struct ethdev {
	struct port port;
	uint16_t id, queue;
	struct nic *nic;
	const struct buffers *buffers;
	struct linux_interface interface; /* under AF_XDP */

	/* RX's: frames received beyond the room that it had. */
	unsigned spare_next CACHE_ALIGNED, spare_count;
	struct rte_mbuf *spare[VECTOR_BURST];
};

static unsigned receive(struct port *port, struct rte_mbuf **frames,
			uint64_t *arrivals __rte_unused, unsigned room, uint64_t now __rte_unused)
{
	const struct ethdev *ethdev = (struct ethdev *)port;

	return rte_eth_rx_burst(ethdev->id, ethdev->queue, frames, room);
}

static unsigned receive_vectors(struct ethdev *ethdev, struct rte_mbuf **frames, unsigned room)
{
	if (!ethdev->spare_count) {
		if (room >= VECTOR_BURST)
			return rte_eth_rx_burst(ethdev->id, ethdev->queue, frames,
						RTE_ALIGN_FLOOR(room, VECTOR_BURST));
		ethdev->spare_next = 0;
		ethdev->spare_count =
			rte_eth_rx_burst(ethdev->id, ethdev->queue, ethdev->spare, VECTOR_BURST);
	}
	unsigned count = RTE_MIN(room, ethdev->spare_count);

	memcpy(frames, ethdev->spare + ethdev->spare_next, count * sizeof(*frames));
	ethdev->spare_next += count;
	ethdev->spare_count -= count;
	return count;
}

/* Many drivers give 32 or 64 frames a call at most, and RX takes a short burst for an empty port.
 */
static unsigned receive_from_nic(struct port *port, struct rte_mbuf **frames,
				 uint64_t *arrivals __rte_unused, unsigned room,
				 uint64_t now __rte_unused)
{
	struct ethdev *ethdev = (struct ethdev *)port;
	unsigned count = 0, more;

	if (!nic_enter(ethdev->nic, &ethdev->nic->rx_lock))
		return 0;
	while (count < room && (more = receive_vectors(ethdev, frames + count, room - count)))
		count += more;
	rte_spinlock_unlock(&ethdev->nic->rx_lock);
	return count;
}

/* From a veth, whose sender has left its checksums to a NIC that is not there. */
static unsigned receive_unfinished(struct port *port, struct rte_mbuf **frames, uint64_t *arrivals,
				   unsigned room, uint64_t now)
{
	unsigned count = receive(port, frames, arrivals, room, now);

	for (unsigned i = 0; i < count; i++)
		offload_guess_checksum(buffer_data(frames[i]), frames[i]->data_len);
	return count;
}

static unsigned transmit(struct port *port, struct rte_mbuf **frames, unsigned count,
			 uint64_t now __rte_unused)
{
	const struct ethdev *ethdev = (struct ethdev *)port;

	return rte_eth_tx_burst(ethdev->id, ethdev->queue, frames, count);
}

/* A NIC may keep sent buffers until its ring is full, and the ring could hold every large one. */
COLD static void release_large_buffers(const struct buffers *buffers, struct rte_mbuf **frames,
				       unsigned count)
{
	for (struct rte_mbuf **frame = frames; frame < frames + count; frame++) {
		if ((*frame)->pool != buffers->large ||
		    (*frame)->pkt_len > buffers->common_frame_max)
			continue;

		struct rte_mbuf *copy =
			buffer_copy(buffers, buffer_data(*frame), (*frame)->pkt_len);

		if (!copy)
			return;
		trace_carry(copy, *frame);
		rte_pktmbuf_free(*frame);
		*frame = copy;
	}
}

static unsigned transmit_to_nic(struct port *port, struct rte_mbuf **frames, unsigned count,
				uint64_t now)
{
	const struct ethdev *ethdev = (struct ethdev *)port;

	if (RARELY(!rte_mempool_full(ethdev->buffers->large)))
		release_large_buffers(ethdev->buffers, frames, count);
	if (!nic_enter(ethdev->nic, &ethdev->nic->tx_lock))
		return 0;
	unsigned sent = transmit(port, frames, count, now);

	rte_spinlock_unlock(&ethdev->nic->tx_lock);
	return sent;
}

static void refresh(struct port *port)
{
	struct ethdev *ethdev = (struct ethdev *)port;

	if (ethdev->nic->device.kind == DEVICE_AF_XDP)
		linux_interface_refresh(&ethdev->interface, port);
	if (!ethdev->queue)
		nic_refresh(ethdev->nic, port);
}

static void close_port(struct port *port)
{
	struct ethdev *ethdev = (struct ethdev *)port;

	rte_pktmbuf_free_bulk(ethdev->spare + ethdev->spare_next, ethdev->spare_count);
	if (!ethdev->queue)
		nic_close(ethdev->nic);
	free(ethdev);
}

static const struct port_ops virtual_ops = {
	.receive = receive, .transmit = transmit, .refresh = refresh, .close = close_port};
static const struct port_ops nic_ops = {.receive = receive_from_nic,
					.transmit = transmit_to_nic,
					.refresh = refresh,
					.close = close_port};
static const struct port_ops veth_ops = {.receive = receive_unfinished,
					 .transmit = transmit,
					 .refresh = refresh,
					 .close = close_port};

static const struct port_ops *ops_for(const struct device *device)
{
	if (device_is_nic(device))
		return &nic_ops;
	return *device->interface && linux_interface_is_veth(device->interface) ? &veth_ops
										: &virtual_ops;
}

static struct port *open_driver(const struct device *device, const struct port *wanted,
				unsigned count, const struct buffers *buffers, char *error,
				size_t error_size)
{
	struct port settings = *wanted;
	struct rte_mempool *pool = device->kind == DEVICE_AF_XDP ? xdp_pool() : buffers->common;
	struct nic *nic = nic_open(device, &settings, count, pool, error, error_size);
	struct port *queues[QUEUES_MAX];

	if (!nic)
		return NULL;
	settings.ops = ops_for(device);
	settings.on_demand = strstr(device->name, "_null") || strstr(device->text, ",rx_pcap=");
	for (unsigned i = 0; i < count; i++) {
		struct ethdev *ethdev = aligned_alloc(alignof(struct ethdev), sizeof(*ethdev));

		if (!ethdev)
			abort();
		*ethdev =
			(struct ethdev){settings, nic->id, i,
					nic,	  buffers, linux_interface_find(device->interface)};
		queues[i] = &ethdev->port;
	}
	return queues_join(queues, count, nic->tx_queues);
}

/* A device for each queue, since the driver's queue_count refuses a veth. */
static struct port *open_xdp_queue(const struct device *device, unsigned queue,
				   const struct port *settings, const struct buffers *buffers,
				   char *error, size_t error_size)
{
	char text[512];

	if (!queue)
		return open_driver(device, settings, 1, buffers, error, error_size);
	snprintf(text, sizeof(text), "%s_%u%s,start_queue=%u", device->name, queue,
		 device->text + strlen(device->name), queue);

	struct device part = device_parse(text);

	return open_driver(&part, settings, 1, buffers, error, error_size);
}

static struct port *open_sockets(const struct device *device, const struct port *wanted,
				 unsigned count, const struct buffers *buffers, char *error,
				 size_t error_size)
{
	bool xdp = device->kind == DEVICE_AF_XDP;
	struct port *queues[QUEUES_MAX];
	struct port settings = *wanted;
	struct fanout group = {};

	if (xdp && !xdp_prepare(device, &settings, count, error, error_size))
		return NULL;
	for (unsigned i = 0; i < count; i++) {
		queues[i] = xdp ? open_xdp_queue(device, i, &settings, buffers, error, error_size)
				: packet_port_open(device, &settings, count > 1 ? &group : NULL,
						   buffers, error, error_size);
		if (queues[i])
			continue;
		while (i--)
			queues[i]->ops->close(queues[i]);
		return NULL;
	}
	/* Linux picks the transmit queue for a packet socket. */
	return queues_join(queues, count, xdp ? count : 1);
}

static struct port *open_device(const struct device *device, const struct port *settings,
				const struct buffers *buffers, char *error, size_t error_size)
{
	unsigned count = settings->queues ?: 1;
	struct port *port =
		device_is_shared_with_linux(device)
			? open_sockets(device, settings, count, buffers, error, error_size)
			: open_driver(device, settings, count, buffers, error, error_size);

	if (port)
		port->ops->refresh(port);
	return port;
}

static struct port *open_on_trunk(const struct device *device, const struct port *settings,
				  const struct buffers *buffers, char *error, size_t error_size)
{
	struct port *whole = trunk_find(device->name);

	if (!whole) {
		struct port takes_all = {.mtu = settings->mtu, .queues = settings->queues};

		whole = open_device(device, &takes_all, buffers, error, error_size);
	} else if (settings->mtu > whole->mtu || settings->queues > whole->queues) {
		device_fault(
			error, error_size,
			"the ports on %s take their limits from the first: put the one with the "
			"largest mtu first, and give it the most queues",
			device->name);
		return NULL;
	}
	return whole ? trunk_join(device->name, whole, settings) : NULL;
}

struct port *ethdev_open(const char *text, const struct port *settings,
			 const struct buffers *buffers, char *error, size_t error_size)
{
	struct device device = device_parse(text);
	struct port *port = eal_device_is_shared(device.name)
				    ? open_on_trunk(&device, settings, buffers, error, error_size)
				    : open_device(&device, settings, buffers, error, error_size);

	if (port && device_is_nic(&device))
		nic_admit(device.name, port);
	eal_take_errors("");
	return port;
}
