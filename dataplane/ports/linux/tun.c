#include "dataplane/ports/linux/tun.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <stdalign.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "dataplane/core/clock.h"
#include "dataplane/ports/offload/merge.h"
#include "dataplane/ports/offload/segment.h"
#include "dataplane/ports/socket_options.h"
#include "dataplane/tables/tunnel.h"

#define TUNNEL_SLOTS (1u << TUNNEL_SLOT_BITS)
#define READY_MAX 16
#define OFFLOADS (TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6 | TUN_F_TSO_ECN)
#define UDP_OFFLOADS 0x60 /* TUN_F_USO4 and TUN_F_USO6, since Linux 6.2 */

struct tun {
	uint32_t tunnel;
	int fd;
	bool takes_udp;
};

struct tun_port {
	struct port port;
	const struct buffers *buffers;
	struct tun **tuns; /* by their tunnels' slots, and after those the one for all others */
	/* RX's: the last frame that it read. */
	struct segmenter segmenter CACHE_ALIGNED;
	uint32_t tunnel, turn;
	struct {
		struct virtio_net_hdr offload;
		uint8_t packet[BUFFER_FRAME_MAX];
	} frame;
};

static struct tun **slot_of(const struct tun_port *self, uint32_t tunnel)
{
	return &self->tuns[tunnel == NO_TUNNEL ? TUNNEL_SLOTS : tunnel % TUNNEL_SLOTS];
}

static struct tun *find(const struct tun_port *self, uint32_t tunnel)
{
	struct tun *tun = shared_acquire(*slot_of(self, tunnel));

	return tun && tun->tunnel == tunnel ? tun : NULL;
}

/* These return how many packets they add to frames. */
static unsigned hand_over(struct tun_port *self, struct rte_mbuf *mbuf, struct rte_mbuf **frames)
{
	if (!mbuf) {
		shared_add(self->port.drops[DROP_NO_BUFFER], 1);
		return 0;
	}
	*buffer_tunnel(mbuf) = self->tunnel;
	*frames = mbuf;
	return 1;
}

static unsigned take_segments(struct tun_port *self, struct rte_mbuf **frames, unsigned room)
{
	unsigned count = 0;

	while (count < room && segmenter_has_more(&self->segmenter))
		count += hand_over(self, segmenter_take(&self->segmenter, self->buffers),
				   frames + count);
	return count;
}

static unsigned take_frame(struct tun_port *self, uint32_t length, struct rte_mbuf **frames,
			   unsigned room)
{
	const struct virtio_net_hdr *offload = &self->frame.offload;

	if (offload->gso_type == VIRTIO_NET_HDR_GSO_NONE) {
		offload_finish_checksum(self->frame.packet, length, offload);
		return hand_over(self, buffer_copy(self->buffers, self->frame.packet, length),
				 frames);
	}
	if (!segmenter_start(&self->segmenter, self->frame.packet, length, FRAMING_NONE, offload))
		shared_add(self->port.drops[DROP_TOO_BIG], 1);
	return take_segments(self, frames, room);
}

static unsigned read_tun(struct tun_port *self, const struct tun *tun, struct rte_mbuf **frames,
			 unsigned room)
{
	unsigned count = 0;

	for (unsigned turn = 0; tun && turn < room && count < room; turn++) {
		ssize_t length = read(tun->fd, &self->frame, sizeof(self->frame)) -
				 (ssize_t)sizeof(self->frame.offload);

		if (length <= 0)
			break;
		self->tunnel = tun->tunnel;
		count += take_frame(self, length, frames + count, room - count);
	}
	return count;
}

static unsigned receive(struct port *port, struct rte_mbuf **frames,
			uint64_t *arrivals __rte_unused, unsigned room, uint64_t now __rte_unused)
{
	struct tun_port *self = (struct tun_port *)port;
	struct epoll_event ready[READY_MAX];
	unsigned count = take_segments(self, frames, room);
	int ready_count = count < room ? epoll_wait(port->ready_fd, ready, READY_MAX, 0) : 0;

	/* The first to be read changes each time, so that a busy tunnel cannot starve another. */
	for (int i = 0; i < ready_count && count < room; i++)
		count += read_tun(self, find(self, ready[(self->turn + i) % ready_count].data.u32),
				  frames + count, room - count);
	self->turn += ready_count > 0;
	port->next_due = segmenter_has_more(&self->segmenter) ? 0 : NEVER;
	return count;
}

static unsigned transmit(struct port *port, struct rte_mbuf **frames, unsigned count,
			 uint64_t now __rte_unused)
{
	const struct tun_port *self = (struct tun_port *)port;
	struct iovec parts[MERGED_MAX + 1];
	struct merged_head head;
	unsigned done = 0, run_end = 0;

	while (done < count) {
		uint32_t tunnel = *buffer_tunnel(frames[done]);
		const struct tun *tun = find(self, tunnel) ?: find(self, NO_TUNNEL);

		while (run_end < count && *buffer_tunnel(frames[run_end]) == tunnel)
			run_end++;
		unsigned merged =
			merge_frames((struct merging){FRAMING_NONE, tun && tun->takes_udp},
				     frames + done, run_end - done, &head, parts);

		if (!tun || writev(tun->fd, parts, merged + 1) < 0) {
			port->refusal = DROP_TX_FULL;
			break;
		}
		done += merged;
	}
	rte_pktmbuf_free_bulk(frames, done);
	return done;
}

bool tun_port_attach(struct port *port, uint32_t tunnel, int fd)
{
	struct tun *tun = malloc(sizeof(*tun));

	if (!tun)
		return false;
	*tun = (struct tun){tunnel, fcntl(fd, F_DUPFD_CLOEXEC, 0),
			    !ioctl(fd, TUNSETOFFLOAD, OFFLOADS | UDP_OFFLOADS)};
	if (!tun->takes_udp)
		ioctl(fd, TUNSETOFFLOAD, OFFLOADS);
	if (epoll_ctl(port->ready_fd, EPOLL_CTL_ADD, tun->fd,
		      &(struct epoll_event){EPOLLIN, {.u32 = tunnel}}) < 0) {
		tun_release(tun);
		return false;
	}
	shared_publish(*slot_of((struct tun_port *)port, tunnel), tun);
	return true;
}

void *tun_port_detach(struct port *port, uint32_t tunnel)
{
	struct tun *tun = find((struct tun_port *)port, tunnel);

	if (tun) {
		epoll_ctl(port->ready_fd, EPOLL_CTL_DEL, tun->fd, NULL);
		shared_publish(*slot_of((struct tun_port *)port, tunnel), NULL);
	}
	return tun;
}

void tun_release(void *tun)
{
	close(((struct tun *)tun)->fd);
	free(tun);
}

static void close_port(struct port *port)
{
	close(port->ready_fd);
	free(((struct tun_port *)port)->tuns);
	free(port);
}

static const struct port_ops ops = {.receive = receive, .transmit = transmit, .close = close_port};

struct port *tun_port_open(const struct buffers *buffers)
{
	struct tun_port *self = aligned_alloc(alignof(struct tun_port), sizeof(*self));

	if (!self)
		return NULL;
	*self = (struct tun_port){{&ops, "tun", PORT_LAN, PORT_MTU_UNLIMITED, .of_linux = true,
				   .ready_fd = epoll_create1(EPOLL_CLOEXEC), .link_up = true},
				  buffers,
				  calloc(TUNNEL_SLOTS + 1, sizeof(struct tun *))};
	if (self->port.ready_fd >= 0 && self->tuns)
		return &self->port;
	close_port(&self->port);
	return NULL;
}
