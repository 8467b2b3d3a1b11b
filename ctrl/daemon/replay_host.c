#include "ctrl/daemon/replay_host.h"

#include "ctrl/util/prefixes.h"
#include "dataplane/net/boundary.h"
#include "dataplane/net/ethernet.h"
#include "ipsec/ip.h"

/* The destination is flow->local. False for what RX will drop by itself. */
static bool read_flow(const struct rte_mbuf *mbuf, struct flow *flow, struct ip_layout *layout)
{
	const uint8_t *frame = buffer_data(mbuf);
	uint32_t header = RTE_ETHER_HDR_LEN, length;

	while (header < mbuf->data_len && link_is_vlan_tag(get16(frame + header - 2)))
		header += RTE_VLAN_HLEN;
	if (header >= mbuf->data_len)
		return false;
	uint16_t type = get16(frame + header - 2);

	return (type == RTE_ETHER_TYPE_IPV4 || type == RTE_ETHER_TYPE_IPV6) &&
	       !ip_check(frame + header, mbuf->data_len - header, &length) &&
	       ip_read_flow(frame + header, length, INBOUND, flow, layout);
}

/* As in Linux, the broadcast address of an IPv4 network counts too. */
static bool has_address(const struct config_prefixes *own, const struct flow *flow)
{
	for (const struct ip_prefix *each = own->items; each < own->items + own->count; each++) {
		uint32_t broadcast = each->address.bits.v4 | ~ip_prefix_masks[each->length].v4;

		if (each->address.version == flow->version &&
		    (ip_bits_equal(each->address.bits, flow->local) ||
		     (flow->version == 4 && each->length < 31 && flow->local.v4 == broadcast)))
			return true;
	}
	return false;
}

static bool is_for_gateway(const struct config *config, const struct flow *flow)
{
	for (unsigned i = 0; i < config->port_count; i++)
		if (has_address(&config->ports[i].addresses, flow))
			return true;
	return false;
}

static bool may_be_ipsec(const struct replay_host *host, const struct flow *flow)
{
	if (flow->protocol != IPPROTO_UDP)
		return flow->protocol == IPPROTO_ESP || flow->protocol == IPPROTO_AH ||
		       flow->ports == FLOW_PROTOCOL_HIDDEN;
	return flow->ports != FLOW_PORTS_KNOWN ||
	       host->esp_ports[flow->local_port / 8] & 1 << flow->local_port % 8;
}

static bool comes_from_a_lan(const struct config *config, const struct flow *flow)
{
	struct ip_address source = {flow->remote, flow->version};

	for (const struct config_port *port = config->ports;
	     port < config->ports + config->port_count; port++)
		for (uint32_t i = 0; port->role == CONFIG_ROLE_LAN && i < port->addresses.count;
		     i++)
			if (prefix_holds(&port->addresses.items[i], &source))
				return true;
	return false;
}

static enum drop_reason screen(void *context, enum port_role side, const struct rte_mbuf *frame)
{
	struct replay_host *host = context;
	struct ip_layout layout;
	struct flow flow;

	if (!host->addressed[side] || !read_flow(frame, &flow, &layout))
		return DROP_NONE;
	bool admitted = is_for_gateway(host->config, &flow)
				? side == PORT_WAN && may_be_ipsec(host, &flow)
				: address_is_routable(flow.local, flow.version) &&
					  address_is_routable(flow.remote, flow.version);

	host->withheld += !admitted;
	if (!admitted)
		return DROP_NOT_FOR_US;
	return side == PORT_WAN && !is_for_gateway(host->config, &flow) &&
			       comes_from_a_lan(host->config, &flow)
		       ? DROP_BAD_SOURCE
		       : DROP_NONE;
}

static void leaves(void *context, enum port_role side, const struct rte_mbuf *frame)
{
	struct replay_host *host = context;
	struct ip_layout layout;
	struct flow flow;

	host->delivered += side == PORT_LAN && read_flow(frame, &flow, &layout) &&
			   is_for_gateway(host->config, &flow);
}

void replay_host_init(struct replay_host *host, const struct config *config,
		      struct capture_plan *plan)
{
	host->config = config;
	for (unsigned i = 0; i < config->port_count; i++) {
		const struct config_port *port = &config->ports[i];

		if (!config_port_has_twin(port))
			continue;
		host->addressed[port->role == CONFIG_ROLE_LAN ? PORT_LAN : PORT_WAN] = true;
		plan->screen = screen;
		plan->leaves = leaves;
		plan->context = host;
	}
	for (uint32_t i = 0; i < config->tunnel_count; i++) {
		const struct config_tunnel *tunnel = &config->tunnels[i];

		if (tunnel->udp_encap || tunnel->ike)
			host->esp_ports[tunnel->local_port / 8] |= 1 << tunnel->local_port % 8;
	}
}
