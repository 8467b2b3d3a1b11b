/* A part of the control thread. Every function is optional, and all run on that thread. */
#pragma once

#include "ctrl/gateway/transition.h"

#define SERVICES_MAX 32

struct control_client;
struct gateway_sa;
struct gateway_tunnel;

struct control_command {
	const char *name; /* NULL ends a list */
	void (*run)(void *state, const json_t *request, struct control_client *client);
};

struct service {
	bool live_only;
	/*
	 * The tunnels exist, and the stages have not started. *state is handed to the others. It is
	 * the gateway unless this sets it. If this fails, stop is not called.
	 */
	bool (*start)(struct gateway *gateway, void **state, char error[CONFIG_ERROR_MAX]);
	/* May refuse a reload, before anything has changed. */
	bool (*accepts)(void *state, const struct config *config, char error[CONFIG_ERROR_MAX]);
	/*
	 * All have accepted it. The last step that may fail, and one that fails undoes its own
	 * part. Slow work goes on in the background, behind gateway_reload_pause().
	 */
	bool (*prepare)(void *state, const struct config *config, char error[CONFIG_ERROR_MAX]);
	/* Undoes a prepare that returned true, when the reload fails after all. Last first. */
	void (*abandon)(void *state);
	/* Before a reload frees the tunnel. The service removes the SAs that it owns. */
	void (*tunnel_removed)(void *state, struct gateway_tunnel *tunnel);
	/* The tunnels are the new configuration's. Its policy, which needs their SAs, is next. */
	void (*commit)(void *state);
	/* After a reload. The old configuration is freed once every service has seen it. */
	void (*reloaded)(void *state, const struct config *old);
	/*
	 * False while a part of the last reload has yet to take effect. It may write to fault what
	 * it waits for, or, if it is settled, what did not take effect.
	 */
	bool (*is_settled)(void *state, char fault[CONFIG_ERROR_MAX]);
	/* For each tunnel, every poll_period nanoseconds, or less often if there are many. */
	void (*poll_tunnel)(void *state, struct gateway_tunnel *tunnel, uint64_t now);
	uint64_t poll_period;
	/* The tunnel went up or down, or its inner MTU may have changed. */
	void (*tunnel_changed)(void *state, struct gateway_tunnel *tunnel);
	/* Its path carries nothing, whatever its SAs say: negotiate them again now. */
	void (*renegotiate)(void *state, struct gateway_tunnel *tunnel);
	/* Ask for the SAs that it lacks, whatever failed before and even with no traffic. */
	void (*call_now)(void *state, struct gateway_tunnel *tunnel);
	/*
	 * The same, and the peer may have lost those that it has. Another local address than before
	 * must come as a reload.
	 */
	void (*address_appeared)(void *state, struct gateway_tunnel *tunnel);
	/* Once for each kind of limit. Past a hard one the SA drops everything. */
	void (*lifetime_reached)(void *state, struct gateway_sa *sa, bool hard);
	void (*event)(void *state, const struct dataplane_event *event);
	/* From gateway_emit(). The details are lent. */
	void (*emitted)(void *state, const char *event, const struct gateway_tunnel *tunnel,
			json_t *details);
	/* A reload has ended, as for its callback. */
	void (*reload_ended)(void *state, enum reload_result result,
			     const struct reload_summary *summary, const char *error);
	/* These add fields to the answers to "tunnels" and "stats". */
	void (*describe_tunnel)(void *state, const struct gateway_tunnel *tunnel, json_t *object);
	void (*describe_stats)(void *state, const struct dataplane_stats *stats, json_t *object);
	const struct control_command *commands;
	/* SIGTERM has come, and packets still flow: the last chance to say goodbye to a peer. */
	void (*shutdown)(void *state);
	/* The stages have stopped. Services stop in the reverse of their starting order. */
	void (*stop)(void *state);
};

/* For a prepare that will return true: the reload waits, and the event loop runs on. */
void gateway_reload_pause(struct gateway *gateway);
/* Later, from the loop. With an error the reload fails, and this service's abandon is called too.
 */
void gateway_reload_resume(struct gateway *gateway, const char *error);

/*
 * Tells whoever follows `esplane events`. event is a literal. details is an object of further
 * fields, whose reference it takes. The tunnel and the details may be NULL.
 */
void gateway_emit(const struct gateway *gateway, const char *event,
		  const struct gateway_tunnel *tunnel, json_t *details);

/* These call the hook of the same name in each running service. */
bool services_are_settled(const struct gateway *gateway, char fault[CONFIG_ERROR_MAX]);
void services_renegotiate(const struct gateway *gateway, struct gateway_tunnel *tunnel);
void services_call_now(const struct gateway *gateway, struct gateway_tunnel *tunnel);
void services_address_appeared(const struct gateway *gateway, struct gateway_tunnel *tunnel);
void services_lifetime_reached(const struct gateway *gateway, struct gateway_sa *sa, bool hard);
void services_describe_tunnel(const struct gateway *gateway, const struct gateway_tunnel *tunnel,
			      json_t *object);
void services_describe_stats(const struct gateway *gateway, const struct dataplane_stats *stats,
			     json_t *object);
/* False if no service has a command of that name. */
bool services_run_command(const struct gateway *gateway, const char *name, const json_t *request,
			  struct control_client *client);
