/* The gateway's counters in Prometheus's text format. */
#pragma once

#include <event2/buffer.h>

#include "ctrl/gateway/gateway.h"

void metrics_write(struct evbuffer *page, const struct gateway *gateway);
