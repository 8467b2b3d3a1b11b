/* Traffic selectors (RFC 4301 4.4.1.1), and the fields of a packet that they look at. */
#pragma once

#include <netinet/in.h>
#include <stddef.h>

#include "ipsec/address.h"
#include "ipsec/shared.h"

#define SELECTOR_TEXT_MAX 160

enum direction {
	OUTBOUND, /* from the protected side towards the peer */
	INBOUND,
	DIRECTIONS,
};

enum flow_ports {
	FLOW_PORTS_NONE, /* the protocol has none */
	FLOW_PORTS_KNOWN,
	FLOW_PORTS_ICMP,      /* both hold the type and code, as type << 8 | code */
	FLOW_PORTS_HIDDEN,    /* a fragment without them */
	FLOW_PROTOCOL_HIDDEN, /* an IPv6 fragment that does not even show its protocol */
};

/* "Local" is the source of an outbound packet and the destination of an inbound one. */
struct flow {
	union ip_bits local, remote;
	uint16_t local_port, remote_port; /* host byte order */
	uint8_t version;
	uint8_t protocol;
	uint8_t ports; /* enum flow_ports */
};

struct port_range {
	uint16_t first, last;
};

#define PORTS_ANY ((struct port_range){0, UINT16_MAX})

/* For ICMP and ICMPv6, local_ports is a range of type << 8 | code, and remote_ports is any. */
struct selector {
	union ip_bits local, remote; /* no bits are set past the prefix */
	struct port_range local_ports, remote_ports;
	uint8_t local_length, remote_length;
	uint8_t version;
	uint8_t protocol; /* 0 for any */
};

/* Those that count in a comparison or a hash: the rest are padding. */
#define SELECTOR_BYTES (offsetof(struct selector, protocol) + sizeof(uint8_t))

struct selector_list {
	struct selector *items;
	uint32_t count;
};

static inline bool protocol_is_icmp(unsigned protocol)
{
	return protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6;
}

static inline bool selector_is_icmp(const struct selector *selector)
{
	return protocol_is_icmp(selector->protocol);
}

static inline bool selector_names_ports(const struct selector *selector)
{
	const struct port_range any = PORTS_ANY;

	return memcmp(&selector->local_ports, &any, sizeof(any)) != 0 ||
	       memcmp(&selector->remote_ports, &any, sizeof(any)) != 0;
}

static inline bool port_in_range(uint16_t port, struct port_range range)
{
	return port >= range.first && port <= range.last;
}

/* What a fragment hides counts as matching: the caller decides whether that is safe. */
ALWAYS_INLINE bool selector_matches_service(const struct selector *selector,
					    const struct flow *flow)
{
	if (selector->protocol && selector->protocol != flow->protocol &&
	    flow->ports != FLOW_PROTOCOL_HIDDEN)
		return false;
	if (!selector_names_ports(selector))
		return true;
	if (flow->ports == FLOW_PORTS_KNOWN)
		return port_in_range(flow->local_port, selector->local_ports) &&
		       port_in_range(flow->remote_port, selector->remote_ports);
	if (flow->ports == FLOW_PORTS_NONE ||
	    (protocol_is_icmp(flow->protocol) && !selector->protocol))
		return false;
	return flow->ports != FLOW_PORTS_ICMP ||
	       port_in_range(flow->local_port, selector->local_ports);
}

ALWAYS_INLINE bool selector_matches(const struct selector *selector, const struct flow *flow)
{
	return selector->version == flow->version &&
	       ip_bits_same(ip_bits_mask(flow->remote, selector->remote_length), selector->remote,
			    flow->version) &&
	       ip_bits_same(ip_bits_mask(flow->local, selector->local_length), selector->local,
			    flow->version) &&
	       selector_matches_service(selector, flow);
}

/* Any protocol and port between two prefixes of one IP version. */
struct selector selector_between(const struct ip_prefix *local, const struct ip_prefix *remote);
/* Whether every packet that matches narrow also matches wide. */
bool selector_covers(const struct selector *wide, const struct selector *narrow);
/* Such as "192.0.2.0/24 <-> 198.51.100.0/24 port 5060 protocol 17". Returns text. */
const char *selector_format(const struct selector *selector, char text[SELECTOR_TEXT_MAX]);
