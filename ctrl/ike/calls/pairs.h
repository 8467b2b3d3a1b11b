/*
 * Many firewalls take one pair of networks for each SA, and narrow or refuse a wider offer. So
 * whatever the SAs leave out is asked for by itself (RFC 7296 2.9).
 */
#pragma once

#include "ctrl/ike/tunnel.h"

/* A packet of this flow has found no SA. */
void tunnel_acquire(struct ike_tunnel *tunnel, const struct flow *flow);
/* The peer has agreed to an SA, in answer to this offer if it was ours. */
void pairs_agreed(struct ike_child *child, enum wire_offer offer);
/* The peer has refused the selectors. False if that is a failure, to be told to the user. */
bool pairs_refused(struct ike_child *child);
/* The selectors may have changed. */
void pairs_forget(struct ike_tunnel *tunnel);
