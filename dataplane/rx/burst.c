/*
 * The short path: a whole, plain IP packet that can leave at once. It has no side effect
 * until it is sure of a packet, and leaves every other case, drops included, to the general path.
 * tests/dataplane/test_paths.c checks that the two agree.
 */
#include "dataplane/net/ethernet.h"
#include "dataplane/net/icmp.h"
#include "dataplane/rx/state.h"

#define PREFETCH_AHEAD 4

/* What a run of packets has in common. Each is a constant where it is used. */
struct variant {
	enum direction direction;
	unsigned version;
	bool routed, classed;
	bool decrypted; /* IP packets out of one tunnel, for another */
};

/* The packet in hand, and where it will go in the batch. */
struct burst {
	struct rx *rx;
	const struct port *port;
	struct rte_mbuf **mbuf;
	struct ipsec_packet *packet, *end;
	struct metadata *meta;
	uint64_t time;
	uint8_t port_index;
	uint32_t link_length;	  /* of each frame's header */
	uint64_t link, link_mask; /* its last 8 bytes: the port's tag, if any, and the type */
	/* Outbound: the last decision, which stands while the memo holds and there are no routes.
	 */
	struct policy_memo memo;
	struct sa *sa;
	const struct next_hop *hop;
	uint32_t mtu;		       /* 0 if the packet needs more thought */
	const struct tunnel *narrowed; /* the tunnel, if the rule alone does not settle the SA */
	bool has_source;	       /* the last source is routed to the LAN */
	/* The last packet's. Inbound, sa was found by the SPI and the destination. */
	union ip_bits source, destination;
	uint32_t spi;
};

ALWAYS_INLINE struct ipsec_packet *append(struct burst *burst, struct rte_mbuf *mbuf, uint8_t *ip,
					  uint32_t length, uint8_t traffic_class)
{
	*burst->mbuf++ = mbuf;
	*burst->meta++ = (struct metadata){.arrival = burst->time,
					   .hop = burst->hop,
					   .in_port = burst->port_index,
					   .traffic_class = traffic_class};
	packet_describe(burst->packet, ip, length, burst->sa);
	return burst->packet++;
}

ALWAYS_INLINE uint32_t read_plain(const struct burst *burst, const struct rte_mbuf *mbuf,
				  const uint8_t *ip, unsigned version, enum direction direction,
				  struct flow *flow)
{
	bool port_checked =
		(mbuf->ol_flags & RTE_MBUF_F_RX_IP_CKSUM_MASK) == RTE_MBUF_F_RX_IP_CKSUM_GOOD;

	return ip_read_plain(ip, mbuf->pkt_len - burst->link_length, version, port_checked,
			     direction, flow);
}

ALWAYS_INLINE void take_sa(struct burst *burst, const struct tunnel *tunnel, struct sa *sa)
{
	struct sa_route route = {0};

	if (sa && !RARELY(sa->slow || shared_load(sa->expired)))
		route = rx_route_of(burst->rx, tunnel, sa);
	burst->sa = sa;
	burst->hop = route.hop;
	burst->mtu = route.inner_mtu;
}

ALWAYS_INLINE void follow_rule(struct burst *burst, const struct flow *flow,
			       const struct next_hop *route)
{
	const struct policy_rule *rule = burst->memo.rule;
	struct tunnel *tunnel = boundary_choose_tunnel(&burst->rx->tables, flow, rule, route);

	if (!tunnel) {
		burst->sa = NULL;
		burst->hop = route;
		burst->mtu = rule->action == POLICY_BYPASS ? route->mtu : 0;
		burst->narrowed = NULL;
		return;
	}
	struct sa *newest = shared_acquire(tunnel->outbound.newest);

	burst->narrowed = newest && newest->negotiated ? tunnel : NULL;
	take_sa(burst, tunnel, newest);
}

ALWAYS_INLINE bool lan_may_bring(struct burst *burst, const struct flow *flow)
{
	const struct rx *rx = burst->rx;

	if (!burst->port->addressed ||
	    (burst->has_source && ip_bits_same(flow->local, burst->source, flow->version)))
		return true;
	burst->has_source = hop_faces(rx->ports,
				      forward_next_hop(rx->ports, rx->tables.fib, PORT_LAN,
						       flow->version, flow->remote, flow->local),
				      PORT_LAN);
	return burst->has_source || boundary_lan_may_bring(&rx->boundary, *flow);
}

/* Finds the SA, if any, and the hop. False if the packet needs more thought than that. */
ALWAYS_INLINE bool decide_outbound(struct burst *burst, const struct flow *flow,
				   struct variant variant)
{
	const struct rx *rx = burst->rx;
	bool same_rule = policy_memo_holds(&burst->memo, flow);

	if (!same_rule)
		policy_memo_look_up(&burst->memo, rx->tables.policy, flow);
	ASSUME(burst->memo.rule); /* no flow fits an empty memo */
	bool same_hosts = same_rule && (variant.decrypted || burst->has_source) &&
			  ip_bits_same(flow->remote, burst->destination, flow->version) &&
			  ip_bits_same(flow->local, burst->source, flow->version);

	if (variant.routed && !same_hosts) {
		const struct next_hop *route =
			forward_flow_hop(rx->ports, rx->tables.fib, PORT_WAN, flow, OUTBOUND);

		if (RARELY(route->kind == HOP_HOST || !flow_is_routable(flow) ||
			   !(variant.decrypted || lan_may_bring(burst, flow))))
			return false;
		if (!same_rule || burst->memo.rule->action != POLICY_PROTECT) {
			follow_rule(burst, flow, route);
			/* The next packet between these hosts may have other ports. */
			if (fib_hashed_ports(rx->tables.fib, route, flow->version) &&
			    burst->memo.rule->action != POLICY_PROTECT)
				policy_memo_forget(&burst->memo);
		}
		burst->source = flow->local;
		burst->destination = flow->remote;
		if (hold_queue_is_stale(&rx->held, rx->tables.fib))
			return false;
	} else if (!same_rule) {
		follow_rule(burst, flow, &rx->ports->role_hops[PORT_WAN]);
	}
	if (burst->narrowed) {
		struct sa *sa = sa_set_find(&burst->narrowed->outbound, flow);

		if (sa != burst->sa)
			take_sa(burst, burst->narrowed, sa);
	}
	return burst->mtu && (burst->sa || !variant.decrypted);
}

/* Takes the packet unless it grants a pass. */
ALWAYS_INLINE struct qos_pass pass_or_queue(const struct burst *burst, struct rte_mbuf *mbuf,
					    uint8_t *ip, uint32_t length, struct flow flow)
{
	struct rx *rx = burst->rx;
	struct qos *qos = rx->tables.qos;
	struct qos_facts facts = rx_qos_facts(burst->sa, length, &flow);
	struct qos_pass pass = {0};

	if (burst->packet != burst->end)
		pass = qos_pass(qos, ip, &facts, rx->slow.now);
	if (pass.granted)
		return pass;
	memmove(ip - RTE_ETHER_HDR_LEN, ip - burst->link_length, LINK_MACS);
	buffer_set(mbuf, ip, length);
	rx_queue(rx,
		 &(struct arrival){.mbuf = mbuf,
				   .time = burst->time,
				   .sa = burst->sa,
				   .hop = burst->hop,
				   .epoch = rx->tables.epoch,
				   .port = burst->port_index,
				   .flags = ARRIVAL_FRAMED},
		 &facts);
	return pass;
}

/* Reads the flow again, so that the loop need not keep it. */
COLD static void trace_outbound(const struct rx *rx, const struct rte_mbuf *mbuf, const uint8_t *ip,
				uint32_t length, const struct policy_rule *rule,
				const struct sa *sa)
{
	struct ip_layout layout;
	struct flow flow;

	if (ip_read_flow(ip, length, OUTBOUND, &flow, &layout))
		rx_trace_note(rx, mbuf, OUTBOUND, &flow, rule, sa ? sa->tunnel : NULL);
}

ALWAYS_INLINE bool take_outbound(struct burst *burst, struct rte_mbuf *mbuf, uint8_t *ip,
				 struct variant variant)
{
	struct flow flow;
	uint32_t length =
		variant.decrypted
			? ip_read_plain(ip, mbuf->pkt_len, variant.version, true, OUTBOUND, &flow)
			: read_plain(burst, mbuf, ip, variant.version, OUTBOUND, &flow);

	if (RARELY(!length || !decide_outbound(burst, &flow, variant)))
		return false;
	ASSUME(ip_version(ip) == variant.version);
	if (RARELY(forward_check(ip, length, burst->hop, burst->mtu, 0) != FORWARD_SEND))
		return false;
	if (RARELY(burst->rx->tables.trace))
		trace_outbound(burst->rx, mbuf, ip, length, burst->memo.rule, burst->sa);
	struct qos_pass pass = {true, NO_CLASS, DSCP_COPY};

	if (variant.classed) {
		if (RARELY(burst->rx->ports->roles[burst->hop->port] != PORT_WAN))
			return false;
		pass = pass_or_queue(burst, mbuf, ip, length, flow);
		if (!pass.granted)
			return true;
	}
	if (burst->sa && RARELY(sa_take_sequence(burst->sa, length, &burst->packet->sequence)))
		return false;
	append(burst, mbuf, ip, length, pass.traffic_class)->dscp = pass.dscp;
	return true;
}

ALWAYS_INLINE bool take_inbound(struct burst *burst, struct rte_mbuf *mbuf, uint8_t *ip,
				unsigned version)
{
	struct flow flow;
	uint32_t length = read_plain(burst, mbuf, ip, version, INBOUND, &flow);

	if (RARELY(!length))
		return false;
	bool in_udp = flow.protocol == IPPROTO_UDP;
	unsigned offset = ip_base_header_length(version) + (in_udp ? UDP_HEADER : 0);

	if (RARELY(in_udp ? length < offset + ESP_HEADER : flow.protocol != IPPROTO_ESP))
		return false;
	uint32_t spi = get32(ip + offset);

	if (!burst->sa || spi != burst->spi ||
	    !ip_bits_same(flow.local, burst->destination, version)) {
		burst->sa = sa_index_find(burst->rx->tables.sas, spi, false, version, flow.local);
		if (RARELY(!burst->sa || burst->sa->slow))
			return false;
		burst->spi = spi;
		burst->destination = flow.local;
	}
	if (in_udp && !rx_sa_takes_udp(burst->rx, burst->sa, &flow))
		return false;

	struct ipsec_packet *packet = append(burst, mbuf, ip, length, NO_CLASS);

	packet->offset = offset;
	packet->flags = in_udp ? PACKET_IN_UDP : 0;
	return true;
}

ALWAYS_INLINE bool take(struct burst *burst, struct rte_mbuf *mbuf, struct variant variant)
{
	uint8_t *frame = buffer_data(mbuf), *ip = frame + burst->link_length;

	if (variant.decrypted)
		return take_outbound(burst, mbuf, frame, variant);
	if (RARELY(!buffer_is_whole(mbuf) || mbuf->pkt_len < RTE_ETHER_HDR_LEN + IPV4_HEADER + 8 ||
		   (get64(ip - 8) & burst->link_mask) != burst->link))
		return false;
	if (variant.routed && burst->port->addressed &&
	    RARELY(memcmp(frame, burst->port->mac, RTE_ETHER_ADDR_LEN) != 0))
		return false;
	if (variant.direction == INBOUND)
		return take_inbound(burst, mbuf, ip, variant.version);
	return take_outbound(burst, mbuf, ip, variant);
}

ALWAYS_INLINE void expect_link_header(struct burst *burst, unsigned version)
{
	uint64_t vlan = burst->port->vlan;

	burst->link_length = link_ethernet_length(vlan);
	burst->link = link_type_of(version) |
		      (vlan ? (uint64_t)RTE_ETHER_TYPE_VLAN << 32 | vlan << 16 : 0);
	burst->link_mask = vlan ? 0xffff0fffffff : 0xffff;
}

/* Takes frames until one is not of this variant. Returns how many. */
ALWAYS_INLINE unsigned take_run(struct rx *rx, unsigned port, struct rte_mbuf **frames,
				const uint64_t *times, unsigned count, struct variant variant)
{
	struct rx_lane *lane = &rx->lanes[variant.direction];
	struct burst burst = {rx, rx->ports->items[port], .port_index = port,
			      .memo = policy_memo_empty()};
	struct batch *batch = rx_lane_room(lane) ? lane->open : NULL;
	unsigned taken = 0;

	expect_link_header(&burst, variant.version);
	if (batch) {
		burst.mbuf = &batch->mbufs[batch->count];
		burst.packet = &batch->packets[batch->count];
		burst.meta = &batch->metadata[batch->count];
		burst.end = variant.classed && shared_load(rx->pipeline->wan_is_full)
				    ? burst.packet
				    : &batch->packets[BATCH_MAX];
	}
	/* QoS takes what the batch cannot. */
	if (!variant.classed)
		count = batch ? RTE_MIN(count, BATCH_MAX - batch->count) : 0;
	for (; taken < count; taken++) {
		if (taken + PREFETCH_AHEAD < count)
			__builtin_prefetch(buffer_data(frames[taken + PREFETCH_AHEAD]));
		burst.time = times[taken];
		if (RARELY(!take(&burst, frames[taken], variant)))
			break;
	}
	if (batch) {
		batch->count = burst.packet - batch->packets;
		batch->classed |= variant.classed;
	}
	return taken;
}

typedef unsigned run_function(struct rx *rx, unsigned port, struct rte_mbuf **frames,
			      const uint64_t *times, unsigned count);

/* A function for each, so that each loop has the registers to itself. */
#define VARIANT(name, ...)                                                                      \
	static unsigned name(struct rx *rx, unsigned port, struct rte_mbuf **frames,            \
			     const uint64_t *times, unsigned count)                             \
	{                                                                                       \
		return take_run(rx, port, frames, times, count, (struct variant){__VA_ARGS__}); \
	}

VARIANT(inbound4, INBOUND, 4, .routed = true)
VARIANT(inbound6, INBOUND, 6, .routed = true)
VARIANT(bridged4, OUTBOUND, 4)
VARIANT(bridged6, OUTBOUND, 6)
VARIANT(routed4, OUTBOUND, 4, .routed = true)
VARIANT(routed6, OUTBOUND, 6, .routed = true)
VARIANT(classed4, OUTBOUND, 4, .classed = true)
VARIANT(classed6, OUTBOUND, 6, .classed = true)
VARIANT(routed_classed4, OUTBOUND, 4, .routed = true, .classed = true)
VARIANT(routed_classed6, OUTBOUND, 6, .routed = true, .classed = true)
VARIANT(decrypted4, OUTBOUND, 4, .decrypted = true)
VARIANT(decrypted6, OUTBOUND, 6, .decrypted = true)
VARIANT(routed_decrypted4, OUTBOUND, 4, .routed = true, .decrypted = true)
VARIANT(routed_decrypted6, OUTBOUND, 6, .routed = true, .decrypted = true)

static run_function *choose_variant(const struct rx *rx, const struct port *port,
				    const struct rte_mbuf *frame)
{
	static run_function *const inbound[2] = {inbound4, inbound6};
	static run_function *const outbound[2][2][2] = {
		{{bridged4, bridged6}, {routed4, routed6}},
		{{classed4, classed6}, {routed_classed4, routed_classed6}},
	};
	unsigned header = link_ethernet_length(port->vlan);
	bool v6 = frame->data_len >= header &&
		  get16(buffer_data(frame) + header - 2) == RTE_ETHER_TYPE_IPV6;

	if (port->role == PORT_WAN)
		return inbound[v6];
	return outbound[rx->tables.qos != NULL][rx->tables.fib || port->addressed][v6];
}

void rx_take_burst(struct rx *rx, unsigned port, struct rte_mbuf **frames, const uint64_t *times,
		   unsigned count)
{
	for (unsigned i = 0; RARELY(rx->tables.trace) && i < count; i++) {
		struct arrival arrival = arrival_from(ORIGIN_PORT, port, frames[i], times[i]);

		rx_trace_start(rx, &arrival, true);
	}
	if (rx->ports->roles[port] == PORT_LAN)
		rx_look_ahead_outbound(rx, frames, count);
	else
		rx_look_ahead_inbound(rx, frames, count);
	for (unsigned i = 0, taken; i < count; i += taken) {
		run_function *run = choose_variant(rx, rx->ports->items[port], frames[i]);

		taken = rx->general_paths ? 0 : run(rx, port, frames + i, times + i, count - i);
		if (taken)
			continue;
		struct arrival arrival = arrival_from(ORIGIN_PORT, port, frames[i], times[i]);

		rx_take_frame(rx, &arrival);
		taken = 1;
	}
}

void rx_take_decrypted(struct rx *rx, struct arrival *arrivals, unsigned count)
{
	static run_function *const runs[2][2] = {{decrypted4, decrypted6},
						 {routed_decrypted4, routed_decrypted6}};
	struct rte_mbuf *packets[BATCH_MAX];
	uint64_t times[BATCH_MAX];

	for (unsigned i = 0; i < count; i++) {
		packets[i] = arrivals[i].mbuf;
		times[i] = arrivals[i].time;
	}
	for (unsigned i = 0, taken; i < count; i += taken ?: 1) {
		run_function *run =
			runs[rx->tables.fib != NULL][ip_version(buffer_data(packets[i])) == 6];

		taken = rx->general_paths || rx->tables.qos
				? 0
				: run(rx, arrivals[i].port, packets + i, times + i, count - i);
		if (!taken)
			rx_take_packet(rx, &arrivals[i]);
	}
}
