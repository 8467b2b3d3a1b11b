/* The gateway's TAP and TUN interfaces. */
#include "ctrl/host/host.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <search.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define GROUP_BASE 0x65000000

static int compare_indexes(const void *a, const void *b)
{
	return ORDER(((const struct link *)a)->index, ((const struct link *)b)->index);
}

struct link *link_find(const struct host *host, uint32_t index)
{
	struct link **found = tfind(&(struct link){.index = index}, &host->links, compare_indexes);

	return found ? *found : NULL;
}

static struct nlmsghdr *begin_change(const struct link *link, unsigned flags_to_set)
{
	struct ifinfomsg header = {
		.ifi_index = link->index, .ifi_flags = flags_to_set, .ifi_change = flags_to_set};

	return netlink_begin(&link->host->netlink, RTM_SETLINK, 0, &header, sizeof(header));
}

static const char *cure_for(int fault)
{
	switch (fault) {
	case EBUSY:
		return "it exists, so stop the gateway that has it, or choose another name";
	case EPERM:
	case EACCES:
		return "no permission: run as root, or with CAP_NET_ADMIN";
	case ENOENT:
	case ENODEV:
		return "there is no /dev/net/tun: run `modprobe tun`, or give it to the container";
	case EMFILE:
		return "too many open files: raise `ulimit -n`";
	default:
		return strerror(fault);
	}
}

static const uint8_t *mac_of(const struct link *link)
{
	return link->kind == LINK_TWIN ? link->host->gateway->ports[link->target]->mac : NULL;
}

static uint32_t group_of(const struct link *link)
{
	bool faces_wan = link->kind == LINK_TWIN &&
			 link->host->gateway->ports[link->target]->role == PORT_WAN;

	return firewall_group(link->host->instance, link->kind != LINK_TWIN ? SIDE_TUNNEL
						    : faces_wan		    ? SIDE_WAN
									    : SIDE_LAN);
}

static int set_attributes(const struct link *link, unsigned flags)
{
	struct nlmsghdr *message = begin_change(link, flags);

	mnl_attr_put_u32(message, IFLA_MTU, link->mtu);
	mnl_attr_put_u32(message, IFLA_GROUP, group_of(link));
	if (mac_of(link))
		mnl_attr_put(message, IFLA_ADDRESS, ETH_ALEN, mac_of(link));
	return netlink_ask(&link->host->netlink, NULL, NULL);
}

bool link_is_as_set(const struct link *link, const struct nlmsghdr *message)
{
	const struct nlattr *table[IFLA_MAX + 1] = {};

	netlink_index_message(message, sizeof(struct ifinfomsg), table, IFLA_MAX);
	return netlink_number(table[IFLA_MTU]) == link->mtu &&
	       netlink_number(table[IFLA_GROUP]) == group_of(link) &&
	       (!mac_of(link) ||
		(table[IFLA_ADDRESS] &&
		 !memcmp(mnl_attr_get_payload(table[IFLA_ADDRESS]), mac_of(link), ETH_ALEN)));
}

/* 0 or an errno. */
static int open_device(struct link *link)
{
	struct ifreq request = {.ifr_flags =
					(short)((link->kind == LINK_TWIN ? IFF_TAP : IFF_TUN) |
						IFF_NO_PI | IFF_TUN_EXCL |
						(host_is_linux(link->host) ? IFF_VNET_HDR : 0))};
	int carrier = link->carrier;

	memcpy(request.ifr_name, link->name, IFNAMSIZ);
	link->fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
	if (link->fd < 0 || ioctl(link->fd, TUNSETIFF, &request) < 0 ||
	    ioctl(link->fd, TUNSETCARRIER, &carrier) < 0)
		return errno;
	memcpy(link->name, request.ifr_name, IFNAMSIZ); /* with any %d filled in */
	link->index = if_nametoindex(link->name);
	if (link->kind == LINK_POLICY && strcmp(link->name, POLICY_LINK_NAME) != 0)
		link->host->instance = 1 + strtoul(link->name + strlen(POLICY_LINK_NAME), NULL, 10);
	settings_prepare_link(link);
	return set_attributes(link, IFF_UP);
}

struct link *link_create(struct host *host, enum link_kind kind, uint32_t target, const char *name,
			 uint32_t mtu, char error[CONFIG_ERROR_MAX])
{
	struct link *link = must(malloc(sizeof(*link)));

	*link = (struct link){.host = host, .kind = kind, .target = target, .mtu = mtu};
	snprintf(link->name, sizeof(link->name), "%s", name);

	int fault = open_device(link);

	if (fault) {
		fail(error, "cannot make the interface %s: %s", name, cure_for(fault));
		close(link->fd);
		free(link);
		return NULL;
	}
	must(tsearch(link, &host->links, compare_indexes));
	return link;
}

void link_retire(struct link *link)
{
	if (link)
		*list_add(&link->host->retired) = link;
}

static void destroy(struct link *link)
{
	tdelete(link, &link->host->links, compare_indexes);
	packets_detach(link);
	close(link->fd);
	free(link->addresses.items);
	free(link);
}

/* Linux waits some 20 ms for each deletion, or just once for a group. */
void links_delete_retired(struct host *host)
{
	if (!host->retired.count)
		return;
	/* No other gateway has an interface of this index. */
	uint32_t group = GROUP_BASE + host->retired.items[0]->index;

	for (uint32_t i = 0; i < host->retired.count; i++) {
		mnl_attr_put_u32(begin_change(host->retired.items[i], 0), IFLA_GROUP, group);
		netlink_ask(&host->netlink, NULL, NULL);
	}
	mnl_attr_put_u32(netlink_begin(&host->netlink, RTM_DELLINK, 0, &(struct ifinfomsg){},
				       sizeof(struct ifinfomsg)),
			 IFLA_GROUP, group);
	netlink_ask(&host->netlink, NULL, NULL);
	for (uint32_t i = 0; i < host->retired.count; i++)
		destroy(host->retired.items[i]);
	free(host->retired.items);
	host->retired = (typeof(host->retired)){};
}

bool link_set_carrier(struct link *link, bool carrier)
{
	int value = carrier;

	if (link->carrier == carrier)
		return false;
	link->carrier = carrier;
	ioctl(link->fd, TUNSETCARRIER, &value);
	/* Linux's routes would follow up to a second late. From 6.8 on, a question hurries them. */
	if (host_is_linux(link->host)) {
		netlink_begin(&link->host->netlink, RTM_GETLINK, 0,
			      &(struct ifinfomsg){.ifi_index = link->index},
			      sizeof(struct ifinfomsg));
		netlink_ask(&link->host->netlink, NULL, NULL);
	}
	return true;
}

void link_set_mtu(struct link *link, uint32_t mtu)
{
	if (link->mtu == mtu)
		return;
	link->mtu = mtu;
	mnl_attr_put_u32(begin_change(link, 0), IFLA_MTU, mtu);

	int fault = netlink_ask(&link->host->netlink, NULL, NULL);

	if (fault)
		log_warning("cannot set the MTU of %s to %u: %s", link->name, mtu, strerror(fault));
}

int link_change_address(struct netlink *netlink, uint16_t type, uint32_t index,
			const struct ip_prefix *address)
{
	struct ifaddrmsg header = {.ifa_family = netlink_family(&address->address),
				   .ifa_prefixlen = address->length,
				   .ifa_flags = address->address.version == 6 ? IFA_F_NODAD : 0,
				   .ifa_index = index};
	uint16_t flags = type == RTM_NEWADDR ? NLM_F_CREATE | NLM_F_REPLACE : 0;

	netlink_put_address(netlink_begin(netlink, type, flags, &header, sizeof(header)), IFA_LOCAL,
			    &address->address);
	return netlink_ask(netlink, NULL, NULL);
}

static bool is_among(const struct ip_prefix *address, const struct ip_prefix *items, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		if (!prefix_order(address, &items[i]))
			return true;
	return false;
}

static void remove_unwanted(struct link *link, unsigned version,
			    const struct config_prefixes *wanted)
{
	for (uint32_t i = 0; i < link->addresses.count; i++) {
		const struct ip_prefix *address = &link->addresses.items[i];

		if (address->address.version == version &&
		    !is_among(address, wanted->items, wanted->count))
			link_change_address(&link->host->netlink, RTM_DELADDR, link->index,
					    address);
	}
}

/*
 * Old IPv6 addresses go first, since Linux will not have one with two lengths. Old IPv4 ones go
 * last, since it flushes an interface's routes with its only one.
 */
bool link_set_addresses(struct link *link, const struct config_prefixes *addresses,
			char error[CONFIG_ERROR_MAX])
{
	struct netlink *netlink = &link->host->netlink;
	typeof(link->addresses) now = {};
	char text[IP_ADDRESS_TEXT_MAX];
	bool done = true;

	remove_unwanted(link, 6, addresses);
	for (uint32_t i = 0; i < addresses->count; i++) {
		const struct ip_prefix *address = &addresses->items[i];
		int fault =
			is_among(address, link->addresses.items, link->addresses.count)
				? 0
				: link_change_address(netlink, RTM_NEWADDR, link->index, address);

		if (fault)
			done = fail(error, "cannot give %s the address %s: %s", link->name,
				    ip_address_format(&address->address, text), strerror(fault));
		else
			*list_add(&now) = *address;
	}
	remove_unwanted(link, 4, addresses);
	free(link->addresses.items);
	link->addresses = now;
	return done;
}

static int make_again(struct link *link)
{
	tdelete(link, &link->host->links, compare_indexes);
	packets_detach(link);
	close(link->fd);
	int fault = open_device(link);

	must(tsearch(link, &link->host->links, compare_indexes));
	if (!fault)
		packets_attach(link);
	return fault;
}

void link_mend(struct link *link)
{
	int fault = set_attributes(link, 0);

	if (fault == ENODEV)
		fault = make_again(link);
	if (!host_is_linux(link->host))
		settings_mend_link(link->name, link->kind);
	for (uint32_t i = 0; !fault && i < link->addresses.count; i++)
		fault = link_change_address(&link->host->netlink, RTM_NEWADDR, link->index,
					    &link->addresses.items[i]);
	if (fault)
		log_warning("cannot mend the interface %s: %s", link->name, cure_for(fault));
}
