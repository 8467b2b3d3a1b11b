/* Sorts the configuration's tunnels into connections. A reload leaves alone what is the same. */
#pragma once

#include "ctrl/ike/tunnel.h"

/* Before a reload is applied: notes the settings of the connections that it touches. */
void connections_pin(struct ike *ike);
void connections_unpin(struct ike *ike);
/* Brings the connections, and charon, in step with the gateway's configuration. */
void connections_apply(struct ike *ike);
/* Tells charon of those that are stale. */
void connections_load(struct ike *ike);
/* charon has gone, and with it every SA. */
void connections_reset(struct ike *ike);
void connections_destroy(struct ike *ike);
/* Ends its SAs here and at the peer. */
void tunnel_terminate(struct ike_tunnel *tunnel);
void tunnel_detach(struct ike_tunnel *tunnel);
