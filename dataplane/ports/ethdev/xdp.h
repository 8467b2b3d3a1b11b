/* What DPDK's AF_XDP driver needs of its interface and its buffers. */
#pragma once

#include "dataplane/core/buffers.h"
#include "dataplane/core/port.h"
#include "dataplane/ports/ethdev/device.h"

#define XDP_BUFFER_BYTES 4096
/* Of one pool for all AF_XDP ports, whose queues each fill two rings. */
#define XDP_BUFFERS(queues) (16383 + 4096 * (queues))

bool xdp_prepare(const struct device *device, struct port *port, unsigned queues, char *error,
		 size_t error_size);
/* Lasts as long as the EAL. NULL if memory is short. */
struct rte_mempool *xdp_pool(void);
