/* The story of the next few packets. RX starts a record, and whoever ends the packet ends it. */
#pragma once

#include "ipsec/drop.h"
#include "ipsec/selector.h"

#define TRACE_PACKETS_MAX 10000
#define TRACE_BYTES 2048
#define NO_TRACE 0

enum trace_outcome {
	TRACE_PENDING,
	TRACE_SENT,
	TRACE_TO_HOST,
	TRACE_DROPPED,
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
	uint64_t sequence;
	uint64_t arrival, end; /* clock_now() */
	struct flow flow;      /* the clear packet's where there was one; version 0 if unknown */
	uint32_t length, captured;
	uint8_t frame[TRACE_BYTES]; /* as it came in */
};

struct trace {
	uint32_t wanted;
	uint32_t started; /* RX's */
	uint16_t serial;  /* tells its packets from those of an earlier trace, still queued */
	struct trace_record records[];
};
