#include "dataplane/net/reassembly.h"

/* A fragment's own account of itself. */
struct fragment {
	struct ip_layout kept; /* the headers that the whole packet will have */
	uint32_t start;	       /* where its share of the payload lies in it */
	uint32_t offset, id;
	bool more;
	uint8_t protocol;
};

static struct fragment read_fragment(const uint8_t *ip)
{
	if (ip_version(ip) == 4) {
		uint16_t field = get16(ip + IPV4_FRAGMENT);

		return (struct fragment){{ipv4_header_length(ip), IPV4_PROTOCOL},
					 ipv4_header_length(ip),
					 (field & IPV4_OFFSET) * 8,
					 get16(ip + IPV4_ID),
					 field & IPV4_MF,
					 ip[IPV4_PROTOCOL]};
	}
	struct ip_layout at = {IPV6_HEADER, IPV6_NEXT};

	while (ip[at.protocol_field] != IPPROTO_FRAGMENT) {
		at.protocol_field = at.payload;
		at.payload += ipv6_extension_length(ip + at.payload);
	}
	const uint8_t *header = ip + at.payload;

	return (struct fragment){at,
				 at.payload + IPV6_FRAGMENT_HEADER,
				 get16(header + 2) & ~7u,
				 get32(header + 4),
				 header[3] & 1,
				 header[0]};
}

struct datagram_key datagram_key(const uint8_t *ip, uint8_t scope)
{
	unsigned version = ip_version(ip);
	struct fragment fragment = read_fragment(ip);

	return (struct datagram_key){ip_source(ip, version),
				     ip_destination(ip, version),
				     fragment.id,
				     version,
				     version == 4 ? fragment.protocol : 0,
				     scope};
}

bool datagram_key_equal(const struct datagram_key *a, const struct datagram_key *b)
{
	return a->id == b->id && a->version == b->version && a->protocol == b->protocol &&
	       a->scope == b->scope && ip_bits_equal(a->source, b->source) &&
	       ip_bits_equal(a->destination, b->destination);
}

static void release(struct reassembly *reassembly, struct slow_path *slow,
		    struct datagram *datagram, enum drop_reason reason)
{
	for (unsigned i = 0; i < datagram->count; i++)
		slow_path_drop(slow, datagram->pieces[i].mbuf, reason);
	reassembly->count -= datagram->count;
	reassembly->keys[datagram - reassembly->datagrams].version = 0;
	datagram->count = 0;
}

static struct datagram *oldest(struct reassembly *reassembly)
{
	struct datagram *found = NULL;

	for (unsigned i = 0; i < REASSEMBLY_DATAGRAMS; i++) {
		struct datagram *datagram = &reassembly->datagrams[i];

		if (datagram->count && (!found || datagram->deadline < found->deadline))
			found = datagram;
	}
	return found;
}

void reassembly_expire(struct reassembly *reassembly, struct slow_path *slow, uint64_t now)
{
	while (reassembly->count && reassembly->next_deadline <= now) {
		struct datagram *datagram = oldest(reassembly);

		reassembly->next_deadline = datagram->deadline;
		if (datagram->deadline <= now)
			release(reassembly, slow, datagram, DROP_REASSEMBLY_FAILED);
	}
}

void reassembly_age(struct reassembly *reassembly, uint64_t time)
{
	if (!time || !reassembly->count)
		return;
	for (unsigned i = 0; i < REASSEMBLY_DATAGRAMS; i++) {
		struct datagram *datagram = &reassembly->datagrams[i];

		datagram->deadline -= RTE_MIN(time, datagram->deadline);
	}
	reassembly->next_deadline = 0;
}

/* Under a flood the oldest gives way, so a real packet, whose pieces come together, still wins. */
static struct datagram *find_or_begin(struct reassembly *reassembly, struct slow_path *slow,
				      const struct datagram_key *key)
{
	struct datagram *datagram = NULL;

	if (reassembly->count >= REASSEMBLY_BUFFERS)
		release(reassembly, slow, oldest(reassembly), DROP_REASSEMBLY_FAILED);
	for (unsigned i = 0; i < REASSEMBLY_DATAGRAMS; i++) {
		if (datagram_key_equal(&reassembly->keys[i], key))
			return &reassembly->datagrams[i];
		if (!datagram && !reassembly->keys[i].version)
			datagram = &reassembly->datagrams[i];
	}
	if (!datagram) {
		datagram = oldest(reassembly);
		release(reassembly, slow, datagram, DROP_REASSEMBLY_FAILED);
	}
	reassembly->keys[datagram - reassembly->datagrams] = *key;
	datagram->deadline = slow->now + REASSEMBLY_TIMEOUT;
	datagram->received = datagram->total = 0;
	return datagram;
}

enum fit {
	FITS,
	REPEATS,
	CONFLICTS
};

/* RFC 5722: an overlap spoils the whole datagram. An exact repeat only costs itself (RFC 8200). */
static enum fit judge(const struct datagram *datagram, struct piece piece, bool more)
{
	uint32_t end = piece.offset + piece.length;

	if (datagram->total && (more ? end >= datagram->total : end != datagram->total))
		return CONFLICTS;
	for (unsigned i = 0; i < datagram->count; i++) {
		const struct piece *held = &datagram->pieces[i];
		uint32_t held_end = held->offset + held->length;

		if (held->offset == piece.offset && held->length == piece.length)
			return REPEATS;
		if ((held->offset < end && piece.offset < held_end) || (!more && held_end > end))
			return CONFLICTS;
	}
	return datagram->count + 1 < REASSEMBLY_PIECES ? FITS : CONFLICTS;
}

static void copy_piece(uint8_t *payload, const struct piece *piece)
{
	memcpy(payload + piece->offset,
	       buffer_data(piece->mbuf) + piece->mbuf->pkt_len - piece->length, piece->length);
}

/* The headers are the first piece's. RFC 3168 5.3: a congestion mark on any piece is kept. */
static struct rte_mbuf *join(const struct buffers *buffers, const struct datagram *datagram)
{
	const struct piece *first = datagram->pieces;
	bool congested = false;

	while (first->offset)
		first++;
	struct fragment head = read_fragment(buffer_data(first->mbuf));
	uint32_t length = head.kept.payload + datagram->total;
	struct rte_mbuf *whole = length <= IP_LENGTH_MAX ? buffer_take(buffers, length) : NULL;

	if (!whole)
		return NULL;
	uint8_t *ip = memcpy(buffer_data(whole), buffer_data(first->mbuf), head.kept.payload);

	for (const struct piece *piece = datagram->pieces;
	     piece < datagram->pieces + datagram->count; piece++) {
		copy_piece(ip + head.kept.payload, piece);
		congested |= (ip_traffic_class(buffer_data(piece->mbuf)) & ECN_MASK) == ECN_CE;
	}
	if (congested && ip_traffic_class(ip) & ECN_MASK)
		ip_set_traffic_class(ip, ip_traffic_class(ip) | ECN_CE);
	ip[head.kept.protocol_field] = head.protocol;
	if (ip_version(ip) == 4)
		put16(ip + IPV4_FRAGMENT, get16(ip + IPV4_FRAGMENT) & IPV4_DF);
	ip_finish_header(ip, length);
	return whole;
}

static struct rte_mbuf *complete(struct reassembly *reassembly, struct slow_path *slow,
				 struct datagram *datagram)
{
	struct rte_mbuf *whole = join(slow->buffers, datagram);

	/* The last piece to come lives on as the whole packet, so it is no drop. */
	if (whole) {
		trace_carry(whole, datagram->pieces[--datagram->count].mbuf);
		rte_pktmbuf_free(datagram->pieces[datagram->count].mbuf);
		reassembly->count--;
	}
	release(reassembly, slow, datagram, whole ? DROP_REASSEMBLED : DROP_REASSEMBLY_FAILED);
	return whole;
}

struct rte_mbuf *reassembly_add(struct reassembly *reassembly, struct slow_path *slow,
				const struct datagram_key *key, struct rte_mbuf *mbuf)
{
	struct fragment fragment = read_fragment(buffer_data(mbuf));
	uint32_t length = mbuf->pkt_len - fragment.start;
	struct piece piece = {mbuf, fragment.offset, length};

	if (!length || (fragment.more && length % 8) || fragment.offset + length > IP_LENGTH_MAX) {
		slow_path_drop(slow, piece.mbuf, DROP_MALFORMED);
		return NULL;
	}
	struct datagram *datagram = find_or_begin(reassembly, slow, key);
	enum fit fit = judge(datagram, piece, fragment.more);

	if (fit != FITS) {
		slow_path_drop(slow, piece.mbuf, DROP_REASSEMBLY_FAILED);
		if (fit == CONFLICTS)
			release(reassembly, slow, datagram, DROP_REASSEMBLY_FAILED);
		return NULL;
	}
	datagram->pieces[datagram->count++] = piece;
	reassembly->count++;
	datagram->received += length;
	if (!fragment.more)
		datagram->total = fragment.offset + length;
	return datagram->received == datagram->total ? complete(reassembly, slow, datagram) : NULL;
}
