#include "tests/fuzz/rig.h"

#include "ctrl/gateway/private.h"
#include "ctrl/services/all.h"
#include "dataplane/net/ethernet.h"
#include "dataplane/runtime/state.h"
#include "tests/fuzz/pool.h"

#define DRAIN_STEP (800 * MILLISECOND)
#define DRAIN_STEPS_MAX 1000

#define SA(spi, name, byte) "{spi: " #spi ", " name ": " RIG_KEY #byte "00000000}"
#define KEYS(in, out) "in: " SA(256, "cipher_key", in) ", out: " SA(256, "cipher_key", out)
#define MACS(in, out) "in: " SA(257, "integrity_key", in) ", out: " SA(257, "integrity_key", out)

/* seeds.py knows these addresses, and the order of the tunnels. */
// clang-format off
static const char configuration[] =
	"control_socket: control\n"
	"state_directory: state\n"
	"ports: {lan: {device: net_null0, peer_mac: '02:00:00:00:00:02'},\n"
	"        wan: {device: net_null1, peer_mac: '02:00:00:00:00:02'}}\n"
	"host: {allow: [{protocol: tcp, local_port: ssh}]}\n"
	"policies:\n"
	"- {action: discard, protocol: tcp, remote_port: telnet}\n"
	"- {action: bypass, remote: [198.51.100.0/24, '2001:db8:c::/48']}\n"
	"x-4: &v4 {local: 203.0.113.1, local_ts: [192.0.2.0/24, '2001:db8:a::/48'],\n"
	"          replay_window: 0}\n"
	"x-6: &v6 {<<: *v4, local: '2001:db8:ffff::1'}\n"
	"tunnels:\n"
	"- {<<: *v4, name: esp, remote: 198.18.0.1, remote_ts: [10.0.0.0/24, '2001:db8:b::/64'],\n"
	"   replay_window: 64, esp: {proposal: aes128gcm16, " KEYS(10, 11) "}}\n"
	"- {<<: [*v6, *shaped], name: udp, remote: '2001:db8:eeee::2',\n"
	"   udp_encap: true, compress: true, remote_ts: [10.0.1.0/24, '2001:db8:b:1::/64'],\n"
	"   esp: {proposal: null-sha1, " MACS(12, 13) "}}\n"
	"- {<<: *v6, name: bundle, remote: '2001:db8:eeee::3', mtu: 1280,\n"
	"   remote_ts: [10.0.2.0/24, '2001:db8:b:2::/64'],\n"
	"   esp: {proposal: aes128gcm16, " KEYS(14, 15) "},\n"
	"   ah: {proposal: sha1, " MACS(16, 17) "}}\n"
	"- {name: ah, local: 203.0.113.1, remote: 198.18.0.4, mode: transport, replay_window: 0,\n"
	"   compress: true, ah: {proposal: sha1, " MACS(18, 19) "}}\n"
	"- {<<: *v4, name: hub, remote: 198.18.0.5, local_ts: 10.0.0.0/16, interface: hub,\n"
	"   remote_ts: 10.0.4.0/24, esp: {proposal: null-sha1, " MACS(20, 21) "}}\n"
	"- {<<: *v4, name: ike, remote: 198.18.0.6,\n"
	"   remote_ts: [10.0.5.0/24, '2001:db8:b:5::/64'], ike: {psk: " RIG_PSK "}}\n";
// clang-format on
static const char plain[] = "x-shaped: &shaped {clamp_mss: false}\n";
static const char qos[] = "x-shaped: &shaped {qos: {rate: 2mbit}}\n"
			  "qos: {rate: 10mbit, limit: 48, classes: [\n"
			  "  {name: voice, priority: true, rate: 1mbit, match: {dscp: ef}},\n"
			  "  {name: small, weight: 3, match: {size: 20-99, tunnel: esp}},\n"
			  "  {name: ssh, match: {protocol: tcp, remote_port: ssh}}]}\n";

enum {
	ROUTED_TUNNEL = 4
};

static unsigned receive(struct port *base, struct rte_mbuf **frames,
			uint64_t *arrivals __rte_unused, unsigned room, uint64_t now __rte_unused)
{
	struct rig_port *port = (struct rig_port *)base;
	unsigned count = RTE_MIN(room, port->count);

	memcpy(frames, port->waiting, count * sizeof(*frames));
	port->count -= count;
	memmove(port->waiting, port->waiting + count, port->count * sizeof(*frames));
	return count;
}

static bool is_for_a_tunnel(const uint8_t *ip)
{
	return ip_version(ip) == 4 && get32(ip + IPV4_SOURCE) >> 8 == 0xc00002 &&
	       get32(ip + IPV4_DESTINATION) >> 8 == 0x0a0000;
}

/* Whatever came in, what goes out is whole, fits the link, and is no tunnel's cleartext. */
static void check_frame(const struct port *port, const struct rte_mbuf *frame)
{
	unsigned header = RTE_ETHER_HDR_LEN + (port->vlan ? RTE_VLAN_HLEN : 0);
	const uint8_t *ip = buffer_data(frame) + header;
	uint32_t length;

	CHECK(frame->pkt_len >= header && frame->pkt_len - header <= port->mtu);
	if (get16(ip - 2) == RTE_ETHER_TYPE_ARP)
		return;
	CHECK(!ip_check(ip, frame->pkt_len - header, &length) && length == frame->pkt_len - header);
	CHECK(port->role == PORT_LAN || !is_for_a_tunnel(ip));
}

static unsigned transmit(struct port *port, struct rte_mbuf **frames, unsigned count,
			 uint64_t now __rte_unused)
{
	if (((struct rig_port *)port)->choked)
		return 0;
	for (unsigned i = 0; i < count; i++) {
		check_frame(port, frames[i]);
		rte_pktmbuf_free(frames[i]);
	}
	return count;
}

static struct port *make_port(struct rig *rig, enum port_role role, bool addressed)
{
	static const struct port_ops ops = {.receive = receive, .transmit = transmit};
	static const char *const addresses[PORT_ROLES][2] = {{"192.0.2.1", "2001:db8:a::1"},
							     {"203.0.113.1", "2001:db8:ffff::1"}};
	struct port *port = &rig->ports[role].port;

	*port = (struct port){.ops = &ops,
			      .name = "port",
			      .role = role,
			      .mtu = RIG_MTU,
			      .vlan = addressed && role == PORT_LAN ? 7 : 0,
			      .mac = {2, 0, 0, 0, 0, 1},
			      .addressed = addressed,
			      .link_up = true};
	for (unsigned i = 0; i < 2 && addressed; i++)
		ip_address_parse(addresses[role][i], &port->addresses[i]);
	return port;
}

void rig_set_routes(struct rig *rig, bool resolved)
{
	const uint8_t neighbour = resolved ? HOP_READY : HOP_UNRESOLVED;
	const struct {
		const char *address;
		uint8_t length, kind, port;
	} table[] = {
		{"192.0.2.1", 32, HOP_HOST},	     {"2001:db8:a::1", 128, HOP_HOST},
		{"203.0.113.1", 32, HOP_HOST},	     {"2001:db8:ffff::1", 128, HOP_HOST},
		{"192.0.2.0", 24, neighbour},	     {"2001:db8:a::", 48, neighbour},
		{"0.0.0.0", 0, neighbour, PORT_WAN}, {"2000::", 3, neighbour, PORT_WAN},
		{"10.0.4.0", 24, HOP_TUNNEL},
	};
	struct route routes[RTE_DIM(table)];

	if (!rig->ports[PORT_LAN].port.addressed)
		return;
	for (unsigned i = 0; i < RTE_DIM(table); i++) {
		routes[i] = (struct route){
			.prefix.length = table[i].length,
			.hop = {.vlan = rig->ports[table[i].port].port.vlan,
				.kind = table[i].kind,
				.port = table[i].port,
				.mtu = RIG_MTU,
				.tunnel = rig->gateway->tunnels[ROUTED_TUNNEL]->tunnel->id}};
		ip_address_parse(table[i].address, &routes[i].prefix.address);
	}
	dataplane_set_fib(rig->gateway->dataplane, fib_create(routes, RTE_DIM(routes)));
}

static struct config *load_configuration(struct rig_plan plan)
{
	char text[sizeof(configuration) + sizeof(qos)], error[CONFIG_ERROR_MAX];

	snprintf(text, sizeof(text), "%s%s", plan.qos ? qos : plain, configuration);
	char *path = scratch_write(plan.qos ? "qos.yaml" : "plain.yaml", text);
	struct config *config = config_load(path, CONFIG_FOR_RUN, error);

	if (!config)
		check_failed(__FILE__, __LINE__, error);
	free(path);
	config->metrics_port = plan.metrics_port;
	if (plan.metrics_port)
		ip_address_parse("127.0.0.1", &config->metrics_address);
	return config;
}

void rig_create(struct rig *rig, struct rig_plan plan)
{
	const struct gateway_plan gateway = {
		.config = load_configuration(plan),
		.events = event_base_new(),
		.services = all_services,
		.buffers = *watched_buffers(),
		.ports = {make_port(rig, PORT_LAN, plan.addressed),
			  make_port(rig, PORT_WAN, plan.addressed)},
		.port_count = PORT_ROLES,
		.placement = {{{.rx = true, .tx = true}}, .thread_count = 1, .worker_count = 1},
		.live = plan.live,
	};
	char error[CONFIG_ERROR_MAX];

	signal(SIGPIPE, SIG_IGN);
	if (!getenv("FUZZ_LOG"))
		stderr = fopen("/dev/null", "we");
	rig->gateway = gateway_create(&gateway, error);
	if (!rig->gateway)
		check_failed(__FILE__, __LINE__, error);
	rig_set_routes(rig, true);
	/* As dataplane_start() does, but for the threads. */
	rig->gateway->dataplane->started = clock_now();
	tx_begin(rig->gateway->dataplane->tx, clock_now());
}

void rig_receive(struct rig *rig, enum port_role side, struct input frame, bool mend)
{
	struct rig_port *port = &rig->ports[side];
	struct rte_mbuf *mbuf =
		port->count < RIG_QUEUE ? buffer_take(watched_buffers(), frame.length) : NULL;
	unsigned header = RTE_ETHER_HDR_LEN;

	if (!mbuf)
		return;
	/* With no more room in front than a NIC leaves. */
	uint8_t *data = (uint8_t *)mbuf->buf_addr + RTE_PKTMBUF_HEADROOM;

	buffer_set(mbuf, memcpy(data, frame.data, frame.length), frame.length);
	while (header <= frame.length && link_is_vlan_tag(get16(data + header - 2)))
		header += RTE_VLAN_HLEN;
	if (mend && header <= frame.length)
		mend_ip(data + header, frame.length - header);
	port->waiting[port->count++] = mbuf;
}

unsigned rig_step(struct rig *rig)
{
	struct dataplane *dataplane = rig->gateway->dataplane;
	struct host_packet packet;
	unsigned work = rx_step(dataplane->rx);

	dataplane_reclaim(dataplane); /* while packets are in the ring */
	work += worker_step(&dataplane->workers[0]);
	work += tx_step(dataplane->tx);
	while (dataplane_take_for_host(dataplane, &packet, 1))
		rte_pktmbuf_free(packet.mbuf);
	event_base_loop(rig->gateway->events, EVLOOP_NONBLOCK);
	fuzz_time += 10 * MICROSECOND;
	return work;
}

void rig_finish_reloads(struct rig *rig)
{
	while (rig->gateway->priv->reloads)
		event_base_loop(rig->gateway->events, EVLOOP_ONCE);
}

void rig_drain(struct rig *rig)
{
	static struct dataplane_stats stats;

	for (unsigned steps = 0; buffers_in_use(watched_buffers()); steps++) {
		CHECK(steps < DRAIN_STEPS_MAX);
		if (!rig_step(rig))
			fuzz_time += DRAIN_STEP;
	}
	dataplane_read_stats(rig->gateway->dataplane, &stats);
	CHECK(!stats.in_flight);
	CHECK(!stats.reordered);
}
