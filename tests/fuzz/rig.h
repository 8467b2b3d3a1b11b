/* A whole gateway on in-memory ports, whose stages the target steps on its own thread. */
#pragma once

#include "ctrl/gateway/gateway.h"
#include "tests/fuzz/fuzz.h"

#define RIG_QUEUE 64
#define RIG_MTU 1500
#define RIG_PSK "a pre-shared key for fuzzing"
#define RIG_KEY "6b6579207468617420697320736563" /* its manual keys begin so */

struct rig_port {
	struct port port;
	struct rte_mbuf *waiting[RIG_QUEUE];
	unsigned count;
	bool choked; /* it takes no frames */
};

struct rig_plan {
	bool live, addressed, qos;
	uint16_t metrics_port;
};

struct rig {
	struct gateway *gateway;
	struct rig_port ports[PORT_ROLES];
};

/* It lasts as long as the process, since making one costs as much as hundreds of inputs. */
void rig_create(struct rig *rig, struct rig_plan plan);
void rig_set_routes(struct rig *rig, bool resolved);
/* The frame arrives at the next step. With mend, its IP header is made right first. */
void rig_receive(struct rig *rig, enum port_role side, struct input frame, bool mend);
/* One turn of each stage and of the control thread. Returns how much work the stages did. */
unsigned rig_step(struct rig *rig);
/* Lets time pass until the gateway is empty, and checks that every packet is accounted for. */
void rig_drain(struct rig *rig);
/* Runs the event loop until the background has no part of a reload left. */
void rig_finish_reloads(struct rig *rig);
