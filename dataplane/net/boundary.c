#include "dataplane/net/boundary.h"

#include <rte_ether.h>

#include "dataplane/core/buffers.h"

#define DHCP_SERVER_PORT 67
#define DHCP_CLIENT_PORT 68
#define IKE_PORT 500
#define IKE_NAT_PORT 4500

/* A packet under judgement. Its flow's remote end is the WAN's or the tunnel's side. */
struct question {
	const struct port_table *ports;
	const struct tables *tables;
	const struct arrival *arrival;
	struct flow *flow;
	const struct policy_rule **rule; /* that had a say */
	const uint8_t *icmp;		 /* or NULL */
	bool has_quotation;
	struct quotation quotation;
};

static struct verdict drop(enum drop_reason reason)
{
	return (struct verdict){ZONE_NONE, reason};
}

static struct verdict to_linux(enum host_traffic allowance)
{
	return (struct verdict){ZONE_LINUX, .allowance = allowance};
}

static struct verdict in_clear(const struct next_hop *hop)
{
	return (struct verdict){ZONE_CLEAR, .hop = hop};
}

static struct verdict into(struct tunnel *tunnel)
{
	return tunnel ? (struct verdict){ZONE_TUNNEL, .tunnel = tunnel} : drop(DROP_NO_SA);
}

static struct verdict discard(const struct question *q, const struct policy_rule *rule)
{
	return drop(rule_forbids(q->tables->policy, rule) ? DROP_POLICY_DISCARD : DROP_NO_POLICY);
}

/* The way to a flow's remote end, which is expected on that side. */
ALWAYS_INLINE const struct next_hop *hop_to_remote(const struct question *q, enum port_role side,
						   const struct flow *flow)
{
	return forward_flow_hop(q->ports, q->tables->fib, side, flow, OUTBOUND);
}

static const struct next_hop *hop_to_local(const struct question *q, const struct flow *flow)
{
	return forward_flow_hop(q->ports, q->tables->fib, PORT_LAN, flow, INBOUND);
}

/* Whether only a tunnel may carry the flow, even if none can just now. */
static bool is_owned(const struct question *q, const struct flow *flow,
		     const struct policy_rule *rule)
{
	if (rule->action == POLICY_PROTECT)
		return true;
	const struct next_hop *hop = hop_to_remote(q, PORT_WAN, flow);

	if (rule->tunnel)
		return !hop_faces(q->ports, hop, PORT_LAN);
	if (hop->kind != HOP_TUNNEL)
		return false;
	/* A default route into a tunnel leaves a WAN port's own address its way to the WAN. */
	return hop->prefix_length || !hop_is_address_on(q->ports, hop_to_local(q, flow), PORT_WAN);
}

/* What happens to a flow that no tunnel owns. */
static enum policy_action clear_action(const struct question *q, const struct policy_rule *rule)
{
	const struct policy *policy = q->tables->policy;

	return rule->action == POLICY_ROUTED ? policy->rules[policy->count].action : rule->action;
}

/* Between Linux and the WAN. Linux, which knows who opened a connection, narrows this further. */
static bool is_admitted(const struct question *q, const struct flow *flow)
{
	const struct policy_rule *rule = policy_lookup(q->tables->policy, flow);
	const struct policy *allow = q->tables->host_allow;

	if (is_owned(q, flow, rule) || rule_forbids(q->tables->policy, rule))
		return false;
	return clear_action(q, rule) != POLICY_DISCARD ||
	       policy_lookup(allow, flow)->action == POLICY_BYPASS;
}

static bool is_ike(const struct question *q, const struct flow *flow)
{
	return flow->protocol == IPPROTO_UDP && flow->ports == FLOW_PORTS_KNOWN &&
	       (flow->local_port == IKE_PORT || flow->local_port == IKE_NAT_PORT) &&
	       listeners_find(q->tables->listeners, flow);
}

static bool is_link_control(const struct question *q)
{
	return q->icmp && icmp_is_link_control(q->flow->version, q->icmp);
}

/* RFC 1812 5.3.4: nor is anything forwarded that came to a group's MAC address. */
static bool may_be_forwarded(const struct question *q)
{
	const uint8_t *ip = buffer_data(q->arrival->mbuf);

	return flow_is_routable(q->flow) && !(q->arrival->flags & ARRIVAL_FRAMED &&
					      ip[-RTE_ETHER_HDR_LEN] & RTE_ETHER_GROUP_ADDR);
}

/*
 * RFC 3704: the source is not the gateway's, nor routed anywhere but to the packet's side. A
 * default route tells nothing. Each link has IPv6 link-local addresses of its own, and hosts that
 * have no address yet.
 */
static bool is_possible_on(const struct question *q, enum port_role side, const struct flow *reply)
{
	const struct next_hop *back = hop_to_remote(q, side, reply);

	if (hop_faces(q->ports, back, side) ||
	    (reply->version == 6 ? !address_is_routable(reply->remote, 6) : !reply->remote.v4))
		return true;
	if (back->kind == HOP_HOST || (back->prefix_length && back->kind != HOP_NONE))
		return side == PORT_WAN && back->kind == HOP_TUNNEL; /* is_owned() judges that */
	if (side == PORT_WAN)
		return !back->elsewhere;
	const struct policy_rule *rule = policy_lookup(q->tables->policy, reply);

	return !rule->tunnel || !rule->selector.remote_length;
}

bool boundary_lan_may_bring(const struct boundary *boundary, struct flow flow)
{
	struct flow reply = flow_mirror(&flow);

	return is_possible_on(&(struct question){boundary->ports, boundary->tables}, PORT_LAN,
			      &reply);
}

/* For what is bound outwards. False if no tunnel owns it. An error is a reply to its quotation. */
static bool find_owner(const struct question *q, const struct policy_rule *rule,
		       struct verdict *verdict)
{
	if (q->has_quotation && !rule_forbids(q->tables->policy, rule)) {
		struct flow reply = flow_mirror(&q->quotation.flow);
		const struct policy_rule *quoted = policy_lookup(q->tables->policy, &reply);

		if (is_owned(q, &reply, quoted)) {
			if (rule_forbids(q->tables->policy, quoted))
				return false;
			*q->flow = reply;
			rule = quoted;
		}
	}
	if (!is_owned(q, q->flow, rule) || rule_forbids(q->tables->policy, rule))
		return false;
	struct tunnel *tunnel =
		rule->has_backup ? tunnel_for_flow(q->tables->policy, rule, q->flow)
				 : boundary_choose_tunnel(q->tables, q->flow, rule,
							  hop_to_remote(q, PORT_WAN, q->flow));

	*verdict = tunnel ? into(tunnel) : drop(DROP_NO_ROUTE);
	*q->rule = rule;
	return true;
}

static struct verdict pass(const struct question *q, const struct policy_rule *rule,
			   const struct next_hop *hop, enum host_traffic allowance)
{
	if (clear_action(q, rule) == POLICY_BYPASS)
		return in_clear(hop);
	if (clear_action(q, rule) == POLICY_HOST && q->ports->items[q->arrival->port]->addressed)
		return to_linux(allowance);
	return discard(q, rule);
}

static struct verdict from_lan(const struct question *q, const struct policy_rule *rule)
{
	const struct next_hop *hop = hop_to_remote(q, PORT_WAN, q->flow);
	struct flow reply = flow_mirror(q->flow);
	struct verdict verdict;

	if (q->ports->items[q->arrival->port]->addressed) {
		if (!is_possible_on(q, PORT_LAN, &reply))
			return drop(DROP_BAD_SOURCE);
		if (hop->kind == HOP_HOST ||
		    !address_is_routable(q->flow->remote, q->flow->version))
			return to_linux(HOST_LAN);
		if (!may_be_forwarded(q))
			return drop(DROP_NOT_FOR_US);
	}
	return find_owner(q, rule, &verdict) ? verdict : pass(q, rule, hop, HOST_LAN);
}

static bool quotes_own_ipsec(const struct question *q)
{
	const struct flow *quoted = &q->quotation.flow;

	return q->has_quotation &&
	       (quoted->protocol == IPPROTO_ESP || quoted->protocol == IPPROTO_AH ||
				is_ike(q, quoted)
			? listeners_find(q->tables->listeners, quoted) != LISTENING_NOT
			: listeners_find(q->tables->listeners, quoted) == LISTENING_UDP);
}

static struct verdict from_wan_to_linux(const struct question *q, const struct policy_rule *rule)
{
	/* RFC 6980 5. Linux could no longer tell that it came in fragments. */
	if (is_link_control(q))
		return q->arrival->flags & ARRIVAL_REASSEMBLED ? drop(DROP_MALFORMED)
							       : to_linux(HOST_NEIGHBOURS);
	if (!is_possible_on(q, PORT_WAN, q->flow))
		return drop(DROP_BAD_SOURCE);
	if (is_ike(q, q->flow))
		return to_linux(HOST_IKE);
	if (quotes_own_ipsec(q))
		return to_linux(HOST_WAN);
	/* RFC 4301 6.1.1: in clear, an error says nothing of protected traffic. */
	const struct flow *subject = q->has_quotation ? &q->quotation.flow : q->flow;

	if (is_owned(q, q->flow, rule) ||
	    is_owned(q, subject, policy_lookup(q->tables->policy, subject)))
		return drop(DROP_UNPROTECTED);
	return is_admitted(q, subject) || is_admitted(q, q->flow) ? to_linux(HOST_WAN)
								  : discard(q, rule);
}

static struct verdict from_wan(const struct question *q, const struct policy_rule *rule)
{
	const struct next_hop *hop = hop_to_local(q, q->flow);
	struct flow onward = flow_mirror(q->flow);

	if (q->ports->items[q->arrival->port]->addressed) {
		if (hop->kind == HOP_HOST || !address_is_routable(q->flow->local, q->flow->version))
			return from_wan_to_linux(q, rule);
		if (!may_be_forwarded(q))
			return drop(DROP_NOT_FOR_US);
		if (!is_possible_on(q, PORT_WAN, q->flow))
			return drop(DROP_BAD_SOURCE);
	}
	const struct policy *policy = q->tables->policy;

	if (is_owned(q, q->flow, rule) ||
	    (q->has_quotation &&
	     is_owned(q, &q->quotation.flow, policy_lookup(policy, &q->quotation.flow))) ||
	    (!hop_faces(q->ports, hop, PORT_LAN) &&
	     is_owned(q, &onward, policy_lookup(policy, &onward))))
		return drop(DROP_UNPROTECTED);
	return pass(q, rule, hop, HOST_WAN);
}

int boundary_claim(const struct policy *policy, struct flow flow, const struct tunnel *tunnel)
{
	const struct policy_rule *rule = policy_first_claim(policy, &flow, tunnel);

	return rule ? rule->selector.remote_length : -1;
}

/*
 * A hub asks for its spokes' traffic to leave in clear by a local_ts of everything, and then Linux
 * translates it. A bypass rule asks for it by naming the far site's network as its local one.
 */
static bool may_break_out(const struct question *q, const struct policy_rule *rule)
{
	struct flow reply = flow_mirror(q->flow);
	const struct tunnel *tunnel = tables_find_tunnel(q->tables, q->arrival->tunnel);
	const struct policy_rule *claim =
		tunnel ? policy_first_claim(q->tables->policy, &reply, tunnel) : NULL;
	const struct next_hop *back = hop_to_remote(q, PORT_WAN, &reply);

	if (clear_action(q, rule) == POLICY_HOST)
		return claim && claim->breaks_out;
	unsigned length = rule->selector.local_length;

	return length && (claim ? length >= claim->selector.remote_length
				: back->kind == HOP_TUNNEL && length >= back->prefix_length);
}

/* The worker has checked it against its SA. */
static struct verdict from_tunnel(const struct question *q, const struct policy_rule *rule)
{
	struct verdict verdict;

	if (find_owner(q, rule, &verdict))
		return verdict;
	const struct next_hop *hop = hop_to_remote(q, PORT_WAN, q->flow);

	if (hop_faces(q->ports, hop, PORT_LAN)) /* the tables have changed since */
		return in_clear(hop);
	if (clear_action(q, rule) == POLICY_DISCARD)
		return hop->kind == HOP_NONE ? drop(DROP_NO_ROUTE) : discard(q, rule);
	return may_break_out(q, rule) ? pass(q, rule, hop, HOST_DECRYPTED) : drop(DROP_NO_ROUTE);
}

static struct verdict from_linux_into(const struct question *q, const struct policy_rule *rule,
				      struct tunnel *tunnel)
{
	const struct next_hop *hop = hop_to_remote(q, PORT_WAN, q->flow);

	if (rule_forbids(q->tables->policy, rule))
		return discard(q, rule);
	/* Linux may choose by its own rules, but only among routed tunnels that name a network. */
	if (!tunnel || !rule->tunnel || !rule->selector.remote_length ||
	    (rule->action != POLICY_PROTECT &&
	     boundary_claim(q->tables->policy, *q->flow, tunnel) >= rule->selector.remote_length))
		return into(tunnel);
	tunnel = boundary_choose_tunnel(q->tables, q->flow, rule, hop);
	return tunnel ? into(tunnel) : drop(DROP_NO_ROUTE);
}

static struct verdict to_wan_by_source(const struct question *q)
{
	const struct flow *flow = q->flow;
	const struct next_hop *hop = forward_outer_hop(q->ports, q->tables->fib, flow->version,
						       flow->local, flow->remote);

	return hop_is_port(hop) ? in_clear(hop) : drop(DROP_NO_ROUTE);
}

/* From a WAN port's twin, or from the interface of the policy tunnels. */
static struct verdict from_linux(const struct question *q, const struct policy_rule *rule)
{
	bool by_twin = q->arrival->origin == ORIGIN_TWIN;
	const struct next_hop *source = hop_to_local(q, q->flow);
	bool is_own = source->kind == HOP_HOST;
	struct verdict verdict = by_twin ? (struct verdict){ZONE_LINK} : to_wan_by_source(q);

	if (is_link_control(q) || is_ike(q, q->flow)) {
		if (!is_link_control(q) && source->port != q->arrival->port)
			verdict = to_wan_by_source(q);
		verdict.skips_qos = true;
		return verdict;
	}
	struct flow reply = flow_mirror(&q->quotation.flow);
	bool is_own_error = is_own && q->has_quotation;
	bool quotes_owned =
		q->has_quotation && is_owned(q, &reply, policy_lookup(q->tables->policy, &reply));
	struct verdict owner;

	if (find_owner(q, rule, &owner)) {
		/* What it quotes came in clear, perhaps from the WAN under a far site's address. */
		if (q->has_quotation && !quotes_owned)
			return drop(DROP_NO_ROUTE);
		/* Linux's firewall took it for a packet that stays in clear. */
		return by_twin && (*q->rule)->action != POLICY_PROTECT ? drop(DROP_NO_ROUTE)
								       : owner;
	}
	/* Only the twin has the firewall's say on what is forwarded, or quoted, to the WAN. */
	if (!by_twin && (!is_own || q->has_quotation))
		return discard(q, rule);
	if (is_own_error ? quotes_owned || rule_forbids(q->tables->policy, rule)
			 : !is_admitted(q, q->flow))
		return discard(q, rule);
	return verdict;
}

/* Whether a tunnel owns the flow, and no longer prefix gives its remote end to anything else. */
static bool is_far(const struct question *q, const struct flow *flow)
{
	const struct policy_rule *rule = policy_lookup(q->tables->policy, flow);
	const struct next_hop *hop = hop_to_remote(q, PORT_WAN, flow);

	return is_owned(q, flow, rule) &&
	       (hop->kind == HOP_TUNNEL || hop->prefix_length <= rule->selector.remote_length);
}

/*
 * What a tunnel owns reaches the LAN without Linux. So this came in clear: from another interface,
 * or from the WAN to an address that Linux translated.
 */
static struct verdict from_linux_to_lan(const struct question *q)
{
	struct flow reply = flow_mirror(q->flow);
	const struct next_hop *back = hop_to_remote(q, PORT_WAN, &reply);

	if (back->kind != HOP_HOST && !hop_faces(q->ports, back, PORT_LAN) &&
	    flow_is_routable(q->flow) &&
	    (is_far(q, &reply) || (q->has_quotation && is_far(q, &q->quotation.flow))))
		return drop(DROP_UNPROTECTED);
	return (struct verdict){ZONE_LINK};
}

/* An ICMP error, which must not take a route to the other side, or a NAT keepalive. */
static struct verdict from_gateway(const struct question *q)
{
	const struct port *port = q->ports->items[q->arrival->port];
	const struct next_hop *hop = port->addressed || port->role == PORT_WAN
					     ? hop_to_remote(q, port->role, q->flow)
					     : &q->ports->port_hops[q->arrival->port];
	struct verdict verdict = !q->icmp				? to_wan_by_source(q)
				 : hop_faces(q->ports, hop, port->role) ? in_clear(hop)
									: drop(DROP_NO_ROUTE);

	verdict.skips_qos = true;
	return verdict;
}

/* With `ports: linux` no cleartext passes here. ctrl/host/linux/filter.c has the rest of the rule.
 */
static struct verdict beside_linux(const struct question *q, const struct policy_rule *rule,
				   struct tunnel *named)
{
	struct verdict verdict;

	if (q->arrival->origin == ORIGIN_PORT)
		return drop(DROP_UNKNOWN_SPI);
	if (q->arrival->tunnel != NO_TUNNEL)
		return from_linux_into(q, rule, named);
	if (!find_owner(q, rule, &verdict))
		return discard(q, rule);
	struct flow reply = flow_mirror(&q->quotation.flow);

	/* An error must not bring a quotation of cleartext into a tunnel. */
	return q->has_quotation && !is_owned(q, &reply, policy_lookup(q->tables->policy, &reply))
		       ? drop(DROP_NO_ROUTE)
		       : verdict;
}

/*
 * RFC 2131 4.1: a client talks to its server before it has an address. The firewall lets Linux
 * forward none of this. A far site's network is no place for a server.
 */
static bool is_dhcp(const struct question *q, const struct policy_rule *rule)
{
	const struct port *port = q->ports->items[q->arrival->port];
	const struct flow *flow = q->flow;
	bool from_lan = q->arrival->origin == ORIGIN_PORT && port->role == PORT_LAN;

	return port->dhcp && q->arrival->origin <= ORIGIN_TWIN && flow->version == 4 &&
	       flow->protocol == IPPROTO_UDP && flow->ports == FLOW_PORTS_KNOWN &&
	       (from_lan ? flow->remote_port : flow->local_port) == DHCP_CLIENT_PORT &&
	       (from_lan ? flow->local_port : flow->remote_port) == DHCP_SERVER_PORT &&
	       !(rule->tunnel && rule->selector.remote_length);
}

static struct verdict judge(const struct question *q, const struct policy_rule *rule)
{
	const struct arrival *arrival = q->arrival;
	bool on_wan = q->ports->items[arrival->port]->role == PORT_WAN;
	struct tunnel *named = tables_find_tunnel(q->tables, arrival->tunnel);

	if (q->ports->of_linux && arrival->origin != ORIGIN_REPLY)
		return beside_linux(q, rule, named);
	if (RARELY(is_dhcp(q, rule)))
		return arrival->origin == ORIGIN_PORT
			       ? to_linux(HOST_NEIGHBOURS)
			       : (struct verdict){ZONE_LINK, .skips_qos = true};
	switch (arrival->origin) {
	case ORIGIN_PORT:
		return on_wan ? from_wan(q, rule) : from_lan(q, rule);
	case ORIGIN_DECRYPTED:
		return from_tunnel(q, rule);
	case ORIGIN_REPLY:
		return arrival->tunnel != NO_TUNNEL ? into(named) : from_gateway(q);
	case ORIGIN_TWIN:
		return on_wan ? from_linux(q, rule) : from_linux_to_lan(q);
	default:
		return arrival->tunnel == NO_TUNNEL || is_ike(q, q->flow)
			       ? from_linux(q, rule)
			       : from_linux_into(q, rule, named);
	}
}

struct verdict boundary_judge(const struct boundary *boundary, const struct arrival *arrival,
			      struct parsed *parsed, const struct policy_rule **rule)
{
	struct question question = {boundary->ports,
				    boundary->tables,
				    arrival,
				    &parsed->flow,
				    rule,
				    icmp_message(parsed->ip, parsed->length, parsed->layout)};

	*rule = policy_lookup(boundary->tables->policy, &parsed->flow);
	question.has_quotation =
		icmp_read_error(question.icmp, parsed->ip, parsed->length, &question.quotation);
	/* As with ports (RFC 1858), a first fragment must not leave its quotation to the next. */
	if (parsed->layout.fragment && question.icmp && !question.has_quotation &&
	    icmp_is_error(parsed->flow.version, question.icmp))
		return drop(DROP_MALFORMED);
	return judge(&question, *rule);
}

bool boundary_can_answer(const struct boundary *boundary, const uint8_t *ip, uint32_t length,
			 struct flow flow)
{
	struct question question = {boundary->ports, boundary->tables};
	struct ip_layout layout;

	/* An IPv6 link-local source is answered on its link, and an IPv4 group draws no error. */
	if ((flow.version == 6 ? !address_is_routable(flow.remote, 6)
			       : !ip_is_unicast(flow.local, 4)) ||
	    is_owned(&question, &flow, policy_lookup(boundary->tables->policy, &flow)))
		return true;
	const uint8_t *icmp =
		ip_find_payload(ip, length, &layout) ? icmp_message(ip, length, layout) : NULL;

	return icmp && icmp_is_error(flow.version, icmp);
}
