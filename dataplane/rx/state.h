/* RX's own state, and what its files offer each other. */
#pragma once

#include "dataplane/core/hold_queue.h"
#include "dataplane/net/ethernet.h"
#include "dataplane/net/reassembly.h"
#include "dataplane/net/slow_path.h"
#include "dataplane/rx/rx.h"

struct rx_lane {
	struct lane *lane;
	struct batch *open; /* reserved and not yet published; NULL while the ring is full */
	uint64_t position, packets;
	unsigned next_port;
	/* Decided but not numbered, for want of room. Later packets line up behind these. */
	struct arrival_queue backlog;
};

struct rx {
	struct pipeline *pipeline;
	struct tables tables; /* as of epoch */
	uint64_t epoch;
	unsigned lead;	  /* how many full batches may wait for a worker */
	unsigned largest; /* of the batches published in this step */
	bool has_worker, has_tx, alone;
	bool tracing;
	struct qos *old_qos; /* replaced, and not yet empty */
	uint64_t give_up_at; /* once stopping */
	struct slow_path slow;
	uint64_t port_time, own_time;
	uint64_t seen_epoch CACHE_ALIGNED;
	bool drained;
	struct rx_lane lanes[DIRECTIONS] CACHE_ALIGNED;
	struct hold_queue waiting;
	struct reassembly reassembly;
	struct datagram_key fragmented_ike; /* the host's latest */
};

/* What classifying a packet has found out. */
struct reading {
	uint8_t *ip;
	uint32_t length;
	struct flow flow;
	struct ip_layout layout;
};

/* rx.c */
void rx_publish(struct rx *rx, struct rx_lane *lane);
/* epoch.c */
void rx_adopt_epoch(struct rx *rx, uint64_t epoch);
void rx_adopt_epoch_with_packets_in_hand(struct rx *rx, uint64_t epoch);
void rx_finish_adopting(struct rx *rx);
void rx_review_waiting(struct rx *rx);

/* From here on, every function takes the packet unless it says otherwise. */

/* burst.c: frames from a port. The usual ones take a short path, the others rx_take_frame(). */
void rx_take_burst(struct rx *rx, unsigned port, struct rte_mbuf **frames, const uint64_t *times,
		   unsigned count);
/* lookahead.c: these two leave the frames. */
void rx_look_ahead_outbound(const struct rx *rx, struct rte_mbuf **frames, unsigned count);
void rx_look_ahead_inbound(const struct rx *rx, struct rte_mbuf **frames, unsigned count);
/* frame.c: a frame from a port or a twin. */
void rx_take_frame(struct rx *rx, struct arrival *arrival);
/* An IP packet from anywhere. It may be one that has been here before, and has waited. */
void rx_take_packet(struct rx *rx, struct arrival *arrival);
/* outbound.c and inbound.c */
void rx_outbound(struct rx *rx, struct arrival *arrival, const struct reading *reading);
void rx_inbound(struct rx *rx, struct arrival *arrival, const struct reading *reading);
/* protect.c */
void rx_protect(struct rx *rx, struct arrival *arrival, const struct reading *reading,
		struct tunnel *tunnel);
void rx_refresh_tunnel(struct rx *rx, struct tunnel *tunnel);
/* forward.c */
void rx_forward_clear(struct rx *rx, struct arrival *arrival, const struct reading *reading,
		      const struct next_hop *hop);
void rx_send_host_frame(struct rx *rx, struct arrival *arrival, const struct flow *flow);
void rx_send_in_pieces(struct rx *rx, struct arrival *arrival, const struct reading *reading,
		       uint32_t mtu);
/* Sends it on, through QoS where that applies. Its sa and hop are decided. */
void rx_send(struct rx *rx, struct arrival *arrival, const struct flow *flow);
void rx_queue(struct rx *rx, const struct arrival *arrival, const struct qos_facts *facts);
/* Numbers it into the lane's open batch, which has room. */
void rx_number(struct rx *rx, struct rx_lane *lane, const struct arrival *arrival);
/* The same, or into the backlog. */
void rx_commit(struct rx *rx, struct rx_lane *lane, const struct arrival *arrival);
/* These two return false, and leave the packet, if it cannot wait. */
bool rx_wait(struct rx *rx, const struct arrival *arrival, uint64_t awaited);
bool rx_wait_for_neighbour(struct rx *rx, const struct arrival *arrival, const struct next_hop *hop,
			   unsigned version, union ip_bits destination);
void rx_reassemble(struct rx *rx, struct arrival *arrival, const struct reading *reading);
/* tracing.c: these two leave the packet. */
void rx_trace_start(struct rx *rx, struct arrival *arrival, bool framed);
void rx_trace_note(struct rx *rx, const struct arrival *arrival, const struct flow *flow,
		   const struct policy_rule *rule, const struct tunnel *tunnel);

static inline void rx_drop(struct rx *rx, const struct arrival *arrival, enum drop_reason reason)
{
	slow_path_drop(&rx->slow, arrival->mbuf, arrival->trace, reason);
}

static inline enum drop_reason discard_reason(const struct policy *policy,
					      const struct policy_rule *rule)
{
	return policy_is_default(policy, rule) ? DROP_NO_POLICY : DROP_POLICY_DISCARD;
}

/* Only what the WAN's ports bring is inbound. */
static inline enum direction rx_direction(const struct rx *rx, const struct arrival *arrival)
{
	return arrival->origin == ORIGIN_PORT &&
			       rx->pipeline->ports[arrival->port]->role == PORT_WAN
		       ? INBOUND
		       : OUTBOUND;
}

static inline unsigned rx_lane_room(const struct rx_lane *lane)
{
	return lane->open && !lane->backlog.count ? BATCH_MAX - lane->open->count : 0;
}

ALWAYS_INLINE struct qos_facts rx_qos_facts(const struct sa *sa, uint32_t length,
					    const struct flow *flow)
{
	return sa ? (struct qos_facts){flow, sa->tunnel->id, sa_protected_length(sa, length)}
		  : (struct qos_facts){flow, NO_TUNNEL, length};
}

/* A protect rule decides first, then an explicit discard, then a route into a tunnel. */
ALWAYS_INLINE struct tunnel *rx_choose_tunnel(const struct rx *rx, const struct policy_rule *rule,
					      const struct next_hop *hop)
{
	if (rule->action == POLICY_PROTECT)
		return rule->tunnel;
	if (hop->kind != HOP_TUNNEL ||
	    (rule->action == POLICY_DISCARD && !policy_is_default(rx->tables.policy, rule)))
		return NULL;
	return pipeline_find_tunnel(rx->pipeline, hop->tunnel);
}

/* A packet for an SA starts as a drop, so that it cannot leave unless a worker has finished it. */
ALWAYS_INLINE void packet_describe(struct ipsec_packet *packet, uint8_t *ip, uint32_t length,
				   struct sa *sa)
{
	packet->data = ip;
	packet->sa = sa;
	packet->length = packet->first_length = length;
	packet->offset = 0;
	packet->verdict = sa ? DROP_MALFORMED : DROP_NONE;
	packet->flags = 0;
}

/* RFC 1812 5.3.4: nor is anything forwarded that came to a group's MAC address. */
static inline bool may_be_forwarded(const struct arrival *arrival, const struct reading *reading)
{
	return address_is_routable(reading->flow.local, reading->flow.version) &&
	       address_is_routable(reading->flow.remote, reading->flow.version) &&
	       !(arrival->flags & ARRIVAL_FRAMED &&
		 reading->ip[-RTE_ETHER_HDR_LEN] & RTE_ETHER_GROUP_ADDR);
}

static inline bool is_ike(const struct rx *rx, const struct flow *flow)
{
	enum {
		IKE_PORT = 500,
		IKE_NAT_PORT = 4500
	};

	return flow->protocol == IPPROTO_UDP && flow->ports == FLOW_PORTS_KNOWN &&
	       (flow->local_port == IKE_PORT || flow->local_port == IKE_NAT_PORT) &&
	       listeners_find(rx->tables.listeners, flow);
}

static inline bool host_is_allowed(const struct rx *rx, const struct policy_rule *rule,
				   const struct flow *flow)
{
	if (rule->action != POLICY_DISCARD)
		return rule->action != POLICY_PROTECT;
	const struct policy *allow = rx->tables.host_allow;

	/* Later fragments count as allowed: without their first, Linux can make nothing of them. */
	return policy_is_default(rx->tables.policy, rule) &&
	       classifier_find(&allow->classifier, flow, 0) < allow->count;
}
