/* The gateway's counters in Prometheus's text format. */
#pragma once

#include <event2/buffer.h>

#include "ctrl/gateway/gateway.h"

/* A cursor at the top of a page, for free(). It outlasts reloads. */
void *metrics_begin(const struct gateway *gateway);
/* Appends the page's next lines, if any, at a small cost. False with the last. */
bool metrics_write_slice(void *cursor, struct evbuffer *page);
