/* The control socket's "up", "down" and "rekey". The first and last answer once it is done. */
#pragma once

#include "ctrl/gateway/service.h"

extern const struct control_command ike_commands[];
