#include "ctrl/host/sync.h"

#include <errno.h>
#include <linux/netfilter/nfnetlink.h>

#include "ctrl/gateway/service.h"
#include "ctrl/host/linux/steering.h"
#include "ctrl/host/mirror.h"
#include "ctrl/host/own_routes.h"
#include "ctrl/util/background.h"
#include "ctrl/util/timer.h"

struct sync {
	struct host *host;
	struct background *task;
	const struct config *next; /* of the reload that is under way */
	bool next_is_due, stopping;
	bool overlaps; /* Linux has the host.allow of before a reload too */
	unsigned lost;
	struct mnl_socket *listener; /* to nftables, while no task runs */
	struct event *readable;

	/* The task's. */
	struct own_routes routes;
	struct firewall firewall;
	const struct config *config, *fallback;
	unsigned again;
	bool done;
	char error[CONFIG_ERROR_MAX];
};

/* Whether nftables has told of a change to the table that anyone may change. */
static bool read_announcements(struct sync *sync)
{
	_Alignas(struct nlmsghdr) char buffer[NETLINK_BUFFER_BYTES];
	size_t size = strlen(sync->firewall.name) + 1;
	bool changed = false;
	int left;

	while ((left = mnl_socket_recvfrom(sync->listener, buffer, sizeof(buffer))) >= 0 ||
	       errno != EAGAIN) {
		changed |= left < 0;
		for (const struct nlmsghdr *message = (void *)buffer; mnl_nlmsg_ok(message, left);
		     message = mnl_nlmsg_next(message, &left)) {
			/* Every kind of message names its table in attribute 1. */
			const struct nlattr *table[2] = {};

			netlink_index_message(message, sizeof(struct nfgenmsg), table, 1);
			changed |=
				table[1] && mnl_attr_get_payload_len(table[1]) == size &&
				!memcmp(mnl_attr_get_payload(table[1]), sync->firewall.name, size);
		}
	}
	return changed;
}

static bool wants_ipv6_forwarding(const struct config *config)
{
	return config->default_action == POLICY_HOST && ports_have_version(config, 6);
}

/* IPv6 has one switch for the whole machine. The firewall has a note of it for as long as it is on.
 */
static bool apply_firewall(struct sync *sync, const struct config *config, bool forwards_ipv6,
			   char error[CONFIG_ERROR_MAX])
{
	bool *is_ours = &sync->firewall.turned_on_ipv6_forwarding;

	if (*is_ours && !forwards_ipv6)
		settings_forward_ipv6(false);
	*is_ours = forwards_ipv6 && (*is_ours || !settings_forwards(6));
	bool was_changed = sync->readable && read_announcements(sync);
	bool again = was_changed || sync->again & SYNC_FIREWALL;
	bool done = config->linux_ports
			    ? steering_apply(&sync->routes, &sync->firewall,
					     sync->host->gateway->ports[PORT_WAN], config, again,
					     sync->again & SYNC_ROUTES, error)
			    : firewall_apply(&sync->firewall, config,
					     config == sync->config ? sync->fallback : NULL, again,
					     error);

	if (sync->readable)
		read_announcements(sync); /* those of our own change */
	if (!done)
		return false;
	if (*is_ours)
		settings_forward_ipv6(true);
	return true;
}

static bool apply(struct sync *sync, const struct config *config, char error[CONFIG_ERROR_MAX])
{
	if (!apply_firewall(sync, config, wants_ipv6_forwarding(config), error))
		return false;
	if (config->linux_ports)
		return true;
	settings_mend_link(sync->firewall.name, LINK_POLICY);
	for (unsigned i = 0; i < config->port_count; i++)
		if (sync->routes.twins[i])
			settings_mend_link(config->ports[i].twin, LINK_TWIN);
	own_routes_change_rules(&sync->routes, config, true);
	return own_routes_apply(&sync->routes, config, (own_route_list){},
				sync->again & SYNC_ROUTES, error);
}

static void work(void *argument)
{
	struct sync *sync = argument;
	char ignored[CONFIG_ERROR_MAX];

	sync->done = apply(sync, sync->config, sync->error);
	if (!sync->done && sync->fallback)
		apply(sync, sync->fallback, ignored);
}

static void set_task(struct sync *sync)
{
	const struct host *host = sync->host;

	sync->config = sync_config(sync);
	sync->fallback = sync->next ? host->gateway->config : NULL;
	/* Until the reload is applied, that interface leads to the other tunnel's peer. */
	sync->routes.static_routes_of = host->trades_links ? sync->fallback : NULL;
	sync->again = sync->lost;
	sync->lost = 0;
	sync->next_is_due = false;
	sync->routes.policy_link = host->policy_link->index;
	for (unsigned i = 0; i < PORTS_MAX; i++)
		sync->routes.twins[i] = host->twins[i] ? host->twins[i]->index : 0;
}

static void go_on(struct sync *sync);

static void finish(void *argument)
{
	struct sync *sync = argument;

	sync->task = NULL;
	sync->routes.static_routes_of = NULL;
	sync->overlaps &= sync->fallback || sync->next;
	event_add(sync->readable, NULL);
	if (sync->fallback && sync->next && sync->done)
		mirror_resume_reload(sync->host->mirror);
	else if (sync->fallback && sync->next)
		gateway_reload_resume(sync->host->gateway, sync->error);
	else if (!sync->done)
		log_warning("%s", sync->error);
	go_on(sync);
}

/* Between a reload's prepare and its end, it is not known which configuration will stay. */
static void go_on(struct sync *sync)
{
	if (sync->task || !(sync->next ? sync->next_is_due : sync->lost) || sync->stopping)
		return;
	set_task(sync);
	event_del(sync->readable);
	sync->task = background_start(sync->host->gateway->events, work, finish, sync);
}

void sync_prepare(struct sync *sync, const struct config *next)
{
	gateway_reload_pause(sync->host->gateway);
	sync->next = next;
	sync->overlaps |= firewall_needs_overlap(sync->host->gateway->config, next);
	sync->next_is_due = true;
	go_on(sync);
}

void sync_settle(struct sync *sync)
{
	bool abandoned = sync->next && sync->next != sync->host->gateway->config;

	sync->next = NULL;
	if (sync->task)
		background_finish(sync->task);
	sync->lost |= (abandoned || sync->host->trades_links ? SYNC_ROUTES : 0) |
		      (sync->overlaps ? SYNC_FIREWALL : 0);
	sync->fallback = NULL;
	go_on(sync);
}

const struct config *sync_config(const struct sync *sync)
{
	return sync->next ?: sync->host->gateway->config;
}

bool sync_is_settled(const struct sync *sync)
{
	return !sync->overlaps;
}

void sync_mend(struct sync *sync, unsigned what)
{
	if (what & ~sync->lost & SYNC_ROUTES)
		log_info("Linux may have lost routes or rules of the gateway's: putting them back");
	sync->lost |= what;
	go_on(sync);
}

uint32_t sync_port(const struct sync *sync)
{
	return mnl_socket_get_portid(sync->routes.netlink.socket);
}

static void listen_to_nftables(TIMER_PARAMETERS, void *argument)
{
	struct sync *sync = argument;

	if (!read_announcements(sync))
		return;
	log_info("the nftables table %s was changed: putting it back", sync->firewall.name);
	sync_mend(sync, SYNC_FIREWALL);
}

struct sync *sync_create(struct host *host, char error[CONFIG_ERROR_MAX])
{
	struct sync *sync = must(calloc(1, sizeof(*sync)));

	sync->host = host;
	sync->routes.instance = host->instance;
	sync->routes.netlink.socket = must(netlink_socket(0));
	sync->listener = mnl_socket_open2(NETLINK_NETFILTER, SOCK_CLOEXEC | SOCK_NONBLOCK);
	firewall_open(&sync->firewall, host->policy_link->name, host->instance);
	own_routes_adopt(&sync->routes);
	set_task(sync);
	if (!apply(sync, sync->config, error)) {
		sync_destroy(sync);
		return NULL;
	}
	mnl_socket_bind(must(sync->listener), 1 << (NFNLGRP_NFTABLES - 1), MNL_SOCKET_AUTOPID);
	sync->readable = must(event_new(host->gateway->events, mnl_socket_get_fd(sync->listener),
					EV_READ | EV_PERSIST, listen_to_nftables, sync));
	event_add(sync->readable, NULL);
	return sync;
}

void sync_destroy(struct sync *sync)
{
	char error[CONFIG_ERROR_MAX];

	if (!sync)
		return;
	sync->stopping = true;
	sync_settle(sync);
	apply_firewall(sync, sync->host->gateway->config, false, error);
	own_routes_change_rules(&sync->routes, sync->host->gateway->config, false);
	firewall_close(&sync->firewall);
	if (sync->readable)
		event_free(sync->readable);
	if (sync->listener)
		mnl_socket_close(sync->listener);
	mnl_socket_close(sync->routes.netlink.socket);
	free(sync->routes.list.items);
	free(sync);
}
