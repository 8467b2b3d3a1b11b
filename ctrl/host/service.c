/* The host's life: its interfaces are made at the start, follow reloads, and go at the end. */
#include "ctrl/gateway/service.h"

#include <errno.h>
#include <sys/resource.h>

#include "ctrl/host/mirror.h"
#include "ctrl/socket/control.h"
#include "ctrl/util/timer.h"

#define LINK_POLL_PERIOD (100 * MILLISECOND)

static void follow_links(TIMER_PARAMETERS, void *argument)
{
	struct host *host = argument;

	for (unsigned i = 0; i < host->gateway->port_count; i++) {
		struct port *port = host->gateway->ports[i];

		if (!host->twins[i])
			continue;
		port->ops->refresh(port);
		if (link_set_carrier(host->twins[i], port->link_up))
			mirror_links_changed(host->mirror);
	}
}

static bool make_twins(struct host *host, char error[CONFIG_ERROR_MAX])
{
	const struct config *config = host->gateway->config;
	uint32_t wan_mtu = 0;
	bool any = false;

	for (unsigned i = 0; i < config->port_count; i++) {
		const struct port *port = host->gateway->ports[i];

		if (!isolate_port(host, &config->ports[i], error))
			return false;
		if (port->role == PORT_WAN)
			wan_mtu = RTE_MAX(wan_mtu, port->mtu);
		if (!port->addressed)
			continue;
		host->twins[i] = link_create(host, LINK_TWIN, i, config->ports[i].twin, port->mac,
					     port->mtu, error);
		if (!host->twins[i] ||
		    !link_set_addresses(host->twins[i], &config->ports[i].addresses, error))
			return false;
		any = true;
	}
	if (!any)
		return true;
	/* Gateways that share a machine can rename their twins, but not this. */
	const char *name =
		if_nametoindex(POLICY_LINK_NAME) ? POLICY_LINK_NAME "%d" : POLICY_LINK_NAME;

	host->policy_link = link_create(host, LINK_POLICY, NO_TUNNEL, name, NULL, wan_mtu, error);
	return host->policy_link && link_set_carrier(host->policy_link, true);
}

static bool apply(struct host *host, char error[CONFIG_ERROR_MAX])
{
	settings_set_forwarding(host, host->gateway->config->default_action == POLICY_HOST);

	/* First, or Linux's own packets could fall from an interface that goes to a route in clear.
	 */
	bool routes_done = own_routes_apply(host, false, error);

	return tunnel_links_apply(host, error) && routes_done;
}

void host_linux_changed(struct host *host)
{
	char error[CONFIG_ERROR_MAX];

	if (!own_routes_apply(host, true, error))
		log_warning("%s", error);
	host->steered[0] = host->steered[1] = false;
	own_routes_steer(host, 4, true);
	own_routes_steer(host, 6, true);
}

/* The gateway ends for a new interface, which Linux must not forward from meanwhile. */
static void isolate_new_interfaces(void *state)
{
	const struct gateway *gateway = ((struct host *)state)->gateway;
	char error[CONFIG_ERROR_MAX];

	for (unsigned i = 0; i < gateway->port_count; i++)
		if (gateway->ports[i]->replaced &&
		    !isolate_port(state, &gateway->config->ports[i], error))
			log_warning("%s", error);
}

static void stop(void *state)
{
	struct host *host = state;

	mirror_destroy(host->mirror);
	host->mirror = NULL;
	own_routes_steer(host, 4, false);
	own_routes_steer(host, 6, false);
	settings_set_forwarding(host, false);
	for (uint32_t i = 0; i < host->gateway->config->tunnel_count; i++)
		tunnel_link_retire(host->gateway->tunnels[i]);
	link_retire(host->policy_link);
	for (unsigned i = 0; i < PORTS_MAX; i++)
		link_retire(host->twins[i]);
	links_delete_retired(host);
	event_free(host->packets_waiting);
	event_free(host->link_timer);
	mnl_socket_close(host->netlink.socket);
	free(host->own_routes.items);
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
	if (!make_twins(host, error) || !tunnel_links_accept(host, host->gateway->config, error) ||
	    !apply(host, error))
		return false;
	follow_links(-1, 0, host);
	/* With no addressed port, nothing is routed. */
	if (!host->policy_link)
		return true;
	own_routes_steer(host, 4, true);
	own_routes_steer(host, 6, true);
	host->mirror = mirror_create(host, error);
	mirror_catch_up(host->mirror);
	return host->mirror;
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
	host->packets_waiting =
		must(event_new(gateway->events, dataplane_host_fd(gateway->dataplane),
			       EV_READ | EV_PERSIST, packets_to_linux, host));
	event_add(host->packets_waiting, NULL);
	if (!set_up(host, error)) {
		stop(host);
		return false;
	}
	*state = host;
	return true;
}

static bool accepts(void *state, const struct config *config, char error[CONFIG_ERROR_MAX])
{
	struct host *host = state;

	/* A route that was added to take over from a rule must be in force before the rule goes. */
	return tunnel_links_accept(host, config, error) &&
	       (mirror_catch_up(host->mirror) ||
		fail(error, "%s: Linux's routes cannot be read just now; try again", config->path));
}

static void reloaded(void *state, __attribute__((unused)) const struct config *old)
{
	struct host *host = state;
	char error[CONFIG_ERROR_MAX];

	if (!apply(host, error))
		log_warning("%s", error);
	mirror_catch_up(host->mirror);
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
	control_answer(client, mirror_describe(((struct host *)state)->mirror));
}

const struct service host_service = {
	.live_only = true,
	.start = start,
	.accepts = accepts,
	.tunnel_removed = tunnel_removed,
	.reloaded = reloaded,
	.tunnel_changed = tunnel_changed,
	.event = take_event,
	.commands = (const struct control_command[]){{"routes", show_routes}, {}},
	.shutdown = isolate_new_interfaces,
	.stop = stop,
};
