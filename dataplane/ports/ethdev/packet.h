/*
 * A port on a Linux packet socket. DPDK's own driver cannot see Linux's offload metadata, so it
 * passes on unfinished checksums and cuts off merged frames, and TCP does not work through it.
 */
#pragma once

#include "dataplane/core/buffers.h"
#include "dataplane/core/port.h"
#include "dataplane/ports/ethdev/device.h"
#include "dataplane/ports/ethdev/fanout.h"

/* On the frames that such a port sends, to tell them from Linux's own. */
#define PACKET_PORT_MARK 0x65737000

/* One queue of the group, or with NULL the only one. */
struct port *packet_port_open(const struct device *device, const struct port *settings,
			      struct fanout *group, const struct buffers *buffers, char *error,
			      size_t error_size);
