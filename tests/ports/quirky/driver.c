/* The driver's control path. */
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <rte_alarm.h>
#include <rte_cycles.h>
#include <rte_kvargs.h>
#include <rte_random.h>
#include <rte_timer.h>

#include "tests/ports/quirky/quirky.h"

#define LOOK_MICROSECONDS 10000

static struct rte_timer watchdogs[RTE_MAX_ETHPORTS];
static const struct rte_vdev_driver bnxt = {.driver.name = "net_bnxt"};

static struct quirky *of(const struct rte_eth_dev *dev)
{
	return dev->data->dev_private;
}

static int accept_it(struct rte_eth_dev *dev __rte_unused)
{
	return 0;
}

static int describe(struct rte_eth_dev *dev, struct rte_eth_dev_info *info)
{
	const struct quirks *quirks = &of(dev)->quirks;
	struct rte_eth_desc_lim limits = {.nb_max = quirks->ring ?: QUIRKY_RING_MAX,
					  .nb_min = quirks->ring ?: 64,
					  .nb_align = 32};

	/* ethdev takes the name from here, once this returns. */
	if (quirks->as_bnxt)
		dev->device->driver = &bnxt.driver;
	info->max_rx_queues = info->max_tx_queues = QUIRKY_QUEUES;
	info->max_mac_addrs = 1;
	info->max_rx_pktlen = 9728;
	info->max_mtu = 9702;
	info->rx_desc_lim = info->tx_desc_lim = limits;
	info->rx_offload_capa = RTE_ETH_RX_OFFLOAD_SCATTER | RTE_ETH_RX_OFFLOAD_VLAN_FILTER;
	info->flow_type_rss_offloads =
		RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_IPV6 | RTE_ETH_RSS_NONFRAG_IPV4_UDP;
	return 0;
}

static int set_up_rx(struct rte_eth_dev *dev, uint16_t index, uint16_t size,
		     unsigned socket __rte_unused, const struct rte_eth_rxconf *conf __rte_unused,
		     struct rte_mempool *pool)
{
	struct ring *ring = dev->data->rx_queues[index] = &of(dev)->rx[index];

	*ring = (struct ring){.device = of(dev), .pool = pool, .size = size};
	return 0;
}

static int set_up_tx(struct rte_eth_dev *dev, uint16_t index, uint16_t size,
		     unsigned socket __rte_unused, const struct rte_eth_txconf *conf __rte_unused)
{
	struct ring *ring = dev->data->tx_queues[index] = &of(dev)->tx[index];

	*ring = (struct ring){.device = of(dev), .size = size};
	return 0;
}

/* As in ena, only this timer notices a device that hangs. */
static void watch(struct rte_timer *timer __rte_unused, void *dev)
{
	if (atomic_exchange(&of(dev)->hung, false)) {
		RTE_LOG(ERR, USER1, "Keep alive timeout\n");
		rte_eth_dev_callback_process(dev, RTE_ETH_EVENT_INTR_RESET, NULL);
	}
}

static int stop(struct rte_eth_dev *dev)
{
	struct quirky *self = of(dev);

	rte_timer_stop_sync(&watchdogs[dev->data->port_id]);
	for (unsigned i = 0; i < QUIRKY_QUEUES; i++) {
		INSIST(!self->bursts);
		quirky_empty(&self->rx[i]);
		quirky_empty(&self->tx[i]);
	}
	return 0;
}

static int start(struct rte_eth_dev *dev)
{
	struct quirky *self = of(dev);
	bool scatters = dev->data->dev_conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_SCATTER;

	for (struct ring *ring = self->rx; ring < self->rx + dev->data->nb_rx_queues; ring++) {
		unsigned count = ring->size * (1 + scatters * self->quirks.second_ring);

		ring->posted = calloc(count, sizeof(*ring->posted));
		if (rte_pktmbuf_alloc_bulk(ring->pool, ring->posted, count)) {
			stop(dev);
			return -ENOMEM;
		}
		ring->posted_count = count;
	}
	return rte_timer_reset(&watchdogs[dev->data->port_id], rte_get_timer_hz() / 10, PERIODICAL,
			       rte_lcore_id(), watch, dev);
}

static bool take_signal(const struct quirky *self, const char *name)
{
	char path[128];

	snprintf(path, sizeof(path), "%s/%s", self->quirks.signals, name);
	return unlink(path) == 0;
}

static int reset(struct rte_eth_dev *dev)
{
	struct quirky *self = of(dev);

	while (self->quirks.slow_reset && !take_signal(self, "resume"))
		usleep(LOOK_MICROSECONDS);
	if (self->quirks.reset_failures) {
		self->quirks.reset_failures--;
		return -EAGAIN;
	}
	memset(self->vlans, 0, sizeof(self->vlans));
	self->group_count = self->missed = 0;
	if (self->quirks.reset_mac)
		rte_eth_random_addr(dev->data->mac_addrs->addr_bytes);
	dev->data->dev_configured = false;
	self->dead = false;
	return 0;
}

/* On DPDK's interrupt thread, where a VF hears from its PF. */
static void look_for_signals(void *dev)
{
	struct quirky *self = of(dev);

	if (take_signal(self, "hang"))
		self->dead = self->hung = true;
	if (take_signal(self, "reset")) {
		self->dead = true;
		rte_eth_dev_callback_process(dev, RTE_ETH_EVENT_INTR_RESET, NULL);
	}
	if (take_signal(self, "recover")) {
		self->dead = !self->dead;
		rte_eth_dev_callback_process(dev,
					     self->dead ? RTE_ETH_EVENT_ERR_RECOVERING
							: RTE_ETH_EVENT_RECOVERY_SUCCESS,
					     NULL);
	}
	rte_eal_alarm_set(LOOK_MICROSECONDS, look_for_signals, dev);
}

static int close_device(struct rte_eth_dev *dev)
{
	struct quirky *self = of(dev);

	rte_eal_alarm_cancel(look_for_signals, dev);
	for (unsigned i = 0; i < dev->data->nb_rx_queues; i++)
		fprintf(stderr, "%s queue %u: %" PRIu64 " in, %" PRIu64 " out\n", dev->data->name,
			i, self->rx[i].packets, self->tx[i].packets);
	close(self->tap);
	return 0;
}

/* It reports a link even when dead, as a VF may. */
static int update_link(struct rte_eth_dev *dev, int wait __rte_unused)
{
	rte_eth_linkstatus_set(dev, &(struct rte_eth_link){.link_speed = RTE_ETH_SPEED_NUM_10G,
							   .link_status = RTE_ETH_LINK_UP});
	return 0;
}

static int get_stats(struct rte_eth_dev *dev, struct rte_eth_stats *stats)
{
	stats->imissed = of(dev)->missed;
	return 0;
}

static int set_groups(struct rte_eth_dev *dev, struct rte_ether_addr *groups, uint32_t count)
{
	struct quirky *self = of(dev);

	if (count > (self->quirks.groups ?: QUIRKY_GROUPS_MAX))
		return -ENOSPC;
	for (unsigned i = 0; i < count; i++)
		self->groups[i] = groups[i];
	self->group_count = count;
	return 0;
}

static int set_vlan(struct rte_eth_dev *dev, uint16_t vlan, int on)
{
	if (of(dev)->quirks.refuses_vlans)
		return -EIO;
	of(dev)->vlans[vlan] = on;
	return 0;
}

static int set_mac(struct rte_eth_dev *dev, struct rte_ether_addr *mac __rte_unused)
{
	return of(dev)->quirks.reset_mac == 2 ? -EPERM : 0;
}

static const struct eth_dev_ops ops = {
	.dev_configure = accept_it,
	.dev_infos_get = describe,
	.rx_queue_setup = set_up_rx,
	.tx_queue_setup = set_up_tx,
	.dev_start = start,
	.dev_stop = stop,
	.dev_reset = reset,
	.dev_close = close_device,
	.link_update = update_link,
	.stats_get = get_stats,
	.promiscuous_enable = accept_it,
	.allmulticast_enable = accept_it,
	.set_mc_addr_list = set_groups,
	.vlan_filter_set = set_vlan,
	.mac_addr_set = set_mac,
};

#define TEXT(name) \
	snprintf(quirks->name, sizeof(quirks->name), "%s", rte_kvargs_get(list, #name) ?: "")
#define NUMBER(name) quirks->name = strtoul(rte_kvargs_get(list, #name) ?: "0", NULL, 10)

static void read_quirks(const struct rte_kvargs *list, struct quirks *quirks)
{
	TEXT(tap);
	NUMBER(as_bnxt);
	TEXT(signals);
	NUMBER(burst);
	NUMBER(late_free);
	NUMBER(ring);
	NUMBER(segment);
	NUMBER(second_ring);
	NUMBER(untrusted);
	NUMBER(groups);
	NUMBER(refuses_vlans);
	NUMBER(slow_reset);
	NUMBER(reset_failures);
	NUMBER(reset_mac);
}

static int open_tap(const char *name)
{
	struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI};
	int tap = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);

	memcpy(request.ifr_name, name, IFNAMSIZ - 1);
	INSIST(tap >= 0 && ioctl(tap, TUNSETIFF, &request) == 0);
	return tap;
}

static int probe(struct rte_vdev_device *vdev)
{
	struct rte_kvargs *list = rte_kvargs_parse(rte_vdev_device_args(vdev), NULL);
	const char *complaint = rte_kvargs_get(list, "complain");

	if (complaint) { /* and fail, with these words of a real driver's */
		RTE_LOG(ERR, USER1, "%s\n", complaint);
		rte_kvargs_free(list);
		return -EIO;
	}

	struct rte_eth_dev *dev = rte_eth_vdev_allocate(vdev, sizeof(struct quirky));

	INSIST(dev);

	struct quirky *self = of(dev);

	read_quirks(list, &self->quirks);
	rte_kvargs_free(list);
	self->dev = dev;
	self->tap = *self->quirks.tap ? open_tap(self->quirks.tap) : -1;
	dev->data->mac_addrs = rte_zmalloc(NULL, sizeof(struct rte_ether_addr), 0);
	rte_eth_random_addr(dev->data->mac_addrs->addr_bytes);
	dev->dev_ops = &ops;
	dev->rx_pkt_burst = quirky_receive;
	dev->tx_pkt_burst = quirky_transmit;
	rte_timer_subsystem_init();
	if (*self->quirks.signals)
		look_for_signals(dev);
	rte_eth_dev_probing_finish(dev);
	return 0;
}

static struct rte_vdev_driver driver = {.probe = probe};

RTE_PMD_REGISTER_VDEV(net_quirky, driver);
