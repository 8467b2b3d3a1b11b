/* Ethernet headers. */
#pragma once

#include <rte_ether.h>

#include "dataplane/core/buffers.h"
#include "dataplane/tables/fib.h"
#include "ipsec/ip.h"

#define LINK_MACS 12

static inline bool link_is_vlan_tag(uint16_t type)
{
	return type == RTE_ETHER_TYPE_VLAN || type == RTE_ETHER_TYPE_QINQ ||
	       type == RTE_ETHER_TYPE_QINQ1;
}

/* Makes the buffer the frame that carries length bytes at payload. macs may lie in the way. */
ALWAYS_INLINE void link_frame(struct rte_mbuf *mbuf, uint8_t *payload, uint32_t length,
			      const uint8_t *macs, uint16_t vlan, uint16_t type)
{
	uint8_t *frame = payload - RTE_ETHER_HDR_LEN;
	uint64_t head; /* as two words, which stay in registers */
	uint32_t tail;

	memcpy(&head, macs, sizeof(head));
	memcpy(&tail, macs + sizeof(head), sizeof(tail));
	put16(frame + LINK_MACS, type);
	if (RARELY(vlan)) {
		frame -= RTE_VLAN_HLEN;
		put32(frame + LINK_MACS, (uint32_t)RTE_ETHER_TYPE_VLAN << 16 | vlan);
	}
	memcpy(frame, &head, sizeof(head));
	memcpy(frame + sizeof(head), &tail, sizeof(tail));
	buffer_set(mbuf, frame, payload - frame + length);
}

ALWAYS_INLINE unsigned link_ethernet_length(uint16_t vlan)
{
	return RTE_ETHER_HDR_LEN + (vlan ? RTE_VLAN_HLEN : 0);
}

ALWAYS_INLINE uint16_t link_type_of(unsigned version)
{
	return version == 4 ? RTE_ETHER_TYPE_IPV4 : RTE_ETHER_TYPE_IPV6;
}

ALWAYS_INLINE void link_frame_ip(struct rte_mbuf *mbuf, uint8_t *ip, uint32_t length,
				 const struct next_hop *hop)
{
	link_frame(mbuf, ip, length, hop->macs, hop->vlan, link_type_of(ip_version(ip)));
}
