/* What a live gateway knows of a tunnel's path from watching its SAs. */
#pragma once

#include "ctrl/health/monitor.h"

/* Notices a tunnel, or a pair of its networks, that sends and hears nothing. Times are clock_now().
 */
struct hearing {
	uint64_t sent, heard; /* the latest */
	uint64_t since;	      /* the first unanswered send that was seen */
	uint32_t rounds;      /* looks since then that found a new one */
	bool is_silent;
};

enum pair_state {
	PAIR_IDLE, /* it has no SA, and nothing has asked for one */
	PAIR_UP,
	PAIR_SILENT,
	PAIR_DOWN,
	PAIR_STATES,
};

struct pair {
	struct hearing hearing;
	uint64_t asked; /* when a packet first found no SA, or 0 */
	enum pair_state state;
};

struct tunnel_health {
	struct monitor *monitor; /* or NULL */
	struct hearing hearing;
	uint64_t next_call;
	/* One for each of its selectors, if IKE can give them different fates. Otherwise none. */
	uint32_t pair_count;
	struct pair *pairs;
};

extern const char *const pair_state_names[PAIR_STATES];
