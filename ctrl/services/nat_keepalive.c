/* Keepalives, which hold a NAT's mapping open while a tunnel is idle (RFC 3948 4). */
#include <rte_ip.h>
#include <rte_udp.h>

#include "ctrl/gateway/sas.h"
#include "ctrl/gateway/service.h"
#include "dataplane/core/clock.h"

#define PERIOD (200 * MILLISECOND)
#define KEEPALIVE_BYTE 0xff
#define KEEPALIVE_TTL 64

struct keepalive {
	struct rte_udp_hdr udp;
	uint8_t payload;
} __rte_packed;

static void send_keepalive(struct gateway *gateway, const struct endpoints *ends)
{
	const struct keepalive datagram = {
		{htobe16(ends->local_port), htobe16(ends->remote_port), htobe16(sizeof(datagram))},
		KEEPALIVE_BYTE};
	struct {
		struct rte_ipv4_hdr ip;
		struct keepalive datagram;
	} v4 = {{.version_ihl = RTE_IPV4_VHL_DEF,
		 .total_length = htobe16(sizeof(v4.ip) + sizeof(datagram)),
		 .time_to_live = KEEPALIVE_TTL,
		 .next_proto_id = IPPROTO_UDP,
		 .src_addr = ends->local.bits.v4,
		 .dst_addr = ends->remote.bits.v4},
		datagram};
	struct {
		struct rte_ipv6_hdr ip;
		struct keepalive datagram;
	} v6 = {{htobe32(6u << 28), htobe16(sizeof(datagram)), IPPROTO_UDP, KEEPALIVE_TTL},
		datagram};

	if (ends->local.version == 4) {
		v4.ip.hdr_checksum = rte_ipv4_cksum(&v4.ip);
		dataplane_inject(gateway->dataplane, INJECT_KEEPALIVE, 0, &v4,
				 sizeof(v4.ip) + sizeof(datagram));
		return;
	}
	memcpy(v6.ip.src_addr, ends->local.bits.bytes, sizeof(v6.ip.src_addr));
	memcpy(v6.ip.dst_addr, ends->remote.bits.bytes, sizeof(v6.ip.dst_addr));
	v6.datagram.udp.dgram_cksum = rte_ipv6_udptcp_cksum(&v6.ip, &v6.datagram);
	dataplane_inject(gateway->dataplane, INJECT_KEEPALIVE, 0, &v6,
			 sizeof(v6.ip) + sizeof(datagram));
}

static void keep_alive(void *gateway, struct gateway_tunnel *tunnel, uint64_t now)
{
	uint64_t interval = tunnel->config->keepalive_seconds * SECOND;
	const struct gateway_sa *sa = interval ? gateway_outbound_sa(tunnel) : NULL;

	if (!sa || !sa->sa->path->ends.local_port)
		return;
	uint64_t last_sent = RTE_MAX(shared_load(sa->sa->last_used), sa->installed);

	if (now < RTE_MAX(last_sent, tunnel->last_keepalive) + interval)
		return;
	tunnel->last_keepalive = now;
	send_keepalive(gateway, &sa->sa->path->ends);
}

const struct service nat_keepalive_service = {
	.live_only = true, .poll_tunnel = keep_alive, .poll_period = PERIOD};
