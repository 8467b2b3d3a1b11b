/*
 * Path MTU from ICMP (RFC 4301 8.2, RFC 1191, RFC 8201). Anyone can send such a message, so it
 * must quote a live SPI and its peer, can only lower the figure, and not below a floor.
 */
#include "ctrl/gateway/sas.h"
#include "ctrl/gateway/service.h"
#include "ctrl/util/log.h"
#include "dataplane/core/clock.h"

#define FLOOR_IPV4 576u
#define FLOOR_IPV6 1280u
#define FORGOTTEN_AFTER (600 * SECOND)

static uint32_t largest_wan_mtu(const struct gateway *gateway)
{
	uint32_t largest = 0;

	for (unsigned i = 0; i < gateway->port_count; i++)
		if (gateway->ports[i]->role == PORT_WAN)
			largest = RTE_MAX(largest, gateway->ports[i]->mtu);
	return largest;
}

static void learn(void *gateway, const struct dataplane_event *event)
{
	if (event->kind != EVENT_PATH_MTU)
		return;
	struct gateway_sa *sa = gateway_find_outbound_sa(gateway, event->spi, &event->address);

	if (!sa)
		return;
	uint32_t known = sa->tunnel->tunnel->settings.path_mtu;
	uint32_t mtu = RTE_MAX(event->mtu, event->address.version == 4 ? FLOOR_IPV4 : FLOOR_IPV6);

	if (mtu >= (known ? known : largest_wan_mtu(gateway)))
		return;
	log_info("tunnel \"%s\": the path MTU is %u", sa->tunnel->config->name, mtu);
	sa->tunnel->path_mtu_learned = clock_now();
	gateway_publish_tunnel(gateway, sa->tunnel, mtu);
}

static void age(void *gateway, struct gateway_tunnel *tunnel, uint64_t now)
{
	if (tunnel->path_mtu_learned && now > tunnel->path_mtu_learned + FORGOTTEN_AFTER) {
		tunnel->path_mtu_learned = 0;
		gateway_publish_tunnel(gateway, tunnel, 0);
	}
}

const struct service path_mtu_service = {
	.live_only = true, .event = learn, .poll_tunnel = age, .poll_period = 5 * SECOND};
