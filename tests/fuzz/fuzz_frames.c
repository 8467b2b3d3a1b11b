/*
 * Frames on both sides, through RX, a worker and TX. The first byte chooses the gateway. Each
 * action is then a byte and a record. rig.c has the checks.
 */
#include "ctrl/gateway/tunnels.h"
#include "ctrl/manual/private.h"
#include "dataplane/core/clock.h"
#include "dataplane/net/ethernet.h"
#include "ipsec/transform.h"
#include "tests/fuzz/rig.h"

#define TUNNELS 6

/* The low four bits of an action's byte. */
enum action {
	FROM_LAN,
	FROM_WAN,
	FROM_TWIN,	/* the record is a byte for the port, and a frame */
	FROM_INTERFACE, /* a byte for the tunnel, and a packet */
	FROM_PEER,	/* likewise, and the peer protects it */
	PAUSE,		/* these take a byte */
	SET_ROUTES,
	CHOKE,
	TRACE,
	RELOAD,
	ACTION_MASK = 15,
	UNMENDED = 16,
	SAME_BURST = 32, /* the stages do not run before the next action */
	REPEATED = 64,
	MEDDLED = 128, /* a peer's packet gets a congestion mark, and another UDP port */
};

static struct rig rigs[4];
static struct sa *peers[TUNNELS];
static struct transformer *transformer;
static uint64_t peer_sequence;
static bool reloaded; /* once is enough for an input, as it is slow */

int LLVMFuzzerInitialize(int *count __rte_unused, char ***arguments __rte_unused)
{
	const char *error;
	struct sa_spec spec;

	for (unsigned i = 0; i < RTE_DIM(rigs); i++)
		rig_create(&rigs[i], (struct rig_plan){.addressed = i & 1, .qos = i & 2});
	transformer = transformer_create(CRYPTO_ENGINE_AUTO, &error);
	for (unsigned i = 0; i < TUNNELS; i++) {
		CHECK(manual_spec(rigs->gateway, rigs->gateway->config, i, INBOUND, &spec));
		spec.direction = OUTBOUND;
		spec.ends = (struct endpoints){spec.ends.remote, spec.ends.local,
					       spec.ends.remote_port, spec.ends.local_port};
		peers[i] = sa_create(&spec, NULL);
	}
	return 0;
}

static void send_as_peer(struct rig *rig, struct sa *sa, uint8_t *ip, uint32_t length, bool meddled)
{
	struct ip_layout layout;

	if (ip_check(ip, length, &length) || !ip_find_payload(ip, length, &layout) ||
	    (sa->mode == MODE_TRANSPORT && (layout.fragment || ip_version(ip) != 4)))
		return;
	struct ipsec_packet packet = {ip, sa, ++peer_sequence, length, length, .dscp = DSCP_COPY};

	ipsec_protect(transformer, &packet, 1);
	if (packet.verdict)
		return;
	uint8_t *frame = packet.data - RTE_ETHER_HDR_LEN;

	if (meddled)
		ip_set_traffic_class(packet.data, ECN_CE);
	if (meddled && sa->path->ends.local_port)
		put16(packet.data + IPV6_HEADER, peer_sequence);
	memcpy(frame, rig->ports[PORT_WAN].port.mac, RTE_ETHER_ADDR_LEN);
	put16(frame + LINK_MACS,
	      ip_version(packet.data) == 4 ? RTE_ETHER_TYPE_IPV4 : RTE_ETHER_TYPE_IPV6);
	rig_receive(rig, PORT_WAN, (struct input){frame, RTE_ETHER_HDR_LEN + packet.length}, false);
}

static void send_indirectly(struct rig *rig, enum action action, struct input record, uint8_t flags)
{
	static uint8_t buffer[RTE_ETHER_HDR_LEN + IPSEC_HEADROOM + UINT16_MAX + IPSEC_TAILROOM];
	struct gateway *gateway = rig->gateway;
	unsigned target = take_byte(&record), tunnel = target % (TUNNELS + 1);
	unsigned header = action == FROM_TWIN ? RTE_ETHER_HDR_LEN : 0;
	uint8_t *data =
		memcpy(buffer + RTE_ETHER_HDR_LEN + IPSEC_HEADROOM, record.data, record.length);

	if (!(flags & UNMENDED) && record.length > header)
		mend_ip(data + header, record.length - header);
	if (action == FROM_PEER)
		send_as_peer(rig, peers[target % TUNNELS], data, record.length, flags & MEDDLED);
	else if (!rig->ports[PORT_LAN].port.addressed)
		return; /* it has no host */
	else if (action == FROM_TWIN)
		dataplane_inject(gateway->dataplane, INJECT_TWIN_FRAME, target % PORT_ROLES, data,
				 record.length);
	else
		dataplane_inject(gateway->dataplane, INJECT_TUNNEL_PACKET,
				 tunnel < TUNNELS ? gateway->tunnels[tunnel]->tunnel->id
						  : NO_TUNNEL,
				 data, record.length);
}

static void check_reload(void *argument __rte_unused, enum reload_result result,
			 const struct reload_summary *summary __rte_unused,
			 const char *error __rte_unused)
{
	CHECK(result == RELOAD_DONE);
}

static void disturb(struct rig *rig, enum action action, uint8_t value)
{

	if (action == PAUSE) {
		fuzz_time += value * value * 100 * MICROSECOND;
	} else if (action == SET_ROUTES) {
		rig_set_routes(rig, value & 1);
	} else if (action == CHOKE) {
		rig->ports[value % PORT_ROLES].choked = value & 2;
	} else if (action == TRACE) {
		dataplane_trace(rig->gateway->dataplane, value % 8);
	} else if (action == RELOAD && value == RELOAD && !reloaded) {
		reloaded = true;
		gateway_reload(rig->gateway, NULL, RELOAD_FILE, check_reload, NULL);
		rig_finish_reloads(rig);
	}
}

static void act(struct rig *rig, uint8_t byte, struct input record)
{
	enum action action = byte & ACTION_MASK;

	if (action == FROM_LAN || action == FROM_WAN)
		rig_receive(rig, action == FROM_LAN ? PORT_LAN : PORT_WAN, record,
			    !(byte & UNMENDED));
	else if (action < PAUSE)
		send_indirectly(rig, action, record, byte);
	else
		disturb(rig, action, take_byte(&record));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
	struct input input = {data, length};
	struct rig *rig = &rigs[take_byte(&input) % RTE_DIM(rigs)];

	reloaded = false;
	while (input.length) {
		uint8_t byte = take_byte(&input);
		struct input record = take_record(&input);

		for (unsigned left = byte & REPEATED ? RIG_QUEUE / 2 : 1; left; left--)
			act(rig, byte, record);
		if (!(byte & SAME_BURST))
			rig_step(rig);
	}
	rig_drain(rig);
	rig->ports[PORT_LAN].choked = rig->ports[PORT_WAN].choked = false;
	rig_set_routes(rig, true);
	dataplane_trace(rig->gateway->dataplane, 0);
	return 0;
}
