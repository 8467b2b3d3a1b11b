#include "dataplane/net/monitor_ping.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "dataplane/core/buffers.h"
#include "dataplane/net/icmp.h"

#define ECHOES_PER_SECOND 20
#define MARK "esplane"

/* Only its sender reads past the mark. */
struct ping_data {
	char mark[sizeof(MARK)];
	uint32_t tunnel, number;
	uint64_t secret, time;
};

#define MESSAGE_BYTES (ICMP_HEADER + sizeof(struct ping_data))
_Static_assert(IPV6_HEADER + MESSAGE_BYTES == PING_BYTES_MAX, "a ping fits");

static uint8_t echo_type(unsigned version, bool is_reply)
{
	if (version == 4)
		return is_reply ? ICMP_ECHOREPLY : ICMP_ECHO;
	return is_reply ? ICMP6_ECHO_REPLY : ICMP6_ECHO_REQUEST;
}

/* Puts the IP header before a message, and gives that its type and checksum. */
static uint32_t finish(uint8_t *ip, const struct ip_address *from, const struct ip_address *to,
		       bool is_reply)
{
	unsigned header = ip_start_header(ip, from, to, icmp_protocol(to->version));
	uint8_t *message = ip + header;

	put32(message, (uint32_t)echo_type(to->version, is_reply) << 24);
	if (to->version == 4) {
		put16(ip + IPV4_FRAGMENT, IPV4_DF); /* so that it needs no id (RFC 6864) */
		put16(message + 2, ~checksum_add(0, message, MESSAGE_BYTES));
	} else {
		put16(message + 2, ip_payload_checksum(ip, IPPROTO_ICMPV6, message, MESSAGE_BYTES));
	}
	ip_finish_header(ip, header + MESSAGE_BYTES);
	return header + MESSAGE_BYTES;
}

static bool read_ping(const uint8_t *ip, uint32_t length, bool is_reply, struct ping_data *data)
{
	unsigned version = ip_version(ip), header = ip_base_header_length(version);

	if (length != header + MESSAGE_BYTES ||
	    ip_next_protocol(ip, version) != icmp_protocol(version) ||
	    (version == 4 && (ipv4_header_length(ip) != header || ipv4_is_fragment(ip))) ||
	    ip[header] != echo_type(version, is_reply))
		return false;
	memcpy(data, ip + header + ICMP_HEADER, sizeof(*data));
	return !memcmp(data->mark, MARK, sizeof(MARK));
}

uint32_t monitor_ping_write(uint8_t ip[PING_BYTES_MAX], const struct ip_address *from,
			    const struct ip_address *to, const struct tunnel *tunnel, uint64_t now)
{
	const struct ping_data data = {MARK, tunnel->id, tunnel->pings->sent, tunnel->pings->secret,
				       now};
	uint8_t *message = ip + ip_base_header_length(to->version);

	put16(message + 4, tunnel->id);
	put16(message + 6, data.number);
	memcpy(message + ICMP_HEADER, &data, sizeof(data));
	return finish(ip, from, to, false);
}

static struct ping_record *read_answer(const struct tables *tables, const uint8_t *ip,
				       uint32_t length, struct ping_data *data)
{
	const struct tunnel *tunnel =
		read_ping(ip, length, true, data) ? tables_find_tunnel(tables, data->tunnel) : NULL;
	struct ping_record *record = tunnel ? shared_acquire(tunnel->pings) : NULL;

	return record && record->secret == data->secret ? record : NULL;
}

bool monitor_ping_is_answer(const struct tables *tables, const uint8_t *ip, uint32_t length)
{
	struct ping_data data;

	return read_answer(tables, ip, length, &data);
}

bool monitor_ping_wants_echo(const struct tables *tables, const struct tunnel *tunnel,
			     const uint8_t *ip, uint32_t length)
{
	unsigned version = ip_version(ip);
	union ip_bits to = ip_destination(ip, version);
	struct ping_data data;

	return read_ping(ip, length, false, &data) && shared_load(tunnel->pings) &&
	       ip_is_unicast(to, version) &&
	       (shared_load(tunnel->standing) != STANDING_USABLE ||
		(tables->fib && fib_lookup(tables->fib, version, to, to)->kind == HOP_HOST));
}

static void note_answer(struct ping_record *record, const struct ping_data *data, uint64_t arrival)
{
	uint32_t *slot = &record->round_trips[data->number % PINGS_AWAITED];
	uint64_t round_trip = arrival > data->time ? (arrival - data->time) / MICROSECOND : 0;

	if (shared_acquire(record->sent) - 1 - data->number >= PINGS_AWAITED || shared_load(*slot))
		return;
	shared_store(*slot, RTE_MIN(round_trip + 1, UINT32_MAX));
	shared_add(record->answers, 1);
}

static enum drop_reason echo(struct ping_record *record, uint8_t *ip, uint64_t now)
{
	unsigned version = ip_version(ip);
	const struct ip_address asker = {ip_source(ip, version), version};
	const struct ip_address asked = {ip_destination(ip, version), version};

	if (!record ||
	    !rate_limit_allows(&record->echo_limit, ECHOES_PER_SECOND, ECHOES_PER_SECOND, now))
		return DROP_RATE_LIMITED;
	finish(ip, &asked, &asker, true);
	return DROP_NONE;
}

enum drop_reason monitor_ping_take(const struct tables *tables, const struct tunnel *tunnel,
				   const struct arrival *arrival, uint64_t now)
{
	uint8_t *ip = buffer_data(arrival->mbuf);
	struct ping_data data;

	if (read_ping(ip, arrival->mbuf->pkt_len, false, &data))
		return echo(shared_acquire(tunnel->pings), ip, now);
	struct ping_record *record = read_answer(tables, ip, arrival->mbuf->pkt_len, &data);

	if (record)
		note_answer(record, &data, arrival->time);
	return DROP_MONITOR_ANSWER;
}
