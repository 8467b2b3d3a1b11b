/* RFC 826, for the addresses that the tester was told to stand in for, and no others. */
#include <arpa/inet.h>
#include <unistd.h>

#include <rte_arp.h>

#include "bench/request.h"
#include "bench/wire.h"

#define ADDRESSES_MAX 64
#define ASK_INTERVAL (100 * MILLISECOND)
#define LISTEN_MICROSECONDS 500

struct arp_frame {
	struct rte_ether_hdr link;
	struct rte_arp_hdr arp;
	uint8_t padding[18];
};

static struct {
	uint32_t addresses[ADDRESSES_MAX];
	unsigned count;
} own[WIRE_ENDS];

static uint32_t wanted, unanswered;
static struct rte_ether_addr found;

static void send_arp(enum wire_end end, uint16_t operation, uint32_t from,
		     const struct rte_ether_addr *to_mac, uint32_t to)
{
	struct port *port = the_rig()->wire[end];
	struct arp_frame frame = {
		.link = {.dst_addr = *to_mac, .ether_type = RTE_BE16(RTE_ETHER_TYPE_ARP)},
		.arp = {RTE_BE16(RTE_ARP_HRD_ETHER), RTE_BE16(RTE_ETHER_TYPE_IPV4),
			RTE_ETHER_ADDR_LEN, sizeof(to), htons(operation),
			.arp_data = {.arp_sip = from, .arp_tip = to}}};

	memcpy(&frame.link.src_addr, port->mac, sizeof(port->mac));
	frame.arp.arp_data.arp_sha = frame.link.src_addr;
	if (operation == RTE_ARP_OP_REPLY)
		frame.arp.arp_data.arp_tha = *to_mac;
	wire_transmit(port, &frame, sizeof(frame));
}

bool arp_take(enum wire_end end, const struct rte_mbuf *frame)
{
	const struct arp_frame *heard = (const void *)buffer_data(frame);
	const struct rte_arp_ipv4 *data = &heard->arp.arp_data;

	if (frame->data_len < offsetof(struct arp_frame, padding) ||
	    heard->link.ether_type != RTE_BE16(RTE_ETHER_TYPE_ARP))
		return false;
	if (end == WIRE_SEND && data->arp_sip == wanted)
		found = data->arp_sha;
	if (heard->arp.arp_opcode != RTE_BE16(RTE_ARP_OP_REQUEST) || data->arp_sip == data->arp_tip)
		return true;
	for (unsigned i = 0; i < own[end].count; i++)
		if (own[end].addresses[i] == data->arp_tip) {
			send_arp(end, RTE_ARP_OP_REPLY, data->arp_tip, &data->arp_sha,
				 data->arp_sip);
			return true;
		}
	if (end == WIRE_RECEIVE)
		unanswered = data->arp_tip;
	return true;
}

static uint32_t parse_address(const char *text)
{
	uint32_t address;

	if (!text || inet_pton(AF_INET, text, &address) != 1)
		quit(EXIT_BAD_INPUT, "esplane-bench: bad address");
	return address;
}

/*
 * "own" lists each end's addresses. With "ask", it asks from the sending end's first one, for up
 * to "seconds". The answer also has the latest address that was asked for in vain.
 */
json_t *answer_arp(json_t *request)
{
	static const struct rte_ether_addr everyone = {{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};
	json_t *lists[WIRE_ENDS];
	const char *ask = NULL;
	double seconds = 0;
	char mac[RTE_ETHER_ADDR_FMT_SIZE], address[INET_ADDRSTRLEN];

	unpack(request, "{s[oo!] s?s s?F}", "own", &lists[0], &lists[1], "ask", &ask, "seconds",
	       &seconds);
	for (unsigned end = 0; end < WIRE_ENDS; end++) {
		own[end].count = RTE_MIN(json_array_size(lists[end]), (size_t)ADDRESSES_MAX);
		for (unsigned i = 0; i < own[end].count; i++)
			own[end].addresses[i] =
				parse_address(json_string_value(json_array_get(lists[end], i)));
	}
	wanted = ask ? parse_address(ask) : 0;
	found = (struct rte_ether_addr){};
	uint64_t next = clock_now(), limit = next + seconds * SECOND;

	while (ask && rte_is_zero_ether_addr(&found) && clock_now() < limit) {
		if (clock_now() >= next) {
			send_arp(WIRE_SEND, RTE_ARP_OP_REQUEST, own[WIRE_SEND].addresses[0],
				 &everyone, wanted);
			next = clock_now() + ASK_INTERVAL;
		}
		usleep(LISTEN_MICROSECONDS);
		wire_listen(WIRE_SEND);
		wire_listen(WIRE_RECEIVE);
	}
	rte_ether_format_addr(mac, sizeof(mac), &found);
	inet_ntop(AF_INET, &unanswered, address, sizeof(address));
	return json_pack("{ss? ss?}", "mac", rte_is_zero_ether_addr(&found) ? NULL : mac,
			 "unanswered", unanswered ? address : NULL);
}
