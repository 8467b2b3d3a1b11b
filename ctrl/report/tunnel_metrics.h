/* The metrics of which each tunnel has series of its own. */
#pragma once

#include "ctrl/gateway/tunnels.h"
#include "ctrl/report/writer.h"

struct tunnel_metric {
	const char *name, *type, *help;
	void (*write)(struct writer *writer, const struct gateway_tunnel *tunnel);
};

/* Ended by one with no name. */
extern const struct tunnel_metric tunnel_metrics[];

/* Unlike IKE's state, it stays down through the attempts to mend a fault. */
enum condition {
	CONDITION_UP,
	CONDITION_IDLE,
	CONDITION_DOWN,
	CONDITIONS,
};

enum condition tunnel_condition(const struct gateway *gateway, const struct gateway_tunnel *tunnel);
