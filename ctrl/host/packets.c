/* A thread of its own, so that ARP, IKE and BFD never wait for the control thread. */
#include "ctrl/host/host.h"

#include <errno.h>
#include <linux/virtio_net.h>
#include <net/ethernet.h>
#include <search.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/uio.h>
#include <unistd.h>

#include "ctrl/util/background.h"
#include "dataplane/ports/linux/tun.h"

#define PACKETS_A_TURN 64
#define FROM_DATAPLANE UINT64_MAX

struct packets {
	struct dataplane *dataplane;
	struct port *tuns; /* with `ports: linux`, which reads the links itself */
	pthread_t thread;
	int epoll;
	_Atomic bool stopping;
	pthread_mutex_t lock; /* over the links, of which the thread reads only what is constant */
	void *links;	      /* a search tree, by key_of() */
	uint8_t buffer[BUFFER_FRAME_MAX];
};

static uint64_t key_of(const struct link *link)
{
	return (uint64_t)link->kind << 32 | link->target;
}

static int compare_keys(const void *a, const void *b)
{
	return ORDER(key_of(a), key_of(b));
}

static const struct link *find(struct packets *packets, enum link_kind kind, uint32_t target)
{
	struct link **found = tfind(&(struct link){.kind = kind, .target = target}, &packets->links,
				    compare_keys);

	return found ? *found : NULL;
}

static void from_linux(struct packets *packets, const struct link *link)
{
	enum injection kind = link->kind == LINK_TWIN ? INJECT_TWIN_FRAME : INJECT_TUNNEL_PACKET;

	for (unsigned i = 0; i < PACKETS_A_TURN; i++) {
		ssize_t length = read(link->fd, packets->buffer, sizeof(packets->buffer));

		if (length < 0 && errno == EBADFD) /* it was deleted, and will be made again */
			epoll_ctl(packets->epoll, EPOLL_CTL_DEL, link->fd, NULL);
		if (length <= 0)
			return;
		dataplane_inject(packets->dataplane, kind, link->target, packets->buffer, length);
	}
}

/* The interface tells Linux the packet's origin, so what a tunnel brought never takes a twin. */
static const struct link *link_for(struct packets *packets, const struct host_packet *packet)
{
	const struct link *link = packet->tunnel != NO_TUNNEL
					  ? find(packets, LINK_TUNNEL, packet->tunnel)
					  : find(packets, LINK_TWIN, packet->port);

	return link || packet->framed || (packet->tunnel == NO_TUNNEL && !packets->tuns)
		       ? link
		       : find(packets, LINK_POLICY, NO_TUNNEL);
}

static void deliver(const struct link *link, const struct host_packet *packet)
{
	uint8_t *data = buffer_data(packet->mbuf);
	struct ether_header header = {.ether_shost = {0x02}};
	struct iovec parts[] = {{&header, 0}, {data, packet->mbuf->pkt_len}};

	if (link->kind == LINK_TWIN && !packet->framed) {
		memcpy(header.ether_dhost, link->host->gateway->ports[link->target]->mac, ETH_ALEN);
		header.ether_type = htobe16(data[0] >> 4 == 4 ? ETHERTYPE_IP : ETHERTYPE_IPV6);
		parts[0].iov_len = sizeof(header);
	}
	static struct virtio_net_hdr no_offload;

	if (host_is_linux(link->host))
		parts[0] = (struct iovec){&no_offload, sizeof(no_offload)};
	/* Linux refuses it only while the interface is down, and counts what it drops. */
	(void)!writev(link->fd, parts, RTE_DIM(parts));
}

static void to_linux(struct packets *packets)
{
	int fd = dataplane_host_fd(packets->dataplane);
	struct host_packet taken[PACKETS_A_TURN];
	eventfd_t signals;

	eventfd_read(fd, &signals);
	unsigned count = dataplane_take_for_host(packets->dataplane, taken, PACKETS_A_TURN);

	for (unsigned i = 0; i < count; i++) {
		const struct link *link = link_for(packets, &taken[i]);

		if (link)
			deliver(link, &taken[i]);
		rte_pktmbuf_free(taken[i].mbuf);
	}
	if (count)
		eventfd_write(fd, 1); /* to look again, until nothing is left */
}

static void *run(void *argument)
{
	struct packets *packets = argument;
	struct epoll_event events[PORTS_MAX];

	while (!packets->stopping) {
		for (int left = epoll_wait(packets->epoll, events, RTE_DIM(events), -1);
		     left-- > 0;) {
			uint64_t key = events[left].data.u64;

			pthread_mutex_lock(&packets->lock);
			const struct link *link =
				key == FROM_DATAPLANE ? NULL : find(packets, key >> 32, key);

			if (link)
				from_linux(packets, link);
			else if (key == FROM_DATAPLANE)
				to_linux(packets);
			pthread_mutex_unlock(&packets->lock);
		}
	}
	return NULL;
}

static void watch(struct packets *packets, int fd, uint64_t key)
{
	epoll_ctl(packets->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.u64 = key}});
}

struct packets *packets_start(const struct gateway *gateway)
{
	struct dataplane *dataplane = gateway->dataplane;
	struct packets *packets = must(calloc(1, sizeof(*packets)));
	pthread_mutexattr_t attributes;

	/* Such a lock goes to its waiter, so a flood cannot keep the control thread out. */
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
	pthread_mutex_init(&packets->lock, &attributes);
	packets->dataplane = dataplane;
	packets->tuns = gateway->ports[0]->of_linux ? gateway->ports[PORT_LAN] : NULL;
	packets->epoll = epoll_create1(EPOLL_CLOEXEC);
	watch(packets, dataplane_host_fd(dataplane), FROM_DATAPLANE);
	packets->thread = thread_start("esplane-host", run, packets);
	return packets;
}

void packets_stop(struct packets *packets)
{
	packets->stopping = true;
	eventfd_write(dataplane_host_fd(packets->dataplane), 1);
	pthread_join(packets->thread, NULL);
	close(packets->epoll);
	free(packets);
}

void packets_attach(struct link *link)
{
	struct packets *packets = link->host->packets;

	pthread_mutex_lock(&packets->lock);
	must(tsearch(link, &packets->links, compare_keys));
	if (!packets->tuns)
		watch(packets, link->fd, key_of(link));
	else if (!tun_port_attach(packets->tuns, link->target, link->fd))
		log_warning("cannot read the interface %s: %m", link->name);
	pthread_mutex_unlock(&packets->lock);
}

void packets_detach(struct link *link)
{
	struct packets *packets = link->host->packets;

	pthread_mutex_lock(&packets->lock);
	if (find(packets, link->kind, link->target) == link) {
		void *tun = packets->tuns ? tun_port_detach(packets->tuns, link->target) : NULL;

		tdelete(link, &packets->links, compare_keys);
		if (tun)
			dataplane_retire(packets->dataplane, tun_release, tun);
	}
	epoll_ctl(packets->epoll, EPOLL_CTL_DEL, link->fd, NULL);
	pthread_mutex_unlock(&packets->lock);
}
