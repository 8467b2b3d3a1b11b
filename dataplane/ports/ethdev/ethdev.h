/* A port on a DPDK Ethernet device. */
#pragma once

#include "dataplane/core/buffers.h"
#include "dataplane/core/port.h"

/* Buffers that one queue of a port may hold in its rings. */
#define ETHDEV_BUFFERS 4096

/*
 * The device must have been in the EAL's plan. settings gives name, role, mtu, vlan, queues,
 * twin, peer_mac, addressed and addresses. NULL on a fault, with its cause and cure in error.
 */
struct port *ethdev_open(const char *device, const struct port *settings,
			 const struct buffers *buffers, char *error, size_t error_size);
