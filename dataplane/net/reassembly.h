/*
 * Puts fragments together, in bounded memory and time. DPDK's rte_ip_frag stops at eight fragments
 * a packet, which a jumbo frame exceeds.
 */
#pragma once

#include "dataplane/net/slow_path.h"

#define REASSEMBLY_DATAGRAMS 128
#define REASSEMBLY_PIECES 128 /* of one datagram */
#define REASSEMBLY_BUFFERS 1024
#define REASSEMBLY_TIMEOUT (3 * SECOND)

struct datagram_key {
	union ip_bits source, destination;
	uint32_t id;
	uint8_t version, protocol;
	uint8_t scope; /* fragments that came by different ways never mix */
};

struct piece {
	struct rte_mbuf *mbuf;

	uint16_t offset, length; /* within the datagram's payload */
};

struct datagram {
	uint64_t deadline;
	uint32_t received, total; /* total is 0 until the last piece has come */
	unsigned count;		  /* 0 if the entry is free */
	struct piece pieces[REASSEMBLY_PIECES];
};

struct reassembly {
	unsigned count; /* buffers held */
	uint64_t next_deadline;
	struct datagram_key keys[REASSEMBLY_DATAGRAMS]; /* apart, so that a search is compact */
	struct datagram datagrams[REASSEMBLY_DATAGRAMS];
};

/* Of a fragment that has passed ip_find_payload(). */
struct datagram_key datagram_key(const uint8_t *ip, uint8_t scope);
bool datagram_key_equal(const struct datagram_key *a, const struct datagram_key *b);

/* Takes the fragment. Returns the whole packet if it was the last to come, with its trace. */
struct rte_mbuf *reassembly_add(struct reassembly *reassembly, struct slow_path *slow,
				const struct datagram_key *key, struct rte_mbuf *mbuf);
void reassembly_expire(struct reassembly *reassembly, struct slow_path *slow, uint64_t now);
/* Counts idle time that a replay has jumped over against the fragments that are waiting. */
void reassembly_age(struct reassembly *reassembly, uint64_t time);
