/*
 * The configuration as charon sees it. Tunnels with the same peer and IKE settings form one
 * connection, because a responder chooses its connection before it sees any selectors. A tunnel has
 * one child, or one for each pair of networks.
 */
#pragma once

#include "ctrl/charon/charon.h"
#include "ctrl/gateway/sas.h"
#include "ctrl/util/timer.h"

#define IKE_NAME_MAX (CONFIG_NAME_MAX + 24)
#define REASON_MAX (2 * WIRE_DETAIL_MAX)
#define NO_ANSWER "does not answer; check its address, and that UDP 500 and 4500 pass"

enum attempt {
	ATTEMPT_NONE,
	ATTEMPT_DELAYED, /* after a failure, or until this machine can send */
	ATTEMPT_QUEUED,
	ATTEMPT_FRESH, /* under way, and counted against the limit */
	ATTEMPT_SLOW,  /* under way */
};

struct ike_child {
	uint32_t reqid; /* first, as the key of ike.children; never used twice */
	struct ike_tunnel *tunnel;
	uint32_t sending;	      /* its outbound SAs, but for those whose IKE SA is in doubt */
	struct child_sa *unconfirmed; /* one of them that waits until the peer has it too */
	enum attempt attempt;
	unsigned failures;   /* in a row */
	uint64_t last_start; /* clock_now() */
	bool wanted;	     /* for one attempt, whatever start: says */
	bool rekey_asked;
	enum wire_offer offer; /* of this attempt */
	uint32_t pair;	       /* an index of the tunnel's selectors */
	struct flow packet;    /* that found no SA */
	struct event *timer;
	TAILQ_ENTRY(ike_child) queue_link;
};

struct ike_tunnel {
	struct ike *ike;
	struct gateway_tunnel *base;
	struct connection *connection;
	LIST_ENTRY(ike_tunnel) link;
	char name[IKE_NAME_MAX];       /* as charon can take it */
	struct evbuffer *child_config; /* what charon was told, to notice a change */
	char *reason;		       /* of the last failure, or NULL */
	uint64_t last_log;
	bool admin_down;
	struct pair_record *pairs; /* one for each selector, or NULL */
	LIST_HEAD(, waiter) waiters;
	uint32_t child_count;
	struct ike_child children[];
};

struct connection {
	char name[IKE_NAME_MAX + 12]; /* first, as the key of ike.by_name */
	struct ike *ike;
	const struct config_tunnel *pinned; /* its settings, while a reload alters its tunnels */
	LIST_ENTRY(connection) link, pinned_link;
	LIST_HEAD(, ike_tunnel) tunnels;
	LIST_HEAD(, ike_sa) ike_sas;
	struct ike_sa *call;	    /* the one that we are setting up, or NULL */
	struct ip_address resolved; /* the last address that the peer's host name had */
	struct name_lookup *lookup;
	char *last_remote_id;
	struct event *turn, *duplicate_timer, *key_timer;
	uint64_t next_recall; /* clock_now() */
	unsigned loading;     /* requests that charon has yet to answer */
	bool stale;	      /* charon has not been told of its present tunnels */
	bool refused;	      /* by charon */
};

struct ike {
	struct gateway *gateway;
	struct charon charon;
	struct suspended *suspended;
	LIST_HEAD(, connection) connections, pinned;
	void *by_name, *by_settings, *children, *sas; /* tsearch()'s */
	TAILQ_HEAD(, ike_child) queue;
	struct event *dispatcher; /* of the queue */
	struct callers *callers;
	bool callers_changed;
	unsigned fresh_attempts;
	uint32_t last_serial;
	uint64_t last_stray_log;
	char path_reason[CONFIG_ERROR_MAX];
	unsigned unconfirmed;		/* reloads whose requests charon has yet to answer */
	char refusal[CONFIG_ERROR_MAX]; /* charon's latest since the last reload, or "" */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare */
#define FOR_EACH_CHILD(child, tunnel)                      \
	for (struct ike_child *child = (tunnel)->children; \
	     child < (tunnel)->children + (tunnel)->child_count; child++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline bool child_is_initiating(const struct ike_child *child)
{
	return child->attempt >= ATTEMPT_FRESH;
}

/* That of any of its tunnels. */
static inline const struct config_tunnel *connection_config(const struct connection *connection)
{
	return connection->pinned ?: LIST_FIRST(&connection->tunnels)->base->config;
}

struct connection *connection_find(const struct ike *ike, const char *name);
struct ike_child *child_find(const struct ike *ike, uint32_t reqid);
/* The orders of ike.by_name and ike.children. NULL counts as "". */
int compare_texts(const void *a, const void *b);
int compare_reqids(const void *a, const void *b);
/* Of connections, by their addresses. ike.by_settings is in this order first. */
int compare_ends(const void *one, const void *other);

/* Notes why the tunnel is down, and logs it if that is news. */
PRINTF_LIKE(2) void tunnel_set_reason(struct ike_tunnel *tunnel, const char *format, ...);
/* The host name, or else this address. Returns text, or the name. */
const char *connection_peer(const struct connection *connection, const struct ip_address *address,
			    char text[IP_ADDRESS_TEXT_MAX]);
/* NULL unless this machine cannot send to the peer. Good until the next call. */
const char *tunnel_path_reason(const struct ike_tunnel *tunnel);
/* NULL if nothing is wrong. */
const char *tunnel_reason(const struct ike_tunnel *tunnel);
