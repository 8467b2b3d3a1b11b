/*
 * A peer that sends ESP for an unknown SPI may hold SAs that this gateway lost in a crash. Calling
 * it replaces them, by INITIAL_CONTACT. Anyone can forge such a packet, so it is only a hint: it
 * ends nothing, and causes few calls (RFC 7296 1.5 and 2.4).
 */
#pragma once

#include "ctrl/ike/tunnel.h"

void recall_peer(struct ike *ike, const struct flow *flow);
