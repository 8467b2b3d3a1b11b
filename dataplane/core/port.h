/* What the stages know of a port. A kind of port embeds this as its first member. */
#pragma once

#include <rte_mbuf.h>

#include "ipsec/address.h"
#include "ipsec/drop.h"
#include "ipsec/shared.h"

#define PORTS_MAX 8
#define QUEUES_MAX 16
#define PORT_MTU_UNLIMITED 65535

enum port_role {
	PORT_LAN,
	PORT_WAN,
	PORT_ROLES,
};

struct port;

struct port_ops {
	/*
	 * RX's. Ethernet frames. A scheduled port writes each frame's due time (clock_now()) to
	 * arrivals, and keeps next_due. Any other leaves both alone.
	 */
	unsigned (*receive)(struct port *port, struct rte_mbuf **frames, uint64_t *arrivals,
			    unsigned room, uint64_t now);
	/*
	 * TX's. Takes as many frames as it returns, and leaves the rest in the last places, each
	 * flow's in its order. It may set refusal for the first of those.
	 */
	unsigned (*transmit)(struct port *port, struct rte_mbuf **frames, unsigned count,
			     uint64_t now);
	/* RX's, optional: the gateway is empty. */
	void (*idle)(struct port *port, uint64_t now);
	/* The control thread's, optional: brings link_up, link_mbps and missed up to date. */
	void (*refresh)(struct port *port);
	/* After the dataplane has stopped. Frees the port. */
	void (*close)(struct port *port);
};

struct port {
	/* Constant while the dataplane runs. */
	const struct port_ops *ops;
	char name[36];
	enum port_role role;
	uint32_t mtu;
	uint16_t vlan;
	uint8_t queues; /* 0 stands for 1 */
	char twin[16];
	uint8_t mac[6];
	uint8_t peer_mac[6];
	/* With an address, frames are filtered and routed. Without, all go to peer_mac. */
	bool addressed;
	bool dhcp;	  /* Linux is a DHCP client there */
	uint8_t lan_half; /* with role: both, the index of the port that takes the LAN's frames */
	bool scheduled;
	/* The clock stands still while the gateway has work. */
	bool virtual_time;
	bool on_demand; /* it makes frames as they are asked for, so it never overruns */
	bool lossless;	/* its frames can wait, so none is dropped for lack of room */
	bool of_linux;	/* Linux does the forwarding on its side, and the gateway is no hop */
	/* Readable when a frame waits, unless the port holds it and has next_due at 0. 0 for none.
	 */
	int ready_fd;
	struct ip_address addresses[2]; /* IPv4, IPv6: for ICMP errors; a lease changes it */

	/* Written by the control thread. */
	bool link_up;
	uint32_t link_mbps;
	uint64_t missed;
	bool replaced; /* its interface was made again, and only a restart can take the new one */
	char notice[448]; /* for the log, from refresh. Whoever logs it clears it. */

	/* Written by RX. */
	uint64_t received CACHE_ALIGNED;
	uint64_t next_due; /* NEVER once nothing more will come */
	bool finished;	   /* it has given its last frame */
	uint64_t skipped;  /* idle time that it has jumped over, which the timeline still counts */
	/* Frames that the port itself refused. They count as packets in. */
	uint64_t drops[DROP_REASONS];

	/* Written by TX. */
	uint64_t sent CACHE_ALIGNED;
	enum drop_reason refusal; /* why offering that frame again would be no use */
};
