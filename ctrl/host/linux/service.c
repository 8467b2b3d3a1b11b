/* With `ports: linux`: opens the tunnels' UDP ports, and follows their paths. */
#include "ctrl/gateway/service.h"

#include <errno.h>

#include "ctrl/gateway/sas.h"
#include "ctrl/gateway/usable.h"
#include "ctrl/host/host.h"
#include "ctrl/util/timer.h"
#include "dataplane/ports/linux/sockets.h"

#define PATH_PERIOD (250 * MILLISECOND)
/* A hub with more tunnels looks only at the paths that are in use. */
#define IDLE_PATHS_MAX 100
#define IDLE_AFTER (10 * SECOND)

static bool listen_on(const struct gateway *gateway, const struct config *config,
		      const struct config_tunnel *tunnel, uint16_t port,
		      char error[CONFIG_ERROR_MAX])
{
	int fault = sockets_port_listen(gateway->ports[PORT_WAN], port);
	const char *cause = fault == EADDRINUSE
				    ? "another program has it; stop the other IKE daemon"
			    : fault == ENOSPC ? "the gateway has as many UDP ports as it can have"
					      : strerror(fault);

	if (!fault && port != IKE_PORT &&
	    sockets_port_bound(gateway->ports[PORT_WAN], 4, port) != port)
		cause = "it needs CAP_NET_BIND_SERVICE";
	else if (!fault)
		return true;
	return fail(error, "%s:%u: tunnel \"%s\" cannot use UDP port %u: %s", config->path,
		    tunnel->line, tunnel->name, port, cause);
}

static bool open_ports(void *state, const struct config *config, char error[CONFIG_ERROR_MAX])
{
	const struct gateway *gateway = state;

	if (!config->linux_ports)
		return true;
	FOR_EACH_CHANGED_TUNNEL(gateway, i) {
		const struct config_tunnel *tunnel = &config->tunnels[i];

		if ((tunnel->ike && !(listen_on(gateway, config, tunnel, NAT_T_PORT, error) &&
				      listen_on(gateway, config, tunnel, IKE_PORT, error))) ||
		    (tunnel->udp_encap &&
		     !listen_on(gateway, config, tunnel, tunnel->local_port, error)))
			return false;
	}
	return true;
}

static void read_flags(const struct nlmsghdr *message, void *flags)
{
	*(unsigned *)flags = ((const struct rtmsg *)mnl_nlmsg_get_payload(message))->rtm_flags;
}

/* Linux keeps using the route of a link that has lost its carrier, and only marks it. */
static enum sa_path_fault ask_for_route(const struct ip_address *local,
					const struct ip_address *remote)
{
	struct netlink netlink;
	struct rtmsg header = {netlink_family(remote), ip_address_bits(remote->version),
			       .rtm_flags = RTM_F_FIB_MATCH};
	unsigned flags = 0;

	netlink.sequence = 0;
	if (!(netlink.socket = netlink_socket(0)))
		return PATH_OK;
	header.rtm_src_len = ip_address_is_any(local) ? 0 : header.rtm_dst_len;
	struct nlmsghdr *message =
		netlink_begin(&netlink, RTM_GETROUTE, 0, &header, sizeof(header));

	netlink_put_address(message, RTA_DST, remote);
	if (header.rtm_src_len)
		netlink_put_address(message, RTA_SRC, local);
	mnl_attr_put_u32(message, RTA_MARK, OUTER_MARK);
	int fault = netlink_ask(&netlink, read_flags, &flags);

	mnl_socket_close(netlink.socket);
	if (fault == ENETUNREACH || fault == EHOSTUNREACH || fault == EINVAL ||
	    fault == EACCES) /* the last two: blackhole and prohibit */
		return PATH_NO_ROUTE;
	return flags & RTNH_F_LINKDOWN ? PATH_NO_LINK : PATH_OK;
}

/* Linux knows the path's MTU, and the address to send from. IKE chooses its own. */
static void follow_path(void *state, struct gateway_tunnel *tunnel)
{
	struct gateway *gateway = state;
	struct gateway_sa *sa = gateway->config->linux_ports ? gateway_outbound_sa(tunnel) : NULL;
	enum sa_path_fault fault =
		sa ? ask_for_route(&tunnel->config->local, &sa->sa->path->ends.remote) : PATH_OK;

	if (fault != tunnel->linux_fault) {
		tunnel->linux_fault = fault;
		tunnel_review(gateway, tunnel);
	}
	if (!sa)
		return;
	struct endpoints ends = sa->sa->path->ends;

	if (!tunnel->config->ike)
		ends.local = tunnel->config->local;
	uint32_t mtu = sockets_probe_path(&ends.local, &ends.remote);

	if (!mtu)
		return;
	if (!ip_address_equal(&ends.local, &sa->sa->path->ends.local))
		gateway_move_sa(gateway, sa, &ends);
	gateway_publish_tunnel(gateway, tunnel, mtu < SOCKETS_MTU ? mtu : 0);
}

static void poll_path(void *state, struct gateway_tunnel *tunnel, uint64_t now)
{
	const struct gateway *gateway = state;
	const struct gateway_sa *sa =
		gateway->config->linux_ports ? gateway_outbound_sa(tunnel) : NULL;

	if (sa && (gateway->config->tunnel_count <= IDLE_PATHS_MAX || tunnel->linux_fault ||
		   now < shared_load(sa->sa->last_used) + IDLE_AFTER))
		follow_path(state, tunnel);
}

static void warn_of_lost_logins(const struct config *config, const struct config_tunnel *tunnel)
{
	struct ip_address own = tunnel->local;
	char text[IP_ADDRESS_TEXT_MAX];

	for (uint32_t i = 0; i < config->policy_count; i++)
		if (config->policies[i].action == POLICY_BYPASS)
			return;
	for (uint32_t i = 0;
	     !tunnel->interface && tunnel->remote.version && i < tunnel->own_selector_count; i++) {
		const struct selector *selector = &tunnel->selectors.items[i];
		struct ip_prefix local = selector_local(selector);

		if (selector->remote_length || !sockets_probe_path(&own, &tunnel->remote) ||
		    !prefix_holds(&local, &own))
			continue;
		log_warning("tunnel \"%s\" takes all the traffic of %s, so nobody can log in "
			    "there; a bypass policy with local_port: 22 keeps SSH",
			    tunnel->name, ip_address_format(&own, text));
		return;
	}
}

/* Before the first packet, and before the reload's policy leads any into a new SA. */
static void follow_new_paths(void *state)
{
	struct gateway *gateway = state;

	if (!gateway->config->linux_ports)
		return;
	FOR_EACH_CHANGED_TUNNEL(gateway, i) {
		follow_path(gateway, gateway->tunnels[i]);
		warn_of_lost_logins(gateway->config, gateway->tunnels[i]->config);
	}
}

/* Forwarding is the operator's to turn on, since it is not only for the tunnels. */
static void check_forwarding(const struct config *config, unsigned version)
{
	for (uint32_t i = 0; i < config->tunnel_count; i++) {
		const struct config_tunnel *tunnel = &config->tunnels[i];

		for (uint32_t j = 0; tunnel->names_local_ts && j < tunnel->local_ts.count; j++) {
			const struct ip_prefix *network = &tunnel->local_ts.items[j];

			if (network->address.version != version ||
			    network->length == ip_address_bits(version))
				continue;
			log_warning(
				"Linux does not forward IPv%1$u, so the tunnels serve only this "
				"machine; for its LAN, run `sysctl "
				"net.ipv%1$u.conf.all.forwarding=1`",
				version);
			return;
		}
	}
}

static bool start(struct gateway *gateway, __rte_unused void **state, char error[CONFIG_ERROR_MAX])
{
	for (unsigned version = 4; gateway->config->linux_ports && version <= 6; version += 2)
		if (!settings_forwards(version))
			check_forwarding(gateway->config, version);
	follow_new_paths(gateway);
	return open_ports(gateway, gateway->config, error);
}

const struct service linux_service = {.live_only = true,
				      .start = start,
				      .prepare = open_ports,
				      .commit = follow_new_paths,
				      .tunnel_changed = follow_path,
				      .poll_tunnel = poll_path,
				      .poll_period = PATH_PERIOD};
