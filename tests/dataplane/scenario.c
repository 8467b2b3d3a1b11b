#include "tests/dataplane/scenario.h"

#include "dataplane/net/ethernet.h"
#include "dataplane/qos/plan.h"

#define PICK(scenario, ...)  \
	((const unsigned[]){ \
		__VA_ARGS__}[draw(scenario, RTE_DIM(((const unsigned[]){__VA_ARGS__})))])

/* Network N is 10.N.0.0/16 and fd00:N::/32. The first few lie behind the tunnels. */
enum network {
	ROUTED = SCENARIO_TUNNELS - 1,
	LAN = SCENARIO_TUNNELS,
	WAN,
	INTERNET,
	NETWORKS
};

uint32_t draw(struct scenario *scenario, uint32_t bound)
{
	scenario->state = scenario->state * 6364136223846793005 + 1442695040888963407;
	return (scenario->state >> 32) * bound >> 32;
}

static bool one_in(struct scenario *scenario, uint32_t chances)
{
	return !draw(scenario, chances);
}

/* The gateway is host 1. */
static struct ip_address address(unsigned version, unsigned network, unsigned host)
{
	return version == 4 ? (struct ip_address){{{10, network, 0, host}}, 4}
			    : (struct ip_address){{{0xfd, 0, 0, network, [15] = host}}, 6};
}

static struct ip_prefix prefix(unsigned version, unsigned network)
{
	return (struct ip_prefix){address(version, network, 0), version == 4 ? 16 : 32};
}

static struct selector selector(unsigned version, unsigned remote, bool from_anywhere)
{
	struct ip_prefix near = prefix(version, LAN), far = prefix(version, remote);

	near.length *= !from_anywhere;
	return selector_between(&near, &far);
}

static void narrow(struct scenario *scenario, struct selector *selector)
{
	selector->protocol = PICK(scenario, 0, IPPROTO_UDP, IPPROTO_TCP, IPPROTO_ICMP);
	if (one_in(scenario, 2))
		selector->remote_ports = (struct port_range){0, draw(scenario, 4)};
}

void scenario_draw_ports(struct scenario *scenario)
{
	bool addressed = one_in(scenario, 2);

	for (enum port_role role = 0; role < PORT_ROLES; role++) {
		struct port *port = scenario->ports[role];

		port->role = role;
		port->mtu = PICK(scenario, 1500, 1500, 1280, 600);
		port->vlan = one_in(scenario, 3) ? 7 : 0;
		port->addressed = addressed;
		memset(port->mac, 2 + 2 * role, sizeof(port->mac));
		for (unsigned i = 0; addressed && i < 2; i++)
			port->addresses[i] = address(4 + 2 * i, role == PORT_LAN ? LAN : WAN, 1);
	}
}

static void draw_tunnel(struct scenario *scenario, struct dataplane *dataplane, unsigned index)
{
	static const char *const suites[][2] = {
		{"aes128", "sha1"}, {"aes256", "sha256"}, {"aes128gcm16"}, {"null", "sha1"}};
	static const uint8_t key[CRYPTO_KEY_MAX] = {1};
	const char *const *suite = suites[draw(scenario, RTE_DIM(suites))];
	unsigned outer = PICK(scenario, 4, 6), port = PICK(scenario, 0, 4500);
	struct selector selectors[] = {selector(4, index, true), selector(6, index, true)};
	struct sa_spec spec = {
		.ends = {address(outer, WAN, 1), address(outer, WAN, 2 + index), port, port},
		.esp = {256 + index,
			{cipher_algorithm_find(suite[0]),
			 suite[1] ? integrity_algorithm_find(suite[1]) : NULL},
			key,
			key},
		.replay_window = 64,
		.selectors = {selectors, RTE_DIM(selectors)},
	};
	struct tunnel *tunnel = scenario->tunnels[index] = dataplane_add_tunnel(dataplane);
	struct sa_spec peer = spec;

	peer.ends = (struct endpoints){spec.ends.remote, spec.ends.local, port, port};
	scenario->peers[index] = sa_create(&peer, NULL);
	spec.negotiated = one_in(scenario, 2);
	if (one_in(scenario, 4))
		narrow(scenario, &selectors[0]);
	if (one_in(scenario, 8))
		spec.hard.packets = 1 + draw(scenario, 20);
	for (spec.direction = 0; spec.direction < DIRECTIONS; spec.direction++) {
		struct sa *sa = scenario->sas[index][spec.direction] = sa_create(&spec, tunnel);

		sa->expired = one_in(scenario, 16);
		if (!one_in(scenario, 16))
			dataplane_add_sa(dataplane, sa);
	}
	dataplane_set_tunnel(
		dataplane, tunnel,
		&(struct tunnel_settings){.mtu = PICK(scenario, 0, 0, 1000), .clamp_mss = true});
}

static void draw_policy(struct scenario *scenario, struct dataplane *dataplane)
{
	struct policy_rule rules[4 + 2 * SCENARIO_TUNNELS];
	unsigned count = draw(scenario, 5);

	for (unsigned i = 0; i < count; i++) {
		rules[i] = (struct policy_rule){
			selector(PICK(scenario, 4, 6), draw(scenario, NETWORKS),
				 one_in(scenario, 2)),
			.line = 1 + i, .action = PICK(scenario, POLICY_BYPASS, POLICY_DISCARD)};
		narrow(scenario, &rules[i].selector);
	}
	for (unsigned i = 0; i < 2 * ROUTED; i++, count++)
		rules[count] =
			(struct policy_rule){selector(4 + i % 2 * 2, i / 2, one_in(scenario, 2)),
					     scenario->tunnels[i / 2], 1 + count, POLICY_PROTECT};
	if (one_in(scenario, 2))
		rules[count++] =
			(struct policy_rule){selector(4, ROUTED, true), scenario->tunnels[ROUTED],
					     .action = POLICY_ROUTED};
	struct policy *policy = policy_create(
		rules, count, PICK(scenario, POLICY_DISCARD, POLICY_BYPASS, POLICY_HOST));

	policy->has_rivals = one_in(scenario, 2);
	dataplane_set_policy(dataplane, policy);
}

static struct next_hop draw_hop(struct scenario *scenario, enum port_role role)
{
	return (struct next_hop){.vlan = scenario->ports[role]->vlan,
				 .kind = one_in(scenario, 8) ? draw(scenario, HOP_HOST) : HOP_READY,
				 .port = role,
				 .mtu = scenario->ports[role]->mtu};
}

static void draw_routes(struct scenario *scenario, struct dataplane *dataplane)
{
	struct route routes[10], *route = routes;

	for (unsigned version = 4; version <= 6; version += 2) {
		for (unsigned network = LAN; network <= WAN; network++)
			*route++ = (struct route){
				{address(version, network, 1), ip_address_bits(version)},
				{.kind = HOP_HOST,
				 .port = network - LAN,
				 .mtu = PORT_MTU_UNLIMITED}};
		*route++ = (struct route){prefix(version, LAN), draw_hop(scenario, PORT_LAN)};
		*route++ =
			(struct route){{.address.version = version}, draw_hop(scenario, PORT_WAN)};
		*route++ = (struct route){
			prefix(version, ROUTED),
			{.kind = HOP_TUNNEL, .tunnel = scenario->tunnels[ROUTED]->id}};
	}
	for (route = routes; route < routes + RTE_DIM(routes); route++)
		route->hop.prefix_length = route->prefix.length;
	dataplane_set_fib(dataplane, fib_create(routes, RTE_DIM(routes)));
}

/* A queue may rightly put one class ahead of another, so with two the packets come one by one. */
static void draw_qos(struct scenario *scenario, struct dataplane *dataplane)
{
	static struct qos_counters counters[2];
	struct qos_plan plan = {
		.capacity = 1024, .lossless = true, .class_count = 1 + draw(scenario, 2)};

	for (unsigned i = 0; i < plan.class_count; i++) {
		plan.classes[i] = (struct qos_class_plan){
			.match = {UINT64_MAX, {0, i + 1 < plan.class_count ? 200 : UINT16_MAX}},
			.weight = 1,
			.limit = 1024,
			.meter = i,
			.counters = &counters[i]};
		memset(plan.classes[i].outer_dscp, PICK(scenario, 46, DSCP_COPY), DSCP_VALUES);
	}
	if (plan.class_count > 1)
		scenario->burst_max = 1;
	dataplane_set_qos(dataplane, qos_create(&plan));
}

void scenario_draw_tables(struct scenario *scenario, struct dataplane *dataplane)
{
	struct endpoints ends[SCENARIO_TUNNELS];
	const char *error;

	scenario->transformer = transformer_create(CRYPTO_ENGINE_AUTO, &error);
	scenario->burst_max = 32;
	for (unsigned i = 0; i < SCENARIO_TUNNELS; i++) {
		draw_tunnel(scenario, dataplane, i);
		ends[i] = scenario->sas[i][INBOUND]->path->ends;
	}
	dataplane_set_listeners(dataplane, listeners_create(ends, SCENARIO_TUNNELS));
	draw_policy(scenario, dataplane);
	if (scenario->ports[PORT_LAN]->addressed)
		draw_routes(scenario, dataplane);
	if (one_in(scenario, 3))
		draw_qos(scenario, dataplane);
}

static struct ip_address draw_address(struct scenario *scenario, unsigned version, unsigned usual)
{
	struct ip_address drawn =
		address(version, one_in(scenario, 6) ? draw(scenario, NETWORKS) : usual,
			one_in(scenario, 16) ? 1 : 10 + draw(scenario, 2));

	if (one_in(scenario, 32))
		put16(drawn.bits.bytes, PICK(scenario, 0, 0x7f00, 0xa9fe, 0xe000, 0xfe80, 0xff02));
	return drawn;
}

static uint32_t draw_packet(struct scenario *scenario, struct scenario *hosts, uint8_t *ip,
			    unsigned from, unsigned to)
{
	unsigned version = PICK(hosts, 4, 4, 6);
	struct ip_address source = draw_address(hosts, version, from);
	struct ip_address destination = draw_address(hosts, version, to);
	unsigned header = ip_start_header(ip, &source, &destination,
					  PICK(scenario, IPPROTO_UDP, IPPROTO_UDP, IPPROTO_TCP,
					       IPPROTO_ICMP, IPPROTO_ICMPV6, IPPROTO_ESP));
	uint32_t length = header + PICK(scenario, 0, 4, 64, 64, 64, 500, 900, 1380) +
			  draw(scenario, 100) / 8 * 8;

	for (uint32_t i = header; i < length; i++)
		ip[i] = i < header + 4 ? i % 2 * draw(scenario, 6) : draw(scenario, 256);
	ip[version == 4 ? IPV4_TTL : IPV6_HOPS] = one_in(scenario, 12) ? draw(scenario, 3) : 64;
	ip_set_traffic_class(ip, draw(scenario, 256));
	if (version == 4)
		put16(ip + IPV4_FRAGMENT, one_in(scenario, 12) ? PICK(scenario, IPV4_MF, 1)
							       : PICK(scenario, 0, IPV4_DF));
	if (version == 4 && length >= header + 4 && one_in(scenario, 16))
		ip[0]++;
	ip_finish_header(ip, length);
	return length;
}

struct rte_mbuf *scenario_draw_frame(struct scenario *scenario, const struct buffers *buffers,
				     enum port_role side)
{
	const struct port *port = scenario->ports[side];
	struct rte_mbuf *mbuf = buffer_take(buffers, 0);

	if (one_in(scenario, 3))
		scenario->train = draw(scenario, UINT32_MAX);
	struct scenario hosts = {scenario->train};
	unsigned far = one_in(&hosts, 5) ? INTERNET : draw(&hosts, SCENARIO_TUNNELS);
	struct ipsec_packet packet = {buffer_data(mbuf) + IPSEC_HEADROOM, .dscp = DSCP_COPY};
	uint8_t macs[LINK_MACS] = {0};

	packet.length = side == PORT_LAN ? draw_packet(scenario, &hosts, packet.data, LAN, far)
					 : draw_packet(scenario, &hosts, packet.data, far, LAN);
	if (side == PORT_WAN && far != INTERNET) {
		packet.sa = scenario->peers[far];
		packet.sequence = packet.sa->sequence += !one_in(scenario, 16);
		ipsec_protect(scenario->transformer, &packet, 1);
	}
	memcpy(macs, port->mac, sizeof(port->mac));
	link_frame(mbuf, packet.data, packet.length, macs,
		   one_in(scenario, 16) ? PICK(scenario, 0, 8, 0xe007) : port->vlan,
		   link_type_of(ip_version(packet.data)));
	if (one_in(scenario, 8))
		buffer_data(mbuf)[draw(scenario, RTE_MIN(mbuf->pkt_len, 80u))] ^=
			1 << draw(scenario, 8);
	if (one_in(scenario, 16))
		buffer_set(mbuf, buffer_data(mbuf), draw(scenario, mbuf->pkt_len));
	return mbuf;
}

void scenario_free(struct scenario *scenario, struct dataplane *dataplane)
{
	for (unsigned i = 0; i < SCENARIO_TUNNELS; i++) {
		for (unsigned direction = 0; direction < DIRECTIONS; direction++) {
			dataplane_remove_sa(dataplane, scenario->sas[i][direction]);
			sa_destroy(scenario->sas[i][direction]);
		}
		sa_destroy(scenario->peers[i]);
		dataplane_remove_tunnel(dataplane, scenario->tunnels[i]);
	}
	transformer_destroy(scenario->transformer);
}
