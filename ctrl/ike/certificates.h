/* What charon is told of a connection's certificates. */
#pragma once

#include "ctrl/ike/tunnel.h"

/* An order in which settings that can share an IKE SA are equal. */
int certificates_compare(const struct config_ike *a, const struct config_ike *b);
/* Adds to the "local" or "remote" section of a load-conn request. */
void certificates_add_party(struct evbuffer *message, const struct connection *connection,
			    bool local);
/* Adds its requests to loading, and calls back for each. */
void certificates_load(struct connection *connection, vici_callback *callback);
/* Takes its private key from charon, unless another connection has the same. */
void certificates_unload(const struct connection *connection);
/* The answer to WIRE_GET_TRUST. False if the connection has no certificates. */
bool certificates_describe_trust(const struct connection *connection, uint32_t offset,
				 struct wire_trust *trust);
/* After a reload: has the plugin judge every peer again. */
void certificates_recheck(struct ike *ike);
