/*
 * Linux as the gateway's host. It gets an interface for each addressed port and routed tunnel,
 * does ARP, neighbour discovery and routing on them, and its tables are mirrored to the dataplane.
 */
#pragma once

#include <net/if.h>

#include "ctrl/gateway/tunnels.h"
#include "ctrl/host/firewall.h"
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
	uint32_t mtu;
	bool carrier, was_down;
	LIST_OF(struct ip_prefix) addresses;
};

struct host {
	struct gateway *gateway;
	struct link *twins[PORTS_MAX]; /* NULL for a port with no address */
	struct link *policy_link;
	void *links; /* a search tree, by index */
	LIST_OF(struct link *) retired, prepared;
	bool trades_links; /* the last reload gives one tunnel the name of another's interface */
	char fault[CONFIG_ERROR_MAX]; /* what Linux refused of the last reload, too late to undo it
				       */
	unsigned instance;	      /* among the gateways of its network namespace */
	struct event *link_timer;
	struct packets *packets;
	struct mirror *mirror;
	struct sync *sync;
	struct mender *mender;
	struct uplinks *uplinks;
	struct netlink netlink;
};

/* Whether Linux keeps its interfaces, and the TUNs carry all cleartext. */
static inline bool host_is_linux(const struct host *host)
{
	return host->gateway->ports[0]->of_linux;
}

static inline bool ports_have_version(const struct config *config, unsigned version)
{
	for (unsigned i = 0; i < config->port_count; i++) {
		for (uint32_t j = 0; j < config->ports[i].addresses.count; j++)
			if (config->ports[i].addresses.items[j].address.version == version)
				return true;
		if (config->ports[i].dhcp && version == 4)
			return true;
	}
	return false;
}

/* link.c. An interface lasts as long as its descriptor, so none outlives the daemon. */

/* It is up, and has no carrier. */
struct link *link_create(struct host *host, enum link_kind kind, uint32_t target, const char *name,
			 uint32_t mtu, char error[CONFIG_ERROR_MAX]);
/* The interface and its routes stay until links_delete_retired(). Takes NULL. */
void link_retire(struct link *link);
void links_delete_retired(struct host *host);
/* Makes it again if it is gone, and gives it back its settings and addresses. */
void link_mend(struct link *link);
/* Whether Linux's description of it has what the gateway set. */
bool link_is_as_set(const struct link *link, const struct nlmsghdr *message);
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
/* Those without which it carries nothing. */
void settings_mend_link(const char *name, enum link_kind kind);
void settings_follow_rp_filter(const char *name);
bool settings_has_ipv6(const char *name);
bool settings_forwards(unsigned version);
void settings_forward_ipv6(bool on);

/* packets.c: a thread that carries packets between Linux and the dataplane. */

struct packets *packets_start(const struct gateway *gateway);
void packets_stop(struct packets *packets);
/* The thread uses the link from the one to the other. A port or a tunnel has one at a time. */
void packets_attach(struct link *link);
void packets_detach(struct link *link);

/* mend.c: notices when Linux loses what the gateway has set up. */

struct mender *mender_create(struct host *host);
/* Takes NULL. */
void mender_destroy(struct mender *mender);

/* tunnel_links.c */

bool tunnel_links_accept(const struct host *host, const struct config *next,
			 char error[CONFIG_ERROR_MAX]);
/* For the tunnels that change: makes the interfaces whose names are free, or none. */
bool tunnel_links_prepare(struct host *host, char error[CONFIG_ERROR_MAX]);
void tunnel_links_abandon(struct host *host);
/* Hands those to their tunnels, and renames, readdresses and removes the others. Does all it can.
 */
bool tunnel_links_apply(struct host *host, char error[CONFIG_ERROR_MAX]);
void tunnel_link_retire(struct gateway_tunnel *tunnel);
/* Brings its carrier and MTU up to date. */
void tunnel_link_refresh(struct host *host, const struct gateway_tunnel *tunnel);
