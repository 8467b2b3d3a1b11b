/*
 * Where the peers of `remote: any` tunnels were. After a restart, ours or charon's, such a peer may
 * send into its old SAs for minutes, so it is called back once. A file keeps the addresses.
 */
#pragma once

#include "ctrl/ike/tunnel.h"

/* Once the tunnels are attached. */
void callers_open(struct ike *ike);
void callers_close(struct ike *ike);
/* charon has died, and its IKE SAs are about to be forgotten. */
void callers_keep(struct ike *ike);
/* Calls those of this tunnel, or those at this address. With neither, those of `start: always`. */
void callers_call(struct ike *ike, const struct ike_tunnel *tunnel,
		  const struct ip_address *address);
/* Of a peer that is being called back, which is tried with just one key. */
bool callers_had_second_psk(const struct ike *ike, const struct ip_address *address);
