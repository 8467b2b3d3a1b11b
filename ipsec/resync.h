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
void resync_count(struct sa *sa, enum sa_layer layer, bool authentic);

/* May change the number of a job that has not run yet. */
ALWAYS_INLINE void resync_before(struct transformer *transformer, struct sa *sa,
				 enum sa_layer layer, struct crypto_job *job)
{
	if ((layer == LAYER_AH ? sa->ah.esn : sa->esp.esn) &&
	    RARELY(shared_load(sa->bad_icvs[layer])))
		resync_search(transformer, sa, layer, job);
}

ALWAYS_INLINE void resync_after(struct sa *sa, enum sa_layer layer, const struct crypto_job *job)
{
	if ((layer == LAYER_AH ? sa->ah.esn : sa->esp.esn) &&
	    RARELY(!job->authentic || shared_load(sa->bad_icvs[layer])))
		resync_count(sa, layer, job->authentic);
}
