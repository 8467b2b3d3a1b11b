/*
 * Puts fragments together, in bounded memory and time. DPDK's rte_ip_frag stops at eight fragments
 * a packet, which a jumbo frame exceeds, and lets one sender fill its table.
 */
#pragma once

#include <sys/queue.h>

#include "dataplane/net/slow_path.h"

#define REASSEMBLY_PIECES 128 /* of one datagram */
#define REASSEMBLY_BUFFERS 1024
#define REASSEMBLY_TIMEOUT (3 * SECOND)

struct datagram_key {
	union ip_bits source, destination;
	uint32_t id;
	uint8_t version, protocol;
	uint8_t scope; /* fragments that came by different ways never mix */
};

/* How a datagram or a sender is found by its key, or waits to be used. */
struct reassembly_entry {
	LIST_ENTRY(reassembly_entry) link;
	struct datagram_key key;
};

LIST_HEAD(reassembly_chain, reassembly_entry);

struct piece {
	struct piece *next; /* at a lower offset */
	struct rte_mbuf *mbuf;
	uint16_t offset, length; /* within the datagram's payload */
};

struct datagram {
	struct reassembly_entry entry;
	TAILQ_ENTRY(datagram) by_age, of_sender;
	struct sender *sender;
	struct piece *pieces;
	uint64_t deadline;
	uint32_t received, total; /* total is 0 until the last piece has come */
	uint8_t count;
	uint8_t ecn_seen; /* a bit for each codepoint */
};

TAILQ_HEAD(datagram_queue, datagram);

struct sender {
	struct reassembly_entry entry;
	LIST_ENTRY(sender) of_rank;
	struct datagram_queue datagrams; /* oldest first */
	unsigned count;
};

struct reassembly_index {
	struct reassembly_chain chains[REASSEMBLY_BUFFERS], unused;
};

struct reassembly {
	unsigned count; /* buffers held */
	unsigned top_rank;
	uint32_t seed;
	uint64_t skipped; /* how far the deadlines' clock is ahead */
	struct datagram_queue by_age;
	struct piece *unused_pieces;
	struct reassembly_index datagram_index, sender_index;
	LIST_HEAD(, sender) ranks[REASSEMBLY_BUFFERS + 1]; /* by how many datagrams they have */
	struct piece pieces[REASSEMBLY_BUFFERS];
	struct datagram datagrams[REASSEMBLY_BUFFERS];
	struct sender senders[REASSEMBLY_BUFFERS];
};

void reassembly_init(struct reassembly *reassembly);

/* Of a fragment that has passed ip_find_payload(). */
struct datagram_key datagram_key(const uint8_t *ip, uint8_t scope);
bool datagram_key_equal(const struct datagram_key *a, const struct datagram_key *b);

/* Takes the fragment. Returns the whole packet if it was the last to come, with its trace. */
struct rte_mbuf *reassembly_add(struct reassembly *reassembly, struct slow_path *slow,
				const struct datagram_key *key, struct rte_mbuf *mbuf);
bool reassembly_awaits(struct reassembly *reassembly, const struct datagram_key *key);
void reassembly_expire(struct reassembly *reassembly, struct slow_path *slow, uint64_t now);
/* Counts idle time that a replay has jumped over against the fragments that are waiting. */
void reassembly_age(struct reassembly *reassembly, uint64_t time);
