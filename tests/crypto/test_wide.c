/* Each wide kernel against OpenSSL and ipsec-mb, at every length and in every lane. */
#include <stdio.h>
#include <string.h>

#include "crypto/engine.h"
#include "crypto/wide/gcm/gcm.h"
#include "tests/crypto/oracle.h"

#define KEYS 24 /* eight of each size of AES key */
#define PAYLOAD_MAX ((LENGTH_MAX - 24) / 16 * 16)

static struct tested_kernel kernel;
static bool gcm;
static struct crypto_engine *wide;
static struct test_key keys[KEYS];

static void the_kernel_passes_its_self_test(void **state)
{
	(void)state;
	assert_non_null(strstr(crypto_engine_name(wide), gcm ? "GCM kernel" : "CBC kernel"));
	assert_null(strstr(crypto_engine_name(wide), "failed"));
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

static void it_exchanges_packets_with_ipsec_mb(void **state)
{
	const char *error;
	struct crypto_engine *library = crypto_engine_create(CRYPTO_ENGINE_IPSEC_MB, &error);

	(void)state;
	for (unsigned count = 1; count <= CRYPTO_BATCH_MAX; count++) {
		struct batch batch = {0};

		while (batch.count < count)
			batch_add(&batch, &keys[random_below(KEYS)], random_below(1600));
		check_exchange(count % 2 ? wide : library, count % 2 ? library : wide, &batch);
	}
	crypto_engine_destroy(library);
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
	bool sha1 = jobs[0]->key->integrity_mode == INTEGRITY_HMAC_SHA1;

	(sha1 ? kernel.cbc->hmac_sha1 : kernel.cbc->hmac_sha256)(jobs, count, macs);
	if (count > 6)
		macs[6] ^= _mm_cvtsi32_si128(1);
}

static void decrypt_all_but_one(struct crypto_job *const *jobs, unsigned count)
{
	kernel.cbc->decrypt(jobs, count - (count > 1));
}

static void seal_all_but_one(struct crypto_job *const *jobs, unsigned count)
{
	kernel.gcm->seal(jobs, count - (count > 1));
}

static void open_forgeries(struct crypto_job *const *jobs, unsigned count)
{
	kernel.gcm->open(jobs, count);
	jobs[count - 1]->authentic = true;
}

static void check_giving_way(const struct wide_kernel *faulty_cbc,
			     const struct gcm_kernel *faulty_gcm)
{
	const char *error;
	struct crypto_engine *engine = crypto_engine_create_with(faulty_cbc, faulty_gcm, &error);
	struct batch batch = {0};

	assert_non_null(strstr(crypto_engine_name(engine), "failed its self-test"));
	while (batch.count < CRYPTO_BATCH_MAX)
		batch_add(&batch, &keys[0], 64);
	check_round_trip(engine, &batch);
	crypto_engine_destroy(engine);
}

static void a_faulty_kernel_gives_way_to_ipsec_mb(void **state)
{
	(void)state;
	if (gcm) {
		struct gcm_kernel faulty[] = {*kernel.gcm, *kernel.gcm};

		faulty[0].seal = seal_all_but_one;
		faulty[1].open = open_forgeries;
		check_giving_way(NULL, &faulty[0]);
		check_giving_way(NULL, &faulty[1]);
	} else {
		struct wide_kernel faulty[] = {*kernel.cbc, *kernel.cbc, *kernel.cbc};

		faulty[0].hmac_sha1 = faulty[1].hmac_sha256 = hmac_wrong_in_one_lane;
		faulty[2].decrypt = decrypt_all_but_one;
		for (unsigned i = 0; i < 3; i++)
			check_giving_way(&faulty[i], NULL);
	}
}

static struct test_key create_key(unsigned number, const char *integrity)
{
	unsigned bits = 128 + 64 * (number / 8);
	char cipher[16];

	if (gcm)
		snprintf(cipher, sizeof(cipher), "aes%ugcm%u", bits, 16 - 4 * (number % 8 / 3));
	else
		snprintf(cipher, sizeof(cipher), "aes%u", bits);
	return test_key_named(cipher, integrity, number % 2);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_kernel_passes_its_self_test),
		cmocka_unit_test(every_batch_size_agrees),
		cmocka_unit_test(it_exchanges_packets_with_ipsec_mb),
		cmocka_unit_test(every_short_length_agrees_alone_and_in_full_lanes),
		cmocka_unit_test(each_bit_of_the_icv_counts),
		cmocka_unit_test(a_faulty_kernel_gives_way_to_ipsec_mb),
		cmocka_unit_test(every_length_agrees),
	};
	const char *error;

	kernel = kernel_or_skip(argc, argv);
	gcm = kernel.gcm;
	wide = crypto_engine_create_with(kernel.cbc, kernel.gcm, &error);
	assert_non_null(wide);
	int failures = 0;

	for (unsigned sha256 = 0; sha256 <= !gcm; sha256++) {
		for (unsigned i = 0; i < KEYS; i++) {
			const char *hash = !sha256 ? "sha1" : i % 8 < 6 ? "sha256" : "sha256_96";

			keys[i] = create_key(i, gcm ? NULL : hash);
		}
		failures += cmocka_run_group_tests(tests, NULL, NULL);
		for (unsigned i = 0; i < KEYS; i++)
			test_key_destroy(&keys[i]);
	}
	crypto_engine_destroy(wide);
	return failures;
}
