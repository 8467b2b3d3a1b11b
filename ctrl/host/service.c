/* The host's life: its interfaces are made at the start, follow reloads, and go at the end. */
#include "ctrl/gateway/service.h"

#include <errno.h>
#include <sys/resource.h>

#include "ctrl/host/boot_guard.h"
#include "ctrl/host/isolate.h"
#include "ctrl/host/mirror.h"
#include "ctrl/host/sync.h"
#include "ctrl/host/uplinks/uplinks.h"
#include "ctrl/socket/control.h"
#include "ctrl/util/timer.h"

#define LINK_POLL_PERIOD (100 * MILLISECOND)

static void follow_links(TIMER_PARAMETERS, void *argument)
{
	struct host *host = argument;

	for (unsigned i = 0; i < host->gateway->port_count; i++) {
		struct port *port = host->gateway->ports[i];

		if (!port->addressed)
			continue;
		port->ops->refresh(port);
		if (host->twins[i] && link_set_carrier(host->twins[i], port->link_up))
			mirror_link_changed(host->mirror, host->twins[i]);
	}
	if (host->uplinks)
		uplinks_follow(host->uplinks);
}

/* The policy link comes first, since its name numbers the gateways that share a machine. */
static bool make_policy_link(struct host *host, char error[CONFIG_ERROR_MAX])
{
	const char *name = if_nametoindex(POLICY_LINK_NAME) && !host_is_linux(host)
				   ? POLICY_LINK_NAME "%d"
				   : POLICY_LINK_NAME;
	uint32_t wan_mtu = 0;
	bool any = false;

	for (unsigned i = 0; i < host->gateway->port_count; i++) {
		const struct port *port = host->gateway->ports[i];

		wan_mtu = RTE_MAX(wan_mtu, port->role == PORT_WAN ? port->mtu : 0);
		any |= port->addressed || port->of_linux;
	}
	if (!any)
		return true;
	host->policy_link = link_create(host, LINK_POLICY, NO_TUNNEL, name, wan_mtu, error);
	if (!host->policy_link)
		return false;
	packets_attach(host->policy_link);
	return true;
}

static bool make_twins(struct host *host, char error[CONFIG_ERROR_MAX])
{
	for (unsigned i = 0; i < host->gateway->config->port_count; i++) {
		const struct config_port *config = &host->gateway->config->ports[i];
		const struct port *port = host->gateway->ports[i];

		if (!config_port_has_twin(config))
			continue;
		host->twins[i] = link_create(host, LINK_TWIN, i, config->twin, port->mtu, error);
		if (!host->twins[i] ||
		    !link_set_addresses(host->twins[i], &config->addresses, error))
			return false;
		packets_attach(host->twins[i]);
	}
	return true;
}

/* The gateway ends for a new interface, which Linux must not forward from meanwhile. */
static void isolate_new_interfaces(void *state)
{
	const struct gateway *gateway = ((struct host *)state)->gateway;
	char error[CONFIG_ERROR_MAX];

	if (*gateway->failure && !isolate_ports(gateway->config, error))
		log_warning("%s", error);
}

static void stop(void *state)
{
	struct host *host = state;

	uplinks_destroy(host->uplinks);
	mender_destroy(host->mender);
	sync_destroy(host->sync);
	mirror_destroy(host->mirror);
	host->mirror = NULL;

	for (uint32_t i = 0; i < host->gateway->config->tunnel_count; i++)
		tunnel_link_retire(host->gateway->tunnels[i]);
	link_retire(host->policy_link);
	for (unsigned i = 0; i < PORTS_MAX; i++)
		link_retire(host->twins[i]);
	links_delete_retired(host);
	packets_stop(host->packets);
	event_free(host->link_timer);
	mnl_socket_close(host->netlink.socket);
	free(host->prepared.items);
	free(host);
}

/* Each routed tunnel holds a descriptor. */
static void allow_many_files(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

static bool set_up(struct host *host, char error[CONFIG_ERROR_MAX])
{
	allow_many_files();
	if (!make_policy_link(host, error) || !make_twins(host, error) ||
	    !tunnel_links_accept(host, host->gateway->config, error) ||
	    !tunnel_links_apply(host, error))
		return false;
	follow_links(-1, 0, host);
	/* With no addressed port, nothing is routed. */
	if (!host->policy_link)
		return true;
	host->sync = sync_create(host, error);
	if (!host->sync)
		return false;
	link_set_carrier(host->policy_link, true);
	host->mender = mender_create(host);
	host->mirror = mirror_create(host, error);
	mirror_catch_up(host->mirror);
	host->uplinks = host->mirror ? uplinks_create(host, error) : NULL;
	if (host->uplinks)
		boot_guard_lift();
	return host->uplinks;
}

static bool start(struct gateway *gateway, void **state, char error[CONFIG_ERROR_MAX])
{
	struct mnl_socket *socket = netlink_socket(0);

	if (!socket)
		return fail(error, "cannot open a netlink socket: %s", strerror(errno));

	struct host *host = must(calloc(1, sizeof(*host)));

	host->gateway = gateway;
	host->netlink.socket = socket;
	host->link_timer = timer_every(gateway->events, LINK_POLL_PERIOD, follow_links, host);
	host->packets = packets_start(gateway);
	if (!set_up(host, error)) {
		stop(host);
		return false;
	}
	*state = host;
	return true;
}

static bool accepts(void *state, const struct config *config, char error[CONFIG_ERROR_MAX])
{
	return tunnel_links_accept(state, config, error);
}

static bool prepare(void *state, const struct config *config, char error[CONFIG_ERROR_MAX])
{
	struct host *host = state;

	if (!tunnel_links_prepare(host, error))
		return false;
	if (host->sync)
		sync_prepare(host->sync, config);
	return true;
}

static void abandon(void *state)
{
	struct host *host = state;

	if (host->sync)
		sync_settle(host->sync);
	mirror_abandon_reload(host->mirror);
	tunnel_links_abandon(host);
}

static bool is_settled(void *state, char fault[CONFIG_ERROR_MAX])
{
	const struct host *host = state;

	if (host->sync && !sync_is_settled(host->sync))
		return fail(fault, "Linux's firewall has yet to take the new host.allow");
	if (*host->fault)
		fail(fault, "%s", host->fault);
	return true;
}

static void reloaded(void *state, __attribute__((unused)) const struct config *old)
{
	struct host *host = state;

	*host->fault = 0;
	tunnel_links_apply(host, host->fault);
	if (host->sync)
		sync_settle(host->sync);
	if (host->uplinks)
		uplinks_reloaded(host->uplinks);
}

static void poll_tunnel(void *state, struct gateway_tunnel *tunnel, __rte_unused uint64_t now)
{
	uplinks_watch_address(((struct host *)state)->gateway, tunnel);
}

static void tunnel_removed(__attribute__((unused)) void *state, struct gateway_tunnel *tunnel)
{
	tunnel_link_retire(tunnel);
}

static void tunnel_changed(void *state, struct gateway_tunnel *tunnel)
{
	tunnel_link_refresh(state, tunnel);
}

static void take_event(void *state, const struct dataplane_event *event)
{
	struct host *host = state;

	if (event->kind == EVENT_RESOLVE && host->mirror)
		mirror_resolve(host->mirror, event->port, &event->address);
}

static void show_routes(void *state, __attribute__((unused)) const json_t *request,
			struct control_client *client)
{
	mirror_show(((struct host *)state)->mirror, client);
}

const struct service host_service = {
	.live_only = true,
	.start = start,
	.accepts = accepts,
	.prepare = prepare,
	.abandon = abandon,
	.is_settled = is_settled,
	.tunnel_removed = tunnel_removed,
	.reloaded = reloaded,
	.poll_tunnel = poll_tunnel,
	.poll_period = LINK_POLL_PERIOD,
	.tunnel_changed = tunnel_changed,
	.event = take_event,
	.commands = (const struct control_command[]){{"routes", show_routes}, {}},
	.shutdown = isolate_new_interfaces,
	.stop = stop,
};
