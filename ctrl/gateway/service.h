/* A part of the control thread. Every function is optional, and all run on that thread. */
#pragma once

#include "ctrl/gateway/gateway.h"

struct control_client;

/* Answers once, now or later. Takes the reference. It is harmless if the client has gone. */
void control_answer(struct control_client *client, json_t *answer);
/* Answers {"error": ...}, with "bad_input": true where the request was at fault. */
__attribute__((format(printf, 3, 4))) void control_refuse(struct control_client *client,
							  bool bad_input, const char *format, ...);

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
	/* Before a reload frees the tunnel. The service removes the SAs that it owns. */
	void (*tunnel_removed)(void *state, struct gateway_tunnel *tunnel);
	/* After a reload. The old configuration is freed once every service has seen it. */
	void (*reloaded)(void *state, const struct config *old);
	/* The tunnel went up or down, or its inner MTU may have changed. */
	void (*tunnel_changed)(void *state, struct gateway_tunnel *tunnel);
	/* Once for each kind of limit. Past a hard one the SA drops everything. */
	void (*lifetime_reached)(void *state, struct gateway_sa *sa, bool hard);
	void (*event)(void *state, const struct dataplane_event *event);
	/* These add fields to the answers to "tunnels" and "stats". */
	void (*describe_tunnel)(void *state, const struct gateway_tunnel *tunnel, json_t *object);
	void (*describe_stats)(void *state, const struct dataplane_stats *stats, json_t *object);
	const struct control_command *commands;
	/* SIGTERM has come, and packets still flow: the last chance to say goodbye to a peer. */
	void (*leaving)(void *state);
	/* The stages have stopped. Services stop in the reverse of their starting order. */
	void (*stop)(void *state);
};

extern const struct service host_service, ike_service, qos_service;
