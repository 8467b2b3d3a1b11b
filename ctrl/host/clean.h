/* esplaned clean */
#pragma once

#include "ctrl/config/config.h"

/* Removes what this configuration's gateway, which is not running, has left in Linux. */
bool host_clean(const struct config *config, char error[CONFIG_ERROR_MAX]);
