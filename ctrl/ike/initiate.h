/* When to initiate, and when to try again. charon makes one attempt each time that it is asked. */
#pragma once

#include "ctrl/ike/tunnel.h"

/* Sets up the queue of children that wait for their turn. */
void initiate_init(struct ike *ike);
void child_init(struct ike_child *child);
bool can_initiate(const struct config_tunnel *config);
/* Initiates if the child is down and should be up. */
void child_consider(struct ike_child *child);
/* The same for one attempt, whatever start: says. */
void child_want(struct ike_child *child);
void child_cancel(struct ike_child *child);
/* Wants every child, and waits no longer after a failure. */
void tunnel_call_now(struct ike_tunnel *tunnel);
/* Begins an attempt with child->pair, even if the child has SAs. */
void child_offer(struct ike_child *child, enum wire_offer offer);
/* A peer that refused us is left alone for longer than one that was not there. */
void child_attempt_failed(struct ike_child *child, bool peer_is_absent);
void child_came_up(struct ike_child *child);
void child_went_down(struct ike_child *child);
