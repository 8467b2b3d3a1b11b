#include "dataplane/ports/ethdev/linux.h"

#include <endian.h>
#include <errno.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>
#include <unistd.h>

static bool ask(const char *name, unsigned long command, struct ifreq *request)
{
	int handle = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (handle < 0)
		return false;
	snprintf(request->ifr_name, sizeof(request->ifr_name), "%s", name);
	int result = ioctl(handle, command, request);

	close(handle);
	return result == 0;
}

static bool ask_ethtool(const char *name, void *command)
{
	return ask(name, SIOCETHTOOL, &(struct ifreq){.ifr_data = command});
}

static bool bring_up(const char *name)
{
	struct ifreq request = {};

	if (!ask(name, SIOCGIFFLAGS, &request))
		return false;
	if (request.ifr_flags & IFF_UP)
		return true;
	request.ifr_flags |= IFF_UP;
	return ask(name, SIOCSIFFLAGS, &request);
}

bool linux_interface_prepare(const char *name, struct port *port, char *error, size_t error_size)
{
	struct ifreq request = {};

	if (!ask(name, SIOCGIFHWADDR, &request) || request.ifr_hwaddr.sa_family != ARPHRD_ETHER)
		return device_fault(error, error_size, "%s is not an Ethernet interface", name);
	memcpy(port->mac, request.ifr_hwaddr.sa_data, sizeof(port->mac));
	if (ask(name, SIOCGIFMTU, &request) && (uint32_t)request.ifr_mtu < port->mtu &&
	    !ask(name, SIOCSIFMTU, &(struct ifreq){.ifr_mtu = port->mtu}))
		return device_fault(error, error_size,
				    "cannot raise the MTU of %s to %u (%s): give the port mtu: %d",
				    name, port->mtu, strerror(errno), request.ifr_mtu);
	if (!bring_up(name))
		return device_fault(error, error_size, "cannot bring %s up: %s", name,
				    strerror(errno));
	return true;
}

struct linux_interface linux_interface_find(const char *name)
{
	struct linux_interface interface = {.index = if_nametoindex(name)};

	snprintf(interface.name, sizeof(interface.name), "%s", name);
	return interface;
}

static void refresh_link(const char *name, struct port *port)
{
	struct ethtool_value link = {.cmd = ETHTOOL_GLINK};
	struct ethtool_cmd settings = {.cmd = ETHTOOL_GSET};
	struct ifreq request = {};

	/* The flag can lag a second behind the carrier, so it is only for drivers that lack the
	 * call. */
	if (!ask_ethtool(name, &link))
		link.data = ask(name, SIOCGIFFLAGS, &request) && request.ifr_flags & IFF_RUNNING;
	if (link.data && !port->link_up && ask_ethtool(name, &settings) &&
	    ethtool_cmd_speed(&settings) != (uint32_t)SPEED_UNKNOWN)
		shared_store(port->link_mbps, ethtool_cmd_speed(&settings));
	shared_store(port->link_up, link.data != 0);
}

static void keep_mtu(struct linux_interface *interface, struct port *port)
{
	const char *name = interface->name;
	struct ifreq found = {};

	if (!ask(name, SIOCGIFMTU, &found) || (uint32_t)found.ifr_mtu >= port->mtu) {
		interface->mtu_is_stuck = false;
	} else if (ask(name, SIOCSIFMTU, &(struct ifreq){.ifr_mtu = port->mtu})) {
		snprintf(port->notice, sizeof(port->notice),
			 "the MTU of %s was lowered to %d, and is %u again; to lower it, give the "
			 "port mtu: %d",
			 name, found.ifr_mtu, port->mtu, found.ifr_mtu);
	} else if (!interface->mtu_is_stuck) {
		interface->mtu_is_stuck = true;
		snprintf(
			port->notice, sizeof(port->notice),
			"the MTU of %s was lowered and cannot be raised (%m), so large packets are "
			"dropped; give the port mtu: %d",
			name, found.ifr_mtu);
	}
}

void linux_interface_refresh(struct linux_interface *interface, struct port *port)
{
	struct ifreq request = {};
	bool exists = ask(interface->name, SIOCGIFINDEX, &request);

	if (exists && (unsigned)request.ifr_ifindex == interface->index) {
		refresh_link(interface->name, port);
		keep_mtu(interface, port);
	} else if (exists) {
		port->replaced = true;
	} else if (errno == ENODEV && interface->index) {
		interface->index = 0;
		shared_store(port->link_up, false);
		snprintf(port->notice, sizeof(port->notice), "the interface %s has gone",
			 interface->name);
	}
}

bool linux_interface_is_veth(const char *name)
{
	struct ethtool_drvinfo info = {.cmd = ETHTOOL_GDRVINFO};

	return ask_ethtool(name, &info) && !strcmp(info.driver, "veth");
}

unsigned linux_interface_queues(const char *name)
{
	struct ethtool_channels channels = {.cmd = ETHTOOL_GCHANNELS};

	return ask_ethtool(name, &channels)
		       ? RTE_MAX(channels.rx_count + channels.combined_count, 1u)
		       : 1;
}

unsigned linux_multicast_groups(const char *const *names, unsigned name_count,
				struct rte_ether_addr *groups, unsigned room)
{
	FILE *file = fopen("/proc/self/net/dev_mcast", "re");
	char name[IFNAMSIZ], digits[65];
	unsigned count = 0;

	if (!file)
		return 0;
	while (count < room && fscanf(file, "%*s %15s %*s %*s %64s", name, digits) == 2) {
		uint64_t bytes = htobe64(strtoull(digits, NULL, 16) << 16);
		bool wanted = false;

		memcpy(&groups[count], &bytes, sizeof(*groups));
		for (unsigned i = 0; i < name_count; i++)
			wanted |= !strcmp(names[i], name);
		for (unsigned i = 0; i < count; i++)
			wanted &= !rte_is_same_ether_addr(&groups[i], &groups[count]);
		count += wanted;
	}
	fclose(file);
	return count;
}
