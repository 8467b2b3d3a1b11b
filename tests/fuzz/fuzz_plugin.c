/*
 * The IKE plugin's calls, over its socket. Each is a byte that chooses a sound call, and a record
 * of changes to it: an offset and a byte each. Packets then use whatever SAs were made.
 */
#include <sys/socket.h>

#include "ctrl/ike/tunnel.h"
#include "ctrl/report/describe.h"
#include "dataplane/net/ethernet.h"
#include "tests/fuzz/rig.h"
#include "tests/fuzz/stand_ins.h"

#define KIND_MASK 15
#define FOR_INBOUND 16
#define OTHER_SPI 32
#define FIRST_SELECTORS (4 * sizeof(struct wire_selector))
#define ENCR_AES_GCM_16 20

static struct rig rig;
static struct ike_tunnel *tunnel;

int LLVMFuzzerInitialize(int *count __rte_unused, char ***arguments __rte_unused)
{
	rig_create(&rig, (struct rig_plan){.live = true});
	tunnel = gateway_find_tunnel(rig.gateway, "ike")->ike;
	return 0;
}

static void make_sound_call(struct wire_call *call, uint8_t choice)
{
	const struct config_tunnel *config = tunnel->base->config;
	const struct wire_selectors all = {
		1,
		{{{.version = 4}, {{255, 255, 255, 255}, .version = 4}, .last_port = UINT16_MAX}}};
	bool inbound = choice & FOR_INBOUND;

	*call = (struct wire_call){
		.kind = choice & KIND_MASK,
		.session = 1,
		.source = address_to_wire(inbound ? &config->remote : &config->local, NAT_T_PORT),
		.destination =
			address_to_wire(inbound ? &config->local : &config->remote, NAT_T_PORT),
		.spi = choice & OTHER_SPI ? 0x2000 : 0x1000,
	};
	snprintf(call->connection, sizeof(call->connection), "%s", tunnel->connection->name);
	if (call->kind == WIRE_ADD_SA) {
		call->keys = (struct wire_keys){.reqid = tunnel->children->reqid,
						.cipher = ENCR_AES_GCM_16,
						.inbound = inbound,
						.cipher_key_length = 20,
						.source = all,
						.destination = all};
	} else if (call->kind == WIRE_MOVE_SA) {
		call->moved.source = call->source;
		call->moved.destination = call->destination;
	}
}

/* Most of a call is unused selectors, which the offsets leave out. */
static void change(struct wire_call *call, struct input changes)
{
	const size_t head = offsetof(struct wire_call, keys.source) + FIRST_SELECTORS;
	const size_t gap = offsetof(struct wire_call, keys.destination) - head;

	while (changes.length) {
		size_t offset = take_word(&changes) % (head + FIRST_SELECTORS);

		((uint8_t *)call)[offset < head ? offset : offset + gap] = take_byte(&changes);
	}
}

/* Returns whether it was done. */
static bool make_call(const struct wire_call *call)
{
	struct wire_reply reply;

	CHECK(send(plugin_calls, call, sizeof(*call), 0) == sizeof(*call));
	rig_step(&rig);
	CHECK(recv(plugin_calls, &reply, sizeof(reply), MSG_DONTWAIT) == sizeof(reply));
	CHECK(call->kind == WIRE_GET_PSK ||
	      !memmem(&reply, sizeof(reply), RIG_PSK, strlen(RIG_PSK)));
	return reply.done;
}

static void send_packet(enum port_role side, const char *from, const char *to, uint8_t protocol)
{
	uint8_t frame[RTE_ETHER_HDR_LEN + 200] = {0};
	uint8_t *ip = frame + RTE_ETHER_HDR_LEN;
	struct ip_address source, destination;

	ip_address_parse(from, &source);
	ip_address_parse(to, &destination);
	put16(frame + LINK_MACS, RTE_ETHER_TYPE_IPV4);
	put32(ip + ip_start_header(ip, &source, &destination, protocol), 0x1000);
	rig_receive(&rig, side, (struct input){frame, sizeof(frame)}, true);
}

/* A call of the wrong length is taken for charon's death, after which no SA may be left. */
static void restart_charon(void)
{
	if (tunnel->ike->charon.process.pid) {
		CHECK(send(plugin_calls, "", 1, 0) == 1);
		rig_step(&rig);
	}
	CHECK(LIST_EMPTY(&tunnel->base->sas) && LIST_EMPTY(&tunnel->connection->ike_sas));
	evtimer_del(tunnel->ike->charon.timer);
	charon_start(&tunnel->ike->charon);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
	struct input input = {data, length};
	struct wire_call call;

	restart_charon();
	while (input.length) {
		make_sound_call(&call, take_byte(&input));
		struct input changes = take_record(&input);
		bool first_sa = call.kind == WIRE_ADD_SA && !changes.length &&
				LIST_EMPTY(&tunnel->base->sas);

		change(&call, changes);
		send_packet(PORT_LAN, "192.0.2.10", "10.0.5.20", IPPROTO_UDP);
		send_packet(PORT_WAN, "198.18.0.6", "203.0.113.1", IPPROTO_ESP);
		bool done = make_call(&call);

		CHECK(done || !first_sa);
	}
	json_t *description = describe_tunnel(rig.gateway, tunnel->base);

	CHECK(json_dumpb(description, NULL, 0, 0));
	json_decref(description);
	rig_drain(&rig);
	return 0;
}
