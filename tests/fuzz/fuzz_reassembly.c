/*
 * Fragments in any order, size and overlap. Each is seven bytes: its shape, identification, offset
 * and length, and a pause. A payload byte depends on its place, so a misplaced one shows.
 */
#include "dataplane/net/reassembly.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/pool.h"

enum shape {
	IPV6 = 1,
	MORE = 2,
	OPTIONS = 4,
	CONGESTED = 8,
	OTHER_SCOPE = 16,
};

#define OPTIONS_LENGTH 8
#define IPV6_FRAGMENT_MORE 1

static struct reassembly reassembly;
static uint8_t pattern[2 * (IP_LENGTH_MAX + 1) + UINT8_MAX]; /* each datagram's starts at its id */

int LLVMFuzzerInitialize(int *count __rte_unused, char ***arguments __rte_unused)
{

	for (uint32_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = i * 0x9e3779b1 >> 24;
	return 0;
}

/* Into zeros, which are padding in either version's options. Returns the length. */
static unsigned write_headers(uint8_t *ip, uint8_t shape, uint8_t id, uint16_t offset)
{
	const struct ip_address address = {.version = shape & IPV6 ? 6 : 4};
	unsigned options = shape & OPTIONS ? OPTIONS_LENGTH : 0;
	unsigned length = ip_start_header(ip, &address, &address, IPPROTO_ESP);

	ip_set_traffic_class(ip, shape & CONGESTED ? ECN_CE : ECN_ECT1);
	if (!(shape & IPV6)) {
		ip[0] += options / 4;
		put16(ip + IPV4_ID, id);
		put16(ip + IPV4_FRAGMENT, offset / 8 | (shape & MORE ? IPV4_MF : 0));
		return length + options;
	}
	uint8_t *fragment = ip + length + options;

	ip[length] = IPPROTO_FRAGMENT;
	ip[IPV6_NEXT] = options ? IPPROTO_HOPOPTS : IPPROTO_FRAGMENT;
	fragment[0] = IPPROTO_ESP;
	put16(fragment + 2, offset | (shape & MORE ? IPV6_FRAGMENT_MORE : 0));
	put32(fragment + 4, id);
	return length + options + IPV6_FRAGMENT_HEADER;
}

static void check_whole(const struct rte_mbuf *whole, uint8_t id)
{
	const uint8_t *ip = buffer_data(whole);
	struct ip_layout layout;
	uint32_t length;

	CHECK(!ip_check(ip, whole->pkt_len, &length) && length == whole->pkt_len);
	CHECK(ip_find_payload(ip, length, &layout) && !layout.fragment);
	CHECK(ip[layout.protocol_field] == IPPROTO_ESP);
	CHECK(!memcmp(ip + layout.payload, pattern + id, length - layout.payload));
}

/* Whether the fragment now waits, or has been dropped. */
static bool add_fragment(struct slow_path *slow, struct input *input)
{
	uint8_t shape = take_byte(input), id = take_byte(input);
	uint16_t offset = take_word(input) & ~7u, length = take_word(input);
	uint8_t headers[IPV6_HEADER + OPTIONS_LENGTH + IPV6_FRAGMENT_HEADER] = {0};

	if (!offset)
		shape |= MORE;
	unsigned start = write_headers(headers, shape, id, offset);
	struct rte_mbuf *mbuf = start + length <= IP_LENGTH_MAX
					? buffer_take(watched_buffers(), start + length)
					: NULL;

	if (!mbuf)
		return false;
	uint8_t *ip = memcpy(buffer_data(mbuf), headers, start);

	memcpy(ip + start, pattern + id + offset, length);
	ip_finish_header(ip, start + length);
	struct datagram_key key = datagram_key(ip, shape & OTHER_SCOPE);
	struct rte_mbuf *whole = reassembly_add(&reassembly, slow, &key, mbuf);

	if (whole)
		check_whole(whole, id);
	rte_pktmbuf_free(whole);
	return !whole;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
	struct input input = {data, length};
	struct slow_path slow = {watched_buffers(), .now = SECOND};
	uint64_t owed = 0;

	reassembly_init(&reassembly);
	while (input.length) {
		owed += add_fragment(&slow, &input);
		slow.now += take_byte(&input) * 20 * MILLISECOND;
		reassembly_expire(&reassembly, &slow, slow.now);
		CHECK(reassembly.count == buffers_in_use(watched_buffers()));
	}
	reassembly_expire(&reassembly, &slow, slow.now + REASSEMBLY_TIMEOUT);
	CHECK(!reassembly.count && !buffers_in_use(watched_buffers()));
	CHECK(owed == slow.drops[DROP_REASSEMBLED] + slow.drops[DROP_REASSEMBLY_FAILED] +
			      slow.drops[DROP_MALFORMED]);
	return 0;
}
