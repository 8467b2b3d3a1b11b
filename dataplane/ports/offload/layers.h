/* Finds and sums the headers of TCP and UDP. Sums are folded, and in the packet's byte order. */
#pragma once

#include <linux/virtio_net.h>
#include <stdbool.h>
#include <stdint.h>

#define GSO_UDP_SEGMENTS 5 /* VIRTIO_NET_HDR_GSO_UDP_L4, since Linux 6.2 */

enum framing {
	FRAMING_NONE, /* an IP packet, as on a TUN */
	FRAMING_ETHERNET,
};

/* Offsets in a frame. Its end is the one that its IP header gives. */
struct layers {
	uint32_t network, transport, payload, end;
	uint8_t protocol;
};

/* False unless a whole TCP or UDP header is there. */
bool find_layers(const uint8_t *frame, uint32_t length, enum framing framing,
		 struct layers *layers);
/* Where the checksum is in that protocol's header. */
uint32_t checksum_field(uint8_t protocol);
uint16_t sum_bytes(const uint8_t *bytes, uint32_t length, uint64_t sum);
uint16_t sum_while_copying(uint8_t *to, const uint8_t *from, uint32_t length);
uint16_t sum_pseudo_header(const uint8_t *ip, uint8_t protocol, uint16_t length);
/* Writes the IP header's length and checksum, and UDP's length. The checksum is left unfinished. */
void layers_set_length(uint8_t *frame, const struct layers *layers, uint32_t length);
