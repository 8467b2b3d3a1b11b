#include "dataplane/net/fragment_ports.h"

static struct first_fragment *entry_for(struct fragment_ports *table,
					const struct datagram_key *key, uint32_t way)
{
	uint64_t hash = key->source.words[0] + key->source.words[1] + way;

	hash = hash * 0xd6e8feb86659fd93 + key->destination.words[0] + key->destination.words[1];
	hash = ((hash ^ hash >> 32) + key->id) * 0x9e3779b97f4a7c15;
	return &table->entries[hash >> (64 - FRAGMENT_PORTS_BITS)];
}

static unsigned past_fragment_header(const uint8_t *ip)
{
	unsigned at = IPV6_HEADER;

	for (uint8_t next = ip[IPV6_NEXT]; next != IPPROTO_FRAGMENT;
	     at += ipv6_extension_length(ip + at))
		next = ip[at];
	return at + IPV6_FRAGMENT_HEADER;
}

/* Identifications come round again, so an entry ends with its datagram's last missing byte. */
static void count(struct first_fragment *entry, const struct parsed *fragment)
{
	const uint8_t *ip = fragment->ip;
	bool v4 = fragment->flow.version == 4;
	unsigned start = v4 ? fragment->layout.payload : past_fragment_header(ip);
	uint16_t field = get16(ip + (v4 ? IPV4_FRAGMENT : start - 6));
	uint32_t length = fragment->length - start;

	entry->missing -= length;
	if (field & (v4 ? IPV4_MF : 1) || entry->has_last)
		return;
	entry->has_last = true;
	entry->missing += (v4 ? (field & IPV4_OFFSET) * 8 : field & ~7u) + length;
}

bool fragment_ports_share(struct fragment_ports *table, struct parsed *fragment, uint32_t way,
			  bool again, uint64_t now)
{
	struct datagram_key key = datagram_key(fragment->ip, 0);
	struct first_fragment *entry = entry_for(table, &key, way);
	struct flow *flow = &fragment->flow;
	bool is_known =
		datagram_key_equal(&entry->key, &key) && entry->way == way && now < entry->deadline;

	if (fragment->layout.later_fragment) {
		if (!is_known || (entry->has_last && entry->missing <= 0 && !again))
			return false;
		flow->local_port = entry->local_port;
		flow->remote_port = entry->remote_port;
		flow->protocol = entry->protocol;
		flow->ports = entry->ports;
	} else if (!again || !is_known || entry->local_port != flow->local_port ||
		   entry->remote_port != flow->remote_port) {
		*entry = (struct first_fragment){key,
						 now + REASSEMBLY_TIMEOUT,
						 way,
						 0,
						 flow->local_port,
						 flow->remote_port,
						 flow->protocol,
						 flow->ports};
	}
	if (!again)
		count(entry, fragment);
	return true;
}
