/* What charon is asked over vici, in the terms of swanctl.conf(5). */
#pragma once

#include "ctrl/ike/tunnel.h"

/* What charon is told of the tunnel's children. The caller frees it. */
struct evbuffer *tunnel_child_config(const struct gateway_tunnel *tunnel);
/* Adds its requests to loading, and calls back for each. False if there is too much to tell. */
bool request_load(struct connection *connection, vici_callback *callback);
void request_unload(const struct connection *connection);
void request_initiate(const struct ike_child *child);
void request_terminate_child(const struct ike_child *child);
/* With force, its child SAs go at once, and not when the peer has answered. */
void request_terminate_ike_sa(struct ike *ike, uint32_t id, bool force);
