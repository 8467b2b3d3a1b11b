/* Looks up a peer's host name, without waiting. */
#pragma once

#include "ctrl/ike/tunnel.h"

/* The address is NULL if the name has none just now. */
typedef void name_callback(struct connection *connection, const struct ip_address *address);

/* Does nothing while a lookup is under way. */
void name_look_up(struct connection *connection, uint64_t delay, name_callback *callback);
void name_cancel(struct connection *connection);
