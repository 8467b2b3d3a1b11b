/* A tunnel's health, for the answer to "tunnels". */
#pragma once

#include "ctrl/gateway/sas.h"

/* Adds "path", "silent_s", "pairs" and "monitor". */
void describe_health(const struct gateway_tunnel *tunnel, const struct path_counts *path,
		     json_t *object);
