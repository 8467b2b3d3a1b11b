#include "ctrl/host/netlink.h"

#include <errno.h>

struct mnl_socket *netlink_socket(int flags)
{
	struct mnl_socket *socket = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | flags);

	if (socket && mnl_socket_bind(socket, 0, MNL_SOCKET_AUTOPID) < 0) {
		mnl_socket_close(socket);
		return NULL;
	}
	return socket;
}

struct nlmsghdr *netlink_begin(struct netlink *netlink, uint16_t type, uint16_t flags,
			       const void *header, size_t header_size)
{
	struct nlmsghdr *message = mnl_nlmsg_put_header(netlink->request);

	message->nlmsg_type = type;
	message->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
	message->nlmsg_seq = ++netlink->sequence;
	memcpy(mnl_nlmsg_put_extra_header(message, header_size), header, header_size);
	return message;
}

int netlink_send(struct netlink *netlink)
{
	const struct nlmsghdr *request = (const void *)netlink->request;

	netlink->interrupted = false;
	return mnl_socket_sendto(netlink->socket, request, request->nlmsg_len) < 0 ? errno : 0;
}

/* mnl_cb_run() would leave the rest of an interrupted dump unread, and the socket busy. */
int netlink_receive(struct netlink *netlink, netlink_reader *reader, void *context)
{
	const struct nlmsghdr *message = (const void *)netlink->answer;
	int left = mnl_socket_recvfrom(netlink->socket, netlink->answer, sizeof(netlink->answer));

	if (left < 0 && errno != EINTR)
		return errno;
	for (; netlink_is_whole(message, left); message = mnl_nlmsg_next(message, &left)) {
		if (message->nlmsg_seq != netlink->sequence)
			continue;
		netlink->interrupted |= message->nlmsg_flags & NLM_F_DUMP_INTR;
		if (message->nlmsg_type == NLMSG_ERROR || message->nlmsg_type == NLMSG_DONE) {
			const uint32_t *fault = netlink_header(message, sizeof(*fault));

			return netlink->interrupted ? EINTR : fault ? (int)-*fault : EPROTO;
		}
		if (reader)
			reader(message, context);
	}
	return NETLINK_MORE;
}

int netlink_ask(struct netlink *netlink, netlink_reader *reader, void *context)
{
	int fault = netlink_send(netlink) ?: NETLINK_MORE;

	while (fault == NETLINK_MORE)
		fault = netlink_receive(netlink, reader, context);
	return fault;
}

int netlink_dump(struct netlink *netlink, uint16_t type, size_t header_size, netlink_reader *reader,
		 void *context)
{
	static const char any[32];

	netlink_begin(netlink, type, NLM_F_DUMP, any, header_size);
	return netlink_ask(netlink, reader, context);
}

/* mnl_nlmsg_ok() takes a length of 2 GB or more for a negative one, and lets it pass. */
bool netlink_is_whole(const struct nlmsghdr *message, int left)
{
	return mnl_nlmsg_ok(message, left) && message->nlmsg_len <= (unsigned)left;
}

const void *netlink_header(const struct nlmsghdr *message, size_t size)
{
	return mnl_nlmsg_get_payload_len(message) >= MNL_ALIGN(size)
		       ? mnl_nlmsg_get_payload(message)
		       : NULL;
}

void netlink_index(const void *attributes, size_t size, const struct nlattr **table, unsigned max)
{
	const struct nlattr *attr; /* the macro's name for it */

	mnl_attr_for_each_payload(attributes, size)
		if (mnl_attr_get_type(attr) <= max)
			table[mnl_attr_get_type(attr)] = attr;
}

void netlink_index_message(const struct nlmsghdr *message, size_t header_size,
			   const struct nlattr **table, unsigned max)
{
	netlink_index(mnl_nlmsg_get_payload_offset(message, header_size),
		      mnl_nlmsg_get_payload_len(message) - MNL_ALIGN(header_size), table, max);
}

uint32_t netlink_number(const struct nlattr *attribute)
{
	return attribute && mnl_attr_get_payload_len(attribute) == sizeof(uint32_t)
		       ? mnl_attr_get_u32(attribute)
		       : 0;
}

struct ip_address netlink_address(const struct nlattr *attribute)
{
	size_t size = attribute ? mnl_attr_get_payload_len(attribute) : 0;
	/* RTA_VIA has its family in front. */
	size_t skipped = size % 4;
	unsigned version = size - skipped == 4 ? 4 : 6;

	if (size - skipped != ip_address_bits(version) / 8)
		return (struct ip_address){};
	return (struct ip_address){
		ip_bits_load((const char *)mnl_attr_get_payload(attribute) + skipped, version),
		version};
}

void netlink_put_address(struct nlmsghdr *message, uint16_t type, const struct ip_address *address)
{
	mnl_attr_put(message, type, ip_address_bits(address->version) / 8, address->bits.bytes);
}
