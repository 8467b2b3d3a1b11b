/*
 * RFC 4303 A3: finds the high half of extended sequence numbers again, after 2^32 packets or more
 * were lost. It tries its guesses on copies, so a forger cannot make a good packet fail, and one
 * guess takes RESYNC_FAILURES bad ICVs with no good one between them.
 *
 * Any worker writes the SA's part in this. A lost update only brings a guess sooner or later.
 */
#pragma once

#include "ipsec/transform.h"

#define RESYNC_FAILURES 16
#define RESYNC_REACH 61 /* how many times 2^32 a gap may be */

void resync_search(struct transformer *transformer, struct sa *sa, enum sa_layer layer,
		   struct crypto_job *job);
/* Counts bad ICVs, and gives ESP the numbers that were used. Once the jobs have run, if
 * resync_before() or any ICV gave cause. */
void resync_after(const struct job_list *list, struct ipsec_packet *packets, enum sa_layer layer,
		  unsigned jobs);

static inline bool resync_applies(const struct sa *sa, enum sa_layer layer)
{
	return layer == LAYER_AH ? sa->ah.esn : sa->esp.esn;
}

/* May change the number of a job that has not run yet. True if the SA's last ICV was bad. */
ALWAYS_INLINE bool resync_before(struct transformer *transformer, struct sa *sa,
				 enum sa_layer layer, struct crypto_job *job)
{
	if (!resync_applies(sa, layer) || !RARELY(shared_load(sa->bad_icvs[layer])))
		return false;
	resync_search(transformer, sa, layer, job);
	return true;
}
