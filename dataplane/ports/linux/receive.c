/* From the sockets' messages to frames, and to charon. */
#include "dataplane/ports/linux/private.h"

#include <netinet/udp.h>
#include <sys/epoll.h>

#include "dataplane/core/clock.h"
#include "dataplane/net/ethernet.h"
#include "dataplane/ports/linux/ike_relay.h"

#define READY_MAX 8
#define IKE_PORT 500
#define IKE_NAT_PORT 4500
#define NON_ESP_MARKER 4

static void read_control(struct delivery *delivery, const struct cmsghdr *control)
{
	const void *data = CMSG_DATA(control);
	int level = control->cmsg_level, type = control->cmsg_type;

	if (level == SOL_UDP && type == UDP_GRO)
		delivery->segment_size = *(const int *)data;
	else if (level == SOL_IP && type == IP_PKTINFO)
		delivery->ends.local.bits =
			ip_bits_load(&((const struct in_pktinfo *)data)->ipi_addr, 4);
	else if (level == SOL_IPV6 && type == IPV6_PKTINFO)
		delivery->ends.local.bits =
			ip_bits_load(&((const struct in6_pktinfo *)data)->ipi6_addr, 6);
	else if (level == SOL_IP && type == IP_TOS)
		delivery->traffic_class = *(const uint8_t *)data;
	else if (level == SOL_IPV6 && type == IPV6_TCLASS)
		delivery->traffic_class = *(const int *)data;
}

static void open_message(struct sockets_port *self)
{
	unsigned index = self->next_message++;
	struct mmsghdr *message = &self->messages[index];
	const union socket_address *peer = &self->envelopes[index].peer;

	self->delivery = (struct delivery){
		.ends = {{.version = self->source->version},
			 socket_address_get(peer),
			 self->source->port,
			 ntohs(peer->v4.sin_port)},
		.next = self->bytes[index],
		.end = self->bytes[index] + message->msg_len,
		.segment_size = message->msg_len,
	};
	for (struct cmsghdr *control = CMSG_FIRSTHDR(&message->msg_hdr); control;
	     control = CMSG_NXTHDR(&message->msg_hdr, control))
		read_control(&self->delivery, control);
}

/* While charon is away or behind, it is lost, as it would be at a socket of charon's own. */
static void relay_ike(const struct sockets_port *self, const uint8_t *data, uint32_t length)
{
	const struct endpoints *ends = &self->delivery.ends;
	struct relayed_ike header = {.local_port = ends->local_port,
				     .remote_port = ends->remote_port,
				     .version = ends->remote.version};
	struct iovec parts[] = {{&header, sizeof(header)}, {(void *)data, length}};

	memcpy(header.local, &ends->local.bits, sizeof(header.local));
	memcpy(header.remote, &ends->remote.bits, sizeof(header.remote));
	sendmsg(self->relay[0], &(struct msghdr){.msg_iov = parts, .msg_iovlen = RTE_DIM(parts)},
		MSG_DONTWAIT);
}

/* Only a raw IPv4 socket hands over the IP header. */
static uint32_t missing_headers(const struct outer_socket *socket)
{
	if (socket->port)
		return ip_base_header_length(socket->version) + UDP_HEADER;
	return socket->version == 6 ? IPV6_HEADER : 0;
}

static void write_headers(const struct sockets_port *self, uint8_t *ip, uint32_t length)
{
	const struct endpoints *ends = &self->delivery.ends;
	unsigned header = ip_start_header(ip, &ends->remote, &ends->local, self->source->protocol);

	if (self->delivery.traffic_class)
		ip_set_traffic_class(ip, self->delivery.traffic_class);
	ip_finish_header(ip, length);
	if (!ends->local_port)
		return;
	put32(ip + header, (uint32_t)ends->remote_port << 16 | ends->local_port);
	put32(ip + header + 4, (length - header) << 16);
}

/* NULL if the datagram is IKE's, or is dropped. */
static struct rte_mbuf *take_datagram(struct sockets_port *self)
{
	struct delivery *delivery = &self->delivery;
	const uint8_t *data = delivery->next;
	uint32_t size = RTE_MIN(delivery->end - data, delivery->segment_size);
	uint32_t headers = missing_headers(self->source), port = self->source->port;

	delivery->next += size;
	if (port == IKE_PORT || (port == IKE_NAT_PORT && size >= NON_ESP_MARKER && !get32(data))) {
		relay_ike(self, data, size);
		return NULL;
	}
	struct rte_mbuf *mbuf = buffer_take(self->buffers, RTE_ETHER_HDR_LEN + headers + size);

	if (!mbuf) {
		shared_add(self->port.drops[DROP_NO_BUFFER], 1);
		return NULL;
	}
	uint8_t *ip = buffer_data(mbuf) + RTE_ETHER_HDR_LEN;

	memset(buffer_data(mbuf), 0, LINK_MACS);
	put16(ip - 2, link_type_of(self->source->version));
	if (headers)
		write_headers(self, ip, headers + size);
	memcpy(ip + headers, data, size);
	return mbuf;
}

static bool holds_more(const struct sockets_port *self)
{
	return self->delivery.next < self->delivery.end || self->next_message < self->message_count;
}

static unsigned take_held(struct sockets_port *self, struct rte_mbuf **frames, unsigned room)
{
	unsigned count = 0;

	while (count < room && holds_more(self))
		if (self->delivery.next == self->delivery.end)
			open_message(self);
		else if ((frames[count] = take_datagram(self)))
			count++;
	return count;
}

/* No more than the last message's size says will fit, so that they are still in the cache. */
static void read_socket(struct sockets_port *self, const struct outer_socket *socket, unsigned room)
{
	unsigned last = self->message_count ? self->messages[self->message_count - 1].msg_len : 0;
	unsigned wanted = RTE_MIN(1 + room / (1 + last / SOCKETS_MTU), (unsigned)MESSAGES_MAX);

	for (unsigned i = 0; i < wanted; i++) {
		struct envelope *envelope = &self->envelopes[i];

		self->parts[i] = (struct iovec){self->bytes[i], MESSAGE_BYTES};
		self->messages[i].msg_hdr = (struct msghdr){
			&envelope->peer,   sizeof(envelope->peer),   &self->parts[i], 1,
			envelope->control, sizeof(envelope->control)};
	}
	int count = recvmmsg(socket->fd, self->messages, wanted, 0, NULL);

	self->source = socket;
	self->next_message = 0;
	self->message_count = RTE_MAX(count, 0);
}

unsigned sockets_receive(struct port *port, struct rte_mbuf **frames,
			 uint64_t *arrivals __rte_unused, unsigned room, uint64_t now __rte_unused)
{
	struct sockets_port *self = (struct sockets_port *)port;
	struct epoll_event ready[READY_MAX];
	unsigned count = take_held(self, frames, room);
	int ready_count = count < room ? epoll_wait(port->ready_fd, ready, READY_MAX, 0) : 0;

	/* The first to be read changes each time, so that a busy socket cannot starve another. */
	for (int i = 0; i < ready_count && count < room; i++) {
		const struct epoll_event *event = &ready[(self->turn + i) % ready_count];
		uint32_t key = event->data.u32;

		if (RARELY(event->events & EPOLLERR) && key < shared_acquire(self->socket_count))
			recv(self->sockets[key].fd, NULL, 0,
			     MSG_ERRQUEUE); /* Linux has acted on it */
		if (key == RELAY_KEY)
			sockets_send_ike(self, self->bytes[0]);
		else if (key < shared_acquire(self->socket_count))
			read_socket(self, &self->sockets[key], room - count);
		count += take_held(self, frames + count, room - count);
	}
	self->turn += ready_count > 0;
	port->next_due = holds_more(self) ? 0 : NEVER;
	return count;
}
