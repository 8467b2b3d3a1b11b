/* Packet buffers that AddressSanitizer watches: one that is free, and the gaps, are poisoned. */
#pragma once

#include "dataplane/core/buffers.h"

/* The process's one set. The first call starts DPDK. */
const struct buffers *watched_buffers(void);
