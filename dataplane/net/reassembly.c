#include "dataplane/net/reassembly.h"

#include <rte_jhash.h>
#include <rte_random.h>

#define ORDINARY_DATAGRAMS 4 /* what loss and reordering may leave waiting of an honest sender */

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

void reassembly_init(struct reassembly *reassembly)
{
	memset(reassembly, 0, sizeof(*reassembly));
	reassembly->seed = rte_rand();
	TAILQ_INIT(&reassembly->by_age);
	for (unsigned i = 0; i < REASSEMBLY_BUFFERS; i++) {
		reassembly->pieces[i].next = reassembly->unused_pieces;
		reassembly->unused_pieces = &reassembly->pieces[i];
		LIST_INSERT_HEAD(&reassembly->datagram_index.unused,
				 &reassembly->datagrams[i].entry, link);
		LIST_INSERT_HEAD(&reassembly->sender_index.unused, &reassembly->senders[i].entry,
				 link);
		TAILQ_INIT(&reassembly->senders[i].datagrams);
	}
}

/* The seed is secret, so a sender cannot make one chain long. */
static struct reassembly_chain *chain_of(struct reassembly_index *index,
					 const struct datagram_key *key, uint32_t seed)
{
	uint32_t rest = seed + (key->scope << 8 | key->protocol);
	uint32_t hash =
		key->version == 4
			? rte_jhash_3words(key->source.v4, key->destination.v4, key->id, rest)
			: rte_jhash(key, offsetof(struct datagram_key, version), rest);

	return &index->chains[hash % REASSEMBLY_BUFFERS];
}

static struct reassembly_entry *find_in(const struct reassembly_chain *chain,
					const struct datagram_key *key)
{
	struct reassembly_entry *entry;

	LIST_FOREACH(entry, chain, link)
		if (datagram_key_equal(&entry->key, key))
			break;
	return entry;
}

static void move_to(struct reassembly_chain *chain, struct reassembly_entry *entry)
{
	LIST_REMOVE(entry, link);
	LIST_INSERT_HEAD(chain, entry, link);
}

/* A new entry has a count of 0. There is always one, since each in use holds a buffer. */
static struct reassembly_entry *find_or_add(struct reassembly_index *index,
					    const struct datagram_key *key, uint32_t seed)
{
	struct reassembly_chain *chain = chain_of(index, key, seed);
	struct reassembly_entry *entry = find_in(chain, key);

	if (!entry) {
		entry = LIST_FIRST(&index->unused);
		entry->key = *key;
		move_to(chain, entry);
	}
	return entry;
}

bool reassembly_awaits(struct reassembly *reassembly, const struct datagram_key *key)
{
	return find_in(chain_of(&reassembly->datagram_index, key, reassembly->seed), key);
}

/* The count is one more or one less than the sender's was. */
static void rank(struct reassembly *reassembly, struct sender *sender, unsigned count)
{
	if (sender->count)
		LIST_REMOVE(sender, of_rank);
	sender->count = count;
	if (count)
		LIST_INSERT_HEAD(&reassembly->ranks[count], sender, of_rank);
	else
		move_to(&reassembly->sender_index.unused, &sender->entry);
	if (count > reassembly->top_rank || LIST_EMPTY(&reassembly->ranks[reassembly->top_rank]))
		reassembly->top_rank = count;
}

static void begin(struct reassembly *reassembly, struct datagram *datagram, uint64_t now)
{
	const struct datagram_key *key = &datagram->entry.key;
	const struct datagram_key from = {key->source, .version = key->version,
					  .scope = key->scope};
	struct sender *sender =
		container_of(find_or_add(&reassembly->sender_index, &from, reassembly->seed),
			     struct sender, entry);

	*datagram = (struct datagram){datagram->entry, .sender = sender,
				      .deadline = now + reassembly->skipped + REASSEMBLY_TIMEOUT};
	TAILQ_INSERT_TAIL(&reassembly->by_age, datagram, by_age);
	TAILQ_INSERT_TAIL(&sender->datagrams, datagram, of_sender);
	rank(reassembly, sender, sender->count + 1);
}

static void release(struct reassembly *reassembly, struct slow_path *slow,
		    struct datagram *datagram, enum drop_reason reason)
{
	for (struct piece *piece; (piece = datagram->pieces);) {
		slow_path_drop(slow, piece->mbuf, reason);
		datagram->pieces = piece->next;
		piece->next = reassembly->unused_pieces;
		reassembly->unused_pieces = piece;
	}
	reassembly->count -= datagram->count;
	datagram->count = 0;
	TAILQ_REMOVE(&reassembly->by_age, datagram, by_age);
	TAILQ_REMOVE(&datagram->sender->datagrams, datagram, of_sender);
	rank(reassembly, datagram->sender, datagram->sender->count - 1);
	move_to(&reassembly->datagram_index.unused, &datagram->entry);
}

void reassembly_expire(struct reassembly *reassembly, struct slow_path *slow, uint64_t now)
{
	for (struct datagram *oldest;
	     (oldest = TAILQ_FIRST(&reassembly->by_age)) &&
	     oldest->deadline - RTE_MIN(oldest->deadline, reassembly->skipped) <= now;)
		release(reassembly, slow, oldest, DROP_REASSEMBLY_FAILED);
}

void reassembly_age(struct reassembly *reassembly, uint64_t time)
{
	reassembly->skipped += time;
}

/*
 * The sender with the most datagrams loses its oldest. If none stands out, as when a flood forges
 * its sources, the oldest of all goes, so a real packet, whose pieces come together, still wins.
 */
static void make_room(struct reassembly *reassembly, struct slow_path *slow)
{
	struct datagram_queue *queue =
		reassembly->top_rank > ORDINARY_DATAGRAMS
			? &LIST_FIRST(&reassembly->ranks[reassembly->top_rank])->datagrams
			: &reassembly->by_age;

	release(reassembly, slow, TAILQ_FIRST(queue), DROP_REASSEMBLY_FAILED);
}

static uint32_t piece_end(const struct piece *piece)
{
	return piece->offset + piece->length;
}

static const uint8_t *piece_data(const struct piece *piece)
{
	return buffer_data(piece->mbuf) + piece->mbuf->pkt_len - piece->length;
}

enum fit {
	FITS,
	REPEATS,
	CONFLICTS
};

/*
 * RFC 8200 4.5: an overlap spoils the whole datagram, but an exact repeat only costs itself. If
 * the piece fits, *place is the link where it belongs.
 */
static enum fit judge(struct datagram *datagram, const struct piece *piece, bool more,
		      struct piece ***place)
{
	uint32_t end = piece_end(piece);

	if (datagram->total && (more ? end >= datagram->total : end != datagram->total))
		return CONFLICTS;
	if (!datagram->total && !more && datagram->pieces &&
	    piece_end(datagram->pieces) > piece->offset)
		return CONFLICTS;
	for (*place = &datagram->pieces; **place && (**place)->offset >= end;)
		*place = &(**place)->next;
	const struct piece *below = **place;

	if (!below || piece_end(below) <= piece->offset)
		return datagram->count + 1 < REASSEMBLY_PIECES ? FITS : CONFLICTS;
	return below->offset == piece->offset && below->length == piece->length &&
			       !memcmp(piece_data(below), piece_data(piece), piece->length)
		       ? REPEATS
		       : CONFLICTS;
}

/*
 * The headers are the first piece's. A congestion mark on any piece is kept (RFC 3168 5.3), and
 * pieces that disagree on whether they can bear one make no packet (RFC 9601 5).
 */
static struct rte_mbuf *join(const struct buffers *buffers, const struct datagram *datagram)
{
	const struct piece *first = datagram->pieces;

	if (datagram->ecn_seen & 1 << ECN_NOT_ECT && datagram->ecn_seen != 1 << ECN_NOT_ECT)
		return NULL;
	while (first->next)
		first = first->next;
	struct fragment head = read_fragment(buffer_data(first->mbuf));
	uint32_t length = head.kept.payload + datagram->total;
	struct rte_mbuf *whole = length <= IP_LENGTH_MAX ? buffer_take(buffers, length) : NULL;

	if (!whole)
		return NULL;
	uint8_t *ip = memcpy(buffer_data(whole), buffer_data(first->mbuf), head.kept.payload);

	for (const struct piece *piece = datagram->pieces; piece; piece = piece->next)
		memcpy(ip + head.kept.payload + piece->offset, piece_data(piece), piece->length);
	if (datagram->ecn_seen & 1 << ECN_CE)
		ip_set_traffic_class(ip, ip_traffic_class(ip) | ECN_CE);
	ip[head.kept.protocol_field] = head.protocol;
	if (ip_version(ip) == 4)
		put16(ip + IPV4_FRAGMENT, get16(ip + IPV4_FRAGMENT) & IPV4_DF);
	ip_finish_header(ip, length);
	return whole;
}

/* The last piece to come lives on as the whole packet, so it is no drop. */
static struct rte_mbuf *complete(struct slow_path *slow, const struct datagram *datagram,
				 struct rte_mbuf *last)
{
	struct rte_mbuf *whole = join(slow->buffers, datagram);

	if (whole) {
		for (const struct piece *piece = datagram->pieces; piece; piece = piece->next)
			fate_note_joined(last, piece->mbuf);
		trace_carry(whole, last);
		rte_pktmbuf_free(last);
	} else {
		slow_path_drop(slow, last, DROP_REASSEMBLY_FAILED);
	}
	return whole;
}

/* Takes a piece that fits. */
static struct rte_mbuf *insert(struct reassembly *reassembly, struct slow_path *slow,
			       struct datagram *datagram, struct piece piece, struct piece **place)
{
	piece.next = *place;
	datagram->received += piece.length;
	if (datagram->received == datagram->total) {
		*place = &piece;
		struct rte_mbuf *whole = complete(slow, datagram, piece.mbuf);

		*place = piece.next;
		release(reassembly, slow, datagram,
			whole ? DROP_REASSEMBLED : DROP_REASSEMBLY_FAILED);
		return whole;
	}
	*place = reassembly->unused_pieces;
	reassembly->unused_pieces = (*place)->next;
	**place = piece;
	datagram->count++;
	if (++reassembly->count == REASSEMBLY_BUFFERS)
		make_room(reassembly, slow);
	return NULL;
}

struct rte_mbuf *reassembly_add(struct reassembly *reassembly, struct slow_path *slow,
				const struct datagram_key *key, struct rte_mbuf *mbuf)
{
	struct fragment fragment = read_fragment(buffer_data(mbuf));
	uint32_t length = mbuf->pkt_len - fragment.start;
	uint8_t ecn = 1 << (ip_traffic_class(buffer_data(mbuf)) & ECN_MASK);
	struct piece piece = {NULL, mbuf, fragment.offset, length}, **place;

	if (!length || (fragment.more && length % 8) || fragment.offset + length > IP_LENGTH_MAX) {
		slow_path_drop(slow, mbuf, DROP_MALFORMED);
		return NULL;
	}
	/* RFC 6946 4: an atomic fragment has nothing to do with others of its identification. */
	if (!fragment.offset && !fragment.more)
		return complete(
			slow,
			&(struct datagram){.pieces = &piece, .total = length, .ecn_seen = ecn},
			mbuf);
	struct datagram *datagram =
		container_of(find_or_add(&reassembly->datagram_index, key, reassembly->seed),
			     struct datagram, entry);

	if (!datagram->count)
		begin(reassembly, datagram, slow->now);
	enum fit fit = judge(datagram, &piece, fragment.more, &place);

	datagram->ecn_seen |= ecn;
	if (fit == FITS) {
		if (!fragment.more)
			datagram->total = piece_end(&piece);
		return insert(reassembly, slow, datagram, piece, place);
	}
	slow_path_drop(slow, mbuf, DROP_REASSEMBLY_FAILED);
	if (fit == CONFLICTS)
		release(reassembly, slow, datagram, DROP_REASSEMBLY_FAILED);
	return NULL;
}
