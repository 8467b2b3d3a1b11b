/* A tunnel's monitor: section. */
#include <math.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <stdlib.h>

#include "ctrl/config/sections.h"
#include "ctrl/util/prefixes.h"

static void read_interval(struct reader *reader, const struct node *node, void *field)
{
	char *end;
	double seconds = strtod(node_text(reader, node), &end);

	if (*end || !(seconds >= 0.1 && seconds <= 3600))
		reader_expected(reader, node, "a number from 0.1 to 3600");
	*(uint32_t *)field = lround(seconds * 1000);
}

static json_t *write_interval(const struct value *value)
{
	uint32_t milliseconds = *(const uint32_t *)value->field;

	return milliseconds % 1000 ? json_real(milliseconds / 1000.0)
				   : json_integer(milliseconds / 1000);
}

static const struct key monitor_keys[] = {
	{"to", "An address beyond the tunnel that answers pings.",
	 KEY(struct config_monitor, to, read_address, write_address, same_address),
	 .required = true},
	{"from",
	 "The source of the pings. If left out, an address of the gateway's that the tunnel "
	 "carries.",
	 KEY(struct config_monitor, from, read_address, write_address, same_address)},
	{"interval_seconds", "Time between pings.",
	 KEY(struct config_monitor, interval_ms, read_interval, write_interval), .fallback = "1"},
	{"failures", "After so many intervals with no answer, the tunnel is down.",
	 KEY_NUMBER(struct config_monitor, failures, 1, 1000), .fallback = "5"},
	{},
};
const struct section monitor_section = {"monitor", monitor_keys};

void read_monitor(struct reader *reader, const struct node *node, void *field)
{
	struct config_monitor *monitor = reader_keep(reader, 1, sizeof(*monitor));

	read_section(reader, node, &monitor_section, monitor);
	monitor->line = node->line;
	*(struct config_monitor **)field = monitor;
}

/* Whether one selector takes a ping from this address. With NULL, from the selector's own. */
static bool takes_ping(const struct selector *selector, const struct ip_address *from,
		       const struct ip_address *to)
{
	uint16_t type = (to->version == 4 ? ICMP_ECHO : ICMP6_ECHO_REQUEST) << 8;
	const struct flow ping = {from ? from->bits : selector->local,
				  to->bits,
				  type,
				  type,
				  to->version,
				  to->version == 4 ? IPPROTO_ICMP : IPPROTO_ICMPV6,
				  FLOW_PORTS_ICMP};

	return (!from || from->version == to->version) && selector_matches(selector, &ping);
}

static bool carries_ping(const struct config_tunnel *tunnel, const struct ip_address *from)
{
	for (uint32_t i = 0; i < tunnel->selectors.count; i++)
		if (takes_ping(&tunnel->selectors.items[i], from, &tunnel->monitor->to))
			return true;
	return false;
}

/* Sets from to one of these, if any will do: by choice, one on the same subnet as to. */
static bool choose_among(const struct config_tunnel *tunnel, const struct config_prefixes *own)
{
	struct config_monitor *monitor = tunnel->monitor;

	for (uint32_t i = 0; i < own->count; i++)
		if ((!monitor->from.version || prefix_holds(&own->items[i], &monitor->to)) &&
		    carries_ping(tunnel, &own->items[i].address))
			monitor->from = own->items[i].address;
	return monitor->from.version;
}

/* Answers never reach the LAN, so at the last the source need not be the gateway's own. */
static void choose_source(const struct config *config, const struct config_tunnel *tunnel)
{
	struct config_monitor *monitor = tunnel->monitor;

	if (choose_among(tunnel, &tunnel->interface_addresses))
		return;
	for (unsigned i = 0; i < config->port_count; i++)
		if (config->ports[i].role != CONFIG_ROLE_WAN &&
		    choose_among(tunnel, &config->ports[i].addresses))
			return;
	for (uint32_t i = 0; i < tunnel->selectors.count; i++) {
		const struct selector *selector = &tunnel->selectors.items[i];
		struct ip_prefix network = {{selector->local, selector->version},
					    selector->local_length};
		unsigned bits = ip_address_bits(selector->version);

		if (!network.length || !takes_ping(selector, NULL, &monitor->to))
			continue;
		monitor->from = network.address;
		if (prefix_holds(&network, &tunnel->local))
			monitor->from = tunnel->local;
		else if (network.length < bits - 1)
			monitor->from.bits.bytes[bits / 8 - 1] |= 1;
		return;
	}
}

void finish_monitor(struct reader *reader, const struct config_tunnel *tunnel)
{
	const struct config_monitor *monitor = tunnel->monitor;
	char from[IP_ADDRESS_TEXT_MAX], to[IP_ADDRESS_TEXT_MAX];

	reader->subject = reader_title(reader, "tunnel", tunnel->name);
	ip_address_format(&monitor->to, to);
	if (!carries_ping(tunnel, NULL))
		reader_fail(reader, monitor->line,
			    "it carries no ping to %s; give the monitor an address in remote_ts",
			    to);
	if (!monitor->from.version)
		choose_source(reader->config, tunnel);
	if (!monitor->from.version)
		reader_fail(reader, monitor->line,
			    "the monitor needs from: an address on this side that %s can answer",
			    to);
	if (!carries_ping(tunnel, &monitor->from))
		reader_fail(reader, monitor->line,
			    "it carries no ping from %s to %s; give the monitor a from in local_ts",
			    ip_address_format(&monitor->from, from), to);
	reader->subject = NULL;
}
