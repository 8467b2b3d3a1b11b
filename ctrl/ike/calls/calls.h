/*
 * Takes an attempt to the peer: on an IKE SA that is trusted, or else by calling for a new one. An
 * IKE SA asks for one child at a time, so a refusal is known to be that child's.
 */
#pragma once

#include "ctrl/ike/ike_sas.h"

/* The child has begun an attempt. */
void calls_ask(struct ike_child *child);
/* Its attempt is over. The next child has its turn, or else a call that nobody needs is ended. */
void calls_release(struct ike_child *child);
/* The connection's IKE SAs have changed. It acts from the event loop. */
void calls_proceed(struct connection *connection);
/* Forgets the call, and tells charon to end it in this way. */
void calls_hang_up(struct connection *connection, enum wire_notice_kind how);
void calls_forget(struct connection *connection);
