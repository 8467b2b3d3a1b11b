/* Keepalives, which hold a NAT's mapping open while a tunnel is idle (RFC 3948 4). */
#include "ctrl/gateway/sas.h"
#include "ctrl/gateway/service.h"
#include "ctrl/report/describe.h"
#include "dataplane/core/clock.h"
#include "ipsec/ip.h"

#define PERIOD (200 * MILLISECOND)
#define KEEPALIVE_BYTE 0xff
#define DATAGRAM_LENGTH (UDP_HEADER + 1)

static void send_keepalive(struct gateway *gateway, const struct endpoints *ends)
{
	uint8_t ip[IPV6_HEADER + DATAGRAM_LENGTH] = {0};
	unsigned header = ip_start_header(ip, &ends->local, &ends->remote, IPPROTO_UDP);
	uint8_t *udp = ip + header;

	put16(udp, ends->local_port);
	put16(udp + 2, ends->remote_port);
	put16(udp + 4, DATAGRAM_LENGTH);
	udp[UDP_HEADER] = KEEPALIVE_BYTE;
	ip_finish_header(ip, header + DATAGRAM_LENGTH);
	if (ends->local.version == 6)
		put16(udp + 6, ip_payload_checksum(ip, IPPROTO_UDP, udp, DATAGRAM_LENGTH));
	dataplane_inject(gateway->dataplane, INJECT_KEEPALIVE, 0, ip, header + DATAGRAM_LENGTH);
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
	if (tunnel_path_fault(gateway, tunnel) == PATH_OK)
		send_keepalive(gateway, &sa->sa->path->ends);
}

const struct service nat_keepalive_service = {
	.live_only = true, .poll_tunnel = keep_alive, .poll_period = PERIOD};
