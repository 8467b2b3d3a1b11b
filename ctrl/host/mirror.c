/* Gives the RIB its turns on the event loop. Announcements go ahead of all background work. */
#include "ctrl/host/mirror.h"

#include <errno.h>

#include "ctrl/gateway/transition.h"
#include "ctrl/host/rib/rib.h"
#include "ctrl/host/sync.h"
#include "ctrl/util/timer.h"

#define LISTENER_BYTES (4 << 20)
#define TURN_MAX MILLISECOND
#define WAIT_MAX (20 * SECOND)

struct mirror {
	struct mnl_socket *listener;
	struct event *readable, *timer;
	struct rib rib;
	/* Who waits, and until when at the most. */
	LIST_OF(struct control_client *) clients;
	bool reload_waits;
	uint64_t give_up_at;
};

/* False if there is none. */
static bool read_announcement(struct mirror *mirror)
{
	static _Alignas(struct nlmsghdr) char buffer[NETLINK_BUFFER_BYTES];
	ssize_t size = mnl_socket_recvfrom(mirror->listener, buffer, sizeof(buffer));

	if (size >= 0)
		rib_note(&mirror->rib, buffer, size);
	else if (errno == ENOBUFS || errno == ENOSPC)
		resync_after_loss(&mirror->rib);
	else
		return false;
	return true;
}

static bool needs_dump(const struct resync *resync)
{
	return resync->wanted || resync->awaited || resync->doubt;
}

/* Under default: bypass, routes of other tables count. A reload to it waits for them. */
static void follow_default(struct rib *rib)
{
	bool bypasses = rib->host->gateway->config->default_action == POLICY_BYPASS ||
			sync_config(rib->host->sync)->default_action == POLICY_BYPASS;

	if (bypasses == rib->bypasses)
		return;
	rib->bypasses = bypasses;
	resync_after_loss(rib);
}

/* Likewise, every route is judged again when the LAN of a port with role: both changes. */
static void follow_lan(struct rib *rib)
{
	const struct config_prefixes *lan = &sync_config(rib->host->sync)->lan;
	bool differs = lan->count != rib->lan.count;

	for (uint32_t i = 0; !differs && i < lan->count; i++)
		differs = prefix_order(&lan->items[i], &rib->lan.items[i]);
	if (!differs)
		return;
	rib->lan.count = lan->count;
	rib->lan.items = must(reallocarray(rib->lan.items, lan->count + 1, sizeof(*lan->items)));
	memcpy(rib->lan.items, lan->items, lan->count * sizeof(*lan->items));
	resync_after_loss(rib);
}

enum progress {
	BEHIND,	   /* announcements are waiting, or were lost */
	HAS_ADDED, /* every route is in force, and perhaps some that Linux has dropped silently */
	UP_TO_DATE,
};

/* Sets *idle if no work is left for now. In a hurry, there is no pause between dumps. */
static enum progress work(struct mirror *mirror, bool hurry, bool *idle)
{
	struct rib *rib = &mirror->rib;
	uint64_t end = clock_now() + TURN_MAX;
	enum progress progress = BEHIND;

	*idle = false;
	follow_default(rib);
	follow_lan(rib);
	for (uint64_t now; !*idle && (now = clock_now()) < end;) {
		if (choices_step(rib) || read_announcement(mirror))
			continue;
		neighbours_settle(rib);
		if (choices_step(rib))
			continue;
		progress = rib->resync.doubt ? BEHIND : HAS_ADDED;
		if (guards_step(rib))
			continue;
		if (progress && !needs_dump(&rib->resync))
			progress = UP_TO_DATE;
		/* A sweep's steps are far shorter than a look for announcements. */
		for (unsigned i = 0; i < 32 && (!i || rib->resync.phase == RESYNC_SWEEP); i++)
			*idle = !resync_step(rib, hurry && needs_dump(&rib->resync) ? NEVER : now);
	}
	return progress;
}

static void publish(struct host *host)
{
	struct gateway *gateway = host->gateway;

	/* The way to a peer may now have another MTU. */
	if (dataplane_routes_changed(gateway->dataplane))
		for (uint32_t i = 0; i < gateway->config->tunnel_count; i++)
			tunnel_link_refresh(host, gateway->tunnels[i]);
}

static void answer_clients(struct mirror *mirror, const struct rib *rib)
{
	typeof(mirror->clients) clients = mirror->clients;

	mirror->clients = (typeof(clients)){};
	for (uint32_t i = 0; i < clients.count; i++)
		rib_describe(rib, clients.items[i]);
	free(clients.items);
}

static void take_turn(TIMER_PARAMETERS, void *argument)
{
	struct mirror *mirror = argument;
	bool idle;
	enum progress progress = work(mirror, mirror->reload_waits || mirror->clients.count, &idle);
	uint64_t now = clock_now(), due = idle ? mirror->rib.resync.due : now;

	if (due != NEVER)
		timer_set(mirror->timer, due - RTE_MIN(due, now));
	publish(mirror->rib.host);
	if (progress == UP_TO_DATE || now >= mirror->give_up_at)
		answer_clients(mirror, &mirror->rib);
	if (mirror->reload_waits && (progress != BEHIND || now >= mirror->give_up_at)) {
		mirror->reload_waits = false;
		gateway_reload_resume(
			mirror->rib.host->gateway,
			progress != BEHIND
				? NULL
				: "Linux's routes change too fast to be read just now; try again");
	}
}

struct mirror *mirror_create(struct host *host, char error[CONFIG_ERROR_MAX])
{
	static const int groups[] = {RTNLGRP_LINK,	  RTNLGRP_NEIGH,      RTNLGRP_IPV4_IFADDR,
				     RTNLGRP_IPV6_IFADDR, RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV6_ROUTE,
				     RTNLGRP_NEXTHOP};
	struct mnl_socket *listener = netlink_socket(SOCK_NONBLOCK);
	struct mnl_socket *dumps = listener ? netlink_socket(0) : NULL;

	if (!dumps) {
		fail(error, "cannot listen to Linux's routes: %s", strerror(errno));
		if (listener)
			mnl_socket_close(listener);
		return NULL;
	}

	struct mirror *mirror = must(calloc(1, sizeof(*mirror)));
	struct event_base *events = host->gateway->events;
	int fd = mnl_socket_get_fd(listener);

	setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){LISTENER_BYTES}, sizeof(int));
	for (unsigned i = 0; i < RTE_DIM(groups); i++)
		mnl_socket_setsockopt(listener, NETLINK_ADD_MEMBERSHIP, &(int){groups[i]},
				      sizeof(int));
	mirror->listener = listener;
	mirror->readable = must(event_new(events, fd, EV_READ | EV_PERSIST, take_turn, mirror));
	mirror->timer = must(evtimer_new(events, take_turn, mirror));
	rib_init(&mirror->rib, host, fib_create(NULL, 0), dumps);
	dataplane_set_fib(host->gateway->dataplane, mirror->rib.fib);
	event_add(mirror->readable, NULL);
	return mirror;
}

void mirror_destroy(struct mirror *mirror)
{
	if (!mirror)
		return;
	answer_clients(mirror, NULL);
	event_free(mirror->readable);
	event_free(mirror->timer);
	mnl_socket_close(mirror->listener);
	rib_free(&mirror->rib);
	free(mirror);
}

void mirror_catch_up(struct mirror *mirror)
{
	bool idle;

	if (!mirror)
		return;
	while (work(mirror, true, &idle) == BEHIND)
		continue;
	publish(mirror->rib.host);
	timer_set(mirror->timer, 0);
}

static void begin_waiting(struct mirror *mirror)
{
	if (!mirror->reload_waits && !mirror->clients.count)
		mirror->give_up_at = clock_now() + WAIT_MAX;
	timer_set(mirror->timer, 0);
}

/* A route that was added to take over from a rule must be in force before the rule goes. */
void mirror_resume_reload(struct mirror *mirror)
{
	if (!mirror)
		return;
	begin_waiting(mirror);
	mirror->reload_waits = true;
}

void mirror_abandon_reload(struct mirror *mirror)
{
	if (mirror)
		timer_set(mirror->timer, 0);
}

void mirror_link_changed(struct mirror *mirror, const struct link *link)
{
	if (mirror && choices_outdate(&mirror->rib, SUBJECT_LINK, link->index, NULL))
		timer_set(mirror->timer, 0);
}

void mirror_resolve(struct mirror *mirror, unsigned port, const struct ip_address *address)
{
	if (!mirror || !mirror->rib.host->twins[port])
		return;
	neighbours_resolve(&mirror->rib, port, address);
	timer_set(mirror->timer, 0);
}

void mirror_show(struct mirror *mirror, struct control_client *client)
{
	if (!mirror) {
		rib_describe(NULL, client);
		return;
	}
	begin_waiting(mirror);
	*list_add(&mirror->clients) = client;
}
