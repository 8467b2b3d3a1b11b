/* The state of the sockets' port, and what its files offer each other. */
#pragma once

#include <netinet/in.h>

#include "dataplane/ports/linux/sockets.h"
#include "ipsec/sa.h"

#define MESSAGES_MAX 32
#define MESSAGE_BYTES (65536 + 1088) /* no power of two, so that they spread over the cache */
#define CONTROL_BYTES 128
#define RELAY_KEY UINT32_MAX /* in the epoll set, where the others have their indexes */

union socket_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* What goes with a message's bytes. */
struct envelope {
	union socket_address peer;
	_Alignas(struct cmsghdr) char control[CONTROL_BYTES];
};

struct outer_socket {
	int fd;
	uint8_t version, protocol; /* IPPROTO_RAW sends whole packets, and receives none */
	uint16_t port, bound_port;
};

/* A message that is being cut into the datagrams that Linux merged. */
struct delivery {
	struct endpoints ends;
	const uint8_t *next, *end;
	uint32_t segment_size;
	uint8_t traffic_class;
};

struct sockets_port {
	struct port port;
	const struct buffers *buffers;
	int relay[2]; /* our end, and charon's */
	struct outer_socket sockets[2 * (3 + SOCKETS_UDP_PORTS_MAX)];
	unsigned socket_count; /* it only grows */
	/* RX's: the messages that it last read, all from one socket. */
	const struct outer_socket *source CACHE_ALIGNED;
	unsigned next_message, message_count, turn;
	struct delivery delivery;
	struct mmsghdr messages[MESSAGES_MAX];
	struct iovec parts[MESSAGES_MAX];
	struct envelope envelopes[MESSAGES_MAX];
	uint8_t bytes[MESSAGES_MAX][MESSAGE_BYTES] CACHE_ALIGNED;
};

static inline const struct outer_socket *
socket_find(const struct sockets_port *self, unsigned version, uint8_t protocol, uint16_t port)
{
	const struct outer_socket *end = self->sockets + shared_acquire(self->socket_count);

	for (const struct outer_socket *each = self->sockets; each < end; each++)
		if (each->version == version && each->protocol == protocol && each->port == port)
			return each;
	return NULL;
}

/* Returns its length. */
static inline socklen_t socket_address_set(union socket_address *to,
					   const struct ip_address *address, uint16_t port)
{
	if (address->version == 4) {
		to->v4 = (struct sockaddr_in){AF_INET, htons(port), {address->bits.v4}};
		return sizeof(to->v4);
	}
	to->v6 = (struct sockaddr_in6){AF_INET6, htons(port)};
	memcpy(&to->v6.sin6_addr, &address->bits, sizeof(address->bits));
	return sizeof(to->v6);
}

static inline struct ip_address socket_address_get(const union socket_address *from)
{
	return from->any.sa_family == AF_INET
		       ? (struct ip_address){ip_bits_load(&from->v4.sin_addr, 4), 4}
		       : (struct ip_address){ip_bits_load(&from->v6.sin6_addr, 6), 6};
}

/* receive.c */
unsigned sockets_receive(struct port *port, struct rte_mbuf **frames, uint64_t *arrivals,
			 unsigned room, uint64_t now);

/* transmit.c */
unsigned sockets_transmit(struct port *port, struct rte_mbuf **frames, unsigned count,
			  uint64_t now);
/* RX's: sends what charon has handed over, by way of this buffer of MESSAGE_BYTES. */
void sockets_send_ike(const struct sockets_port *self, uint8_t *buffer);
