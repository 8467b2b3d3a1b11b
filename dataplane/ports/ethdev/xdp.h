/* What DPDK's AF_XDP driver needs of its interface and its buffers. */
#pragma once

#include "dataplane/core/buffers.h"
#include "dataplane/core/port.h"
#include "dataplane/ports/ethdev/device.h"

#define XDP_BUFFERS 24575
#define XDP_BUFFER_BYTES 4096
/* Of DPDK's memory, once for all AF_XDP ports. */
#define XDP_POOL_BYTES ((size_t)XDP_BUFFERS * XDP_BUFFER_BYTES)

bool xdp_prepare(const struct device *device, struct port *port, char *error, size_t error_size);
/* Lasts as long as the EAL. NULL if memory is short. */
struct rte_mempool *xdp_pool(void);
