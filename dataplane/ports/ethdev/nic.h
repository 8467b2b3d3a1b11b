/* A DPDK Ethernet device apart from its packets: its set-up, its filters and its resets. */
#pragma once

#include <pthread.h>

#include <rte_ether.h>
#include <rte_spinlock.h>

#include "dataplane/core/port.h"
#include "dataplane/ports/ethdev/device.h"

#define NIC_GROUPS_MAX 256

struct nic {
	struct device device;
	uint16_t id;
	unsigned rx_queues, tx_queues;
	uint32_t mtu;
	struct rte_mempool *pool;
	struct rte_ether_addr mac;
	bool promiscuous, filters_vlans;

	/* The ports on it, for whose tags and whose twins' multicast groups it must ask. */
	unsigned member_count;
	uint16_t vlans[PORTS_MAX], refused_vlan;
	const char *twins[PORTS_MAX];
	unsigned group_count;
	struct rte_ether_addr groups[NIC_GROUPS_MAX];
	uint64_t missed; /* as the device last told it */

	/* Written by the driver's events, on any thread. */
	bool wants_reset, recovering;

	/* A reset can take seconds, so it has a thread. Meanwhile nobody else calls the driver. */
	bool resetting, ending;
	int fault; /* of its last attempt */
	int told_fault;
	pthread_t resetter;

	/* RX and TX each hold one during a burst, and a reset holds both. */
	bool closed_to_stages;
	rte_spinlock_t rx_lock CACHE_ALIGNED;
	rte_spinlock_t tx_lock CACHE_ALIGNED;
};

/* Starts the device with so many queues, and writes its MAC to the port. NULL on a fault. */
struct nic *nic_open(const struct device *device, struct port *port, unsigned queues,
		     struct rte_mempool *pool, char *error, size_t error_size);
/* Lets one more port's frames through the filters of the open device of this name, if any. */
void nic_admit(const char *device, const struct port *port);
/* Tends the device, and brings the port's link, missed, notice and replaced up to date. */
void nic_refresh(struct nic *nic, struct port *port);
void nic_close(struct nic *nic);

/* Never waits. If true, the caller may use the queues until it unlocks. */
static inline bool nic_enter(struct nic *nic, rte_spinlock_t *lock)
{
	return !RARELY(shared_load(nic->closed_to_stages)) && rte_spinlock_trylock(lock);
}
