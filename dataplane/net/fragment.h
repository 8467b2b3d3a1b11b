/* Cuts an IP packet to fit an MTU (RFC 791 3.2, RFC 8200 4.5). */
#pragma once

#include "dataplane/core/buffers.h"
#include "ipsec/ip.h"

#define FRAGMENTS_MAX 256

struct fragments {
	unsigned count;
	struct rte_mbuf *pieces[FRAGMENTS_MAX];
};

/*
 * Copies the packet into new buffers, or makes none and gives the reason. An IPv6 packet must not
 * be a fragment already. Whether fragmenting is allowed is the caller's to judge.
 */
enum drop_reason fragment_packet(const struct buffers *buffers, const uint8_t *ip, uint32_t length,
				 uint32_t mtu, struct fragments *fragments);
