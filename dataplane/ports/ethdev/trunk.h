/* Ports that share one device, each on its own VLAN. */
#pragma once

#include "dataplane/core/port.h"

/* The device's port, if it is already a trunk's. */
struct port *trunk_find(const char *device);
/* Makes the device's port a trunk's, if it is not one yet. It closes with its last member. */
struct port *trunk_join(const char *device, struct port *whole, const struct port *settings);
