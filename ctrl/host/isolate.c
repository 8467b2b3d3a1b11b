/*
 * Linux still has the interface under an AF_PACKET or AF_XDP port. Left alone, it would answer ARP
 * and ping beside the twin, and forward in clear what the policy protects. Two traffic-control
 * filters stop that. Packet sockets see a frame before the first does, and the second lets the
 * port's own frames out. Both stay when the daemon ends, however it ends.
 */
#include "ctrl/host/isolate.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>

#include "ctrl/host/host.h"
#include "dataplane/ports/ethdev/packet.h"

#define FILTER_PRIORITY 1
#define FILTER_HANDLE 0xe5

static const struct sock_filter drop_all[] = {BPF_STMT(BPF_RET | BPF_K, TC_ACT_SHOT)};
static const struct sock_filter drop_unmarked[] = {
	BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_MARK),
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PACKET_PORT_MARK, 0, 1),
	BPF_STMT(BPF_RET | BPF_K, TC_ACT_UNSPEC),
	BPF_STMT(BPF_RET | BPF_K, TC_ACT_SHOT),
};

static int change_hooks(struct netlink *netlink, uint16_t type, uint32_t index)
{
	struct tcmsg header = {.tcm_ifindex = index,
			       .tcm_handle = TC_H_MAKE(TC_H_CLSACT, 0),
			       .tcm_parent = TC_H_CLSACT};

	/* Without NLM_F_EXCL, one that is there is kept, and one of another kind refused. */
	mnl_attr_put_strz(netlink_begin(netlink, type, type == RTM_NEWQDISC ? NLM_F_CREATE : 0,
					&header, sizeof(header)),
			  TCA_KIND, "clsact");
	return netlink_ask(netlink, NULL, NULL);
}

static struct tcmsg filter_header(uint32_t index, uint32_t hook)
{
	return (struct tcmsg){.tcm_ifindex = index,
			      .tcm_handle = FILTER_HANDLE,
			      .tcm_parent = TC_H_MAKE(TC_H_CLSACT, hook),
			      .tcm_info = TC_H_MAKE(FILTER_PRIORITY << 16, htobe16(ETH_P_ALL))};
}

static int add_filter(struct netlink *netlink, uint32_t index, uint32_t hook,
		      const struct sock_filter *program, uint16_t length)
{
	struct tcmsg header = filter_header(index, hook);
	struct nlmsghdr *message = netlink_begin(
		netlink, RTM_NEWTFILTER, NLM_F_CREATE | NLM_F_REPLACE, &header, sizeof(header));

	mnl_attr_put_strz(message, TCA_KIND, "bpf");

	struct nlattr *options = mnl_attr_nest_start(message, TCA_OPTIONS);

	mnl_attr_put_u16(message, TCA_BPF_OPS_LEN, length);
	mnl_attr_put(message, TCA_BPF_OPS, length * sizeof(*program), program);
	mnl_attr_put_u32(message, TCA_BPF_FLAGS, TCA_BPF_FLAG_ACT_DIRECT);
	mnl_attr_nest_end(message, options);
	return netlink_ask(netlink, NULL, NULL);
}

struct found_addresses {
	uint32_t index;
	LIST_OF(struct ip_prefix) list;
};

/* Those that somebody assigned. Linux makes the link-local and the SLAAC ones by itself. */
static void read_address(const struct nlmsghdr *message, void *context)
{
	const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *table[IFA_MAX + 1] = {};
	struct found_addresses *found = context;

	if (header->ifa_index != found->index || header->ifa_scope != RT_SCOPE_UNIVERSE ||
	    (header->ifa_family == AF_INET6 && !(header->ifa_flags & IFA_F_PERMANENT)))
		return;
	netlink_index_message(message, sizeof(*header), table, IFA_MAX);
	*list_add(&found->list) = (struct ip_prefix){
		netlink_address(table[IFA_LOCAL] ?: table[IFA_ADDRESS]), header->ifa_prefixlen};
}

static bool is_a_ports(const struct config *config, const struct ip_address *address)
{
	for (const struct config_port *port = config->ports;
	     port < config->ports + config->port_count; port++)
		for (uint32_t i = 0; i < port->addresses.count; i++)
			if (ip_address_equal(&port->addresses.items[i].address, address))
				return true;
	return false;
}

/* 0 if Linux has no interface under the port. If it should have, opening the port will say so. */
static uint32_t interface_of(const struct config_port *port, struct device *device)
{
	*device = device_parse(port->device
				       ?: "net_null"); /* a file for replays may be cleaned too */
	return device_is_shared_with_linux(device) ? if_nametoindex(device->interface) : 0;
}

static struct found_addresses find_addresses(struct netlink *netlink, uint32_t index)
{
	struct found_addresses found = {.index = index};

	netlink_begin(netlink, RTM_GETADDR, NLM_F_DUMP, &(struct ifaddrmsg){},
		      sizeof(struct ifaddrmsg));
	netlink_ask(netlink, read_address, &found);
	return found;
}

/* A port's own addresses move to its twin. Any other may be how the operator is logged in. */
static bool is_free(struct netlink *netlink, const struct config *config, uint32_t index,
		    const char *name, char error[CONFIG_ERROR_MAX])
{
	struct found_addresses found = find_addresses(netlink, index);
	char text[IP_ADDRESS_TEXT_MAX];
	bool all_ours = true;

	for (uint32_t i = 0; all_ours && i < found.list.count; i++)
		if (!is_a_ports(config, &found.list.items[i].address))
			all_ours = fail(
				error,
				"%s has the address %s, which a port would cut off: put it in "
				"the port's address, or run `ip address flush dev %s`",
				name, ip_address_format(&found.list.items[i].address, text), name);
	free(found.list.items);
	return all_ours;
}

static bool cut_off(struct netlink *netlink, uint32_t index, const char *name,
		    char error[CONFIG_ERROR_MAX])
{
	int fault = change_hooks(netlink, RTM_NEWQDISC, index)
		?: add_filter(netlink, index, TC_H_MIN_INGRESS, drop_all, RTE_DIM(drop_all))
		?: add_filter(netlink, index, TC_H_MIN_EGRESS, drop_unmarked, RTE_DIM(drop_unmarked));

	if (fault)
		return fail(error,
			    "cannot keep Linux off %s (%s): it needs CAP_NET_ADMIN, the kernel's "
			    "sch_ingress and cls_bpf, and no filter of its own at priority 1 "
			    "(`tc qdisc del dev %s ingress`)",
			    name, strerror(fault), name);
	struct found_addresses found = find_addresses(netlink, index);
	char text[IP_ADDRESS_TEXT_MAX];

	for (uint32_t i = 0; i < found.list.count; i++) {
		link_change_address(netlink, RTM_DELADDR, index, &found.list.items[i]);
		log_info("the address %s moves from %s to its port's twin",
			 ip_address_format(&found.list.items[i].address, text), name);
	}
	free(found.list.items);
	return true;
}

bool isolate_ports(const struct config *config, char error[CONFIG_ERROR_MAX])
{
	struct netlink netlink = {must(netlink_socket(0))};
	struct device device;
	bool done = true;

	for (unsigned cuts = 0; cuts < 2; cuts++)
		for (unsigned i = 0; done && i < config->written_port_count; i++) {
			uint32_t index = interface_of(&config->ports[i], &device);

			if (index)
				done = cuts ? cut_off(&netlink, index, device.interface, error)
					    : is_free(&netlink, config, index, device.interface,
						      error);
		}
	mnl_socket_close(netlink.socket);
	return done;
}

bool isolate_was_undone(const struct config *config, const struct nlmsghdr *message)
{
	const struct tcmsg *header = netlink_header(message, sizeof(*header));
	struct device device;

	if ((message->nlmsg_type != RTM_DELQDISC && message->nlmsg_type != RTM_DELTFILTER) ||
	    !header || TC_H_MAJ(header->tcm_parent) != TC_H_MAJ(TC_H_CLSACT) ||
	    header->tcm_parent == TC_H_ROOT)
		return false;
	for (unsigned i = 0; i < config->written_port_count; i++)
		if (interface_of(&config->ports[i], &device) == (uint32_t)header->tcm_ifindex)
			return true;
	return false;
}

static void count_filter(__rte_unused const struct nlmsghdr *message, void *count)
{
	++*(unsigned *)count;
}

/* Returns how many of the operator's own are left there. */
static unsigned remove_filter(struct netlink *netlink, uint32_t index, uint32_t hook)
{
	struct tcmsg header = filter_header(index, hook);
	unsigned left = 0;

	mnl_attr_put_strz(netlink_begin(netlink, RTM_DELTFILTER, 0, &header, sizeof(header)),
			  TCA_KIND, "bpf");
	netlink_ask(netlink, NULL, NULL);
	header.tcm_handle = header.tcm_info = 0;
	netlink_begin(netlink, RTM_GETTFILTER, NLM_F_DUMP, &header, sizeof(header));
	netlink_ask(netlink, count_filter, &left);
	return left;
}

/* AF_XDP's driver leaves its program behind when it is killed. */
static int remove_xdp_program(struct netlink *netlink, uint32_t index)
{
	struct nlmsghdr *message =
		netlink_begin(netlink, RTM_SETLINK, 0, &(struct ifinfomsg){.ifi_index = index},
			      sizeof(struct ifinfomsg));
	struct nlattr *xdp = mnl_attr_nest_start(message, IFLA_XDP);

	mnl_attr_put_u32(message, IFLA_XDP_FD, -1);
	mnl_attr_nest_end(message, xdp);
	return netlink_ask(netlink, NULL, NULL);
}

bool isolate_undo(struct netlink *netlink, const struct config *config,
		  char error[CONFIG_ERROR_MAX])
{
	struct device device;

	for (unsigned i = 0; i < config->written_port_count; i++) {
		uint32_t index = interface_of(&config->ports[i], &device);

		if (!index)
			continue;
		if (!(remove_filter(netlink, index, TC_H_MIN_INGRESS) +
		      remove_filter(netlink, index, TC_H_MIN_EGRESS)))
			change_hooks(netlink, RTM_DELQDISC, index);
		int fault = device.kind == DEVICE_AF_XDP ? remove_xdp_program(netlink, index) : 0;

		if (fault)
			return fail(error, "cannot take the XDP program off %s: %s",
				    device.interface, strerror(fault));
	}
	return true;
}

/* The lock is an empty nftables table: only root can make one, and it goes with its owner's socket.
 */
bool isolate_claim(const struct config *config, char error[CONFIG_ERROR_MAX])
{
	static struct nft_ctx *owner;
	struct device device;
	char command[128];

	for (unsigned i = 0; i < config->written_port_count; i++) {
		uint32_t index = interface_of(&config->ports[i], &device);

		if (!index)
			continue;
		owner = owner ?: nft_open();
		snprintf(command, sizeof(command), "add table inet esplane-link%u { flags owner; }",
			 index);
		if (nft_apply(owner, command, error))
			continue;
		char ignored[CONFIG_ERROR_MAX];

		snprintf(command, sizeof(command), "list table inet esplane-link%u", index);
		return nft_apply(owner, command, ignored) &&
		       fail(error,
			    "%s:%u: port \"%s\": another gateway has the interface %s; stop it "
			    "first",
			    config->path, config->ports[i].line, config->ports[i].name,
			    device.interface);
	}
	return true;
}
