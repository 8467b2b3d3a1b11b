/* The names of the tunnels that `esplane down` holds down. A file keeps them across restarts. */
#pragma once

#include "ctrl/gateway/gateway.h"

struct suspended;

/* NULL on a fault. A gateway that cannot tell whom to keep out does not start. */
struct suspended *suspended_open(const struct gateway *gateway, char error[CONFIG_ERROR_MAX]);
/* Waits for the disk. */
void suspended_close(struct suspended *suspended);
bool suspended_has(const struct suspended *suspended, const char *name);

/* With NULL once the change is on the disk, or else with the cause. */
typedef void suspended_callback(void *argument, const char *error);
/* The callback may be NULL. */
void suspended_set(struct suspended *suspended, const char *name, bool down,
		   suspended_callback *callback, void *argument);
