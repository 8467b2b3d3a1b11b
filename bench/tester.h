/*
 * The two ends of a trial: a source that sends a lap of frames over and over, and a sink.
 *
 * The source is open-loop: packet n is due at start + n * gap whatever the gateway does. The
 * gateway keeps order, so while nothing is lost the sink's nth packet is that one, and its delay
 * needs no stamp in the packet.
 */
#pragma once

#include "bench/frames.h"
#include "dataplane/core/buffers.h"
#include "dataplane/core/clock.h"
#include "dataplane/core/histogram.h"
#include "dataplane/core/port.h"

/* Between trials the source names a next packet this far ahead, so that the gateway sleeps. */
#define IDLE_TIME (5 * MILLISECOND)

enum trial_state {
	TRIAL_NONE,
	TRIAL_WANTED,  /* set by the main thread */
	TRIAL_SENDING, /* this and TRIAL_NONE are set by the source */
};

struct trial_plan {
	double gap;	     /* nanoseconds between packets; 0 saturates */
	uint64_t packets;    /* the trial ends after so many */
	uint64_t time_limit; /* or after so long */
	uint64_t queue;	     /* due packets that may wait, as in a NIC's ring; more are missed */
	uint64_t in_flight_max;
	bool gentle_start;
	bool keep_all; /* not just a sample */
	/* The output's IP protocol and UDP port (0 for any), and where in its frame 16 bits count
	 * up. */
	int protocol, udp_port, order_offset;
};

struct source_counts {
	uint64_t start, end;
	double cpu_start, cpu_end;
	uint64_t sent, missed, bursts;
	uint64_t received_at_end;
	uint64_t time; /* spent in the port */
	uint32_t next_frame;
};

struct sink_counts {
	uint64_t received; /* the lap's frames, once all that they yield has come */
	uint64_t frames, bytes, strays, out_of_order;
	uint32_t pieces; /* that have come of the next */
	uint64_t time;
	uint64_t next_sample, sample_gap;
	uint16_t last_order;
	double last_delay, jitter, jitter_sum, jitter_max;
	struct histogram delay;
};

struct tester {
	struct port source, sink;
	const struct buffers *buffers;
	struct frames lap, samples, strays;
	/* NULL, or how many frames each of the lap's yields: 0 for a fragment that must wait. */
	uint16_t *pieces;
	struct trial_plan plan;
	/* If set, it runs before each new lap, once the gateway is empty. */
	void (*between_laps)(void);
	enum trial_state state;

	struct source_counts sending CACHE_ALIGNED;
	struct sink_counts receiving CACHE_ALIGNED;
};

/* A port of the tester's, or of the link between two gateways. */
struct port plain_port(const struct port_ops *ops, enum port_role role, uint32_t mtu);

void tester_init(struct tester *tester, enum port_role source_role, const int mtus[PORT_ROLES]);
/* What leaves by the source's port goes to the sink. */
void tester_turn_back(struct tester *tester);
/* Nothing may be in flight. */
void tester_begin(struct tester *tester, const struct trial_plan *plan);

bool tester_expects(const struct trial_plan *plan, const struct rte_mbuf *frame);
void tester_record_delay(struct sink_counts *counts, uint64_t due, uint64_t now);
/* A packet's pieces are sampled together, so the next sample is chosen at its last. */
void tester_take_sample(struct tester *tester, const struct rte_mbuf *frame, bool last);
