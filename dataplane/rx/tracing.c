/* RX's part of a trace record. */
#include "dataplane/net/ethernet.h"
#include "dataplane/rx/state.h"

void rx_trace_start(struct rx *rx, const struct arrival *arrival, bool framed)
{
	struct trace *trace = rx->tables.trace;

	if (!trace || trace->started == trace->wanted)
		return;
	struct trace_record *record = &trace->records[trace->started];
	struct rte_mbuf *mbuf = arrival->mbuf;
	const uint8_t *data = buffer_data(mbuf);
	unsigned header = framed ? 0 : RTE_ETHER_HDR_LEN;

	record->in_port = arrival->port;
	record->from_host = arrival->origin != ORIGIN_PORT;
	record->arrival = arrival->time;
	record->length = header + mbuf->pkt_len;
	record->captured = RTE_MIN(mbuf->nb_segs == 1 ? record->length : mbuf->data_len,
				   (uint32_t)TRACE_BYTES);
	if (!framed)
		put16(record->frame + LINK_MACS, link_type_of(ip_version(data)));
	memcpy(record->frame + header, data, record->captured - header);
	mbuf->ol_flags |= TRACE_FLAG;
	mbuf->hash.usr = (uint32_t)trace->serial << 16 | trace->started;
	shared_publish(trace->started, trace->started + 1);
}
