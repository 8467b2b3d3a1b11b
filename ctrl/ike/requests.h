/* What charon is asked over vici, in the terms of swanctl.conf(5), or else through the plugin. */
#pragma once

#include "ctrl/ike/ike_sas.h"

/* The configured ones, or else the defaults. Each is followed by a comma. */
const char *ike_proposals(const struct config_tunnel *config);
const char *child_proposals(const struct config_tunnel *config);
/* What charon is told of the tunnel's children. The caller frees it. */
struct evbuffer *tunnel_child_config(const struct gateway_tunnel *tunnel);
/* Adds its requests to loading, and calls back for each. False if there is too much to tell. */
bool request_load(struct connection *connection, vici_callback *callback);
void request_unload(const struct connection *connection);
/* If charon does not have that IKE SA yet, it calls the peer. */
void request_initiate(const struct ike_child *child, const struct ike_sa *ike_sa);
void request_terminate_child(const struct ike_child *child);
/* Sends a notice about the IKE SA, if charon has it. */
void request_of(const struct ike_sa *ike_sa, enum wire_notice_kind kind);
