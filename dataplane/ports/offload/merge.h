/*
 * The reverse of segmenting. Linux's work goes by the frame and not by the byte, so a train of one
 * flow is handed to it as one frame, from which it can cut the very same packets again.
 */
#pragma once

#include <sys/uio.h>

#include "dataplane/core/buffers.h"
#include "dataplane/ports/offload/layers.h"

#define MERGED_MAX 64u /* as many UDP segments as any Linux takes */

struct merged_head {
	struct virtio_net_hdr offload;
	uint8_t headers[18 + 40 + 60]; /* a tagged frame's, IPv6's and TCP's */
};

struct merging {
	enum framing framing;
	bool takes_udp;
};

/*
 * Describes the first frame, and those next in line that merge with it, and returns how many they
 * are. parts gets the head and then a part for each. The frames stay as they were.
 */
unsigned merge_frames(struct merging merging, struct rte_mbuf *const *frames, unsigned count,
		      struct merged_head *head, struct iovec *parts);
