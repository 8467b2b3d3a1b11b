/* A traced packet as JSON. */
#pragma once

#include "ctrl/gateway/gateway.h"

/* Whether the form is one to show. A decrypted packet that left in clear is shown as it left. */
bool trace_record_has(const struct trace_record *record, enum trace_form form);
/* epoch_offset is Unix time less clock_now(), in nanoseconds. */
json_t *trace_record_json(const struct gateway *gateway, const struct trace_record *record,
			  int64_t epoch_offset, bool with_frames);
