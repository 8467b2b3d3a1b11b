/* SPDX-License-Identifier: GPL-2.0-or-later */
/* With `ports: linux`, esplaned has IKE's UDP ports. This stands in for charon's own sockets. */
#include "plugin/plugin.h"

#include <pthread.h>
#include <sys/uio.h>
#include <threading/thread.h>
#include <unistd.h>

#include "dataplane/ports/linux/ike_relay.h"

static host_t *host_of(const struct relayed_ike *header, uint8_t *address, uint16_t port)
{
	return host_create_from_chunk(AF_UNSPEC,
				      chunk_create(address, header->version == 4 ? 4 : 16), port);
}

/* Only charon's one receiver calls it. */
static status_t receive_message(socket_t *this, packet_t **packet)
{
	static uint8_t message[RELAYED_IKE_MAX];
	struct relayed_ike header;
	struct iovec parts[] = {{&header, sizeof(header)}, {message, sizeof(message)}};
	bool cancellable = thread_cancelability(TRUE);
	ssize_t length = readv(WIRE_RELAY_FD, parts, countof(parts)) - (ssize_t)sizeof(header);

	thread_cancelability(cancellable);
	if (length < 0)
		return FAILED;
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the packet takes the copy */
	*packet = packet_create_from_data(host_of(&header, header.remote, header.remote_port),
					  host_of(&header, header.local, header.local_port),
					  chunk_clone(chunk_create(message, length)));
	return SUCCESS;
}

static status_t send_message(socket_t *this, packet_t *packet)
{
	struct wire_host local = host_to_wire(packet->get_source(packet));
	struct wire_host remote = host_to_wire(packet->get_destination(packet));
	struct relayed_ike header = {
		.local_port = local.port, .remote_port = remote.port, .version = remote.version};
	chunk_t data = packet->get_data(packet);
	struct iovec parts[] = {{&header, sizeof(header)}, {data.ptr, data.len}};

	memcpy(header.local, local.address, sizeof(header.local));
	memcpy(header.remote, remote.address, sizeof(header.remote));
	return writev(WIRE_RELAY_FD, parts, countof(parts)) < 0 ? FAILED : SUCCESS;
}

static uint16_t get_port(socket_t *this, bool nat_t)
{
	return nat_t ? IKEV2_NATT_PORT : IKEV2_UDP_PORT;
}

static socket_family_t supported_families(socket_t *this)
{
	return SOCKET_FAMILY_BOTH;
}

static void destroy(socket_t *this)
{
}

static socket_t *create_socket(void)
{
	static socket_t relay = {.receive = receive_message,
				 .send = send_message,
				 .get_port = get_port,
				 .supported_families = supported_families,
				 .destroy = destroy};

	return &relay;
}

/* For IPv4 and IPv6. Marking a socket takes a capability, which charon has only as it starts. */
static int route_probes[2];

/* By the routes that the port's sockets take. charon's own lookup would see those into tunnels. */
static host_t *get_source(kernel_interface_t *this, host_t *destination, host_t *preferred)
{
	static pthread_mutex_t one_probe = PTHREAD_MUTEX_INITIALIZER;
	int fd = route_probes[destination->get_family(destination) == AF_INET6];
	struct sockaddr_storage own;
	host_t *source = NULL;

	pthread_mutex_lock(&one_probe);
	/* A socket keeps its source until it is disconnected. */
	if (!connect(fd, &(sockaddr_t){AF_UNSPEC}, sizeof(sockaddr_t)) &&
	    !connect(fd, destination->get_sockaddr(destination),
		     *destination->get_sockaddr_len(destination)) &&
	    !getsockname(fd, (sockaddr_t *)&own, &(socklen_t){sizeof(own)})) {
		source = host_create_from_sockaddr((sockaddr_t *)&own);
		source->set_port(source, 0);
	}
	pthread_mutex_unlock(&one_probe);
	return source;
}

/* charon uses the first kind of socket that it is given, and makes none of the others. */
void relay_attach(void)
{
	if (getsockopt(WIRE_RELAY_FD, SOL_SOCKET, SO_TYPE, &(int){0}, &(socklen_t){sizeof(int)}) <
	    0)
		return;
	kernel_create()->bypass_socket(NULL, WIRE_RELAY_FD, AF_UNIX);
	while (recv(WIRE_RELAY_FD, NULL, 0, MSG_DONTWAIT) >= 0)
		continue; /* what came for the charon before */
	charon->socket->add_socket(charon->socket, create_socket);
	for (int i = 0; i < 2; i++) {
		route_probes[i] = socket(i ? AF_INET6 : AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
		setsockopt(route_probes[i], SOL_SOCKET, SO_MARK, &(int){OUTER_MARK}, sizeof(int));
	}
	charon->kernel->get_source_addr = get_source;
}
