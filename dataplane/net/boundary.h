/*
 * Who may reach what. Every path asks here where a clear packet may go, and does as it is told.
 *
 *   from \ to   LAN          WAN, in clear        a tunnel              Linux
 *   LAN         if passed    if passed            the one that owns it  yes
 *   WAN         if passed    if passed            never                 if admitted
 *   a tunnel    yes          only if asked for    the one that owns it  yes
 *   Linux       yes          if admitted          the one that owns it  -
 *   gateway     an ICMP error goes back the way that its cause came, or nowhere
 *   monitor     its pings go into its own tunnel, and their answers end at the gateway
 *
 * A flow is owned by the tunnel that the policy or a route names for it, whether or not that tunnel
 * is up. What is owned is never passed or admitted. A source address must be possible where the
 * packet comes from, and an ICMP error is judged by the packet that it quotes. What only Linux can
 * know is in ctrl/host/firewall.c, and docs/security.md has the whole table.
 */
#pragma once

#include "dataplane/core/arrival.h"
#include "dataplane/core/events.h"
#include "dataplane/net/forward.h"
#include "dataplane/net/icmp.h"
#include "dataplane/tables/tables.h"

struct boundary {
	const struct port_table *ports;
	const struct tables *tables; /* a stage's own copy */
};

enum zone {
	ZONE_NONE,  /* a drop */
	ZONE_CLEAR, /* by its hop */
	ZONE_LINK,  /* Linux's own frame, by the port of its twin */
	ZONE_TUNNEL,
	ZONE_LINUX,
};

/* Small enough for two registers: copies on the stack cost a packet more than the judgement. */
struct verdict {
	uint8_t to;	   /* enum zone */
	uint8_t reason;	   /* for ZONE_NONE: enum drop_reason */
	uint8_t allowance; /* for ZONE_LINUX: enum host_traffic */
	bool skips_qos;
	union {
		const struct next_hop *hop; /* for ZONE_CLEAR */
		struct tunnel *tunnel;	    /* for ZONE_TUNNEL */
	};
};

/*
 * For any packet that RX has, but for ESP and AH to one of our SAs. *rule is the one that had a
 * say. For ZONE_TUNNEL, the packet's flow becomes the one that chooses the SA.
 */
struct verdict boundary_judge(const struct boundary *boundary, const struct arrival *arrival,
			      struct parsed *parsed, const struct policy_rule **rule);

/* The rest are the parts of it that the short paths and the workers ask for themselves. */

/* The remote prefix's length in the tunnel's first rule for the flow, or -1 if it has none. */
int boundary_claim(const struct policy *policy, struct flow flow, const struct tunnel *tunnel);
bool boundary_lan_may_bring(const struct boundary *boundary, struct flow flow);
/* A decrypted packet's flow, which its SA selects, and which another tunnel or the LAN may own. */
bool boundary_tunnel_may_bring(const struct boundary *boundary, const struct tunnel *tunnel,
			       struct flow flow, const struct next_hop *back);
enum drop_reason boundary_check_icmp(const struct boundary *boundary, const struct sa *sa,
				     const uint8_t *ip, uint32_t length, struct flow flow);
/* Whether a tunnel would carry Linux's answer to a decrypted packet, if it draws one. */
bool boundary_can_answer(const struct boundary *boundary, const uint8_t *ip, uint32_t length,
			 struct flow flow);

/* RFC 1812 5.3.7, RFC 3927 7, RFC 4291 2.5.6: no group, loopback or link-local address. */
ALWAYS_INLINE bool address_is_routable(union ip_bits bits, unsigned version)
{
	uint16_t top = be16toh(bits.words[0]);

	if (version == 4)
		return top >= 0x0100 && top < 0xe000 && top >> 8 != 127 && top != 0xa9fe;
	return (top && top < 0xfe80) || top >> 6 == 0xfec0 >> 6;
}

ALWAYS_INLINE bool flow_is_routable(const struct flow *flow)
{
	return address_is_routable(flow->local, flow->version) &&
	       address_is_routable(flow->remote, flow->version);
}

ALWAYS_INLINE bool rule_forbids(const struct policy *policy, const struct policy_rule *rule)
{
	return rule->action == POLICY_DISCARD && !policy_is_default(policy, rule);
}

/*
 * A protect rule decides first, then a discard rule, then a route into a tunnel. The network that
 * one tunnel names does not fall to another's wider route. NULL if no tunnel may take the flow.
 */
ALWAYS_INLINE struct tunnel *boundary_choose_tunnel(const struct tables *tables,
						    const struct flow *flow,
						    const struct policy_rule *rule,
						    const struct next_hop *hop)
{
	if (rule->action == POLICY_PROTECT)
		return tunnel_for_rule(tables->policy, rule);
	if (hop->kind != HOP_TUNNEL || rule_forbids(tables->policy, rule))
		return NULL;
	struct tunnel *tunnel = tables_find_tunnel(tables, hop->tunnel);

	if (RARELY(rule->tunnel && rule->tunnel != tunnel) &&
	    hop->prefix_length < rule->selector.remote_length &&
	    (!tunnel ||
	     boundary_claim(tables->policy, *flow, tunnel) < rule->selector.remote_length))
		return NULL;
	return tunnel;
}

/* RFC 4301 5.2: the checks on what an SA has brought, by its flow or the one that it quotes. */
ALWAYS_INLINE enum drop_reason boundary_check_flow(const struct boundary *boundary,
						   const struct sa *sa, const struct flow *flow)
{
	const struct tables *tables = boundary->tables;
	const struct next_hop *back = NULL;
	bool contested = tables->policy->has_rivals;

	if (RARELY(!sa_selects(sa, flow)))
		return DROP_SELECTOR_MISMATCH;
	if (tables->fib && sa->mode == MODE_TUNNEL) {
		back = fib_lookup(tables->fib, flow->version, flow->local, flow->remote);
		contested |= back->kind == HOP_TUNNEL
				     ? back->tunnel != sa->tunnel->id
				     : back->kind == HOP_HOST || back->elsewhere ||
					       (back->prefix_length &&
						hop_faces(boundary->ports, back, PORT_LAN));
	}
	return RARELY(contested) && !boundary_tunnel_may_bring(boundary, sa->tunnel, *flow, back)
		       ? DROP_SELECTOR_MISMATCH
		       : DROP_NONE;
}

ALWAYS_INLINE enum drop_reason boundary_check_decrypted(const struct boundary *boundary,
							const struct sa *sa, const uint8_t *ip,
							uint32_t length, const struct flow *flow)
{
	const struct policy *policy = boundary->tables->policy;
	enum drop_reason reason = RARELY(flow->protocol == icmp_protocol(flow->version))
					  ? boundary_check_icmp(boundary, sa, ip, length, *flow)
					  : boundary_check_flow(boundary, sa, flow);

	if (!reason && policy->has_discard_rule &&
	    rule_forbids(policy, policy_lookup(policy, flow)))
		return DROP_POLICY_DISCARD;
	return reason;
}

/*
 * Where a decrypted packet goes, as far as a worker can tell: ZONE_CLEAR is the LAN, and for
 * ZONE_TUNNEL, RX asks boundary_judge(). A tunnel to "anywhere" covers the LAN as well, so it only
 * takes what the routes send to the WAN.
 */
ALWAYS_INLINE enum zone boundary_from_tunnel(const struct boundary *boundary, const struct sa *sa,
					     const struct flow *flow, const struct next_hop *hop)
{
	const struct tables *tables = boundary->tables;

	if (tables->fib && RARELY(hop->kind == HOP_HOST || !flow_is_routable(flow)))
		return hop->kind == HOP_HOST || !address_is_routable(flow->local, flow->version)
			       ? ZONE_LINUX
			       : ZONE_NONE;
	if (!hop_faces(boundary->ports, hop, PORT_LAN))
		return ZONE_TUNNEL;
	if (!tables->policy->has_several_tunnels)
		return ZONE_CLEAR;
	struct flow onward = flow_mirror(flow);
	const struct policy_rule *rule = policy_lookup(tables->policy, &onward);

	return rule->action == POLICY_PROTECT && rule->selector.remote_length &&
			       !policy_leads_to(tables->policy, rule, sa->tunnel)
		       ? ZONE_TUNNEL
		       : ZONE_CLEAR;
}
