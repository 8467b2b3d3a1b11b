/* The part of the boundary that Linux enforces, since only Linux knows where a packet came from. */
#pragma once

#include <net/if.h>
#include <stdio.h>

#include "ctrl/config/config.h"
#include "ctrl/util/list.h"

#define REROUTE_MARK 0x65730000	   /* plus the instance */
#define MAIN_TABLE_MARK 0x65738000 /* likewise */

/* Linux's link groups, by which the rules know the gateway's interfaces from the machine's others.
 */
enum link_side {
	SIDE_LAN = 1,
	SIDE_WAN,
	SIDE_TUNNEL,
};

/* Gateways that share a network namespace are numbered from 0. */
static inline uint32_t firewall_group(unsigned instance, enum link_side side)
{
	return REROUTE_MARK + 4 * instance + side;
}

typedef LIST_OF(struct ip_prefix) prefix_list;

/* The addresses that tunnels are for, on either side, and the rules that name more. */
struct protection {
	prefix_list local, remote;
	LIST_OF(struct selector) services;
	bool breaks_out;
};

struct interface_name {
	char text[IFNAMSIZ];
};

struct firewall {
	struct nft_ctx *nft; /* its socket owns the table that cannot be flushed */
	char name[IFNAMSIZ];
	unsigned instance;
	char *rules;			/* as last loaded */
	bool turned_on_ipv6_forwarding; /* kept in the table, for the next daemon after a crash */
	LIST_OF(struct interface_name) uplinks; /* with `ports: linux` */
};

struct protection protection_find(const struct config *config);
void protection_free(struct protection *protection);

struct nft_ctx *nft_open(void);
/* False with nft's first line of complaint. */
bool nft_apply(struct nft_ctx *nft, const char *commands, char error[CONFIG_ERROR_MAX]);

void firewall_open(struct firewall *firewall, const char *name, unsigned instance);
/*
 * Whether Linux must enforce both host.allow lists during a reload. Until the dataplane has the new
 * policy, it hands Linux what the old one left to the old list.
 */
bool firewall_needs_overlap(const struct config *old, const struct config *next);
/* All or nothing. old: still in the dataplane, or NULL. again: even if nothing differs. */
bool firewall_apply(struct firewall *firewall, const struct config *config,
		    const struct config *old, bool again, char error[CONFIG_ERROR_MAX]);
/* The same for other rules, which it frees. The live ones, if any, go with the daemon. */
bool firewall_load(struct firewall *firewall, char *rules, char *live_rules, bool again,
		   char error[CONFIG_ERROR_MAX]);
/* The set is called by its name and the IP version. */
void firewall_write_set(FILE *out, const char *name, unsigned version, const prefix_list *sorted);
/* One for each version. It sorts the list. */
void firewall_write_sets(FILE *out, const char *name, prefix_list list);
void firewall_write_rule(FILE *out, const struct selector *selector, enum direction direction,
			 const char *action);
/* One table stays. */
void firewall_close(struct firewall *firewall);
