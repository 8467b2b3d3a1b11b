/*
 * A replay's record of what became of each input packet, from which all its figures are made. The
 * story so far travels in the packet's buffer, and whoever ends the packet writes it out.
 * esplane/replay/fates.py reads both files.
 */
#pragma once

#include <stdio.h>

#include "dataplane/core/buffers.h"
#include "ipsec/drop.h"

/* A new buffer has it clear. Drivers are given their own flags from the first free one up. */
#define FATE_FLAG (RTE_MBUF_F_LAST_FREE >> 1)
#define FATE_OWN UINT64_MAX /* the number of a packet that the gateway made */
#define FATE_NO_CLASS 0xff

enum {
	FATE_PROTECTED = 1, /* an SA protected or opened it */
	FATE_FROM_WAN = 2,
	FATE_TO_WAN = 4,
	FATE_TCP = 8, /* set along with mtu */
};

/* Lengths are IP bytes, and times nanoseconds since the first packet was due. */
struct fate_mark {
	uint64_t number; /* its place in the inputs, from 0, running on through loops */
	uint64_t arrival;
	uint32_t length;	/* as it came, with the fragments that were joined to it */
	uint16_t opened_length; /* if it came out of a tunnel */
	uint16_t mtu;		/* that it did not fit, or 0 */
	uint8_t traffic_class, flags;
} __attribute__((packed));

/* One for each packet that was sent or dropped, or for each of its fragments. */
struct fate {
	struct fate_mark mark;
	uint8_t drop; /* enum drop_reason */
	uint16_t sent_length;
	uint64_t departure;
} __attribute__((packed));

/* One for each clear packet that looks like RTP. */
struct rtp_sighting {
	uint64_t number;
	uint8_t version, source[16], destination[16];
	uint8_t headers[20]; /* UDP's and RTP's */
} __attribute__((packed));

/* Open while a replay keeps the record. RX and TX both write, under stdio's lock. */
extern struct fate_log {
	FILE *fates, *rtp;
} fate_log;

/* NULL if the packet is not followed. */
static inline struct fate_mark *fate_mark_of(struct rte_mbuf *mbuf)
{
	return RARELY(mbuf->ol_flags & FATE_FLAG) ? (struct fate_mark *)mbuf->dynfield1 : NULL;
}

static inline void fate_follow(struct rte_mbuf *mbuf, struct fate_mark mark)
{
	mbuf->ol_flags |= FATE_FLAG;
	*fate_mark_of(mbuf) = mark;
}

/* For a packet that moves to a new buffer, or a fragment of it. */
static inline void fate_carry(struct rte_mbuf *to, const struct rte_mbuf *from)
{
	if (RARELY(from->ol_flags & FATE_FLAG))
		fate_follow(to, *(const struct fate_mark *)from->dynfield1);
}

static inline void fate_note_class(struct rte_mbuf *mbuf, uint8_t traffic_class)
{
	struct fate_mark *mark = fate_mark_of(mbuf);

	if (mark)
		mark->traffic_class = traffic_class;
}

struct batch;

void fate_note_mtu(struct rte_mbuf *mbuf, uint32_t mtu, bool tcp);
/* A fragment's bytes now share the fate of the last one, which lives on as the whole packet. */
void fate_note_joined(struct rte_mbuf *last, struct rte_mbuf *fragment);
/* What the workers have done. */
void fate_note_batch(const struct batch *batch, bool inbound);
void fate_note_if_rtp(uint64_t number, const uint8_t *ip, uint32_t room);
void fate_write_drop(struct fate_mark mark, enum drop_reason reason);
void fate_write_sent(struct rte_mbuf **frames, unsigned count, bool to_wan, uint64_t departure);
