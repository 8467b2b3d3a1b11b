/* RX's own state, and what its files offer each other. */
#pragma once

#include "dataplane/core/hold_queue.h"
#include "dataplane/net/boundary.h"
#include "dataplane/net/ethernet.h"
#include "dataplane/net/fragment_ports.h"
#include "dataplane/net/reassembly.h"
#include "dataplane/net/slow_path.h"
#include "dataplane/qos/scheduler.h"
#include "dataplane/rx/rx.h"

struct rx_lane {
	struct lane *lane;
	struct batch *open; /* reserved and not yet published; NULL while the ring is full */
	uint64_t position, packets;
	uint64_t epoch; /* the oldest whose tables the open batch may point into */
	unsigned next_port;
	/* Decided but not numbered, for want of room. Later packets line up behind these. */
	struct arrival_queue backlog;
	struct arrival_queue slow; /* likewise, of slow suites */
	uint64_t slow_due;
	bool was_full; /* the last batch */
	struct fragment_ports fragment_ports;
};

struct rx {
	struct pipeline *pipeline;
	const struct port_table *ports;
	const struct tables *latest;
	struct tables tables; /* as of their epoch */
	struct boundary boundary;
	unsigned lead; /* how many full batches may wait for a worker */
	unsigned worker_count;
	uint64_t wake_another_at;
	unsigned largest; /* of the batches published in this step */
	bool has_worker, has_tx, alone, general_paths;
	struct qos *old_qos; /* replaced, and not yet empty */
	uint64_t give_up_at; /* once stopping */
	struct slow_path slow;
	uint64_t port_time, own_time;
	uint64_t seen_epoch CACHE_ALIGNED;
	bool drained;
	struct rx_lane lanes[DIRECTIONS] CACHE_ALIGNED;
	struct hold_queue held;
	bool reviewing; /* what is held */
	struct reassembly reassembly;
	uint64_t nat_peers[64]; /* a bit for the hash of each address that Linux has sent ESP to */
};

/* rx.c */
void rx_publish(struct rx *rx, struct rx_lane *lane);
/* slow_suites.c. The first takes the packet. */
void rx_defer(struct rx *rx, struct rx_lane *lane, const struct arrival *arrival);
unsigned rx_serve_slow_suites(struct rx *rx, struct rx_lane *lane);
/* epoch.c */
void rx_adopt_epoch(struct rx *rx);
void rx_adopt_epoch_with_packets_in_hand(struct rx *rx);
void rx_finish_adopting(struct rx *rx);
void rx_review_held(struct rx *rx);
/* The lane's open batch is empty or gone. */
void rx_lane_let_go(struct rx *rx, struct rx_lane *lane);
/* Whether what RX decided for a packet from a QoS queue still holds. */
bool rx_decision_stands(const struct rx *rx, const struct arrival *arrival);

/* From here on, every function takes the packet unless it says otherwise. */

/* burst.c: frames from a port. The usual ones take a short path, the others rx_take_frame(). */
void rx_take_burst(struct rx *rx, unsigned port, struct rte_mbuf **frames, const uint64_t *times,
		   unsigned count);
/* Likewise, what has come out of one tunnel and may go into another. */
void rx_take_decrypted(struct rx *rx, struct arrival *arrivals, unsigned count);
/* IP packets that Linux has routed into a TUN. */
void rx_take_routed(struct rx *rx, unsigned port, struct rte_mbuf **packets, unsigned count);

/* one_arm.c: likewise, from a port with role: both, whose frames all have one time. */
void rx_take_both_sides(struct rx *rx, unsigned port, struct rte_mbuf **frames,
			const uint64_t *times, unsigned count);
/* Leaves the packet, which is from a twin. */
void rx_choose_side(const struct rx *rx, struct arrival *arrival, const struct flow *flow);
/* lookahead.c: these two leave the frames. */
void rx_look_ahead_outbound(const struct rx *rx, struct rte_mbuf **frames, unsigned count);
void rx_look_ahead_inbound(const struct rx *rx, struct rte_mbuf **frames, unsigned count);
/* frame.c: a frame from a port or a twin. */
void rx_take_frame(struct rx *rx, struct arrival *arrival);
/* An IP packet from anywhere. It may be one that has been here before, and has waited. */
void rx_take_packet(struct rx *rx, struct arrival *arrival);
/* inbound.c: takes the packet only if it is ESP or AH for this gateway, or must be reassembled. */
bool rx_take_ipsec(struct rx *rx, struct arrival *arrival, const struct parsed *parsed);
/* Leaves the packet, which Linux sends to the WAN. */
void rx_note_nat_peer(struct rx *rx, const struct parsed *parsed);
/* protect.c */
void rx_protect(struct rx *rx, struct arrival *arrival, const struct parsed *parsed,
		struct tunnel *tunnel);
void rx_route_sa(const struct rx *rx, struct sa *sa);
/* forward.c */
void rx_forward_clear(struct rx *rx, struct arrival *arrival, const struct parsed *parsed,
		      const struct next_hop *hop);
void rx_send_host_frame(struct rx *rx, struct arrival *arrival, const struct parsed *parsed);
/* Does what forward_check() said of a packet whose sa and hop are decided. */
void rx_forward(struct rx *rx, struct arrival *arrival, const struct parsed *parsed,
		enum forwarding forwarding, uint32_t mtu);

void rx_queue(struct rx *rx, struct arrival *arrival, const struct qos_facts *facts);
/* Numbers it into the lane's open batch, which has room. */
void rx_number(struct rx *rx, struct rx_lane *lane, const struct arrival *arrival);
/* The same, or into the backlog. */
void rx_commit(struct rx *rx, struct rx_lane *lane, const struct arrival *arrival);
/* False, and the packet stays the caller's, if it cannot wait. awaited is any hash of what for. */
bool rx_hold(struct rx *rx, const struct arrival *arrival, uint64_t awaited);
void rx_reassemble(struct rx *rx, struct arrival *arrival, const struct parsed *parsed);
/* Leaves the fragment. Whether others of its packet wait for it. */
bool rx_awaits(struct rx *rx, const struct arrival *arrival, const struct parsed *parsed);
/* tracing.c: leaves the packet, and marks it if the trace wants more. */
void rx_trace_start(struct rx *rx, const struct arrival *arrival, bool framed);

/* What RX has decided so far. The rule and the tunnel may be NULL. */
ALWAYS_INLINE void rx_trace_note(const struct rx *rx, const struct rte_mbuf *mbuf,
				 enum direction direction, const struct flow *flow,
				 const struct policy_rule *rule, const struct tunnel *tunnel)
{
	struct trace_record *record = trace_record_of(rx->tables.trace, mbuf);

	if (!record)
		return;
	if (flow) {
		record->flow = *flow;
		record->direction = direction;
	}
	if (rule) {
		record->has_rule = true;
		record->action =
			tunnel && rule->action != POLICY_PROTECT ? POLICY_ROUTED : rule->action;
		record->rule_line = record->action == rule->action ? rule->line : 0;
	}
	if (tunnel)
		record->tunnel = tunnel->id;
}

ALWAYS_INLINE struct sa_route rx_route_of(const struct rx *rx, const struct tunnel *tunnel,
					  struct sa *sa)
{
	if (RARELY(!tables_uphold(&rx->tables, tunnel, sa->route_epoch)))
		rx_route_sa(rx, sa);
	return sa->route;
}

static inline void rx_drop(struct rx *rx, const struct arrival *arrival, enum drop_reason reason)
{
	slow_path_drop(&rx->slow, arrival->mbuf, reason);
}

/* Only what the WAN's ports bring is inbound. */
static inline enum direction rx_direction(const struct rx *rx, const struct arrival *arrival)
{
	return arrival->origin == ORIGIN_PORT && rx->ports->items[arrival->port]->role == PORT_WAN
		       ? INBOUND
		       : OUTBOUND;
}

/* Drops it, and may tell the control thread. The tunnel may be NULL, and the SPI 0. */
static inline void rx_refuse(struct rx *rx, const struct arrival *arrival, enum drop_reason reason,
			     const struct flow *flow, const struct tunnel *tunnel, uint32_t spi)
{
	if (slow_path_wants_audit(&rx->slow, reason))
		slow_path_audit(&rx->slow,
				(struct dataplane_event){.reason = reason,
							 .tunnel = tunnel ? tunnel->id : NO_TUNNEL,
							 .spi = spi,
							 .flow = *flow,
							 .direction = rx_direction(rx, arrival)});
	rx_drop(rx, arrival, reason);
}

static inline unsigned rx_lane_room(const struct rx_lane *lane)
{
	return lane->open && !lane->backlog.count ? BATCH_MAX - lane->open->count : 0;
}

ALWAYS_INLINE struct qos_facts rx_qos_facts(const struct sa *sa, uint32_t length,
					    const struct flow *flow)
{
	return sa ? (struct qos_facts){flow, sa->tunnel->id, sa_protected_length(sa, length),
				       length}
		  : (struct qos_facts){flow, NO_TUNNEL, length, length};
}

/* RFC 4301 5.1.2.1: entering a tunnel is a hop. Transport mode is a bump in the wire. */
ALWAYS_INLINE unsigned rx_ttl_flag(const struct sa *sa, uint8_t arrival_flags)
{
	return arrival_flags & ARRIVAL_KEEP_TTL || (sa && sa->mode == MODE_TRANSPORT)
		       ? FORWARD_KEEP_TTL
		       : 0;
}

/* ESP in UDP must come to its SA's port, or to another that takes it. */
ALWAYS_INLINE bool rx_sa_takes_udp(const struct rx *rx, const struct sa *sa,
				   const struct flow *flow)
{
	if (shared_acquire(sa->path)->ends.local_port == flow->local_port)
		return true;
	struct flow copy = *flow; /* so that the caller's can stay in registers */

	return listeners_find(rx->tables.listeners, &copy) == LISTENING_UDP;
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
