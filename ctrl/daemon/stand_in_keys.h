#pragma once

#include "ctrl/config/config.h"

/* Gives each IKE tunnel the key that a replay uses in place of IKE's. */
bool make_stand_in_keys(struct config *config, char error[CONFIG_ERROR_MAX]);
