/* Every row of the algorithm tables, on both engines, against OpenSSL. */
#include <stdlib.h>
#include <string.h>

#include "tests/crypto/oracle.h"

#define KEYS_MAX 512

static struct crypto_engine *engine;
static struct test_key keys[KEYS_MAX]; /* one of each ESP suite, without and with ESN */
static unsigned key_count;

static void each_suite_matches_openssl_on_short_packets(void **state)
{
	(void)state;
	for (unsigned k = 0; k < key_count; k++) {
		unsigned count = keys[k].suite.cipher->legacy ? 20 : CRYPTO_BATCH_MAX;
		struct batch batch = {0};

		while (batch.count < count)
			batch_add(&batch, &keys[k], 3 * batch.count);
		check_round_trip(engine, &batch);
	}
}

static void each_suite_matches_openssl_on_a_lone_packet_and_on_the_longest(void **state)
{
	(void)state;
	for (unsigned k = 0; k < key_count; k++) {
		const struct cipher_algorithm *cipher = keys[k].suite.cipher;
		struct batch lone = {0}, longest = {0};

		batch_add(&lone, &keys[k], random_below(1500));
		check_round_trip(engine, &lone);
		/* ipsec-mb's DES is too slow to repeat this with every integrity algorithm. */
		if (cipher->legacy && keys[k].suite.integrity)
			continue;
		batch_add(&longest, &keys[k],
			  (LENGTH_MAX - 8 - cipher->iv_length) & -cipher->block_length);
		batch_add(&longest, &keys[k], 9000);
		check_round_trip(engine, &longest);
	}
}

static void a_batch_may_mix_any_suites(void **state)
{
	(void)state;
	for (unsigned count = 0; count <= CRYPTO_BATCH_MAX; count++) {
		struct batch batch = {0};

		while (batch.count < count) {
			const struct test_key *key = &keys[random_below(key_count)];

			batch_add(&batch, key, random_below(key->suite.cipher->legacy ? 64 : 1600));
		}
		check_round_trip(engine, &batch);
	}
}

/* The ICV field lies inside the packet, here after an IPv4 header and AH's own. */
static void check_ah(const struct test_key *key, unsigned length)
{
	const struct integrity_algorithm *integrity = key->suite.integrity;
	struct crypto_job job = guarded_job(0, key, length);
	uint8_t *field = job.data + 32, copy[CRYPTO_ICV_MAX], expected[64];
	uint8_t after_field = field[integrity->icv_length];

	job.icv = memset(field, 0, integrity->icv_length);
	crypto_seal(engine, &job, 1);
	assert_int_equal(field[integrity->icv_length], after_field);
	job.icv = memcpy(copy, field, integrity->icv_length);
	memset(field + integrity->iv_length, 0, integrity->icv_length - integrity->iv_length);
	oracle_mac(key, job.data, length, job.sequence, field, expected);
	assert_memory_equal(copy, expected, integrity->icv_length);

	job.key = key->open;
	crypto_open(engine, &job, 1);
	assert_true(job.authentic);
	job.data[length - 1] ^= 1;
	crypto_open(engine, &job, 1);
	assert_false(job.authentic);
}

static void ah_matches_openssl_at_any_length(void **state)
{
	(void)state;
	for (unsigned i = 0; i < 2 * integrity_algorithm_count; i++) {
		struct test_key key =
			test_key_named("null", integrity_algorithms[i / 2].keyword, i % 2);

		for (unsigned length = 65; length < 330; length++)
			check_ah(&key, length);
		for (unsigned length = LENGTH_MAX - 20; length <= LENGTH_MAX; length++)
			check_ah(&key, length);
		test_key_destroy(&key);
	}
}

static void add_keys(const struct cipher_algorithm *cipher,
		     const struct integrity_algorithm *integrity)
{
	assert_true(key_count + 2 <= KEYS_MAX);
	keys[key_count++] = test_key_create((struct crypto_suite){cipher, integrity, false});
	keys[key_count++] = test_key_create((struct crypto_suite){cipher, integrity, true});
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_suite_matches_openssl_on_short_packets),
		cmocka_unit_test(each_suite_matches_openssl_on_a_lone_packet_and_on_the_longest),
		cmocka_unit_test(a_batch_may_mix_any_suites),
		cmocka_unit_test(ah_matches_openssl_at_any_length),
	};
	const enum crypto_engine_choice choices[] = {CRYPTO_ENGINE_IPSEC_MB, CRYPTO_ENGINE_AUTO};
	int failures = 0;

	for (size_t c = 0; c < cipher_algorithm_count; c++) {
		add_keys(&cipher_algorithms[c], NULL);
		for (size_t i = 0; i < integrity_algorithm_count; i++)
			if (!cipher_algorithms[c].icv_length && !integrity_algorithms[i].iv_length)
				add_keys(&cipher_algorithms[c], &integrity_algorithms[i]);
	}
	for (unsigned i = 0; i < 2; i++) {
		const char *error;

		engine = crypto_engine_create(choices[i], &error);
		assert_non_null(engine);
		failures +=
			cmocka_run_group_tests_name(crypto_engine_name(engine), tests, NULL, NULL);
		crypto_engine_destroy(engine);
	}
	return failures;
}
