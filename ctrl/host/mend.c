#include "ctrl/host/host.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/netconf.h>
#include <search.h>

#include "ctrl/host/isolate.h"
#include "ctrl/host/linux/steering.h"
#include "ctrl/host/sync.h"
#include "ctrl/util/timer.h"

#define READS_A_TURN 256

struct mender {
	struct host *host;
	struct mnl_socket *listener;
	struct event *readable;
	unsigned lost; /* for sync_mend() */
};

/* Of the announcements of routes, which may be millions, only those of our own removed ones. */
static void filter_routes(int fd)
{
	struct sock_filter program[] = {
		BPF_STMT(BPF_LD | BPF_H | BPF_ABS, offsetof(struct nlmsghdr, nlmsg_type)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, htobe16(RTM_NEWROUTE), 4, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, htobe16(RTM_DELROUTE), 0, 2),
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS,
			 NLMSG_HDRLEN + offsetof(struct rtmsg, rtm_protocol)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ROUTE_PROTOCOL, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};

	setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER,
		   &(struct sock_fprog){RTE_DIM(program), program}, sizeof(struct sock_fprog));
}

/* Linux drops an interface's routes in silence, with its last address or when it is taken down. */
static void mend(struct mender *mender, struct link *link, const char *what)
{
	if (what)
		log_warning("the interface %s %s: putting it back", link->name, what);
	link_mend(link);
	if (link->kind != LINK_TUNNEL || mender->host->gateway->config->route_count)
		mender->lost |= SYNC_ROUTES;
}

struct question {
	const struct link *link;
	bool is_as_set;
};

static void read_link(const struct nlmsghdr *message, void *context)
{
	struct question *question = context;

	question->is_as_set = link_is_as_set(question->link, message);
}

/* An announcement may be older than the gateway's own last change. */
static bool is_as_set_now(struct link *link)
{
	struct question question = {link};

	netlink_begin(&link->host->netlink, RTM_GETLINK, 0,
		      &(struct ifinfomsg){.ifi_index = link->index}, sizeof(struct ifinfomsg));
	netlink_ask(&link->host->netlink, read_link, &question);
	return question.is_as_set;
}

/* Taking an interface down is the operator's right, so that is not undone. */
static void note_link(struct mender *mender, const struct nlmsghdr *message)
{
	const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
	struct link *link =
		header->ifi_family == AF_UNSPEC ? link_find(mender->host, header->ifi_index) : NULL;

	if (!link)
		return;
	if (message->nlmsg_type == RTM_DELLINK)
		mend(mender, link, "was deleted");
	else if (header->ifi_change & header->ifi_flags & IFF_UP && link->was_down)
		mend(mender, link, NULL);
	else if (header->ifi_flags & IFF_UP && !link_is_as_set(link, message) &&
		 !is_as_set_now(link))
		mend(mender, link, "has another MTU, MAC address or group");
	link->was_down = message->nlmsg_type == RTM_NEWLINK && !(header->ifi_flags & IFF_UP);
}

static void note_lost_address(struct mender *mender, const struct nlmsghdr *message)
{
	const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
	struct link *link = link_find(mender->host, header->ifa_index);
	const struct nlattr *table[IFA_MAX + 1] = {};

	netlink_index_message(message, sizeof(*header), table, IFA_MAX);
	struct ip_prefix lost = {netlink_address(table[IFA_LOCAL] ?: table[IFA_ADDRESS]),
				 header->ifa_prefixlen};

	for (uint32_t i = 0; link && i < link->addresses.count; i++)
		if (!prefix_order(&lost, &link->addresses.items[i]))
			mend(mender, link, "has lost an address");
}

/* The guards of withdrawn routes are the operator's to remove. */
static bool is_own_route(const struct nlmsghdr *message)
{
	const struct nlattr *table[RTA_MAX + 1] = {};

	netlink_index_message(message, sizeof(struct rtmsg), table, RTA_MAX);
	uint32_t metric = netlink_number(table[RTA_PRIORITY]);

	return ((const struct rtmsg *)mnl_nlmsg_get_payload(message))->rtm_protocol ==
		       ROUTE_PROTOCOL &&
	       netlink_number(table[RTA_TABLE]) != TABLE_OUTER && metric != METRIC_GUARD &&
	       metric != METRIC_DEFAULT_GUARD;
}

static void follow_rp_filter(const void *node, VISIT visit, __rte_unused int depth)
{
	if (visit == postorder || visit == leaf)
		settings_follow_rp_filter((*(struct link *const *)node)->name);
}

static void note_setting(const struct mender *mender, const struct nlmsghdr *message)
{
	const struct nlattr *table[NETCONFA_MAX + 1] = {};

	netlink_index_message(message, sizeof(struct netconfmsg), table, NETCONFA_MAX);
	if (table[NETCONFA_RP_FILTER] &&
	    (int)netlink_number(table[NETCONFA_IFINDEX]) == NETCONFA_IFINDEX_ALL)
		twalk(mender->host->links, follow_rp_filter);
}

static void isolate_again(const struct mender *mender)
{
	char error[CONFIG_ERROR_MAX];

	if (isolate_ports(mender->host->gateway->config, error))
		log_info("a port's interface may have lost its tc filters: putting them back");
	else
		log_warning("%s", error);
}

static int note(const struct nlmsghdr *message, void *context)
{
	struct mender *mender = context;
	uint16_t type = message->nlmsg_type;

	if (host_is_linux(mender->host) && steering_depends_on(message))
		mender->lost |= SYNC_MACHINE;
	if (type == RTM_NEWLINK || type == RTM_DELLINK)
		note_link(mender, message);
	else if (isolate_was_undone(mender->host->gateway->config, message))
		isolate_again(mender);
	else if (type == RTM_NEWNETCONF)
		note_setting(mender, message);
	else if (type == RTM_DELADDR)
		note_lost_address(mender, message);
	else if (message->nlmsg_pid != sync_port(mender->host->sync) &&
		 (type == RTM_DELRULE || (type == RTM_DELROUTE && is_own_route(message))))
		mender->lost |= SYNC_ROUTES;
	return MNL_CB_OK;
}

static void list_link(const void *node, VISIT visit, void *list)
{
	typeof(((struct host *)NULL)->retired) *links = list;

	if (visit == postorder || visit == leaf)
		*list_add(links) = *(struct link *const *)node;
}

/* Announcements were lost. */
static void mend_all(struct mender *mender)
{
	typeof(mender->host->retired) links = {};

	twalk_r(mender->host->links, list_link, &links);
	for (uint32_t i = 0; i < links.count; i++)
		mend(mender, links.items[i], NULL);
	free(links.items);
}

static void listen_to_linux(TIMER_PARAMETERS, void *argument)
{
	static _Alignas(struct nlmsghdr) char buffer[NETLINK_BUFFER_BYTES];
	struct mender *mender = argument;

	mender->lost = 0;
	for (unsigned i = 0; i < READS_A_TURN; i++) {
		ssize_t size = mnl_socket_recvfrom(mender->listener, buffer, sizeof(buffer));

		if (size >= 0)
			mnl_cb_run(buffer, size, 0, 0, note, mender);
		else if (errno == ENOBUFS)
			mend_all(mender);
		else
			break;
	}
	if (mender->lost)
		sync_mend(mender->host->sync, mender->lost);
}

struct mender *mender_create(struct host *host)
{
	static const int groups[] = {RTNLGRP_LINK,	 RTNLGRP_IPV4_IFADDR,  RTNLGRP_IPV6_IFADDR,
				     RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV6_ROUTE,   RTNLGRP_IPV4_RULE,
				     RTNLGRP_IPV6_RULE,	 RTNLGRP_IPV4_NETCONF, RTNLGRP_TC};
	struct mender *mender = must(malloc(sizeof(*mender)));

	*mender = (struct mender){host, must(netlink_socket(SOCK_NONBLOCK))};
	int fd = mnl_socket_get_fd(mender->listener);

	if (!host_is_linux(host))
		filter_routes(fd);
	setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){32 << 20}, sizeof(int));
	for (unsigned i = 0; i < RTE_DIM(groups); i++)
		mnl_socket_setsockopt(mender->listener, NETLINK_ADD_MEMBERSHIP, &(int){groups[i]},
				      sizeof(int));
	mender->readable = must(event_new(host->gateway->events, fd, EV_READ | EV_PERSIST,
					  listen_to_linux, mender));
	event_add(mender->readable, NULL);
	return mender;
}

void mender_destroy(struct mender *mender)
{
	if (!mender)
		return;
	event_free(mender->readable);
	mnl_socket_close(mender->listener);
	free(mender);
}
