#include "ctrl/gateway/usable.h"

#include "ctrl/gateway/private.h"
#include "ctrl/util/timer.h"

#define WATCH_PERIOD (100 * MILLISECOND)
#define REVIEWED_A_TURN 1024u

bool sa_lacks_numbers(const struct gateway *gateway, const struct gateway_sa *sa)
{
	return *gateway->disk_fault && sa_position(sa->sa) >= sa->sa->reserved;
}

/* An SA knows where a peer is that the configuration gives no address, or that has moved. */
static const struct ip_address *peer_of(const struct gateway_tunnel *tunnel)
{
	const struct gateway_sa *sa = gateway_outbound_sa(tunnel);

	return sa ? &sa->sa->path->ends.remote : &tunnel->config->remote;
}

enum sa_path_fault tunnel_path_fault(const struct gateway *gateway,
				     const struct gateway_tunnel *tunnel)
{
	if (!gateway->live)
		return PATH_OK;
	return dataplane_path_fault(gateway->dataplane, &tunnel->config->local, peer_of(tunnel))
		       ?: tunnel->linux_fault;
}

const char *describe_path_fault(const struct gateway *gateway, const struct gateway_tunnel *tunnel,
				char text[CONFIG_ERROR_MAX])
{
	enum sa_path_fault fault = tunnel_path_fault(gateway, tunnel);
	char local[IP_ADDRESS_TEXT_MAX], peer[IP_ADDRESS_TEXT_MAX];

	if (fault == PATH_OK)
		return NULL;
	ip_address_format(&tunnel->config->local, local);
	if (fault == PATH_NO_LOCAL_ADDRESS && tunnel->config->uplink_count)
		fail(text, "the port %s has no address; a DHCP server may have yet to answer",
		     gateway->config->ports[tunnel->config->uplinks[0]].name);
	else if (fault == PATH_NO_LOCAL_ADDRESS)
		fail(text,
		     "its local address %s is not one of this machine's; unless this is a standby, "
		     "set local to the WAN port's address, even behind a NAT",
		     local);
	else if (fault == PATH_NO_ROUTE && ip_address_is_any(&tunnel->config->local))
		fail(text, "this machine has no route to %s",
		     ip_address_format(peer_of(tunnel), peer));
	else if (fault == PATH_NO_ROUTE)
		fail(text,
		     "this machine has no route from %s to %s; check the WAN port's link and "
		     "gateway",
		     local, ip_address_format(peer_of(tunnel), peer));
	else
		fail(text, "the link of the port that leads to %s is down; check its cable",
		     ip_address_format(peer_of(tunnel), peer));
	return text;
}

bool tunnel_can_send(const struct gateway *gateway, const struct gateway_tunnel *tunnel)
{
	const struct gateway_sa *sa = gateway_outbound_sa(tunnel);

	return sa && !sa_lacks_numbers(gateway, sa) &&
	       tunnel_path_fault(gateway, tunnel) == PATH_OK;
}

static const char *first_obstacle(const struct gateway_tunnel *tunnel)
{
	for (unsigned i = 0; i < OBSTACLES; i++)
		if (tunnel->obstacles[i])
			return tunnel->obstacles[i];
	return NULL;
}

bool tunnel_is_usable(const struct gateway *gateway, const struct gateway_tunnel *tunnel)
{
	return !first_obstacle(tunnel) && tunnel_can_send(gateway, tunnel);
}

/*
 * The peer answers a monitor by whichever tunnel it prefers, so a dead primary can fail its
 * backup's monitor too. Both ends then choose the one that they still hear.
 */
static enum tunnel_standing standing_of(const struct gateway *gateway,
					const struct gateway_tunnel *tunnel)
{
	if (tunnel->obstacles[OBSTACLE_INACTIVE] || !tunnel_can_send(gateway, tunnel))
		return STANDING_NONE;
	if (tunnel->obstacles[OBSTACLE_MONITOR])
		return tunnel->is_heard ? STANDING_HEARD : STANDING_UNHEARD;
	return STANDING_USABLE;
}

void tunnel_review(struct gateway *gateway, struct gateway_tunnel *tunnel)
{
	if (standing_of(gateway, tunnel) != tunnel->tunnel->standing)
		gateway_tunnel_changed(gateway, tunnel);
}

void tunnel_set_obstacle(struct gateway *gateway, struct gateway_tunnel *tunnel,
			 enum obstacle obstacle, const char *reason)
{
	free(tunnel->obstacles[obstacle]);
	tunnel->obstacles[obstacle] = reason ? must(strdup(reason)) : NULL;
	tunnel_review(gateway, tunnel);
}

struct gateway_tunnel *tunnel_carrier(const struct gateway *gateway,
				      const struct gateway_tunnel *tunnel)
{
	const struct policy_rule *primary = policy_primary_of(gateway->policy, tunnel->tunnel);

	return primary ? gateway_tunnel_by_id(gateway,
					      tunnel_for_rule(gateway->policy, primary)->id)
		       : NULL;
}

void tunnel_status_add_reason(json_t *status, const char *reason)
{
	const char *other = json_string_value(json_object_get(status, "reason"));

	json_object_set_new(status, "reason",
			    json_sprintf("%s%s%s", reason, other ? "; " : "", other ?: ""));
}

json_t *tunnel_status(const struct gateway *gateway, const struct gateway_tunnel *tunnel)
{
	const struct gateway_tunnel *carrier = tunnel_carrier(gateway, tunnel);
	const char *obstacle = first_obstacle(tunnel);
	bool up = tunnel_is_usable(gateway, tunnel);
	char fault[CONFIG_ERROR_MAX];
	json_t *status = json_pack("{sb ss ss? ss?}", "up", up, "state", up ? "up" : "down",
				   "reason", describe_path_fault(gateway, tunnel, fault), "carrier",
				   carrier ? carrier->config->name : NULL);

	services_describe_tunnel(gateway, tunnel, status);
	if (obstacle) {
		json_object_set_new(status, "state", json_string("down"));
		tunnel_status_add_reason(status, obstacle);
	}
	return status;
}

/* SAs and obstacles announce their changes. Links, routes and the disk have to be watched. */
struct watch {
	struct gateway *gateway;
	struct event *timer;
	uint64_t paths;	   /* dataplane_paths_version(), as the last round began */
	uint32_t reviewed; /* tunnels, in this round */
};

static void announce(struct gateway *gateway, const struct gateway_tunnel *tunnel)
{
	const struct gateway_tunnel *carrier = tunnel_carrier(gateway, tunnel);
	json_t *details = carrier ? json_pack("{ss}", "carrier", carrier->config->name) : NULL;

	if (!tunnel->was_usable) {
		json_t *status = tunnel_status(gateway, tunnel);
		const char *reason = json_string_value(json_object_get(status, "reason"));

		details = details ?: json_object();
		json_object_set_new(details, "reason",
				    json_string(reason ?: "its last SA was deleted"));
		json_decref(status);
	}
	gateway_emit(gateway, tunnel->was_usable ? "up" : "down", tunnel, details);
}

static void follow(void *state, struct gateway_tunnel *tunnel)
{
	struct gateway *gateway = ((struct watch *)state)->gateway;
	enum tunnel_standing standing = standing_of(gateway, tunnel);

	if (standing != tunnel->tunnel->standing)
		dataplane_set_standing(gateway->dataplane, tunnel->tunnel, standing);
	if (tunnel->was_usable == (standing == STANDING_USABLE))
		return;
	tunnel->was_usable = !tunnel->was_usable;
	announce(gateway, tunnel);
}

static void watch_paths(TIMER_PARAMETERS, void *argument)
{
	struct watch *watch = argument;
	struct gateway *gateway = watch->gateway;
	uint32_t count = gateway->config->tunnel_count;

	if (!watch->reviewed) {
		uint64_t paths = dataplane_paths_version(gateway->dataplane);

		if (paths == watch->paths)
			return;
		watch->paths = paths;
	}
	uint32_t end = RTE_MIN(count, watch->reviewed + REVIEWED_A_TURN);

	for (uint32_t i = watch->reviewed; i < end; i++)
		tunnel_review(gateway, gateway->tunnels[i]);
	watch->reviewed = end < count ? end : 0;
	timer_set(watch->timer, watch->reviewed ? MICROSECOND : WATCH_PERIOD);
}

static void poll_tunnel(void *state, struct gateway_tunnel *tunnel, __rte_unused uint64_t now)
{
	tunnel_review(((struct watch *)state)->gateway, tunnel);
}

static void tunnel_removed(void *state, struct gateway_tunnel *tunnel)
{
	if (tunnel->was_usable)
		gateway_emit(((struct watch *)state)->gateway, "down", tunnel,
			     json_pack("{ss}", "reason", "a reload removed it"));
}

static bool start(struct gateway *gateway, void **state, __rte_unused char error[CONFIG_ERROR_MAX])
{
	struct watch *watch = *state = must(calloc(1, sizeof(*watch)));

	watch->gateway = gateway;
	watch->timer = timer_every(gateway->events, WATCH_PERIOD, watch_paths, watch);
	for (uint32_t i = 0; i < gateway->config->tunnel_count; i++) {
		tunnel_review(gateway, gateway->tunnels[i]);
		follow(watch, gateway->tunnels[i]); /* its hooks are not called yet */
	}
	return true;
}

static void stop(void *state)
{
	event_free(((struct watch *)state)->timer);
	free(state);
}

const struct service usable_service = {
	.start = start,
	.tunnel_removed = tunnel_removed,
	.poll_tunnel = poll_tunnel,
	.poll_period = 500 * MILLISECOND,
	.tunnel_changed = follow,
	.stop = stop,
};
