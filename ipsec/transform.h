/* Puts batches of packets into their SAs and takes them out, in place. No threads, no ports. */
#pragma once

#include "ipsec/ah.h"
#include "ipsec/ipcomp.h"

#define TRANSFORM_BATCH_MAX CRYPTO_BATCH_MAX

/* A batch's jobs under one protocol. */
struct job_list {
	struct crypto_job jobs[TRANSFORM_BATCH_MAX];
	uint8_t owners[TRANSFORM_BATCH_MAX]; /* each job's packet */
	unsigned count;			     /* from a _begin function */
	bool unusual;			     /* likewise: its _end has more to do */
};

/* One thread's tools and scratch space. */
struct transformer {
	struct crypto_engine *engine;
	struct ipcomp *ipcomp;
	/*
	 * Inflation asks for room for packets[index] to grow to length bytes. Returns its data if
	 * it fits there, a new place (the old one stays readable) if not, or NULL.
	 */
	uint8_t *(*make_room)(void *context, unsigned index, uint32_t length);
	/* Optional: a clock, by which the time in the engine is added to crypto_time. */
	uint64_t (*clock)(void);
	void *context;
	uint64_t crypto_time;

	struct job_list list;
	struct ah_saved saved[TRANSFORM_BATCH_MAX];
	uint8_t copy[IP_LENGTH_MAX + IPSEC_TAILROOM]; /* for resync.h */
};

/* Leaves the callbacks and context NULL. NULL on a fault, with its cause in *error. */
struct transformer *transformer_create(enum crypto_engine_choice choice, const char **error);
void transformer_destroy(struct transformer *transformer);
void transformer_run_jobs(struct transformer *transformer, enum crypto_direction direction,
			  unsigned count);

/*
 * Both skip packets without an SA, and set data, length and verdict in the others. Every packet
 * has passed ip_check() and ip_find_payload(), and has IPSEC_HEADROOM and IPSEC_TAILROOM.
 */

/* Needs sequence and dscp. Transport mode takes no fragments. The TTL is the caller's to lower. */
void ipsec_protect(struct transformer *transformer, struct ipsec_packet *packets, unsigned count);
/*
 * Needs offset, with at least 8 bytes there, and PACKET_IN_UDP. Sets sequence and the AUTHENTIC
 * flags, for the caller to commit the window in order. The result has passed ip_check(); its
 * selectors are the caller's to check.
 */
void ipsec_unprotect(struct transformer *transformer, struct ipsec_packet *packets, unsigned count);

/*
 * The same in two halves, for a caller that has ESP's jobs run elsewhere in between. Meanwhile the
 * transformer may take other batches. A packet that is given a verdict before protect's end keeps
 * it.
 */
void ipsec_protect_begin(struct transformer *transformer, struct ipsec_packet *packets,
			 unsigned count, struct job_list *esp);
void ipsec_protect_end(struct transformer *transformer, struct ipsec_packet *packets,
		       unsigned count, const struct job_list *esp);
void ipsec_unprotect_begin(struct transformer *transformer, struct ipsec_packet *packets,
			   unsigned count, struct job_list *esp);
void ipsec_unprotect_end(struct transformer *transformer, struct ipsec_packet *packets,
			 struct job_list *esp);
