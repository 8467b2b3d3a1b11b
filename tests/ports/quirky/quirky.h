/*
 * net_quirky, an ethdev driver for tests, which can be told to have the ways of real NICs' drivers.
 * LD_PRELOAD loads it. Its wire is a TAP. Where a real driver would corrupt memory, this one
 * aborts.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include <ethdev_vdev.h>

#define QUIRKY_QUEUES 8
#define QUIRKY_RING_MAX 4096
#define QUIRKY_GROUPS_MAX 64

/* Each is an argument of the same name. */
struct quirks {
	char tap[64];	  /* without one, it makes numbered frames as fast as they are taken */
	char signals[96]; /* a folder, where the test makes files named reset, hang and recover */
	unsigned burst; /* at most so many frames a call, in fours, as ixgbe's vector path gives */
	unsigned late_free;   /* sent buffers stay until the ring is full, as in Intel's drivers */
	unsigned ring;	      /* rings have this size and no other, as gve's do */
	unsigned segment;     /* a buffer takes so many bytes, and longer frames need scatter */
	unsigned second_ring; /* scatter fills another ring, so many times as long, as in bnxt */
	unsigned as_bnxt;     /* it reports that driver's name */
	unsigned untrusted;   /* a VF: promiscuous and all-multicast succeed, and do nothing */
	unsigned groups;      /* the length of its multicast list */
	unsigned refuses_vlans; /* as a VF does that its owner has put on one */
	unsigned slow_reset;	/* a reset lasts until there is a file named resume */
	unsigned reset_failures;
	unsigned reset_mac; /* a reset changes its MAC; with 2, for good */
};

struct ring {
	struct quirky *device;
	struct rte_mempool *pool;
	unsigned size, head, count;
	struct rte_mbuf *frames[QUIRKY_RING_MAX];
	unsigned posted_count; /* empty buffers that a receive queue holds */
	struct rte_mbuf **posted;
	uint64_t packets;
};

struct quirky {
	struct quirks quirks;
	struct rte_eth_dev *dev;
	int tap;
	struct ring rx[QUIRKY_QUEUES], tx[QUIRKY_QUEUES];
	uint64_t missed;

	bool vlans[RTE_ETHER_MAX_VLAN_ID + 1];
	struct rte_ether_addr groups[QUIRKY_GROUPS_MAX];
	unsigned group_count;

	atomic_bool dead, hung;
	atomic_int bursts; /* under way */
};

uint16_t quirky_receive(void *queue, struct rte_mbuf **frames, uint16_t room);
uint16_t quirky_transmit(void *queue, struct rte_mbuf **frames, uint16_t count);
void quirky_empty(struct ring *ring);

#define INSIST(fact) \
	((fact) ? (void)0 : (fputs("net_quirky: not so: " #fact "\n", stderr), abort()))
