/*
 * No transmit offload is asked of a NIC. ESP has no checksum, the outer IPv4 one comes from a
 * template, and most drivers leave their vector transmit path as soon as any offload is on.
 */
#include "dataplane/ports/ethdev/nic.h"

#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

#include <rte_alarm.h>
#include <rte_bus_vdev.h>
#include <rte_dev.h>
#include <rte_devargs.h>
#include <rte_ethdev.h>
#include <rte_timer.h>

#include "dataplane/ports/eal.h"
#include "dataplane/ports/eal_errors.h"
#include "dataplane/ports/ethdev/linux.h"

#define RX_DESCRIPTORS 2048
#define TX_DESCRIPTORS 1024
#define RETRY_MICROSECONDS 500000

static struct nic nics[RTE_MAX_ETHPORTS];

/* A hash of the ports parts a flow from its fragments, but some cards hash nothing without them. */
static uint64_t rss_fields(uint64_t offered)
{
	uint64_t ports = RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP | RTE_ETH_RSS_SCTP;

	return offered & (RTE_ETH_RSS_IP | (offered & RTE_ETH_RSS_IPV4 ? 0 : ports));
}

static struct rte_eth_conf conf_for(const struct nic *nic, const struct rte_eth_dev_info *info)
{
	uint64_t offloads = RTE_ETH_RX_OFFLOAD_IPV4_CKSUM;
	uint64_t hashed = nic->rx_queues > 1 ? rss_fields(info->flow_type_rss_offloads) : 0;

	/* A NIC may cap or round down its buffer size, and then chains a jumbo frame. */
	if (nic->mtu > RTE_ETHER_MTU)
		offloads |= RTE_ETH_RX_OFFLOAD_SCATTER;
	if (nic->filters_vlans)
		offloads |= RTE_ETH_RX_OFFLOAD_VLAN_FILTER;
	return (struct rte_eth_conf){
		.rxmode = {.mtu = nic->mtu,
			   .offloads = offloads & info->rx_offload_capa,
			   .mq_mode = hashed ? RTE_ETH_MQ_RX_RSS : RTE_ETH_MQ_RX_NONE},
		.rx_adv_conf.rss_conf.rss_hf = hashed,
	};
}

/* A device that has no such filter lets every tag in. */
static void ask_for_vlan(struct nic *nic, uint16_t vlan)
{
	int fault = vlan ? rte_eth_dev_vlan_filter(nic->id, vlan, true) : 0;

	if (fault && fault != -ENOTSUP && fault != -ENOSYS)
		nic->refused_vlan = vlan;
}

static int start(struct nic *nic)
{
	uint16_t id = nic->id, rx_size = RX_DESCRIPTORS, tx_size = TX_DESCRIPTORS;
	int socket = rte_eth_dev_socket_id(id);
	struct rte_eth_dev_info info;
	int fault = rte_eth_dev_info_get(id, &info);

	if (fault)
		return fault;
	struct rte_eth_conf conf = conf_for(nic, &info);

	/* To chain frames, bnxt fills a second ring that is four times as long. */
	if (conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_SCATTER &&
	    !strcmp(info.driver_name, "net_bnxt"))
		rx_size /= 4;
	fault = rte_eth_dev_configure(id, nic->rx_queues, nic->tx_queues, &conf)
			?: rte_eth_dev_adjust_nb_rx_tx_desc(id, &rx_size, &tx_size);
	for (unsigned queue = 0; queue < nic->rx_queues && !fault; queue++)
		fault = rte_eth_rx_queue_setup(id, queue, rx_size, socket, NULL, nic->pool);
	for (unsigned queue = 0; queue < nic->tx_queues && !fault; queue++)
		fault = rte_eth_tx_queue_setup(id, queue, tx_size, socket, NULL);
	if (fault || (fault = rte_eth_dev_start(id)))
		return fault;
	/* Where a driver or a VF's owner refuses, unicast still works. */
	rte_eth_allmulticast_enable(id);
	if (nic->promiscuous)
		rte_eth_promiscuous_enable(id);
	for (unsigned i = 0; i < nic->member_count; i++)
		ask_for_vlan(nic, nic->vlans[i]);
	nic->group_count = 0;
	return 0;
}

static int take_event(uint16_t id, enum rte_eth_event_type event, void *argument __rte_unused,
		      void *detail __rte_unused)
{
	/* Some drivers recover by themselves, and must be left alone while they do. */
	shared_store(nics[id].recovering, event == RTE_ETH_EVENT_ERR_RECOVERING);
	if (event == RTE_ETH_EVENT_INTR_RESET || event == RTE_ETH_EVENT_RECOVERY_FAILED)
		shared_store(nics[id].wants_reset, true);
	return 0;
}

static void listen_for_events(uint16_t id)
{
	const enum rte_eth_event_type events[] = {
		RTE_ETH_EVENT_INTR_RESET, RTE_ETH_EVENT_ERR_RECOVERING,
		RTE_ETH_EVENT_RECOVERY_SUCCESS, RTE_ETH_EVENT_RECOVERY_FAILED};

	for (unsigned i = 0; i < RTE_DIM(events); i++)
		rte_eth_dev_callback_register(id, events[i], take_event, NULL);
}

/* Not rte_dev_probe(), which in DPDK 24.11 refuses a text of over 128 bytes. */
static bool create_virtual(const struct device *device)
{
	struct rte_devargs parsed = {0};
	bool made = rte_devargs_parse(&parsed, device->text) == 0 &&
		    rte_vdev_init(parsed.name, parsed.args) == 0;

	rte_devargs_reset(&parsed);
	return made;
}

static bool attach(const struct device *device, uint16_t *id, char *error, size_t error_size)
{
	if (!device_is_hardware(device) && !create_virtual(device))
		return device_fault(error, error_size, "DPDK cannot make the device %s: %s",
				    device->text,
				    eal_take_errors("its driver refuses it: check its arguments"));
	if (rte_eth_dev_get_port_by_name(device->name, id) < 0)
		return device_fault(error, error_size, "DPDK found no Ethernet port on %s: %s",
				    device->name, eal_take_errors("it is another kind of device"));
	return true;
}

static uint32_t largest_mtu(const struct rte_eth_dev_info *info)
{
	if (info->max_mtu != UINT16_MAX)
		return info->max_mtu;
	return RTE_MIN(info->max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN,
		       (uint32_t)UINT16_MAX - 64);
}

static bool set_up(struct nic *nic, const struct port *port, char *error, size_t error_size)
{
	const char *name = nic->device.name;
	struct rte_eth_dev_info info;
	int fault = rte_eth_dev_info_get(nic->id, &info);

	if (!fault) {
		/* memif declares 1500, and carries whatever the buffers hold. */
		if (port->mtu > largest_mtu(&info) && nic->device.kind != DEVICE_VIRTUAL)
			return device_fault(error, error_size,
					    "%s takes an mtu of at most %u, not %u", name,
					    largest_mtu(&info), port->mtu);
		if (nic->rx_queues > info.max_rx_queues)
			return device_fault(error, error_size,
					    "%s has room for `queues: %u`, not %u", name,
					    info.max_rx_queues, nic->rx_queues);
		nic->mtu = RTE_MAX(RTE_MIN(port->mtu, largest_mtu(&info)), info.min_mtu);
		nic->tx_queues = RTE_MIN(nic->rx_queues, info.max_tx_queues);
		fault = nic->pool ? start(nic) : -ENOMEM;
	}
	return !fault || device_fault(error, error_size, "%s did not start: %s", name,
				      eal_take_errors(eal_guess(fault)));
}

struct nic *nic_open(const struct device *device, struct port *port, unsigned queues,
		     struct rte_mempool *pool, char *error, size_t error_size)
{
	uint16_t id = 0;

	if (!attach(device, &id, error, error_size))
		return NULL;

	struct nic *nic = &nics[id];

	*nic = (struct nic){
		.device = *device,
		.id = id,
		.rx_queues = queues,
		.pool = pool,
		.promiscuous = !port->addressed || (port->vlan && device->kind == DEVICE_AF_XDP),
		.filters_vlans = port->vlan || eal_device_is_shared(device->name),
	};
	listen_for_events(id);
	if (!set_up(nic, port, error, error_size)) {
		nic_close(nic);
		return NULL;
	}
	rte_eth_macaddr_get(id, &nic->mac);
	memcpy(port->mac, &nic->mac, sizeof(port->mac));
	/* The driver gives its MAC to Linux's end of the TAP as well, and that is the far end. */
	if (device->kind == DEVICE_TAP)
		port->mac[1] ^= 0x80;
	return nic;
}

void nic_admit(const char *device, const struct port *port)
{
	uint16_t id;

	if (rte_eth_dev_get_port_by_name(device, &id) < 0)
		return;

	struct nic *nic = &nics[id];

	nic->vlans[nic->member_count] = port->vlan;
	nic->twins[nic->member_count++] = port->twin;
	ask_for_vlan(nic, port->vlan);
}

/* Linux's i40e and ice deny all-multicast to an untrusted VF, and report success. */
static void follow_groups(struct nic *nic, struct port *port)
{
	struct rte_ether_addr groups[NIC_GROUPS_MAX];
	unsigned count =
		linux_multicast_groups(nic->twins, nic->member_count, groups, NIC_GROUPS_MAX);

	if (count == nic->group_count && !memcmp(groups, nic->groups, count * sizeof(*groups)))
		return;
	memcpy(nic->groups, groups, count * sizeof(*groups));
	nic->group_count = count;

	int fault = rte_eth_dev_set_mc_addr_list(nic->id, count ? nic->groups : NULL, count);

	if (fault && fault != -ENOTSUP)
		snprintf(port->notice, sizeof(port->notice),
			 "the device refuses its %u multicast groups, which IPv6 and VRRP need: if "
			 "it is a VF, run `ip link set PF vf N trust on` on its host",
			 count);
}

static int reset_once(struct nic *nic)
{
	shared_store(nic->wants_reset, false);

	int fault = rte_eth_dev_reset(nic->id);

	if (fault == -ENOTSUP)
		fault = rte_eth_dev_stop(nic->id);
	return fault ?: start(nic);
}

static void *reset(void *argument)
{
	struct nic *nic = argument;

	shared_store(nic->closed_to_stages, true);
	rte_spinlock_lock(&nic->rx_lock);
	rte_spinlock_lock(&nic->tx_lock);
	for (;;) {
		shared_store(nic->fault, reset_once(nic));
		if (!nic->fault)
			break;
		usleep(RETRY_MICROSECONDS);
		if (shared_load(nic->ending))
			return NULL;
	}
	rte_spinlock_unlock(&nic->tx_lock);
	rte_spinlock_unlock(&nic->rx_lock);
	shared_store(nic->closed_to_stages, false);
	return NULL;
}

static void begin_reset(struct nic *nic, struct port *port)
{
	pthread_attr_t attributes;
	sigset_t signals;

	snprintf(port->notice, sizeof(port->notice), "the device is being reset: %s",
		 eal_take_errors("it asked for that, as a VF does when its host changes it"));
	sigfillset(&signals);
	pthread_attr_init(&attributes);
	pthread_attr_setsigmask_np(&attributes, &signals);
	nic->resetting = !pthread_create(&nic->resetter, &attributes, reset, nic);
	pthread_attr_destroy(&attributes);
}

static void follow_reset(struct nic *nic, struct port *port)
{
	struct rte_ether_addr mac;
	int fault = shared_load(nic->fault);

	if (fault && fault != nic->told_fault)
		snprintf(port->notice, sizeof(port->notice),
			 "the reset failed, and is tried until it works: %s",
			 eal_take_errors(eal_guess(fault)));
	nic->told_fault = fault;
	if (pthread_tryjoin_np(nic->resetter, NULL))
		return;
	nic->resetting = false;
	eal_take_errors("");
	/* The twin and the neighbours know the old MAC. */
	if (rte_eth_macaddr_get(nic->id, &mac) == 0 && !rte_is_same_ether_addr(&mac, &nic->mac) &&
	    rte_eth_dev_default_mac_addr_set(nic->id, &nic->mac) < 0) {
		snprintf(port->notice, sizeof(port->notice), "the reset gave it another MAC");
		port->replaced = true;
	}
}

static void refresh_link(const struct nic *nic, struct port *port)
{
	struct rte_eth_link link;

	if (nic->device.kind == DEVICE_TAP) {
		/* The driver looks for the far end by name, and loses it to another namespace. */
		shared_store(port->link_up, true);
	} else if (nic->device.kind != DEVICE_AF_XDP && !rte_eth_link_get_nowait(nic->id, &link)) {
		bool known = link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN;

		shared_store(port->link_up, link.link_status == RTE_ETH_LINK_UP);
		shared_store(port->link_mbps, known ? link.link_speed : 0);
	}
}

void nic_refresh(struct nic *nic, struct port *port)
{
	struct rte_eth_stats stats;

	/* ena's watchdog is a timer on the main lcore, which is this thread. */
	rte_timer_manage();
	if (nic->resetting)
		follow_reset(nic, port);
	else if (shared_load(nic->wants_reset))
		begin_reset(nic, port);
	if (nic->resetting || shared_load(nic->recovering)) {
		shared_store(port->link_up, false);
		return;
	}
	refresh_link(nic, port);
	if (nic->refused_vlan)
		snprintf(port->notice, sizeof(port->notice),
			 "the device refuses VLAN %u: if it is a VF whose host tags for it, leave "
			 "out `vlan`, or run `ip link set PF vf N vlan 0` there",
			 nic->refused_vlan);
	nic->refused_vlan = 0;
	if (device_is_nic(&nic->device))
		follow_groups(nic, port);
	if (rte_eth_stats_get(nic->id, &stats) == 0) {
		/* A reset may start the count again. */
		shared_add(port->missed,
			   stats.imissed - (stats.imissed < nic->missed ? 0 : nic->missed));
		nic->missed = stats.imissed;
	}
}

struct closing {
	uint16_t id;
	sem_t done;
};

static void close_device(void *argument)
{
	struct closing *closing = argument;

	rte_eth_dev_stop(closing->id);
	rte_eth_dev_close(closing->id);
	sem_post(&closing->done);
}

void nic_close(struct nic *nic)
{
	struct closing closing = {nic->id};
	struct rte_eth_dev_info info;

	shared_store(nic->ending, true);
	if (nic->resetting)
		pthread_join(nic->resetter, NULL);
	bool is_memif =
		!rte_eth_dev_info_get(nic->id, &info) && !strcmp(info.driver_name, "net_memif");

	sem_init(&closing.done, 0, 0);
	/*
	 * memif takes its peer's goodbye on DPDK's interrupt thread, with no lock against a close.
	 * It also leaves that thread its listener, in memory that the EAL's clean-up would unmap.
	 */
	if (is_memif)
		eal_forgo_cleanup();
	if (!is_memif || rte_eal_alarm_set(1, close_device, &closing))
		close_device(&closing);
	TEMP_FAILURE_RETRY(sem_wait(&closing.done));
	sem_destroy(&closing.done);
}
