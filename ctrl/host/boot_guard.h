/* Keeps protected traffic out of the clear from a boot until the gateway has guards of its own. */
#pragma once

#include "ctrl/config/config.h"

/* Does nothing where a gateway runs, or has left its table. */
bool boot_guard_set(const struct config *config, char error[CONFIG_ERROR_MAX]);
void boot_guard_lift(void);
