/*
 * Packet buffers. Inside the gateway a packet is one segment with room on both sides, so that it
 * is protected in place. Its length is pkt_len, since data_len cannot count past 65,535.
 */
#pragma once

#include <rte_mbuf.h>

#include "ipsec/shared.h"

#define BUFFER_TAILROOM 96 /* for padding, a trailer, the longest ICV and the engine scratch */
#define BUFFER_FRAME_MAX (65535 + 64)

struct buffers {
	struct rte_mempool
		*common; /* for a frame of the largest port's MTU; ports receive into it */
	struct rte_mempool *large; /* for any IP packet */
	uint32_t common_frame_max;
};

struct buffer_plan {
	uint32_t frame_max;
	uint32_t common_count, large_count;
};

/* Bytes of DPDK memory that the plan needs, for the EAL. */
size_t buffer_plan_bytes(const struct buffer_plan *plan);
/* False if DPDK's memory is short. */
bool buffers_create(struct buffers *buffers, const struct buffer_plan *plan);
void buffers_destroy(struct buffers *buffers);
unsigned buffers_in_use(const struct buffers *buffers);
/* The NUMA node on which Linux has put them, or 0 if it does not say. */
int buffers_node(const struct buffers *buffers);

/* A buffer that holds length bytes, not yet written. NULL if there is none. */
struct rte_mbuf *buffer_take(const struct buffers *buffers, uint32_t length);
struct rte_mbuf *buffer_copy(const struct buffers *buffers, const void *data, uint32_t length);
/* The frame itself if it is one segment with its room, else a copy that is, or NULL. */
struct rte_mbuf *buffer_make_whole(const struct buffers *buffers, struct rte_mbuf *mbuf);
/* Whether length bytes from data, and the tailroom, lie inside the buffer. */
bool buffer_holds(const struct rte_mbuf *mbuf, const uint8_t *data, uint32_t length);

static inline uint8_t *buffer_data(const struct rte_mbuf *mbuf)
{
	return rte_pktmbuf_mtod(mbuf, uint8_t *);
}

/* On a port of Linux's: the tunnel whose interface it came by or is bound for. */
static inline uint32_t *buffer_tunnel(struct rte_mbuf *mbuf)
{
	return &mbuf->hash.fdir.hi;
}

static inline void buffer_set(struct rte_mbuf *mbuf, const uint8_t *data, uint32_t length)
{
	mbuf->data_off = data - (const uint8_t *)mbuf->buf_addr;
	mbuf->data_len = length;
	mbuf->pkt_len = length;
}

static inline bool buffer_is_whole(const struct rte_mbuf *mbuf)
{
	return mbuf->nb_segs == 1 && mbuf->data_off >= RTE_PKTMBUF_HEADROOM &&
	       mbuf->data_off + mbuf->pkt_len + BUFFER_TAILROOM <= mbuf->buf_len;
}
