/* Answers the calls that the plugin makes from inside charon. */
#pragma once

#include "ctrl/ike/tunnel.h"

void answer_call(struct ike *ike, struct wire_call *call, struct wire_reply *reply);
