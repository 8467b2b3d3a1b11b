/* Opens and closes the port's sockets. */
#include "dataplane/ports/linux/private.h"

#include <linux/sock_diag.h>
#include <netinet/udp.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "dataplane/ports/socket_options.h"

#define DISCARD_PORT 9

static int open_marked(unsigned version, int type, int protocol)
{
	int fd = socket(version == 4 ? AF_INET : AF_INET6, type | SOCK_NONBLOCK | SOCK_CLOEXEC,
			protocol);

	if (fd < 0 || set_option(fd, SOL_SOCKET, SO_MARK, OUTER_MARK))
		return fd;
	close(fd);
	return -1;
}

static bool bind_to(int fd, const struct ip_address *address, uint16_t port)
{
	union socket_address own;

	return !bind(fd, &own.any, socket_address_set(&own, address, port));
}

static bool take_port(struct outer_socket *socket)
{
	const struct ip_address any = {.version = socket->version};
	union socket_address own = {};

	if ((socket->version == 6 && !set_option(socket->fd, SOL_IPV6, IPV6_V6ONLY, 1)) ||
	    !set_option(socket->fd, SOL_UDP, UDP_GRO, 1) ||
	    (!bind_to(socket->fd, &any, socket->port) &&
	     (errno != EACCES || !bind_to(socket->fd, &any, 0))) ||
	    getsockname(socket->fd, &own.any, &(socklen_t){sizeof(own)}) < 0)
		return false;
	socket->bound_port = ntohs(own.v4.sin_port);
	return true;
}

static bool watch(const struct sockets_port *self, int fd, uint32_t key)
{
	return !epoll_ctl(self->port.ready_fd, EPOLL_CTL_ADD, fd,
			  &(struct epoll_event){EPOLLIN, {.u32 = key}});
}

static bool set_up(const struct sockets_port *self, struct outer_socket *socket)
{
	int fd = socket->fd, level = socket->version == 4 ? SOL_IP : SOL_IPV6;

	enlarge(fd, SO_SNDBUFFORCE, SO_SNDBUF);
	enlarge(fd, SO_RCVBUFFORCE, SO_RCVBUF);
	/* By default Linux would set no DF on a train. */
	if (socket->port && level == SOL_IP)
		set_option(fd, SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO);
	if (socket->protocol == IPPROTO_RAW)
		return true;
	/* Or Linux would learn no path MTU from an error about bare ESP in IPv6. */
	if (!socket->port && level == SOL_IPV6)
		set_option(fd, SOL_IPV6, IPV6_RECVERR, 1);
	return set_option(fd, level, level == SOL_IP ? IP_PKTINFO : IPV6_RECVPKTINFO, 1) &&
	       set_option(fd, level, level == SOL_IP ? IP_RECVTOS : IPV6_RECVTCLASS, 1) &&
	       (!socket->port || take_port(socket)) && watch(self, fd, socket - self->sockets);
}

/* For both IP versions, or the one that the kernel has. 0 or an errno. */
static int add_sockets(struct sockets_port *self, uint8_t protocol, uint16_t port)
{
	for (unsigned version = 4; version <= 6; version += 2) {
		struct outer_socket *socket = &self->sockets[self->socket_count];

		if (socket_find(self, version, protocol, port))
			continue;
		if (self->socket_count == RTE_DIM(self->sockets))
			return ENOSPC;
		*socket = (struct outer_socket){
			open_marked(version, port ? SOCK_DGRAM : SOCK_RAW, protocol), version,
			protocol, port};
		int fault = socket->fd < 0 || !set_up(self, socket) ? errno : 0;

		if (!fault) {
			shared_publish(self->socket_count, self->socket_count + 1);
		} else if (fault != EAFNOSUPPORT) {
			close(socket->fd);
			return fault;
		}
	}
	return 0;
}

int sockets_port_listen(struct port *port, uint16_t number)
{
	return add_sockets((struct sockets_port *)port, IPPROTO_UDP, number);
}

uint16_t sockets_port_bound(const struct port *port, unsigned version, uint16_t number)
{
	const struct outer_socket *socket =
		socket_find((const struct sockets_port *)port, version, IPPROTO_UDP, number);

	return socket ? socket->bound_port : 0;
}

int sockets_port_ike_fd(const struct port *port)
{
	return ((const struct sockets_port *)port)->relay[1];
}

/* Connecting a UDP socket looks up its route, and sends nothing. */
uint32_t sockets_probe_path(struct ip_address *local, const struct ip_address *remote)
{
	int fd = open_marked(remote->version, SOCK_DGRAM, 0), mtu = 0;
	bool v4 = remote->version == 4;
	union socket_address address;

	if (fd < 0)
		return 0;
	if (bind_to(fd, local, 0) &&
	    !connect(fd, &address.any, socket_address_set(&address, remote, DISCARD_PORT)) &&
	    !getsockname(fd, &address.any, &(socklen_t){sizeof(address)})) {
		*local = socket_address_get(&address);
		getsockopt(fd, v4 ? SOL_IP : SOL_IPV6, v4 ? IP_MTU : IPV6_MTU, &mtu,
			   &(socklen_t){sizeof(mtu)});
	}
	close(fd);
	return mtu;
}

static void refresh(struct port *port)
{
	const struct sockets_port *self = (struct sockets_port *)port;
	uint64_t missed = 0;

	for (unsigned i = 0; i < self->socket_count; i++) {
		uint32_t counts[SK_MEMINFO_VARS] = {};

		getsockopt(self->sockets[i].fd, SOL_SOCKET, SO_MEMINFO, counts,
			   &(socklen_t){sizeof(counts)});
		missed += counts[SK_MEMINFO_DROPS];
	}
	shared_store(port->missed, missed);
}

static void close_port(struct port *port)
{
	struct sockets_port *self = (struct sockets_port *)port;

	for (unsigned i = 0; i < self->socket_count; i++)
		close(self->sockets[i].fd);
	close(self->relay[0]);
	close(self->relay[1]);
	close(port->ready_fd);
	munmap(self, sizeof(*self));
}

static const struct port_ops ops = {.receive = sockets_receive,
				    .transmit = sockets_transmit,
				    .refresh = refresh,
				    .close = close_port};

struct port *sockets_port_open(const struct buffers *buffers)
{
	/* Mapped, so that a message's room takes memory only once it is used. */
	struct sockets_port *self = mmap(NULL, sizeof(*self), PROT_READ | PROT_WRITE,
					 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (self == MAP_FAILED)
		return NULL;
	self->port = (struct port){
		&ops,		"sockets",	  PORT_WAN,
		SOCKETS_MTU,	.of_linux = true, .ready_fd = epoll_create1(EPOLL_CLOEXEC),
		.link_up = true};
	self->buffers = buffers;
	self->relay[0] = self->relay[1] = -1;
	int fault = socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, self->relay) < 0 ||
				    !watch(self, self->relay[0], RELAY_KEY)
			    ? errno
			    : 0;

	fault = fault ?: add_sockets(self, IPPROTO_RAW, 0) ?: add_sockets(self, IPPROTO_ESP, 0) ?: add_sockets(self, IPPROTO_AH, 0);
	if (!fault)
		return &self->port;
	close_port(&self->port);
	errno = fault;
	return NULL;
}
