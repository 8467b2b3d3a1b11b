/* Requests to Linux's routing netlink. */
#pragma once

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>

#include "ipsec/address.h"

#define NETLINK_BUFFER_BYTES 32768
#define NETLINK_MORE (-1)

struct netlink {
	struct mnl_socket *socket;
	uint32_t sequence;
	bool interrupted;
	_Alignas(struct nlmsghdr) char request[1024];
	_Alignas(struct nlmsghdr) char answer[NETLINK_BUFFER_BYTES];
};

typedef void netlink_reader(const struct nlmsghdr *message, void *context);

/* NULL, with errno, on a fault. */
struct mnl_socket *netlink_socket(int flags);
/* Starts the one request that there can be, with its family's header. Add attributes to it. */
struct nlmsghdr *netlink_begin(struct netlink *netlink, uint16_t type, uint16_t flags,
			       const void *header, size_t header_size);
/*
 * 0 or an errno, which is EINTR for a dump that a change made inconsistent. The reader, if any,
 * gets each message of the answer, and may not make a request of its own.
 */
int netlink_ask(struct netlink *netlink, netlink_reader *reader, void *context);
/* Asks for all objects of a type, whose header has this size. */
int netlink_dump(struct netlink *netlink, uint16_t type, size_t header_size, netlink_reader *reader,
		 void *context);
/* The same in steps. Receiving takes one buffer, and gives NETLINK_MORE until the answer ends. */
int netlink_send(struct netlink *netlink);
int netlink_receive(struct netlink *netlink, netlink_reader *reader, void *context);

/* Whether a message lies within the bytes that are left. */
bool netlink_is_whole(const struct nlmsghdr *message, int left);
/* Its family's header, or NULL if it is too short for one. */
const void *netlink_header(const struct nlmsghdr *message, size_t size);
/* Fills a zeroed table, indexed by type, from the attributes in these bytes. */
void netlink_index(const void *attributes, size_t size, const struct nlattr **table, unsigned max);
/* The same for those that follow a message's family header. */
void netlink_index_message(const struct nlmsghdr *message, size_t header_size,
			   const struct nlattr **table, unsigned max);
/* An absent attribute gives 0, and an address of version 0. */
uint32_t netlink_number(const struct nlattr *attribute);
struct ip_address netlink_address(const struct nlattr *attribute);
void netlink_put_address(struct nlmsghdr *message, uint16_t type, const struct ip_address *address);

static inline uint8_t netlink_family(const struct ip_address *address)
{
	return address->version == 4 ? AF_INET : AF_INET6;
}
