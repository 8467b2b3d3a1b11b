/*
 * The control thread as the host of a private strongSwan. charon speaks IKE. This service decides
 * when to call a peer and when to rekey, and owns the SAs.
 *
 * Tunnels with the same peer and IKE settings form one connection, because a responder chooses its
 * connection before it sees any selectors. A tunnel has one child, or one for each pair of
 * networks.
 */
#pragma once

#include "ctrl/gateway/sas.h"
#include "ctrl/gateway/service.h"
#include "ctrl/ike/vici.h"
#include "ctrl/ike/wire.h"
#include "ctrl/util/timer.h"

#define IKE_NAME_MAX (CONFIG_NAME_MAX + 24)
#define REASON_MAX 512

enum attempt {
	ATTEMPT_NONE,
	ATTEMPT_DELAYED,
	ATTEMPT_QUEUED,
	ATTEMPT_FRESH, /* under way, and counted against the limit */
	ATTEMPT_SLOW,  /* under way */
};

struct ike_child {
	uint32_t reqid; /* first, as the key of ike.children; never used twice */
	struct ike_tunnel *tunnel;
	uint32_t sending; /* its outbound SAs */
	enum attempt attempt;
	unsigned failures;   /* in a row */
	uint64_t last_start; /* clock_now() */
	bool wanted;	     /* for one attempt, whatever start: says */
	bool rekey_asked;
	struct event *timer;
	TAILQ_ENTRY(ike_child) queue_link;
};

struct ike_tunnel {
	struct ike *ike;
	struct gateway_tunnel *base;
	struct connection *connection;
	LIST_ENTRY(ike_tunnel) link;
	char name[IKE_NAME_MAX]; /* as charon can take it */
	struct evbuffer *terms;	 /* what charon was told, to notice a change */
	char *reason;		 /* of the last failure, or NULL */
	uint64_t last_log;
	bool held_down;
	LIST_HEAD(, waiter) waiters;
	uint32_t child_count;
	struct ike_child children[];
};

/* An established IKE SA. */
struct session {
	uint32_t id;
	bool initiator, rekeyed;
	uint64_t established;
	struct ip_address remote;
	char local_id[WIRE_TEXT_MAX], remote_id[WIRE_TEXT_MAX], proposal[WIRE_TEXT_MAX];
	LIST_ENTRY(session) link;
};

struct connection {
	char name[IKE_NAME_MAX + 12]; /* first, as the key of ike.by_name */
	struct ike *ike;
	const struct config_tunnel *config; /* of any of its tunnels */
	LIST_ENTRY(connection) link;
	LIST_HEAD(, ike_tunnel) tunnels;
	LIST_HEAD(, session) sessions;
	char *last_remote_id;
	struct event *duplicate_timer;
	unsigned loading; /* requests that charon has yet to answer */
	bool stale;	  /* charon has not been told of its present tunnels */
	bool refused;	  /* by charon */
};

/* The owner of a gateway_sa. */
struct child_sa {
	struct sa_key { /* first, as the key of ike.sas */
		uint32_t spi;
		struct ip_address destination;
	} key;
	struct ike_child *child;
	struct gateway_sa *held;
	uint32_t session; /* that negotiated it */
	struct event *rekey_timer;
	uint64_t rekey_time; /* clock_now() */
};

struct charon {
	pid_t pid; /* 0 while there is none */
	int call_fd, notice_fd;
	struct event *calls, *notices, *timer;
	struct evbuffer *unsent; /* notices */
	struct vici *vici;
	char *vici_path;
	char built_for[WIRE_TEXT_MAX];
	char fault[REASON_MAX]; /* why it is not running, or "" */
	bool ready;		/* for requests */
	bool open;		/* to peers */
	bool leaving;
	unsigned failures; /* in a row */
	uint64_t started;
	uint64_t answer_count; /* vici's, at the last probe */
	unsigned silent_probes;
};

struct ike {
	struct gateway *gateway;
	struct charon charon;
	LIST_HEAD(, connection) connections;
	void *by_name, *by_settings, *children, *sas; /* tsearch()'s */
	TAILQ_HEAD(, ike_child) queue;
	struct event *dispatcher; /* of the queue */
	unsigned fresh_attempts;
	uint32_t last_serial;
	uint64_t last_stray_log;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare */
#define FOR_EACH_CHILD(child, tunnel)                      \
	for (struct ike_child *child = (tunnel)->children; \
	     child < (tunnel)->children + (tunnel)->child_count; child++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* spawn.c. Fills in pid and the two sockets, or else fault. */
bool charon_spawn(struct charon *charon);

/* charon.c: keeps the process running */
void charon_init(struct ike *ike);
/* Starts it unless it runs, and from then on keeps it running. */
void charon_want(struct ike *ike);
void charon_notify(struct ike *ike, const struct wire_notice *notice);
/* Lets it say goodbye to its peers, for which the event loop runs a moment longer. */
void charon_leave(struct ike *ike);
void charon_destroy(struct ike *ike);

/* calls.c */
struct ip_address address_from_wire(const struct wire_host *host);
struct wire_host address_to_wire(const struct ip_address *address, uint16_t port);
void answer_call(struct ike *ike, struct wire_call *call, struct wire_reply *reply);

/* connections.c */
/* Brings the connections, and charon, in step with the gateway's configuration. */
void connections_apply(struct ike *ike);
/* Tells charon of those that are stale. */
void connections_load(struct ike *ike);
/* charon has gone, and with it every SA. */
void connections_reset(struct ike *ike);
void connections_destroy(struct ike *ike);
struct connection *connection_find(const struct ike *ike, const char *name);
struct ike_child *child_find(const struct ike *ike, uint32_t reqid);
/* Ends its SAs here and at the peer. */
void tunnel_hang_up(struct ike_tunnel *tunnel);
void tunnel_detach(struct ike_tunnel *tunnel);

/* requests.c: vici's messages */
/* The caller frees it. */
struct evbuffer *tunnel_terms(const struct gateway_tunnel *tunnel);
/* Adds its requests to loading, and calls back for each. False if there is too much to tell. */
bool request_load(struct connection *connection, vici_callback *callback);
void request_unload(const struct connection *connection);
void request_initiate(const struct ike_child *child);
void request_end_child(const struct ike_child *child);
/* With force, its SAs go at once, and not when the peer has answered. */
void request_end_session(struct ike *ike, uint32_t session, bool force);

/* attempts.c: calling the peer */
void attempts_dispatch(evutil_socket_t fd, short what, void *argument);
void child_init(struct ike_child *child);
bool child_is_calling(const struct ike_child *child);
bool can_call(const struct config_tunnel *config);
/* Calls the peer if the child is down and should be up. */
void child_consider(struct ike_child *child);
/* The same for one attempt, whatever start: says. */
void child_want(struct ike_child *child);
void child_cancel(struct ike_child *child);
void child_attempt_failed(struct ike_child *child);
void child_came_up(struct ike_child *child);
void child_went_down(struct ike_child *child);
void attempt_for_flow(struct ike_tunnel *tunnel, const struct flow *flow);

/* sas.c */
uint32_t sas_new_spi(const struct ike *ike, const struct wire_call *call);
bool sas_add(struct ike *ike, const struct wire_call *call);
struct child_sa *sas_find(const struct ike *ike, uint32_t spi,
			  const struct ip_address *destination);
void sas_move(struct child_sa *sa, const struct wire_call *call);
void sas_remove(struct child_sa *sa);
void sas_remove_all(struct ike_tunnel *tunnel);
void sas_notify(const struct child_sa *sa, enum wire_notice_kind kind, struct wire_host peer);

/* sessions.c */
void session_up(struct connection *connection, const struct wire_call *call);
void session_down(struct connection *connection, const struct wire_call *call);
bool session_is_first(const struct connection *connection, const struct wire_call *call);
void sessions_forget(struct connection *connection);

/* reasons.c */
PRINTF_LIKE(2) void tunnel_blame(struct ike_tunnel *tunnel, const char *format, ...);
/* NULL if nothing is wrong. */
const char *tunnel_reason(const struct ike_tunnel *tunnel);
/* The connection is NULL if charon had chosen none. */
void report_fault(struct ike *ike, struct connection *connection, const struct wire_call *call);

/* commands.c */
extern const struct control_command ike_commands[];
/* Answers the commands that wait for the tunnel, if it has done as they asked. */
void waiters_review(struct ike_tunnel *tunnel);
void waiters_refuse(struct ike_tunnel *tunnel, const char *reason);
