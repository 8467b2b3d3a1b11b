/*
 * Linux drops routes without a word when an address, a link or a shared next hop goes, and drops
 * its announcements when they come too fast. So an announcement only prompts a fresh reading of
 * the whole table. Changes that come during the pause after one reading share the next.
 */
#include "ctrl/host/mirror.h"

#include <errno.h>

#include "ctrl/host/best_path.h"
#include "ctrl/host/describe.h"
#include "ctrl/util/timer.h"

#define LISTENER_BYTES (4 << 20)
#define READS_A_TURN 1024
/* Times what the update took, so a large table takes a quarter of a core. */
#define PAUSE_FACTOR 3
#define CATCH_UP_TRIES 8
#define RETRY_PAUSE (10 * MILLISECOND)

struct mirror {
	struct host *host;
	struct mnl_socket *listener;
	struct event *readable, *timer;
	struct linux_routes routes;
	struct neighbours neighbours;
	route_list published;
	bool routes_unknown, neighbours_unknown, choice_outdated, host_outdated;
	uint64_t next_update;
};

static bool is_behind(const struct mirror *mirror)
{
	return mirror->routes_unknown || mirror->neighbours_unknown || mirror->choice_outdated;
}

static void schedule(struct mirror *mirror)
{
	uint64_t now = clock_now();

	if (is_behind(mirror) && !evtimer_pending(mirror->timer, NULL))
		timer_set(mirror->timer, mirror->next_update > now ? mirror->next_update - now : 0);
}

static bool same_routes(const route_list *a, const route_list *b)
{
	if (a->count != b->count)
		return false;
	for (uint32_t i = 0; i < a->count; i++) {
		const struct next_hop *left = &a->items[i].hop, *right = &b->items[i].hop;

		if (prefix_order(&a->items[i].prefix, &b->items[i].prefix) ||
		    memcmp(left->macs, right->macs, sizeof(left->macs)) != 0 ||
		    left->prefix_length != right->prefix_length ||
		    a->items[i].spare != b->items[i].spare || left->kind != right->kind ||
		    left->port != right->port || left->mtu != right->mtu ||
		    left->tunnel != right->tunnel ||
		    !ip_address_equal(&left->gateway, &right->gateway))
			return false;
	}
	return true;
}

static void publish(struct mirror *mirror)
{
	struct gateway *gateway = mirror->host->gateway;
	route_list chosen = choose_routes(mirror->host, &mirror->routes, &mirror->neighbours);
	bool same = same_routes(&chosen, &mirror->published);

	free(mirror->published.items);
	mirror->published = chosen;
	mirror->choice_outdated = false;
	if (same)
		return;
	dataplane_set_fib(gateway->dataplane, must(fib_create(chosen.items, chosen.count)));
	/* The way to a peer may now have another MTU. */
	for (uint32_t i = 0; i < gateway->config->tunnel_count; i++)
		tunnel_link_refresh(mirror->host, gateway->tunnels[i]);
}

static void update(struct mirror *mirror)
{
	struct host *host = mirror->host;
	uint64_t start = clock_now();

	evtimer_del(mirror->timer);

	if (mirror->neighbours_unknown)
		mirror->neighbours_unknown = neighbours_read(&mirror->neighbours, host) != 0;
	if (mirror->routes_unknown)
		mirror->routes_unknown = linux_routes_read(&mirror->routes, host) != 0;
	publish(mirror);
	neighbours_confirm(&mirror->neighbours, host);

	uint64_t end = clock_now();

	mirror->next_update = end + PAUSE_FACTOR * (end - start);
	if (mirror->routes_unknown || mirror->neighbours_unknown)
		mirror->next_update += RETRY_PAUSE;
	schedule(mirror);
}

static void update_now(TIMER_PARAMETERS, void *mirror)
{
	update(mirror);
}

static bool concerns_host(const struct host *host, const struct nlmsghdr *message)
{
	const void *header = mnl_nlmsg_get_payload(message);

	switch (message->nlmsg_type) {
	case RTM_NEWLINK:
	case RTM_DELLINK:
		return link_find(host, ((const struct ifinfomsg *)header)->ifi_index);
	case RTM_NEWADDR:
	case RTM_DELADDR:
		return link_find(host, ((const struct ifaddrmsg *)header)->ifa_index);
	case RTM_DELROUTE:
		return ((const struct rtmsg *)header)->rtm_protocol == ROUTE_PROTOCOL;
	default:
		return message->nlmsg_type == RTM_DELRULE || message->nlmsg_type == RTM_NEWNETCONF;
	}
}

static int note(const struct nlmsghdr *message, void *context)
{
	struct mirror *mirror = context;

	if (message->nlmsg_type == RTM_NEWNEIGH || message->nlmsg_type == RTM_DELNEIGH) {
		/* What was queued before an overrun is older than the reading that follows it. */
		if (!mirror->neighbours_unknown)
			mirror->choice_outdated |=
				neighbours_note(&mirror->neighbours, mirror->host, message);
		return MNL_CB_OK;
	}
	mirror->host_outdated |= concerns_host(mirror->host, message);
	mirror->routes_unknown = true;
	return MNL_CB_OK;
}

/* False if more are waiting. */
static bool read_announcements(struct mirror *mirror)
{
	static _Alignas(struct nlmsghdr) char buffer[NETLINK_BUFFER_BYTES];

	for (unsigned i = 0; i < READS_A_TURN || mirror->neighbours_unknown; i++) {
		ssize_t size = mnl_socket_recvfrom(mirror->listener, buffer, sizeof(buffer));

		if (size >= 0)
			mnl_cb_run(buffer, size, 0, 0, note, mirror);
		else if (errno == ENOBUFS || errno == ENOSPC)
			mirror->routes_unknown = mirror->neighbours_unknown =
				mirror->host_outdated = true;
		else
			return true;
	}
	return false;
}

static void listen_to_linux(TIMER_PARAMETERS, void *argument)
{
	struct mirror *mirror = argument;

	read_announcements(mirror);
	neighbours_confirm(&mirror->neighbours, mirror->host);
	schedule(mirror);
}

struct mirror *mirror_create(struct host *host, char error[CONFIG_ERROR_MAX])
{
	static const int groups[] = {RTNLGRP_LINK,	   RTNLGRP_NEIGH,	RTNLGRP_IPV4_IFADDR,
				     RTNLGRP_IPV6_IFADDR,  RTNLGRP_IPV4_ROUTE,	RTNLGRP_IPV6_ROUTE,
				     RTNLGRP_NEXTHOP,	   RTNLGRP_IPV4_RULE,	RTNLGRP_IPV6_RULE,
				     RTNLGRP_IPV4_NETCONF, RTNLGRP_IPV6_NETCONF};
	struct mnl_socket *listener = netlink_socket(SOCK_NONBLOCK);

	if (!listener) {
		fail(error, "cannot listen to Linux's routes: %s", strerror(errno));
		return NULL;
	}

	struct mirror *mirror = must(malloc(sizeof(*mirror)));
	int fd = mnl_socket_get_fd(listener);

	setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){LISTENER_BYTES}, sizeof(int));
	for (unsigned i = 0; i < RTE_DIM(groups); i++)
		mnl_socket_setsockopt(listener, NETLINK_ADD_MEMBERSHIP, &(int){groups[i]},
				      sizeof(int));
	*mirror = (struct mirror){
		.host = host,
		.listener = listener,
		.readable = must(event_new(host->gateway->events, fd, EV_READ | EV_PERSIST,
					   listen_to_linux, mirror)),
		.timer = must(evtimer_new(host->gateway->events, update_now, mirror)),
		.routes_unknown = true,
		.neighbours_unknown = true,
	};
	event_add(mirror->readable, NULL);
	return mirror;
}

void mirror_destroy(struct mirror *mirror)
{
	if (!mirror)
		return;
	event_free(mirror->readable);
	event_free(mirror->timer);
	mnl_socket_close(mirror->listener);
	free(mirror->routes.paths.items);
	free(mirror->neighbours.list.items);
	free(mirror->published.items);
	free(mirror);
}

bool mirror_catch_up(struct mirror *mirror)
{
	if (!mirror)
		return true;
	/* What one turn leaves unread may be about a route. */
	mirror->routes_unknown |= !read_announcements(mirror);
	for (unsigned i = 0; i < CATCH_UP_TRIES && is_behind(mirror); i++)
		update(mirror);
	neighbours_confirm(&mirror->neighbours, mirror->host);
	return !mirror->routes_unknown;
}

void mirror_links_changed(struct mirror *mirror)
{
	if (!mirror)
		return;
	mirror->choice_outdated = true;
	schedule(mirror);
}

void mirror_resolve(struct mirror *mirror, unsigned port, const struct ip_address *address)
{
	/* Asking about a known one would make it dynamic, were it permanent. */
	if (mirror->host->twins[port] && !neighbours_find(&mirror->neighbours, port, address))
		neighbours_resolve(mirror->host, port, address);
}

json_t *mirror_describe(struct mirror *mirror)
{
	if (!mirror)
		return describe_routes(NULL, &(route_list){}, &(struct neighbours){});
	/* A route that was added just before the question belongs in the answer. */
	mirror_catch_up(mirror);
	return describe_routes(mirror->host->gateway, &mirror->published, &mirror->neighbours);
}
