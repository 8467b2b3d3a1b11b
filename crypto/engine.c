/* Splits a batch into groups of one suite, and gives each to the code that runs it best. */
#include "crypto/engine.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#include "crypto/iv.h"
#include "crypto/mb.h"
#include "crypto/sort.h"
#include "crypto/wide/gcm/gcm.h"
#include "crypto/wide/self_test.h"

#define PREFETCHED_KEY_LINES 7

struct crypto_engine {
	const struct wide_kernel *kernel; /* or NULL */
	const struct gcm_kernel *gcm;	  /* or NULL */
	struct iv_source ivs;
	struct mb_engine mb;
	struct wide_state wide;
	char name[160];
};

struct crypto_key *crypto_key_create(const struct crypto_suite *suite,
				     enum crypto_direction direction, const uint8_t *cipher_key,
				     const uint8_t *integrity_key)
{
	enum crypto_verdict verdict = crypto_check(suite);

	if (verdict == CRYPTO_WRONG)
		return NULL;
	struct crypto_key *key = key_expand(suite, direction, cipher_key, integrity_key,
					    verdict == CRYPTO_RIGHT_ON_SSE);

	if (key && direction == CRYPTO_SEAL &&
	    getrandom(&key->iv_base, sizeof(key->iv_base), 0) != sizeof(key->iv_base)) {
		crypto_key_destroy(key);
		return NULL;
	}
	return key;
}

static void name_kernel(struct crypto_engine *engine, const char *width, const char *mode,
			bool passed)
{
	size_t used = strlen(engine->name);

	snprintf(engine->name + used, sizeof(engine->name) - used,
		 passed ? " + %s %s kernel" : "; the %s %s kernel failed its self-test", width,
		 mode);
}

static void adopt_kernels(struct crypto_engine *engine, const struct wide_kernel *kernel,
			  const struct gcm_kernel *gcm)
{
	snprintf(engine->name, sizeof(engine->name), "ipsec-mb %s (%s)", imb_get_version_str(),
		 mb_instruction_set(engine->mb.widest));
	if (kernel) {
		engine->kernel = wide_self_test(kernel, &engine->wide, &engine->mb) ? kernel : NULL;
		name_kernel(engine, kernel->name, "CBC", engine->kernel);
	}
	if (gcm) {
		engine->gcm = gcm_self_test(gcm, &engine->mb) ? gcm : NULL;
		name_kernel(engine, gcm->name, "GCM", engine->gcm);
	}
}

struct crypto_engine *crypto_engine_create_with(const struct wide_kernel *kernel,
						const struct gcm_kernel *gcm, const char **error)
{
	struct crypto_engine *engine;

	if (!mb_runs_on_this_cpu()) {
		*error = "this CPU lacks AES-NI, PCLMULQDQ or SSE4.2, which esplane needs "
			 "(in a virtual machine, pass the host's CPU model through)";
		return NULL;
	}
	engine = aligned_alloc(alignof(struct crypto_engine), sizeof(*engine));
	if (!engine) {
		*error = "out of memory";
		return NULL;
	}
	memset(engine, 0, sizeof(*engine));
	if (!mb_engine_init(&engine->mb)) {
		*error = "ipsec-mb is out of memory, or failed its self-test";
	} else if (!iv_source_init(&engine->ivs) ||
		   getrandom(&engine->wide.nonce, AES_BLOCK, 0) != AES_BLOCK) {
		*error = "the kernel gives no random numbers";
	} else {
		adopt_kernels(engine, kernel, gcm);
		return engine;
	}
	crypto_engine_destroy(engine);
	return NULL;
}

struct crypto_engine *crypto_engine_create(enum crypto_engine_choice choice, const char **error)
{
	const struct wide_kernel *const *kernel = wide_kernels;
	const struct gcm_kernel *const *gcm = gcm_kernels;

	if (choice == CRYPTO_ENGINE_IPSEC_MB)
		return crypto_engine_create_with(NULL, NULL, error);
	while (*kernel && !cpu_has((*kernel)->needs))
		kernel++;
	while (*gcm && !cpu_has((*gcm)->needs))
		gcm++;
	return crypto_engine_create_with(*kernel, *gcm, error);
}

void crypto_engine_destroy(struct crypto_engine *engine)
{
	if (!engine)
		return;
	mb_engine_free(&engine->mb);
	explicit_bzero(engine, sizeof(*engine));
	free(engine);
}

const char *crypto_engine_name(const struct crypto_engine *engine)
{
	return engine->name;
}

static void seal_in_library(struct crypto_engine *engine, struct crypto_job **jobs, unsigned count)
{
	if (key_is_cbc(jobs[0]->key))
		iv_write_unpredictable(&engine->ivs, jobs, count);
	mb_seal(&engine->mb, jobs, count);
}

/* On Zen 1, ipsec-mb opens a small batch under SHA-1 a tenth faster than the streams do. */
static bool library_opens_faster(const struct crypto_engine *engine, const struct crypto_key *key,
				 unsigned count)
{
	return engine->kernel == &wide_kernel_128_sha &&
	       key->integrity_mode == INTEGRITY_HMAC_SHA1 && count < 32;
}

static void run_group(struct crypto_engine *engine, struct crypto_job **jobs, unsigned count,
		      bool equal_lengths, enum crypto_direction direction)
{
	const struct crypto_key *key = jobs[0]->key;
	bool wide = engine->kernel && wide_takes(key);
	bool runs_in_lanes = !key_is_combined(key) || key->cipher_mode == CIPHER_AES_CCM;

	if (runs_in_lanes && !equal_lengths)
		sort_longest_first(jobs, count);
	if (engine->gcm && key->cipher_mode == CIPHER_AES_GCM)
		(direction == CRYPTO_SEAL ? engine->gcm->seal : engine->gcm->open)(jobs, count);
	else if (wide && direction == CRYPTO_SEAL)
		wide_seal(engine->kernel, &engine->wide, jobs, count);
	else if (wide && !library_opens_faster(engine, key, count))
		wide_open(engine->kernel, jobs, count);
	else if (direction == CRYPTO_SEAL)
		seal_in_library(engine, jobs, count);
	else
		mb_open(&engine->mb, jobs, count);
}

/* Short packets need only the end of the GCM kernel's schedule, which ipsec-mb's follows. */
static unsigned first_line_needed(const struct crypto_engine *engine, const struct crypto_key *key)
{
	if (key->cipher_mode != CIPHER_AES_GCM)
		return 1;
	return key->mac_offset / 64 - (engine->gcm ? PREFETCHED_KEY_LINES : 0);
}

/* With thousands of tunnels the keys are cold, and their misses had better overlap. */
static void prefetch_keys(const struct crypto_engine *engine, struct crypto_job *const *jobs,
			  unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		const struct crypto_key *key = jobs[i]->key;
		unsigned first = first_line_needed(engine, key);

		for (unsigned line = first;
		     line < key->cache_lines && line < first + PREFETCHED_KEY_LINES; line++)
			__builtin_prefetch((const uint8_t *)key + 64 * line);
	}
}

static void run_each_group(struct crypto_engine *engine, struct crypto_job **waiting,
			   unsigned count, bool equal_lengths, enum crypto_direction direction)
{
	struct crypto_job *group[CRYPTO_BATCH_MAX];

	while (count) {
		unsigned wanted = waiting[0]->key->group, taken = 1, left = 0;

		group[0] = waiting[0];
		for (unsigned i = 1; i < count; i++) {
			if (waiting[i]->key->group == wanted)
				group[taken++] = waiting[i];
			else
				waiting[left++] = waiting[i];
		}
		run_group(engine, group, taken, equal_lengths, direction);
		count = left;
	}
}

static void run(struct crypto_engine *engine, struct crypto_job *jobs, unsigned count,
		enum crypto_direction direction)
{
	struct crypto_job *all[CRYPTO_BATCH_MAX];
	uintptr_t keys_differ = 0;
	uint32_t lengths_differ = 0;

	if (!count)
		return;
	for (unsigned i = 0; i < count; i++) {
		all[i] = &jobs[i];
		keys_differ |= (uintptr_t)jobs[i].key ^ (uintptr_t)jobs[0].key;
		lengths_differ |= jobs[i].length ^ jobs[0].length;
	}
	if (keys_differ) {
		prefetch_keys(engine, all, count);
		run_each_group(engine, all, count, !lengths_differ, direction);
	} else {
		run_group(engine, all, count, !lengths_differ, direction);
	}
}

void crypto_seal(struct crypto_engine *engine, struct crypto_job *jobs, unsigned count)
{
	run(engine, jobs, count, CRYPTO_SEAL);
}

void crypto_open(struct crypto_engine *engine, struct crypto_job *jobs, unsigned count)
{
	run(engine, jobs, count, CRYPTO_OPEN);
}
