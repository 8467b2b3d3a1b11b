/* RX's part of a trace record. */
#include "dataplane/rx/state.h"

void rx_trace_start(struct rx *rx, const struct arrival *arrival, bool framed)
{
	struct trace *trace = rx->tables.trace;

	if (!trace)
		return;
	if (trace->started - shared_acquire(trace->collected) == trace->size) {
		shared_add(trace->missed, 1);
		return;
	}
	uint32_t index = trace->started % trace->size;
	struct trace_record *record = &trace->records[index];

	/* A packet of an earlier lap, such as a fragment, may still wait for something. */
	if (shared_acquire(record->outcome) != TRACE_VACANT) {
		shared_add(trace->missed, 1);
	} else {
		memset((char *)record + 1, 0, offsetof(struct trace_record, frames) - 1);
		shared_store(record->outcome, TRACE_PENDING);
		record->in_port = arrival->port;
		record->from_host = arrival->origin != ORIGIN_PORT;
		record->arrival = arrival->time;
		trace_copy_buffer(record, TRACE_CAME, arrival->mbuf, framed);
		arrival->mbuf->ol_flags |= TRACE_FLAG;
		arrival->mbuf->hash.usr = (uint32_t)trace->serial << 16 | index;
	}
	shared_publish(trace->started, trace->started + 1);
}
