/*
 * Linux as the gateway's host. It gets an interface for each addressed port and routed tunnel,
 * does ARP, neighbour discovery and routing on them, and its tables are mirrored to the dataplane.
 */
#pragma once

#include <net/if.h>

#include "ctrl/gateway/tunnels.h"
#include "ctrl/host/netlink.h"
#include "ctrl/util/list.h"
#include "ctrl/util/prefixes.h"

/* Linux's routes to the policy tunnels' remote_ts lead here. */
#define POLICY_LINK_NAME "esplane"
#define ROUTE_PROTOCOL 50 /* unassigned among routing protocols, and ESP's number */
/* Of the unreachable routes that hold a tunnel's traffic once its route is gone. */
#define METRIC_GUARD UINT32_MAX
#define METRIC_DEFAULT_GUARD 1999 /* ahead of the gateway's own default routes */

enum link_kind {
	LINK_TWIN,   /* a port's TAP */
	LINK_TUNNEL, /* a routed tunnel's TUN */
	LINK_POLICY, /* the one TUN of all other tunnels */
};

struct link {
	struct host *host;
	enum link_kind kind;
	uint32_t target; /* the port's index, the tunnel's id, or NO_TUNNEL */
	char name[IFNAMSIZ];
	uint32_t index;
	int fd;
	struct event *readable;
	uint32_t mtu;
	bool carrier;
	LIST_OF(struct ip_prefix) addresses;
};

/* A route that the configuration asks of Linux. */
struct own_route {
	struct ip_prefix prefix;
	uint32_t metric, interface;
	struct ip_address gateway, source;
};

typedef LIST_OF(struct own_route) own_route_list;

struct host {
	struct gateway *gateway;
	struct link *twins[PORTS_MAX]; /* NULL for a port with no address */
	struct link *policy_link;
	void *links; /* a search tree, by index */
	LIST_OF(struct link *) retired;
	struct event *packets_waiting, *link_timer;
	struct mirror *mirror;
	own_route_list own_routes;
	bool steered[2]; /* IPv4, IPv6: see own_routes_steer() */
	bool forwards, turned_on_ipv6_forwarding;
	struct netlink netlink;
};

/* service.c */

/* Linux may have lost some of what the gateway set up in it. */
void host_linux_changed(struct host *host);

/* link.c. An interface lasts as long as its descriptor, so none outlives the daemon. */

/* It is up, and has no carrier. mac is only for a twin. */
struct link *link_create(struct host *host, enum link_kind kind, uint32_t target, const char *name,
			 const uint8_t *mac, uint32_t mtu, char error[CONFIG_ERROR_MAX]);
/* The interface and its routes stay until links_delete_retired(). Takes NULL. */
void link_retire(struct link *link);
void links_delete_retired(struct host *host);
/* NULL if the interface is not the gateway's. */
struct link *link_find(const struct host *host, uint32_t index);
bool link_set_addresses(struct link *link, const struct config_prefixes *addresses,
			char error[CONFIG_ERROR_MAX]);
/* Returns whether it changed. */
bool link_set_carrier(struct link *link, bool carrier);
void link_set_mtu(struct link *link, uint32_t mtu);
/* RTM_NEWADDR or RTM_DELADDR. 0 or an errno. */
int link_change_address(struct netlink *netlink, uint16_t type, uint32_t index,
			const struct ip_prefix *address);

/* settings.c: what is under /proc/sys. */

void settings_prepare_link(const struct link *link);
/* Linux forwards with default: host, and not otherwise. */
void settings_set_forwarding(struct host *host, bool forwards);

/* packets.c */

/* Event callbacks, given the link and the host. */
void packets_from_linux(evutil_socket_t fd, short what, void *link);
void packets_to_linux(evutil_socket_t fd, short what, void *host);

/* isolate.c */

/* Cuts Linux off from the interface under an AF_PACKET or AF_XDP port, for good. */
bool isolate_port(struct host *host, const struct config_port *port, char error[CONFIG_ERROR_MAX]);

/* own_routes.c */

/* Brings Linux's routes in line with the configuration. again: even those that it should have. */
bool own_routes_apply(struct host *host, bool again, char error[CONFIG_ERROR_MAX]);
/*
 * Where another interface has the machine's default route, what Linux sends from a WAN address,
 * such as IKE, would leave there. This sends it to the port's gateway.
 */
void own_routes_steer(struct host *host, unsigned version, bool on);

/* tunnel_links.c */

bool tunnel_links_accept(const struct host *host, const struct config *next,
			 char error[CONFIG_ERROR_MAX]);
/* Makes, renames and removes interfaces as the configuration says. Does all it can. */
bool tunnel_links_apply(struct host *host, char error[CONFIG_ERROR_MAX]);
void tunnel_link_retire(struct gateway_tunnel *tunnel);
/* Brings its carrier and MTU up to date. */
void tunnel_link_refresh(struct host *host, const struct gateway_tunnel *tunnel);
