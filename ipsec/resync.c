#include "ipsec/resync.h"

#define LIKELY_REACH 3

/* A number that a guess has proved, for as long as TX has not moved the window there. Else 0. */
static uint64_t found_ahead(const struct sa *sa, enum sa_layer layer)
{
	const struct replay_window *window =
		layer == LAYER_AH && sa->esp.key ? &sa->bundle_window : &sa->window;
	uint64_t found = shared_load(sa->found_sequences[layer]);

	return found > shared_load(window->highest) ? found : 0;
}

/* Every other guess is of a short gap. */
static uint64_t next_gap(struct sa *sa, enum sa_layer layer)
{
	uint32_t guess = shared_load(sa->guesses[layer]);

	shared_store(sa->guesses[layer], guess + 1);
	return (1ull + guess / 2 % (guess % 2 ? RESYNC_REACH : LIKELY_REACH)) << 32;
}

/* Opening a packet writes over it, whether or not its ICV passes. */
static bool copy_passes(struct transformer *transformer, struct crypto_job job, unsigned icv_length)
{
	bool icv_follows = job.icv == job.data + job.length;

	job.data = memcpy(transformer->copy, job.data, job.length + (icv_follows ? icv_length : 0));
	if (icv_follows)
		job.icv = job.data + job.length;
	crypto_open(transformer->engine, &job, 1);
	return job.authentic;
}

COLD void resync_search(struct transformer *transformer, struct sa *sa, enum sa_layer layer,
			struct crypto_job *job)
{
	uint64_t found = found_ahead(sa, layer);
	uint8_t failures = shared_load(sa->bad_icvs[layer]);
	struct crypto_job guess = *job;

	if (found) {
		job->sequence = replay_window_extend(&(struct replay_window){found}, job->sequence);
		return;
	}
	if (failures <= RESYNC_FAILURES)
		return;
	shared_store(sa->bad_icvs[layer], failures - RESYNC_FAILURES);
	guess.sequence += next_gap(sa, layer);
	if (guess.sequence > job->sequence && copy_passes(transformer, guess, sa->esp.icv_length)) {
		shared_store(sa->found_sequences[layer], guess.sequence);
		job->sequence = guess.sequence;
	}
}

static void count(struct sa *sa, enum sa_layer layer, bool authentic)
{
	uint8_t failures = shared_load(sa->bad_icvs[layer]);

	if (!authentic && failures < UINT8_MAX)
		shared_store(sa->bad_icvs[layer], failures + 1);
	else if (authentic && failures && !found_ahead(sa, layer))
		shared_store(sa->bad_icvs[layer], 0);
}

COLD void resync_after(const struct job_list *list, struct ipsec_packet *packets,
		       enum sa_layer layer, unsigned jobs)
{
	for (unsigned job = 0; job < jobs; job++) {
		struct ipsec_packet *packet = &packets[list->owners[job]];

		if (layer == LAYER_ESP)
			packet->sequence = list->jobs[job].sequence;
		if (resync_applies(packet->sa, layer))
			count(packet->sa, layer, list->jobs[job].authentic);
	}
}
