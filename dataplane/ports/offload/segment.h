/*
 * The work that Linux leaves to a NIC. On a veth or a bridge there is no NIC, so frames reach a
 * port with their checksums unfinished, or as one frame that stands for dozens.
 */
#pragma once

#include "dataplane/core/buffers.h"
#include "dataplane/ports/offload/layers.h"

/* A frame that is being cut into the packets that its sender meant. */
struct segmenter {
	const uint8_t *frame;
	struct layers layers;
	uint32_t length;
	uint32_t next; /* where the next segment's payload starts; length once there is none */
	uint16_t segment_size, index;
};

/* Does nothing unless the header asks for it. */
void offload_finish_checksum(uint8_t *frame, uint32_t length, const struct virtio_net_hdr *offload);
/* Where no header tells: finishes a TCP or UDP checksum that holds just its pseudo-header's sum. */
void offload_guess_checksum(uint8_t *frame, uint32_t length);

/* False unless it is plain TCP or UDP. The frame must stay until its last segment is taken. */
bool segmenter_start(struct segmenter *segmenter, const uint8_t *frame, uint32_t length,
		     enum framing framing, const struct virtio_net_hdr *offload);
/* NULL, and the segment is lost, if there is no buffer. */
struct rte_mbuf *segmenter_take(struct segmenter *segmenter, const struct buffers *buffers);

static inline bool segmenter_has_more(const struct segmenter *segmenter)
{
	return segmenter->next < segmenter->length;
}
