/* Each wide kernel against OpenSSL, at every length and in every lane. */
#include <stdio.h>
#include <string.h>

#include "crypto/engine.h"
#include "crypto/wide/wide.h"
#include "tests/crypto/oracle.h"

#define KEYS 24 /* eight of each size of AES key */
#define PAYLOAD_MAX ((LENGTH_MAX - 24) / 16 * 16)

extern const struct wide_kernel wide_kernel_512_emulated;

static const struct wide_kernel *kernel;
static bool gcm;
static struct crypto_engine *wide;
static struct test_key keys[KEYS];

static void the_kernel_passes_its_self_test(void **state)
{
	(void)state;
	assert_memory_equal(crypto_engine_name(wide), "wide ", 5);
	assert_true(!gcm || strstr(crypto_engine_name(wide), "with GCM"));
}

static void every_batch_size_agrees(void **state)
{
	(void)state;
	for (unsigned count = 1; count <= CRYPTO_BATCH_MAX; count++) {
		unsigned key = random_below(KEYS), payload = random_below(300);
		struct batch batch = {0};

		while (batch.count < count)
			batch_add(&batch, &keys[key], payload);
		check_round_trip(wide, &batch);
		while (batch.count < count)
			batch_add(&batch, &keys[key], random_below(1600));
		check_round_trip(wide, &batch);
		while (batch.count < count)
			batch_add(&batch, &keys[key / 8 * 8 + random_below(8)], random_below(200));
		check_round_trip(wide, &batch);
		while (batch.count < count)
			batch_add(&batch, &keys[random_below(KEYS)],
				  random_below(batch.count % 16 ? 400 : 9000));
		check_round_trip(wide, &batch);
	}
}

static void every_short_length_agrees_alone_and_in_full_lanes(void **state)
{
	(void)state;
	for (unsigned payload = 0; payload <= 1600; payload += gcm ? 1 : 16) {
		unsigned key = random_below(KEYS);
		struct batch batch = {0};

		batch_add(&batch, &keys[key], payload);
		check_round_trip(wide, &batch);
		while (batch.count < WIDE_LANES_MAX)
			batch_add(&batch, &keys[key], payload);
		check_round_trip(wide, &batch);
	}
}

/* GCM has sixteen times as many lengths, so beyond the short ones it gets every 17th. */
static void every_length_agrees(void **state)
{
	(void)state;
	for (unsigned payload = 0, turn = 0; payload <= PAYLOAD_MAX; turn++) {
		struct batch batch = {0};

		for (; batch.count < CRYPTO_BATCH_MAX && payload <= PAYLOAD_MAX;
		     payload += 16 + gcm)
			batch_add(&batch, &keys[turn % 3 * 8 + random_below(turn % 2 ? 8 : 1)],
				  payload);
		check_round_trip(wide, &batch);
	}
}

static void each_bit_of_the_icv_counts(void **state)
{
	struct crypto_job jobs[128];
	unsigned bits = 8 * crypto_suite_icv_length(&keys[0].suite);

	(void)state;
	for (unsigned bit = 0; bit < bits; bit++)
		jobs[bit] = guarded_job(bit, &keys[0], 104);
	crypto_seal(wide, jobs, bits);
	for (unsigned bit = 0; bit < bits; bit++) {
		jobs[bit].icv[bit / 8] ^= 1 << bit % 8;
		jobs[bit].key = keys[0].open;
	}
	crypto_open(wide, jobs, bits);
	for (unsigned bit = 0; bit < bits; bit++)
		assert_false(jobs[bit].authentic);
}

static void hmac_wrong_in_one_lane(struct crypto_job *const *jobs, unsigned count, __m128i *macs)
{
	kernel->hmac(jobs, count, macs);
	if (count > 6)
		macs[6] ^= _mm_cvtsi32_si128(1);
}

static void decrypt_all_but_one(struct crypto_job *const *jobs, unsigned count)
{
	kernel->decrypt(jobs, count - (count > 1));
}

static void a_faulty_kernel_gives_way_to_ipsec_mb(void **state)
{
	struct wide_kernel faulty[] = {*kernel, *kernel};
	const char *error;

	(void)state;
	faulty[0].hmac = hmac_wrong_in_one_lane;
	faulty[1].decrypt = decrypt_all_but_one;
	for (unsigned i = 0; i < 2; i++) {
		struct crypto_engine *engine = crypto_engine_create_with(&faulty[i], &error);
		struct batch batch = {0};

		assert_non_null(strstr(crypto_engine_name(engine), "failed its self-test"));
		while (batch.count < CRYPTO_BATCH_MAX)
			batch_add(&batch, &keys[0], 64);
		check_round_trip(engine, &batch);
		crypto_engine_destroy(engine);
	}
}

static struct test_key create_key(unsigned number)
{
	unsigned bits = 128 + 64 * (number / 8);
	char cipher[16];

	if (gcm)
		snprintf(cipher, sizeof(cipher), "aes%ugcm%u", bits, 16 - 4 * (number % 8 / 3));
	else
		snprintf(cipher, sizeof(cipher), "aes%u", bits);
	return test_key_named(cipher, gcm ? NULL : "sha1", number % 2);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_kernel_passes_its_self_test),
		cmocka_unit_test(every_batch_size_agrees),
		cmocka_unit_test(every_short_length_agrees_alone_and_in_full_lanes),
		cmocka_unit_test(each_bit_of_the_icv_counts),
		cmocka_unit_test(a_faulty_kernel_gives_way_to_ipsec_mb),
		cmocka_unit_test(every_length_agrees),
	};
	const char *name = argc > 1 ? argv[1] : "256-bit", *error;

#ifdef HAVE_EMULATION
	kernel = &wide_kernel_512_emulated;
	if (!__builtin_cpu_supports("avx2"))
		return SKIPPED;
#else
	kernel = kernel_or_skip(name);
#endif
	gcm = strcmp(name, "GCM") == 0;
	wide = crypto_engine_create_with(kernel, &error);
	assert_non_null(wide);
	for (unsigned i = 0; i < KEYS; i++)
		keys[i] = create_key(i);
	int failures = cmocka_run_group_tests_name(name, tests, NULL, NULL);

	crypto_engine_destroy(wide);
	return failures;
}
