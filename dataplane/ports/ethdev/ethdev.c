/*
 * No offload is asked of a NIC. ESP has no checksum, the outer IPv4 one comes from a template,
 * and most drivers leave their vector transmit path as soon as any offload is on.
 */
#include "dataplane/ports/ethdev/ethdev.h"

#include <stdalign.h>
#include <stdlib.h>

#include <rte_dev.h>
#include <rte_ethdev.h>

#include "dataplane/ports/eal.h"
#include "dataplane/ports/ethdev/device.h"
#include "dataplane/ports/ethdev/linux.h"
#include "dataplane/ports/ethdev/offload.h"
#include "dataplane/ports/ethdev/packet.h"
#include "dataplane/ports/ethdev/trunk.h"
#include "dataplane/ports/ethdev/xdp.h"

#define RX_DESCRIPTORS 2048
#define TX_DESCRIPTORS 1024
/* Vector drivers round a burst down to a multiple of 4 to 32, so a small one returns nothing. */
#define VECTOR_BURST 32

struct ethdev {
	struct port port;
	uint16_t id;
	struct device device;
	struct linux_interface interface; /* under AF_XDP */

	/* RX's: frames received beyond the room that it had. */
	unsigned spare_next CACHE_ALIGNED, spare_count;
	struct rte_mbuf *spare[VECTOR_BURST];
};

static unsigned receive(struct port *port, struct rte_mbuf **frames,
			uint64_t *arrivals __rte_unused, unsigned room, uint64_t now __rte_unused)
{
	return rte_eth_rx_burst(((struct ethdev *)port)->id, 0, frames, room);
}

static unsigned receive_vectors(struct port *port, struct rte_mbuf **frames,
				uint64_t *arrivals __rte_unused, unsigned room,
				uint64_t now __rte_unused)
{
	struct ethdev *ethdev = (struct ethdev *)port;

	if (!ethdev->spare_count) {
		if (room >= VECTOR_BURST)
			return rte_eth_rx_burst(ethdev->id, 0, frames,
						RTE_ALIGN_FLOOR(room, VECTOR_BURST));
		ethdev->spare_next = 0;
		ethdev->spare_count = rte_eth_rx_burst(ethdev->id, 0, ethdev->spare, VECTOR_BURST);
	}
	unsigned count = RTE_MIN(room, ethdev->spare_count);

	memcpy(frames, ethdev->spare + ethdev->spare_next, count * sizeof(*frames));
	ethdev->spare_next += count;
	ethdev->spare_count -= count;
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
	return rte_eth_tx_burst(((struct ethdev *)port)->id, 0, frames, count);
}

static void refresh(struct port *port)
{
	const struct device *device = &((struct ethdev *)port)->device;
	uint16_t id = ((struct ethdev *)port)->id;
	struct rte_eth_link link;
	struct rte_eth_stats stats;

	if (device->kind == DEVICE_AF_XDP) {
		linux_interface_refresh(&((struct ethdev *)port)->interface, port);
	} else if (device->kind == DEVICE_TAP) {
		/* The driver looks for the far end by name, and loses it to another namespace. */
		shared_store(port->link_up, true);
	} else if (rte_eth_link_get_nowait(id, &link) == 0) {
		bool known = link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN;

		shared_store(port->link_up, link.link_status == RTE_ETH_LINK_UP);
		shared_store(port->link_mbps, known ? link.link_speed : 0);
	}
	if (rte_eth_stats_get(id, &stats) == 0)
		shared_store(port->missed, stats.imissed);
}

static void close_port(struct port *port)
{
	struct ethdev *ethdev = (struct ethdev *)port;

	rte_pktmbuf_free_bulk(ethdev->spare + ethdev->spare_next, ethdev->spare_count);
	rte_eth_dev_stop(ethdev->id);
	rte_eth_dev_close(ethdev->id);
	free(ethdev);
}

static const struct port_ops virtual_ops = {
	.receive = receive, .transmit = transmit, .refresh = refresh, .close = close_port};
static const struct port_ops pci_ops = {
	.receive = receive_vectors, .transmit = transmit, .refresh = refresh, .close = close_port};

static const struct port_ops veth_ops = {.receive = receive_unfinished,
					 .transmit = transmit,
					 .refresh = refresh,
					 .close = close_port};

static const struct port_ops *ops_for(const struct device *device)
{
	if (device->kind == DEVICE_PCI)
		return &pci_ops;
	return *device->interface && linux_interface_is_veth(device->interface) ? &veth_ops
										: &virtual_ops;
}

static bool attach(const struct device *device, uint16_t *id, char *error, size_t error_size)
{
	if (device->kind != DEVICE_PCI && rte_dev_probe(device->text) < 0)
		return device_fault(error, error_size,
				    "DPDK cannot make the device %s (%s): check its name and "
				    "arguments, and that its driver is installed",
				    device->text, eal_take_errors());
	if (rte_eth_dev_get_port_by_name(device->name, id) < 0)
		return device_fault(
			error, error_size,
			"DPDK found no Ethernet port on %s (%s): check that no other "
			"process has it, and that its librte-net-* package is installed",
			device->name, eal_take_errors());
	return true;
}

static uint32_t largest_mtu(const struct rte_eth_dev_info *info)
{
	if (info->max_mtu != UINT16_MAX)
		return info->max_mtu;
	return RTE_MIN(info->max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN,
		       (uint32_t)UINT16_MAX - 64);
}

static int start(uint16_t id, const struct rte_eth_dev_info *info, uint32_t mtu,
		 struct rte_mempool *pool)
{
	struct rte_eth_conf conf = {.rxmode.mtu = mtu,
				    .rxmode.offloads =
					    info->rx_offload_capa & RTE_ETH_RX_OFFLOAD_IPV4_CKSUM};
	uint16_t rx_size = RX_DESCRIPTORS, tx_size = TX_DESCRIPTORS;
	int socket = rte_eth_dev_socket_id(id);
	int result;

	/* A NIC may cap or round down its buffer size, and then chains a jumbo frame. */
	if (mtu > RTE_ETHER_MTU)
		conf.rxmode.offloads |= info->rx_offload_capa & RTE_ETH_RX_OFFLOAD_SCATTER;
	(void)((result = rte_eth_dev_configure(id, 1, 1, &conf)) ||
	       (result = rte_eth_dev_adjust_nb_rx_tx_desc(id, &rx_size, &tx_size)) ||
	       (result = rte_eth_rx_queue_setup(id, 0, rx_size, socket, NULL, pool)) ||
	       (result = rte_eth_tx_queue_setup(id, 0, tx_size, socket, NULL)) ||
	       (result = rte_eth_dev_start(id)));
	return result;
}

static bool set_up(struct ethdev *ethdev, const struct device *device,
		   const struct buffers *buffers, char *error, size_t error_size)
{
	struct port *port = &ethdev->port;
	struct rte_eth_dev_info info;

	if (rte_eth_dev_info_get(ethdev->id, &info) < 0)
		return device_fault(error, error_size, "%s does not answer: %s", device->name,
				    eal_take_errors());

	/* memif declares 1500, and carries whatever the buffers hold. */
	uint32_t mtu = RTE_MIN(port->mtu, largest_mtu(&info));

	if (mtu < port->mtu && device->kind != DEVICE_VIRTUAL)
		return device_fault(error, error_size, "%s takes an mtu of at most %u, not %u",
				    device->name, mtu, port->mtu);

	struct rte_mempool *pool = device->kind == DEVICE_AF_XDP ? xdp_pool() : buffers->common;
	int result = pool ? start(ethdev->id, &info, RTE_MAX(mtu, info.min_mtu), pool) : -ENOMEM;

	if (result)
		return device_fault(error, error_size, "%s did not start: %s (%s)", device->name,
				    strerror(abs(result)), eal_take_errors());
	/* Where a driver or a VF's owner refuses, unicast still works. */
	rte_eth_allmulticast_enable(ethdev->id);
	if (!port->addressed || (port->vlan && device->kind == DEVICE_AF_XDP))
		rte_eth_promiscuous_enable(ethdev->id);
	rte_eth_macaddr_get(ethdev->id, (struct rte_ether_addr *)port->mac);
	/* The driver gives its MAC to Linux's end of the TAP as well, and that is the far end. */
	if (device->kind == DEVICE_TAP)
		port->mac[1] ^= 0x80;
	return true;
}

static struct port *open_device(const struct device *device, const struct port *wanted,
				const struct buffers *buffers, char *error, size_t error_size)
{
	struct port settings = *wanted;
	uint16_t id = 0;

	if (device->kind == DEVICE_AF_PACKET)
		return packet_port_open(device, &settings, buffers, error, error_size);
	if (device->kind == DEVICE_AF_XDP && !xdp_prepare(device, &settings, error, error_size))
		return NULL;
	if (!attach(device, &id, error, error_size))
		return NULL;

	struct ethdev *ethdev = aligned_alloc(alignof(struct ethdev), sizeof(*ethdev));

	if (!ethdev) {
		device_fault(error, error_size, "out of memory");
		return NULL;
	}
	*ethdev = (struct ethdev){.port = settings, .id = id, .device = *device};
	ethdev->interface = linux_interface_find(device->interface);
	ethdev->port.ops = ops_for(device);
	ethdev->port.on_demand = strstr(device->name, "_null") || strstr(device->text, ",rx_pcap=");
	if (!set_up(ethdev, device, buffers, error, error_size)) {
		close_port(&ethdev->port);
		return NULL;
	}
	refresh(&ethdev->port);
	eal_take_errors();
	return &ethdev->port;
}

struct port *ethdev_open(const char *text, const struct port *settings,
			 const struct buffers *buffers, char *error, size_t error_size)
{
	struct device device = device_parse(text);

	if (!eal_device_is_shared(device.name))
		return open_device(&device, settings, buffers, error, error_size);

	struct port *whole = trunk_find(device.name);

	if (!whole) {
		struct port takes_all = {.mtu = settings->mtu};

		whole = open_device(&device, &takes_all, buffers, error, error_size);
	} else if (settings->mtu > whole->mtu) {
		device_fault(
			error, error_size,
			"the ports on %s take their limit from the first: put the one with the "
			"largest mtu first",
			device.name);
		return NULL;
	}
	return whole ? trunk_join(device.name, whole, settings) : NULL;
}
