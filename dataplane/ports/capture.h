/* A pair of ports on capture files, sharing one clock. */
#pragma once

#include "dataplane/core/buffers.h"
#include "dataplane/core/port.h"

enum pace {
	PACE_CAPTURE, /* the capture's own timing, sped up by rate */
	PACE_TOPSPEED,
	PACE_MBPS, /* of frames, as tcpreplay counts */
	PACE_PPS,
};

struct capture_plan {
	const char *inputs[PORT_ROLES], *outputs[PORT_ROLES]; /* any may be NULL */
	const char *fates, *rtp;			      /* files for fate_log.h, or NULL */
	uint32_t mtus[PORT_ROLES];
	enum pace pace;
	double rate;
	uint64_t loops; /* 0: until stopped */
	bool skip_idle; /* jump the clock over gaps while the gateway is empty */
	bool virtual_time;
	/* Optional. RX asks for a reason to refuse each frame, and TX shows each that leaves. */
	enum drop_reason (*screen)(void *context, enum port_role side,
				   const struct rte_mbuf *frame);
	void (*leaves)(void *context, enum port_role side, const struct rte_mbuf *frame);
	void *context;
};

struct capture;

/* Opens the inputs, then the outputs. NULL on a fault, with the file and the cause in error. */
struct capture *capture_open(const struct capture_plan *plan, const struct buffers *buffers,
			     char *error, size_t error_size);
/* Closing these does nothing: they belong to the capture. */
struct port *capture_port(struct capture *capture, enum port_role role);
/* From 0 to 1. Any thread may ask these two. */
double capture_progress(const struct capture *capture);
bool capture_failed(const struct capture *capture);
/* After the dataplane has stopped. A sentence on the input, such as that it was cut, or NULL. */
const char *capture_warning(const struct capture *capture, enum port_role role);
/* Likewise. The longest time for which a packet was due or in hand, and RX did not come. */
uint64_t capture_longest_stall(const struct capture *capture);
/* Flushes and frees. False, with the file and the cause in error, if an output is incomplete. */
bool capture_close(struct capture *capture, char *error, size_t error_size);
