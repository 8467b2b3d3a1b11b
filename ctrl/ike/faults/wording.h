/* charon's faults in the user's words: what the peer did, and what this tunnel has instead. */
#pragma once

#include "ctrl/ike/tunnel.h"

/* The tunnel is NULL if the fault is about none. */
void word_fault(const struct wire_call *call, const struct ike_tunnel *tunnel,
		char reason[REASON_MAX]);
