/* The Linux interface under an AF_PACKET, AF_XDP or TAP port. */
#pragma once

#include "dataplane/core/port.h"
#include "dataplane/ports/ethdev_device.h"

/* Brings it up, raises its MTU to the port's, and reads its MAC into the port. */
bool linux_interface_prepare(const char *name, struct port *port, char *error, size_t error_size);
/* Brings the port's link_up and link_mbps up to date. */
void linux_interface_refresh(const char *name, struct port *port);
bool linux_interface_is_veth(const char *name);
unsigned linux_interface_queues(const char *name);
