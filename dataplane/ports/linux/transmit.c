/*
 * From frames to the sockets. A train of ESP in UDP is one message, which Linux or the NIC cuts up.
 * Whatever a UDP socket would not send as the worker wrote it goes whole, by a raw socket.
 */
#include "dataplane/ports/linux/private.h"

#include <netinet/udp.h>
#include <pthread.h>

#include "dataplane/core/batch.h"
#include "dataplane/net/ethernet.h"
#include "dataplane/ports/linux/ike_relay.h"
#include "dataplane/ports/socket_options.h"

#define SEGMENTS_MAX 64u
#define IKE_A_TURN 16

/* Messages for one socket. Each has a part for each of its frames. */
struct burst {
	const struct outer_socket *socket;
	unsigned count;
	struct mmsghdr messages[MESSAGES_MAX];
	struct envelope envelopes[MESSAGES_MAX];
	struct iovec parts[BATCH_MAX];
};

static void add_control(struct msghdr *message, int level, int type, const void *data, size_t size)
{
	struct cmsghdr *control = (void *)((char *)message->msg_control + message->msg_controllen);

	memset(control, 0, CMSG_SPACE(size));
	*control = (struct cmsghdr){CMSG_LEN(size), level, type};
	memcpy(CMSG_DATA(control), data, size);
	message->msg_controllen += CMSG_SPACE(size);
}

static void address_message(struct msghdr *message, struct envelope *envelope,
			    const struct endpoints *ends)
{
	struct in_pktinfo v4 = {.ipi_spec_dst = {ends->local.bits.v4}};
	struct in6_pktinfo v6 = {};

	*message = (struct msghdr){
		&envelope->peer,
		socket_address_set(&envelope->peer, &ends->remote, ends->remote_port),
		.msg_control = envelope->control};
	memcpy(&v6.ipi6_addr, &ends->local.bits, sizeof(v6.ipi6_addr));
	if (ends->remote.version == 4)
		add_control(message, SOL_IP, IP_PKTINFO, &v4, sizeof(v4));
	else
		add_control(message, SOL_IPV6, IPV6_PKTINFO, &v6, sizeof(v6));
}

static uint8_t *packet_of(const struct rte_mbuf *frame)
{
	return buffer_data(frame) + RTE_ETHER_HDR_LEN;
}

static const struct outer_socket *socket_for(const struct sockets_port *self, const uint8_t *ip)
{
	unsigned version = ip_version(ip);
	bool plain = version == 6 || (ip[0] == 0x45 && !ipv4_is_fragment(ip));
	const struct outer_socket *udp =
		plain && ip_next_protocol(ip, version) == IPPROTO_UDP
			? socket_find(self, version, IPPROTO_UDP,
				      get16(ip + ip_base_header_length(version)))
			: NULL;

	return udp ?: socket_find(self, version, IPPROTO_RAW, 0);
}

/* Whether all is the same but the length, the id and the checksums. */
static bool goes_with(const uint8_t *first, const uint8_t *ip)
{
	if (get16(first) != get16(ip))
		return false;
	if (ip_version(first) == 6)
		return !memcmp(first + IPV6_NEXT, ip + IPV6_NEXT, IPV6_HEADER + 4 - IPV6_NEXT);
	return get32(first + IPV4_FRAGMENT) == get32(ip + IPV4_FRAGMENT) &&
	       !memcmp(first + IPV4_SOURCE, ip + IPV4_SOURCE, IPV4_HEADER + 4 - IPV4_SOURCE);
}

/* All are as long as the first, but for the last. */
static unsigned train_length(struct rte_mbuf *const *frames, unsigned count, uint32_t headers)
{
	uint32_t size = frames[0]->pkt_len - RTE_ETHER_HDR_LEN - headers;
	unsigned most =
		RTE_MIN(RTE_MIN(count, SEGMENTS_MAX), (IP_LENGTH_MAX - headers) / (size ?: 1));
	unsigned length = 1;

	while (length < most && frames[length - 1]->pkt_len == frames[0]->pkt_len &&
	       frames[length]->pkt_len <= frames[0]->pkt_len &&
	       goes_with(packet_of(frames[0]), packet_of(frames[length])))
		length++;
	return length;
}

/* Returns how many frames it took, of which parts has room for all. */
static unsigned add_message(struct burst *burst, struct rte_mbuf *const *frames, unsigned count,
			    struct iovec *parts)
{
	struct msghdr *message = &burst->messages[burst->count].msg_hdr;
	const uint8_t *ip = packet_of(frames[0]);
	unsigned version = ip_version(ip), header = ip_base_header_length(version);
	bool in_udp = burst->socket->port;
	uint32_t skipped = in_udp ? header + UDP_HEADER : 0;
	unsigned length = in_udp ? train_length(frames, count, skipped) : 1;
	int traffic_class = ip_traffic_class(ip);

	address_message(message, &burst->envelopes[burst->count++],
			&(struct endpoints){{ip_source(ip, version), version},
					    {ip_destination(ip, version), version},
					    .remote_port = in_udp ? get16(ip + header + 2) : 0});
	for (unsigned i = 0; i < length; i++)
		parts[i] = (struct iovec){packet_of(frames[i]) + skipped,
					  frames[i]->pkt_len - RTE_ETHER_HDR_LEN - skipped};
	message->msg_iov = parts;
	message->msg_iovlen = length;
	if (traffic_class)
		add_control(message, version == 4 ? SOL_IP : SOL_IPV6,
			    version == 4 ? IP_TOS : IPV6_TCLASS, &traffic_class, sizeof(int));
	if (length > 1)
		add_control(message, SOL_UDP, UDP_SEGMENT, &(uint16_t){parts->iov_len},
			    sizeof(uint16_t));
	return length;
}

/* DF is a setting of the socket, which between calls is IP_PMTUDISC_DO. RX sends IKE by it too. */
static int send_messages(const struct outer_socket *socket, struct mmsghdr *messages,
			 unsigned count, int discovery)
{
	static pthread_mutex_t setting = PTHREAD_MUTEX_INITIALIZER;

	if (socket->version == 6 || !socket->port)
		return sendmmsg(socket->fd, messages, count, 0);
	pthread_mutex_lock(&setting);
	if (discovery != IP_PMTUDISC_DO)
		set_option(socket->fd, SOL_IP, IP_MTU_DISCOVER, discovery);
	int sent = sendmmsg(socket->fd, messages, count, 0);

	if (discovery != IP_PMTUDISC_DO)
		set_option(socket->fd, SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO);
	pthread_mutex_unlock(&setting);
	return sent;
}

static bool has_df(const struct rte_mbuf *frame)
{
	return !ip_may_fragment(packet_of(frame));
}

/* Returns how many frames went, and leaves errno if none did. */
static unsigned send_burst(const struct sockets_port *self, struct rte_mbuf *const *frames,
			   unsigned count, unsigned train_max)
{
	struct burst burst;
	unsigned taken = 0, sent = 0;

	burst.socket = socket_for(self, packet_of(frames[0]));
	burst.count = 0;
	errno = ENETUNREACH;
	if (!burst.socket)
		return 0;
	do
		taken += add_message(&burst, frames + taken, RTE_MIN(count - taken, train_max),
				     burst.parts + taken);
	while (taken < count && burst.count < MESSAGES_MAX &&
	       socket_for(self, packet_of(frames[taken])) == burst.socket &&
	       has_df(frames[taken]) == has_df(frames[0]));
	/* Until the tunnel has learned of a narrower path, Linux fragments what it would refuse. */
	int discovery = !has_df(frames[0]) ? IP_PMTUDISC_DONT
			: train_max == 1   ? IP_PMTUDISC_WANT
					   : IP_PMTUDISC_DO;

	for (int i = send_messages(burst.socket, burst.messages, burst.count, discovery); i > 0;
	     i--)
		sent += burst.messages[i - 1].msg_hdr.msg_iovlen;
	return sent;
}

unsigned sockets_transmit(struct port *port, struct rte_mbuf **frames, unsigned count,
			  uint64_t now __rte_unused)
{
	unsigned done = 0, train_max = SEGMENTS_MAX;

	while (done < count) {
		unsigned sent = send_burst((struct sockets_port *)port, frames + done,
					   RTE_MIN(count - done, (unsigned)BATCH_MAX), train_max);

		done += sent;
		if (sent)
			continue;
		/* Linux cuts no train for a link without checksum offload, or past a path's MTU. */
		if (train_max == 1 || (errno != EIO && errno != EINVAL && errno != EMSGSIZE)) {
			port->refusal = refusal_for(errno);
			break;
		}
		train_max = 1;
	}
	rte_pktmbuf_free_bulk(frames, done);
	return done;
}

void sockets_send_ike(const struct sockets_port *self, uint8_t *buffer)
{
	const struct relayed_ike *header = (const void *)buffer;
	struct envelope envelope;
	struct mmsghdr message;

	for (unsigned i = 0; i < IKE_A_TURN; i++) {
		ssize_t length = recv(self->relay[0], buffer, MESSAGE_BYTES, MSG_DONTWAIT);

		if (length < (ssize_t)sizeof(*header))
			return;
		unsigned version = header->version;
		const struct outer_socket *socket =
			socket_find(self, version, IPPROTO_UDP, header->local_port);

		if (!socket)
			continue;
		address_message(
			&message.msg_hdr, &envelope,
			&(struct endpoints){{ip_bits_load(header->local, version), version},
					    {ip_bits_load(header->remote, version), version},
					    .remote_port = header->remote_port});
		message.msg_hdr.msg_iov =
			&(struct iovec){(void *)(header + 1), length - sizeof(*header)};
		message.msg_hdr.msg_iovlen = 1;
		send_messages(socket, &message, 1, IP_PMTUDISC_WANT);
	}
}
