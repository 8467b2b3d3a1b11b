/*
 * Linux's netlink messages, into the RIB. Each record is a buffer of announcements, or the answer
 * if the RIB has just asked something. An empty one lets a dump go on. No socket is opened.
 */
#include <errno.h>

#include "ctrl/host/rib/rib.h"
#include "dataplane/core/clock.h"
#include "tests/fuzz/fuzz.h"

#define STEPS_A_RECORD 64

static struct input input;
static uint32_t sequence;
static struct host host;
static struct link links[] = {
	{.kind = LINK_TWIN, .index = 1, .carrier = true},
	{.kind = LINK_TUNNEL, .target = 1, .index = 2, .carrier = true},
	{.kind = LINK_TUNNEL, .target = 2, .index = 3},
	{.kind = LINK_POLICY, .index = 4, .carrier = true},
};

struct link *link_find(const struct host *owner __rte_unused, uint32_t index)
{
	return index - 1 < RTE_DIM(links) ? &links[index - 1] : NULL;
}

/* These four take libmnl's place. */

ssize_t mnl_socket_sendto(const struct mnl_socket *socket __rte_unused, const void *request,
			  size_t size)
{
	sequence = ((const struct nlmsghdr *)request)->nlmsg_seq;
	return size;
}

ssize_t mnl_socket_recvfrom(const struct mnl_socket *socket __rte_unused, void *buffer, size_t room)
{
	struct input record = take_record(&input);
	int size = RTE_MIN(record.length, room), left = size;

	errno = ENOENT;
	if (!size)
		return -1;
	for (struct nlmsghdr *message = memcpy(buffer, record.data, size);
	     netlink_is_whole(message, left); message = mnl_nlmsg_next(message, &left))
		message->nlmsg_seq = message->nlmsg_seq ?: sequence;
	return size;
}

unsigned mnl_socket_get_portid(const struct mnl_socket *socket __rte_unused)
{
	return 1;
}

int mnl_socket_close(struct mnl_socket *socket __rte_unused)
{
	return 0;
}

/* The FIB agrees with the RIB on the longest prefix. */
static void check(const struct rib *rib)
{
	struct ip_prefix after = {};

	for (const struct destination *each; (each = prefix_tree_next(&rib->destinations, &after));
	     after = each->prefix) {
		const struct ip_address *address = &each->prefix.address;
		const struct destination *longest =
			prefix_tree_match(&rib->destinations, address, 129);

		CHECK(fib_match(rib->fib, address->version, address->bits) ==
		      longest->choice->group->set);
		CHECK(each->choice->length == each->prefix.length &&
		      each->choice->group->set->count);
		CHECK(each->paths.count || each->choice->neighbour.version);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
	static struct config_port config_port = {.role = CONFIG_ROLE_WAN};
	static struct config config = {.ports = &config_port, .port_count = 1};
	static struct port port = {.mtu = 1500};
	static struct gateway gateway = {.config = &config, .ports = {&port}};
	static struct rib rib;

	input = (struct input){data, length};
	host.gateway = &gateway;
	host.twins[0] = links;
	rib_init(&rib, &host, fib_create(NULL, 0), NULL);
	rib.bypasses = true;
	rib.resync.doubt = 0;
	while (input.length) {
		struct input record = take_record(&input);
		void *copy = memcpy(must(malloc(record.length + !record.length)), record.data,
				    record.length);

		rib_note(&rib, copy, record.length);
		free(copy);
		neighbours_settle(&rib);
		while (choices_step(&rib) || guards_step(&rib))
			continue;
		for (unsigned i = 0;
		     !record.length && i < STEPS_A_RECORD && resync_step(&rib, NEVER);)
			i += rib.resync.phase == RESYNC_IDLE ? STEPS_A_RECORD : 1;
		check(&rib);
	}
	rib_free(&rib);
	fib_destroy(rib.fib);
	return 0;
}
