/*
 * A peer that falls silent has either lost its SAs or been cut off with them, and there is no
 * telling which (RFC 7296 2.4). So we call for new SAs within seconds, and keep the old ones
 * meanwhile. Whichever the peer answers first carries the traffic.
 */
#pragma once

#include "ctrl/ike/tunnel.h"

#define LIVENESS_POLL_PERIOD (200 * MILLISECOND)

/* Probes a peer that sends nothing: soon if we keep sending to it, or else after dpd_seconds. */
void liveness_poll(struct ike_tunnel *tunnel, uint64_t now);
/* The peer may have made other SAs meanwhile, as with a standby that had our address. */
void liveness_distrust(struct ike_tunnel *tunnel);
/* WIRE_UNANSWERED. False if the IKE SA is not one to wait for. */
bool liveness_report(struct connection *connection, const struct wire_call *call);
