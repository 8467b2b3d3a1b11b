/*
 * Frames come through a ring shared with the kernel, so an idle poll makes no system call. One
 * that is too long for its slot is flagged there, and waits whole in the socket's ordinary queue.
 */
#include "dataplane/ports/ethdev/packet.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <stdalign.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rte_ether.h>

#include "dataplane/ports/ethdev/linux.h"
#include "dataplane/ports/offload/merge.h"
#include "dataplane/ports/offload/segment.h"
#include "dataplane/ports/socket_options.h"

#define SLOT_BYTES 2048
#define SLOTS 4096
#define BLOCK_BYTES 32768
#define RING_BYTES ((size_t)SLOTS * SLOT_BYTES)
#define SEND_BURST 128u

struct packet_port {
	struct port port;
	const struct buffers *buffers;
	struct linux_interface interface;
	int receiver, sender;
	uint8_t *ring;

	/* RX's. While the segmenter has more, it holds the slot. */
	unsigned slot CACHE_ALIGNED;
	struct segmenter segmenter;
	uint8_t long_frame[sizeof(struct virtio_net_hdr) + BUFFER_FRAME_MAX];
};

static struct tpacket2_hdr *slot_at(const struct packet_port *self, unsigned index)
{
	return (struct tpacket2_hdr *)(self->ring + index % SLOTS * SLOT_BYTES);
}

static struct rte_mbuf *refuse(struct packet_port *self, enum drop_reason reason)
{
	shared_add(self->port.drops[reason], 1);
	return NULL;
}

static bool read_long_frame(struct packet_port *self, uint32_t length)
{
	ssize_t size = recv(self->receiver, self->long_frame, sizeof(self->long_frame), 0);

	/* The socket tells of a link that went down once, in place of a frame. */
	if (size < 0 && errno == ENETDOWN)
		size = recv(self->receiver, self->long_frame, sizeof(self->long_frame), 0);
	return size == (ssize_t)(sizeof(struct virtio_net_hdr) + length);
}

/* NULL if the frame is dropped, or if the segmenter now has it. */
static struct rte_mbuf *take_frame(struct packet_port *self, const struct tpacket2_hdr *slot)
{
	const uint8_t *frame = (const uint8_t *)slot + slot->tp_mac;
	struct virtio_net_hdr offload;

	memcpy(&offload, frame - sizeof(offload), sizeof(offload));
	if (slot->tp_snaplen < slot->tp_len) {
		if (!(slot->tp_status & TP_STATUS_COPY))
			return refuse(self, DROP_RX_MISSED);
		if (!read_long_frame(self, slot->tp_len))
			return refuse(self, DROP_TOO_BIG);
		frame = self->long_frame + sizeof(offload);
	}
	if (offload.gso_type != VIRTIO_NET_HDR_GSO_NONE)
		return segmenter_start(&self->segmenter, frame, slot->tp_len, FRAMING_ETHERNET,
				       &offload)
			       ? NULL
			       : refuse(self, DROP_TOO_BIG);

	struct rte_mbuf *mbuf = buffer_copy(self->buffers, frame, slot->tp_len);

	if (!mbuf)
		return refuse(self, DROP_NO_BUFFER);
	offload_finish_checksum(buffer_data(mbuf), slot->tp_len, &offload);
	return mbuf;
}

static struct rte_mbuf *take_segment(struct packet_port *self)
{
	struct rte_mbuf *mbuf = segmenter_take(&self->segmenter, self->buffers);

	return mbuf ? mbuf : refuse(self, DROP_NO_BUFFER);
}

/* Linux takes the tag out of every frame before any socket sees it. */
static void restore_tag(struct rte_mbuf *mbuf, const struct tpacket2_hdr *slot)
{
	uint16_t tag[] = {htons(slot->tp_vlan_tpid), htons(slot->tp_vlan_tci)};
	uint8_t *frame = buffer_data(mbuf) - sizeof(tag);

	memmove(frame, frame + sizeof(tag), 2 * ETH_ALEN);
	memcpy(frame + 2 * ETH_ALEN, tag, sizeof(tag));
	buffer_set(mbuf, frame, mbuf->pkt_len + sizeof(tag));
}

static unsigned receive(struct port *port, struct rte_mbuf **frames,
			uint64_t *arrivals __rte_unused, unsigned room, uint64_t now __rte_unused)
{
	struct packet_port *self = (struct packet_port *)port;
	unsigned count = 0;

	for (unsigned turn = 0; turn < 2 * room && count < room; turn++) {
		struct tpacket2_hdr *slot = slot_at(self, self->slot);

		if (!(shared_acquire(slot->tp_status) & TP_STATUS_USER))
			break;
		rte_prefetch0(slot_at(self, self->slot + 1));

		struct rte_mbuf *mbuf = segmenter_has_more(&self->segmenter)
						? take_segment(self)
						: take_frame(self, slot);

		if (mbuf && slot->tp_status & TP_STATUS_VLAN_VALID)
			restore_tag(mbuf, slot);
		if (mbuf)
			frames[count++] = mbuf;
		if (!segmenter_has_more(&self->segmenter)) {
			shared_publish(slot->tp_status, TP_STATUS_KERNEL);
			self->slot++;
		}
	}
	return count;
}

/* Returns how many frames went, and leaves errno if none did. */
static unsigned send_burst(int sender, struct rte_mbuf **frames, unsigned count)
{
	struct mmsghdr messages[SEND_BURST];
	struct merged_head heads[SEND_BURST];
	struct iovec parts[2 * SEND_BURST];
	unsigned length = 0, sent = 0;

	for (unsigned taken = 0; taken < count; length++) {
		struct iovec *own = parts + taken + length;
		unsigned merged = merge_frames((struct merging){FRAMING_ETHERNET}, frames + taken,
					       count - taken, &heads[length], own);

		messages[length].msg_hdr =
			(struct msghdr){.msg_iov = own, .msg_iovlen = merged + 1};
		taken += merged;
	}
	for (int i = sendmmsg(sender, messages, length, 0); i > 0; i--)
		sent += messages[i - 1].msg_hdr.msg_iovlen - 1;
	return sent;
}

static unsigned transmit(struct port *port, struct rte_mbuf **frames, unsigned count,
			 uint64_t now __rte_unused)
{
	unsigned done = 0;

	while (done < count) {
		unsigned sent = send_burst(((struct packet_port *)port)->sender, frames + done,
					   RTE_MIN(count - done, SEND_BURST));

		if (!sent) {
			port->refusal = refusal_for(errno);
			break;
		}
		done += sent;
	}
	rte_pktmbuf_free_bulk(frames, done);
	return done;
}

static bool is_unbound(int handle)
{
	struct sockaddr_ll address = {};
	socklen_t size = sizeof(address);

	return !getsockname(handle, (struct sockaddr *)&address, &size) && address.sll_ifindex < 0;
}

static void refresh(struct port *port)
{
	struct packet_port *self = (struct packet_port *)port;
	struct tpacket_stats stats;
	socklen_t size = sizeof(stats);

	linux_interface_refresh(&self->interface, port);
	/* One that comes back from another namespace keeps its index, but not our sockets. */
	port->replaced |= self->interface.index && is_unbound(self->sender) &&
			  if_nametoindex(self->interface.name);
	if (getsockopt(self->receiver, SOL_PACKET, PACKET_STATISTICS, &stats, &size) == 0)
		shared_add(port->missed, stats.tp_drops);
}

static void close_port(struct port *port)
{
	struct packet_port *self = (struct packet_port *)port;

	if (self->ring != MAP_FAILED)
		munmap(self->ring, RING_BYTES);
	close(self->receiver);
	close(self->sender);
	free(self);
}

static const struct port_ops ops = {
	.receive = receive, .transmit = transmit, .refresh = refresh, .close = close_port};

static bool bind_to(int handle, int interface, uint16_t protocol)
{
	struct sockaddr_ll address = {
		.sll_family = AF_PACKET, .sll_protocol = htons(protocol), .sll_ifindex = interface};

	return bind(handle, (struct sockaddr *)&address, sizeof(address)) == 0;
}

static bool open_receiver(struct packet_port *self, int interface, struct fanout *group)
{
	struct tpacket_req ring = {.tp_block_size = BLOCK_BYTES,
				   .tp_block_nr = RING_BYTES / BLOCK_BYTES,
				   .tp_frame_size = SLOT_BYTES,
				   .tp_frame_nr = SLOTS};
	/* Promiscuous, because a NIC's VLAN filter knows none of the port's tags. */
	bool takes_all = !self->port.addressed || self->port.vlan;
	struct packet_mreq filter = {.mr_ifindex = interface,
				     .mr_type = takes_all ? PACKET_MR_PROMISC : PACKET_MR_ALLMULTI};
	int handle = self->receiver = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (handle < 0 || !set_option(handle, SOL_PACKET, PACKET_VERSION, TPACKET_V2) ||
	    !set_option(handle, SOL_PACKET, PACKET_VNET_HDR, 1) ||
	    !set_option(handle, SOL_PACKET, PACKET_COPY_THRESH, 1) ||
	    !set_option(handle, SOL_PACKET, PACKET_IGNORE_OUTGOING, 1) ||
	    setsockopt(handle, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &filter, sizeof(filter)) < 0 ||
	    setsockopt(handle, SOL_PACKET, PACKET_RX_RING, &ring, sizeof(ring)) < 0)
		return false;
	enlarge(handle, SO_RCVBUFFORCE, SO_RCVBUF);
	self->ring = mmap(NULL, RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, handle, 0);
	return self->ring != MAP_FAILED && fanout_mute(group, handle) &&
	       bind_to(handle, interface, ETH_P_ALL) && fanout_join(group, handle);
}

/* It sends through the interface's queueing discipline, so tcpdump and tc work as usual. */
static bool open_sender(struct packet_port *self, int interface)
{
	int handle = self->sender = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (handle < 0)
		return false;
	enlarge(handle, SO_SNDBUFFORCE, SO_SNDBUF);
	return set_option(handle, SOL_SOCKET, SO_MARK, PACKET_PORT_MARK) &&
	       set_option(handle, SOL_PACKET, PACKET_VNET_HDR, 1) && bind_to(handle, interface, 0);
}

static bool set_up(struct packet_port *self, struct fanout *group, char *error, size_t error_size)
{
	int interface = self->interface.index;

	if (!linux_interface_prepare(self->interface.name, &self->port, error, error_size))
		return false;
	if (!open_receiver(self, interface, group) || !open_sender(self, interface))
		return device_fault(error, error_size, "cannot open a packet socket on %s: %s",
				    self->interface.name, strerror(errno));
	refresh(&self->port);
	return true;
}

struct port *packet_port_open(const struct device *device, const struct port *settings,
			      struct fanout *group, const struct buffers *buffers, char *error,
			      size_t error_size)
{
	struct packet_port *self = aligned_alloc(alignof(struct packet_port), sizeof(*self));

	if (!self) {
		device_fault(error, error_size, "out of memory");
		return NULL;
	}
	*self = (struct packet_port){.port = *settings,
				     .buffers = buffers,
				     .receiver = -1,
				     .sender = -1,
				     .ring = MAP_FAILED};
	self->port.ops = &ops;
	self->interface = linux_interface_find(device->interface);
	if (set_up(self, group, error, error_size))
		return &self->port;
	close_port(&self->port);
	return NULL;
}
