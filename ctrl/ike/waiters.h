/* Clients of the control socket that wait for a tunnel to come up or to be rekeyed. */
#pragma once

#include "ctrl/ike/tunnel.h"
#include "ctrl/socket/control.h"

void waiters_add(struct ike_tunnel *tunnel, struct control_client *client, bool for_rekey);
/* Answers those for which the tunnel has done as they asked. */
void waiters_review(struct ike_tunnel *tunnel);
void waiters_refuse(struct ike_tunnel *tunnel, const char *reason);

/* The two answers that they get, for a client that need not wait. */
void answer_tunnel_state(const struct ike_tunnel *tunnel, struct control_client *client);
void answer_tunnel_fault(const struct ike_tunnel *tunnel, struct control_client *client,
			 const char *reason);
