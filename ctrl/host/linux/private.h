/* What the files of steering offer each other. */
#pragma once

#include <stdio.h>

#include "ctrl/host/host.h"
#include "ctrl/host/linux/steering.h"

/* On what a bypass policy matches, which is routed as OUTER_MARK's packets are, past the tunnels.
 */
#define BYPASS_MARK 0x65737002

/* survey.c: the machine as it is now. */
struct survey {
	LIST_OF(uint32_t) tunnels; /* the indexes of the routed tunnels' interfaces, sorted */
	LIST_OF(struct ip_address) addresses;
	/* The networks that routes name, on the uplinks and on the machine's other interfaces. */
	prefix_list beside, inside;
	/* By IP version: the default route, or half of it, belongs to a routed tunnel. */
	bool tunnels_all[2];
	own_route_list outer_routes; /* for TABLE_OUTER */
};

/* Also adds to the firewall's uplinks: those with a default route, or a route to a peer. */
struct survey survey_take(struct netlink *netlink, struct firewall *firewall,
			  const struct config *config);
void survey_free(struct survey *survey);

/* claims.c: the traffic that the tunnels' own selectors name. */
struct claim {
	struct ip_prefix local, remote;
	bool gives_source; /* the machine's own connections to remote are to start from local */
};
typedef LIST_OF(struct claim) claim_list;

/* Whether no router forwards to it. */
bool prefix_is_on_one_link(const struct ip_prefix *prefix);
/* Of the routed tunnels or of the others. Sorted by local, and then by remote. */
claim_list claims_find(const struct config *config, const struct survey *survey, bool routed);
/* Where the claims of first's local network end. */
const struct claim *claims_next_local(const claim_list *claims, const struct claim *first);

/* filter.c: the text of the nftables rules. The second is for as long as the daemon lives. */
char *filter_write(const struct firewall *firewall, const struct config *config,
		   const struct survey *survey, const claim_list *claims);
char *filter_write_ike_ports(const struct port *sockets);

/* rules.c: Linux's routing rules. */
struct rule {
	uint32_t priority;
	struct ip_prefix source;      /* its version is the rule's */
	uint32_t mark, table, target; /* with neither of the last two, it does nothing */
};
typedef LIST_OF(struct rule) rule_list;

rule_list rules_read(struct netlink *netlink);
/* Of those that lack, RTM_NEWRULE adds each, and RTM_DELRULE removes each. 0 or an errno. */
int rules_change(struct netlink *netlink, uint16_t type, const rule_list *rules,
		 const rule_list *others);
