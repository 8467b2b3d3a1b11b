/* A security association in one direction: ESP, AH, or AH over ESP, with or without IPComp. */
#pragma once

#include "crypto/crypto.h"
#include "ipsec/lookup/classifier.h"
#include "ipsec/path_counts.h"
#include "ipsec/terms.h"

#define IPCOMP_CPI_DEFLATE 2 /* the well-known index, RFC 3173 3.3 */

struct endpoints {
	struct ip_address local, remote;
	uint16_t local_port, remote_port; /* 0 without UDP encapsulation */
};

/* The endpoints, and the outer IP and UDP headers ready to copy. Immutable. */
struct sa_path {
	uint32_t header_sum; /* of the IPv4 header's constant words */
	uint8_t header_length;
	uint8_t header[48];
	struct endpoints ends;
};

/* Immutable. */
struct sa_selectors {
	uint32_t count;
	bool embedded;		       /* in the SA */
	struct classifier *classifier; /* NULL while it is quicker to try each */
	struct selector items[];
};

struct sa_protocol_spec {
	uint32_t spi;
	struct crypto_suite suite; /* its cipher is NULL if the SA does not use this protocol */
	const uint8_t *cipher_key, *integrity_key;
	uint64_t sequence; /* the last one used or seen */
};

struct sa_spec {
	enum direction direction;
	enum ipsec_mode mode;
	struct endpoints ends;
	struct sa_protocol_spec esp, ah;
	uint16_t cpi; /* 0 without IPComp */
	uint32_t replay_window;
	struct lifetime hard; /* its seconds are the control thread's to keep */
	struct selector_list selectors;
	bool negotiated; /* the selectors may be narrower than the policy, so check them outbound */
};

struct sa_protocol {
	struct crypto_key *key; /* NULL if unused */
	uint32_t spi;
	uint8_t iv_length, block_length, icv_length;
	bool esn;
};

/* A copy of what TX counts, in memory that its owner may have outlive the process. */
struct sa_tally {
	uint64_t highest, packets, bytes;
};

/* An inbound SA's next windows. TX takes them at its next packet, and leaves the old ones here. */
struct sa_resize {
	struct replay_window window, bundle_window;
	uint32_t size;
	bool done;
};

struct cryptodev_session;
struct tunnel;
struct next_hop;

/* How an outbound SA's packets reach the peer. */
struct sa_route {
	const struct next_hop *hop; /* opaque here */
	uint32_t outer_mtu;
	uint32_t inner_mtu; /* the largest clear packet that needs no fragmentation */
};

enum sa_layer {
	LAYER_ESP,
	LAYER_AH,
	LAYERS,
};

struct sa {
	/* Read by every stage. The control thread may replace the two pointers. */
	const struct sa_path *path;
	const struct sa_selectors *selectors;
	struct tunnel *tunnel; /* opaque here */
	struct sa_protocol esp, ah;
	uint16_t cpi;
	uint8_t direction, mode;
	bool negotiated : 1;
	bool plain_esp_tunnel : 1; /* no AH, IPComp or transport mode: takes the short path */
	bool slow : 1; /* DES or 3DES, thousands of times slower than AES on some CPUs */
	bool expired;  /* set by the control thread */
	uint8_t df;    /* enum outer_df; likewise */

	/* Written for each packet by RX, outbound. */
	uint64_t sequence CACHE_ALIGNED; /* the last one taken: ESP's, or AH's if it is alone */
	uint64_t bytes_taken;
	uint64_t byte_end; /* set by the control thread; 0 once a packet has not fitted */
	/* Constant, or written seldom. */
	struct sa_route route; /* RX's, as of route_epoch */
	uint64_t route_epoch;
	uint64_t last_sequence; /* the least of counter_end, lifetime_end and the reservation */
	uint64_t ah_sequence_offset; /* AH's number less ESP's, in a bundle */

	/* Written for each packet by TX. Bytes are those of the clear packet. */
	uint64_t packets CACHE_ALIGNED;
	uint64_t bytes;
	uint64_t last_used;	     /* clock_now() */
	struct replay_window window; /* ESP's, or AH's if it is alone */
	struct sa_tally *tally;	     /* may be NULL */
	uint8_t bad_icvs[LAYERS];    /* in a row, with extended numbers; the workers' */
	bool has_extras;	     /* inbound: a limit or a resize, so TX reads the next three */
	uint64_t packet_limit CACHE_ALIGNED;
	uint64_t byte_limit;
	struct sa_resize *resize;
	struct replay_window bundle_window; /* AH's, in a bundle */
	struct sa_tally *bundle_tally;	    /* only its highest */
	uint64_t drops[TUNNEL_DROP_REASONS];
	struct path_counts path_counts;

	/* Written by any worker: a lost update only costs a wasted attempt to compress. */
	uint32_t compress_failures;
	uint64_t compress_resume;

	union {
		struct { /* inbound: likewise, for resync.h */
			uint64_t found_sequences[LAYERS];
			uint32_t guesses[LAYERS];
		};
		struct { /* outbound: its sa_set's */
			struct sa *older, *newer;
			uint64_t serial; /* higher for a newer one */
		};
	};
	uint64_t removed_epoch; /* the control thread's: the first without it, or 0 */
	uint64_t counter_end, lifetime_end;
	struct crypto_suite esp_suite, ah_suite;
	uint64_t first_sequence, reserved;
	size_t size;
	struct cryptodev_session *session; /* opaque here: ESP's key on a device, or NULL */

	/* What path and selectors point to at first, where a stage can prefetch it with the SA. */
	struct sa_path first_path;
	uint64_t first_selectors[];
};

_Static_assert(offsetof(struct sa, packet_limit) == 192, "one line for all, RX and TX each");

/* NULL if memory is short. Copies what it needs of the spec. */
struct sa *sa_create(const struct sa_spec *spec, struct tunnel *tunnel);
/* Wipes the keys. */
void sa_destroy(struct sa *sa);

/* NULL if memory is short. Freed with free(), unless it is the SA's first_path. */
struct sa_path *sa_path_create(const struct endpoints *ends);
/* NULL if memory is short. */
struct sa_selectors *sa_selectors_create(const struct selector_list *list);
void sa_selectors_destroy(struct sa_selectors *selectors);

/* Lets an outbound SA use numbers up to and including last. At first there is no such bound. */
void sa_reserve_sequence(struct sa *sa, uint64_t last);
/* How much it may carry, counted from its creation; UINT64_MAX for no limit. It may be live. */
void sa_set_limits(struct sa *sa, uint64_t packets, uint64_t bytes);

/* For sa->resize, with has_extras. NULL if memory is short. */
struct sa_resize *sa_resize_create(const struct sa *sa, uint32_t size);
/* Takes NULL. */
void sa_resize_destroy(struct sa_resize *resize);
/* Only TX calls this. */
void sa_resize_apply(struct sa *sa, struct sa_resize *resize);

/* IP bytes on the wire for a clear packet, uncompressed, and the inverse. */
uint32_t sa_protected_length(const struct sa *sa, uint32_t clear_length);
uint32_t sa_largest_clear_length(const struct sa *sa, uint32_t mtu);

/* What a stage reads of an SA for every packet. */
ALWAYS_INLINE void sa_prefetch(const struct sa *sa)
{
	touch(&sa->mode);
	touch(&sa->first_path);
	touch(&sa->first_path.ends.local.version);
}

/* The SPI that a packet shows first. */
static inline uint32_t sa_outer_spi(const struct sa *sa)
{
	return sa->ah.key ? sa->ah.spi : sa->esp.spi;
}

ALWAYS_INLINE bool sa_selects(const struct sa *sa, const struct flow *flow)
{
	const struct sa_selectors *selectors = shared_acquire(sa->selectors);
	const struct classifier *classifier = selectors->classifier;

	if (RARELY(classifier))
		return classifier_find(classifier, flow) < selectors->count;
	for (uint32_t i = 0; i < selectors->count; i++)
		if (selector_matches(&selectors->items[i], flow))
			return true;
	return false;
}

/* Only RX calls this, once nothing can reorder the packet. RFC 4303 3.3.3: it never wraps. */
static inline enum drop_reason sa_take_sequence(struct sa *sa, uint32_t length, uint64_t *sequence)
{
	if (RARELY(sa->sequence >= shared_load(sa->last_sequence))) {
		uint64_t lifetime_end = shared_load(sa->lifetime_end);

		return sa->sequence >= lifetime_end && lifetime_end != UINT64_MAX
			       ? DROP_SA_EXPIRED
			       : DROP_SEQUENCE_EXHAUSTED;
	}
	uint64_t byte_end = shared_load(sa->byte_end);

	if (RARELY(sa->bytes_taken + length > byte_end)) {
		__sync_bool_compare_and_swap(&sa->byte_end, byte_end, 0); /* unless just raised */
		return DROP_SA_EXPIRED;
	}
	sa->bytes_taken += length;
	*sequence = sa->sequence + 1;
	shared_store(sa->sequence, *sequence);
	return DROP_NONE;
}
