/* What the stages tell or hand to the control thread. */
#pragma once

#include "ipsec/sa.h"

enum event_kind {
	EVENT_ACQUIRE,	   /* tunnel, flow: no SA takes this flow */
	EVENT_RESOLVE,	   /* port, address: a packet waits for this neighbour */
	EVENT_PEER_MOVED,  /* tunnel, spi (inbound), address, udp_port: RFC 7296 2.23 */
	EVENT_PATH_MTU,	   /* spi (outbound), address (the peer's), mtu: from unproven ICMP */
	EVENT_UNKNOWN_SPI, /* flow: its addresses, which nothing has proven */
	EVENT_REFUSAL, /* reason, suppressed, and any of tunnel, spi, sequence, flow, direction */
	EVENT_KINDS,
};

/* Events are rate-limited and may be lost: one that still matters is raised again. */
struct dataplane_event {
	enum event_kind kind;
	uint32_t tunnel, spi, mtu;
	uint16_t udp_port;
	uint8_t port;
	struct ip_address address;
	struct flow flow;
	uint8_t reason, direction; /* enum drop_reason; the flow's */
	uint64_t sequence;
	uint64_t suppressed; /* refusals for that reason since the last one raised */
};

struct flow_sample {
	struct flow flow;
	uint32_t tunnel, length;
	uint32_t weight; /* how many packets it stands for */
};

/* Each has its own allowance, so that a flood of one kind cannot crowd out another. */
enum host_traffic {
	HOST_LAN,
	HOST_WAN,
	HOST_NEIGHBOURS, /* ARP and neighbour discovery on the WAN */
	HOST_IKE,
	HOST_DECRYPTED,
	HOST_TRAFFIC_KINDS,
};

struct rte_mbuf;

/* For Linux. The taker frees the buffer. Its length is pkt_len. */
struct host_packet {
	struct rte_mbuf *mbuf;
	uint32_t tunnel; /* the tunnel that it came out of, or NO_TUNNEL */
	uint8_t port;	 /* where it came in */
	bool framed;	 /* an untagged Ethernet frame; otherwise a bare IP packet */
};
