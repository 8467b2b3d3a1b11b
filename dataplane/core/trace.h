/*
 * The story of each packet, in a ring of records. RX starts one, whoever ends the packet ends it,
 * and the control thread reads and vacates it. A traced packet has a mark in its buffer, and takes
 * the same path as any other.
 */
#pragma once

#include "dataplane/core/buffers.h"
#include "dataplane/core/clock.h"
#include "dataplane/core/fate_log.h"
#include "ipsec/drop.h"
#include "ipsec/selector.h"

#define TRACE_BYTES 2048
#define TRACE_FLAG RTE_MBUF_F_LAST_FREE /* hash.usr then holds a serial and an index */

enum trace_outcome {
	TRACE_VACANT,
	TRACE_PENDING,
	TRACE_SENT,
	TRACE_TO_HOST,
	TRACE_DROPPED,
};

enum trace_form {
	TRACE_CAME,
	TRACE_DECRYPTED,
	TRACE_LEFT,
	TRACE_FORMS,
};

struct trace_record {
	uint8_t outcome; /* enum trace_outcome; read it with shared_acquire() before the rest */
	uint8_t reason;	 /* enum drop_reason */
	uint8_t in_port, out_port;
	bool from_host;
	bool has_rule;
	uint8_t action;	   /* enum policy_action, if has_rule */
	uint8_t direction; /* of flow */
	uint32_t rule_line;
	uint32_t tunnel, spi; /* 0 for none */
	uint32_t from_tunnel; /* the one that brought it */
	uint64_t sequence;
	uint64_t arrival, end; /* clock_now() */
	struct flow flow;      /* the clear packet's where there was one; version 0 if unknown */
	uint32_t lengths[TRACE_FORMS], captured[TRACE_FORMS]; /* 0 for a form that it never had */
	uint8_t frames[TRACE_FORMS][TRACE_BYTES];
};

struct trace {
	uint32_t size;
	uint64_t started, missed; /* RX's. It misses a packet for which no record is vacant. */
	uint64_t collected;	  /* the control thread's: it has looked at so many */
	uint16_t serial; /* tells its packets from those of an earlier trace, still queued */
	struct trace_record records[];
};

/* NULL if the packet is not traced, or its trace has been replaced. */
ALWAYS_INLINE struct trace_record *trace_record_of(struct trace *trace, const struct rte_mbuf *mbuf)
{
	if (!RARELY(trace) || !(mbuf->ol_flags & TRACE_FLAG) ||
	    trace->serial != mbuf->hash.usr >> 16)
		return NULL;
	uint16_t index = mbuf->hash.usr;

	return index < trace->size ? &trace->records[index] : NULL;
}

/* An IP packet gets an Ethernet header with no addresses. Of length bytes, present are at data. */
void trace_copy(struct trace_record *record, enum trace_form form, const uint8_t *data,
		uint32_t length, uint32_t present, bool framed);

/* Takes NULL. */
static inline void trace_copy_buffer(struct trace_record *record, enum trace_form form,
				     const struct rte_mbuf *mbuf, bool framed)
{
	if (record)
		trace_copy(record, form, buffer_data(mbuf), mbuf->pkt_len,
			   mbuf->nb_segs == 1 ? mbuf->pkt_len : mbuf->data_len, framed);
}

/* For a packet that moves to a new buffer. */
static inline void trace_carry(struct rte_mbuf *to, const struct rte_mbuf *from)
{
	to->ol_flags |= from->ol_flags & TRACE_FLAG;
	to->hash.usr = from->hash.usr;
	fate_carry(to, from);
}

/* Takes NULL. */
static inline void trace_end(struct trace_record *record, enum trace_outcome outcome,
			     enum drop_reason reason, unsigned port)
{
	if (!record)
		return;
	record->reason = reason;
	record->out_port = port;
	record->end = clock_now();
	shared_publish(record->outcome, outcome);
}
