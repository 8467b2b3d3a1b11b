/* The words that a configuration and the security databases share. */
#pragma once

#include <stdint.h>

#define REPLAY_WINDOW_MAX (1u << 20)

enum policy_action {
	POLICY_DISCARD,
	POLICY_BYPASS,
	POLICY_PROTECT,
	POLICY_HOST,   /* only as the default: Linux decides */
	POLICY_ROUTED, /* a network that a routed tunnel names: a route picks the tunnel */
};

enum ipsec_mode {
	MODE_TUNNEL,
	MODE_TRANSPORT,
};

/* RFC 4301 8.1: the DF bit of an outer IPv4 header. */
enum outer_df {
	DF_COPY,
	DF_SET,
	DF_CLEAR,
};

/* RFC 4301 4.4.2.1. Zero means no limit. */
struct lifetime {
	uint64_t seconds, bytes, packets;
};
