/*
 * A lookup and a change among many IPv4 routes. Their lengths are mixed roughly as the Internet's
 * are, and they lie at random, which is worse for the caches. Linux takes no part.
 */
#include <stdlib.h>

#include "bench/request.h"
#include "ctrl/gateway/gateway.h"
#include "ctrl/host/rib/rib.h"

#define GATEWAYS 16
#define PASSES 5
#define CHANGES 1000

static uint32_t random_address(void)
{
	return (1 + random() % 223) << 24 | (random() & 0xffffff);
}

static unsigned random_length(void)
{
	unsigned length = 24;

	if (random() % 5 < 2)
		for (length--; length > 8 && random() % 5 < 3;)
			length--;
	return length;
}

/* Returns how long the announcement took to reach the FIB, in seconds of CPU. */
static double announce(struct rib *rib, uint16_t type, uint32_t address, unsigned length,
		       bool timed)
{
	_Alignas(struct nlmsghdr) char buffer[128];
	struct nlmsghdr *message = mnl_nlmsg_put_header(buffer);

	message->nlmsg_type = type;
	*(struct rtmsg *)mnl_nlmsg_put_extra_header(message, sizeof(struct rtmsg)) =
		(struct rtmsg){.rtm_family = AF_INET,
			       .rtm_dst_len = length,
			       .rtm_table = RT_TABLE_MAIN,
			       .rtm_type = RTN_UNICAST};
	mnl_attr_put_u32(message, RTA_DST, htobe32(address));
	mnl_attr_put_u32(message, RTA_GATEWAY, htobe32(0xcb007101 + address % GATEWAYS));

	double start = timed ? cpu_seconds() : 0;

	rib_note(rib, message, message->nlmsg_len);
	return timed ? cpu_seconds() - start : 0;
}

static double time_lookups(const struct fib *fib, const uint32_t *addresses, uint32_t count)
{
	double start = cpu_seconds();
	uint32_t routed = 0;

	for (uint32_t i = 0; i < count; i++) {
		union ip_bits bits = ip_bits_load(&addresses[i], 4);

		routed += fib_lookup(fib, 4, bits, bits)->prefix_length != 0;
	}
	if (routed != count)
		quit(EXIT_FAILURE, "esplane-bench: %u addresses found no route", count - routed);
	return (cpu_seconds() - start) / count;
}

json_t *answer_routes(json_t *request)
{
	struct rib *rib = allocate(sizeof(*rib));
	struct host *host = allocate(sizeof(*host));
	struct fib *fib = fib_create(NULL, 0);
	double lookup = 1, change = 0;
	int count;

	unpack(request, "{si}", "count", &count);
	uint32_t *addresses = allocate(count * sizeof(*addresses));

	host->gateway =
		&(struct gateway){.config = &(struct config){0}, .ports = {&(struct port){0}}};
	srandom(1);
	rib_init(rib, host, fib, must(netlink_socket(0)));
	while (rib->destinations.count < (uint32_t)count) {
		uint32_t address = random_address();

		addresses[rib->destinations.count] = htobe32(address);
		announce(rib, RTM_NEWROUTE, address, random_length(), false);
	}
	for (unsigned i = 0; i < PASSES; i++)
		lookup = RTE_MIN(lookup, time_lookups(fib, addresses, count));
	/* Every length in turn, so the default route and the halves of the Internet too. */
	for (unsigned i = 0; i < CHANGES; i++) {
		uint32_t address = random_address();

		change = RTE_MAX(change, announce(rib, RTM_NEWROUTE, address, i % 33, true));
		change = RTE_MAX(change, announce(rib, RTM_DELROUTE, address, i % 33, true));
	}
	rib_free(rib);
	fib_destroy(fib);
	free(addresses);
	free(host);
	free(rib);
	return json_pack("{sf sf}", "lookup_ns", lookup * 1e9, "change_ms", change * 1e3);
}
