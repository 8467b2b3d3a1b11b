/* The LAN half of a port with role: both. It only sends: RX sorts what the whole port receives. */
#pragma once

#include "dataplane/core/port.h"

/* NULL if there is no memory. */
struct port *half_open(struct port *whole, const char *name);
