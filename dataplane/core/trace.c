#include "dataplane/core/trace.h"

#include <rte_ether.h>

#include "ipsec/ip.h"

void trace_copy(struct trace_record *record, enum trace_form form, const uint8_t *data,
		uint32_t length, uint32_t present, bool framed)
{
	uint8_t *frame = record->frames[form];
	unsigned header = framed ? 0 : RTE_ETHER_HDR_LEN;

	record->lengths[form] = header + length;
	record->captured[form] = RTE_MIN(header + present, (uint32_t)TRACE_BYTES);
	memset(frame, 0, header);
	if (!framed && present)
		put16(frame + header - 2,
		      ip_version(data) == 4 ? RTE_ETHER_TYPE_IPV4 : RTE_ETHER_TYPE_IPV6);
	memcpy(frame + header, data, record->captured[form] - header);
}
