/* Before a kernel touches traffic, it has to agree with ipsec-mb on this very CPU. */
#include "crypto/wide/self_test.h"

#include <stdlib.h>
#include <string.h>

#include "crypto/trial.h"

struct named_suite {
	const char *cipher, *integrity;
};

struct trial {
	const struct wide_kernel *kernel; /* one of these two */
	const struct gcm_kernel *gcm;
	struct wide_state *state;
	struct mb_engine *mb;
	struct trial_keys keys;
	struct trial_packets wide, reference;
};

/* Compares the packets, and so many bytes behind them. */
static bool same(const struct trial *trial, unsigned count, unsigned more)
{
	for (unsigned i = 0; i < count; i++) {
		const struct crypto_job *ours = &trial->wide.jobs[i];
		const struct crypto_job *theirs = &trial->reference.jobs[i];

		if (ours->authentic != theirs->authentic ||
		    memcmp(ours->data, theirs->data, ours->length + more) != 0)
			return false;
	}
	return true;
}

static void seal_both(struct trial *trial, unsigned count)
{
	if (trial->kernel)
		wide_seal(trial->kernel, trial->state, trial->wide.sorted, count);
	else
		trial->gcm->seal(trial->wide.sorted, count);
	for (unsigned i = 0; i < count && trial->kernel; i++)
		memcpy(job_iv(&trial->reference.jobs[i]), job_iv(&trial->wide.jobs[i]), AES_BLOCK);
	mb_seal(trial->mb, trial->reference.sorted, count);
}

static void open_both(struct trial *trial, unsigned count)
{
	if (trial->kernel)
		wide_open(trial->kernel, trial->wide.sorted, count);
	else
		trial->gcm->open(trial->wide.sorted, count);
	mb_open(trial->mb, trial->reference.sorted, count);
}

static bool agrees(struct trial *trial, unsigned key_count, unsigned count)
{
	trial_make(&trial->wide, &trial->keys, key_count, count);
	trial_make(&trial->reference, &trial->keys, key_count, count);
	seal_both(trial, count);
	if (!same(trial, count, trial->wide.jobs[0].key->icv_length))
		return false;
	trial_receive(&trial->wide, &trial->keys);
	trial_receive(&trial->reference, &trial->keys);
	open_both(trial, count);
	return same(trial, count, 0);
}

static bool suite_agrees(struct trial *trial, struct named_suite named)
{
	static const unsigned counts[] = {2, 7, TRIAL_JOBS};
	struct crypto_suite suite = {cipher_algorithm_find(named.cipher),
				     named.integrity ? integrity_algorithm_find(named.integrity)
						     : NULL};
	bool passed = trial_keys_create(&trial->keys, suite, 1 << 1,
					crypto_check(&suite) == CRYPTO_RIGHT_ON_SSE);

	for (unsigned i = 0; i < 3 && passed; i++)
		passed = agrees(trial, 1, counts[i]) && agrees(trial, TRIAL_KEYS, counts[i]);
	trial_keys_destroy(&trial->keys);
	return passed;
}

static bool run_trials(const struct wide_kernel *kernel, const struct gcm_kernel *gcm,
		       struct wide_state *state, struct mb_engine *mb,
		       const struct named_suite *suites)
{
	struct trial *trial = calloc(1, sizeof(*trial));
	bool passed = true;

	if (!trial)
		return false;
	trial->kernel = kernel;
	trial->gcm = gcm;
	trial->state = state;
	trial->mb = mb;
	for (; suites->cipher && passed; suites++)
		passed = suite_agrees(trial, *suites);
	free(trial);
	return passed;
}

bool wide_self_test(const struct wide_kernel *kernel, struct wide_state *state,
		    struct mb_engine *mb)
{
	static const struct named_suite suites[] = {{"aes128", "sha1"},
						    {"aes256", "sha1"},
						    {"aes192", "sha256_96"},
						    {"aes256", "sha256"},
						    {NULL}};

	return run_trials(kernel, NULL, state, mb, suites);
}

bool gcm_self_test(const struct gcm_kernel *gcm, struct mb_engine *mb)
{
	static const struct named_suite suites[] = {
		{"aes128gcm16"}, {"aes192gcm12"}, {"aes256gcm8"}, {NULL}};

	return run_trials(NULL, gcm, NULL, mb, suites);
}
