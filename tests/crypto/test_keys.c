/* The tables' names, the size of keys, and the IVs made under them. */
#include <endian.h>
#include <intel-ipsec-mb.h>
#include <string.h>

#include "crypto/key.h"
#include "tests/crypto/packets.h"

static void aliases_are_found_in_any_letter_case(void **state)
{
	(void)state;
	assert_string_equal(cipher_algorithm_find("AES")->keyword, "aes128");
	assert_string_equal(cipher_algorithm_find("aes256GCM")->keyword, "aes256gcm16");
	assert_string_equal(cipher_algorithm_find("aes256gcm128")->keyword, "aes256gcm16");
	assert_string_equal(cipher_algorithm_find("aes128ccm64")->keyword, "aes128ccm8");
	assert_string_equal(integrity_algorithm_find("SHA2_256")->keyword, "sha256");
	assert_null(cipher_algorithm_find(""));
	assert_null(cipher_algorithm_find("aes128gcm1"));
	assert_null(cipher_algorithm_find("aes128gcm128 aes128gcm"));
	assert_null(integrity_algorithm_find("aes128"));
}

static void keys_are_small(void **state)
{
	struct test_key cbc = test_key_named("aes256", "sha1", false);
	struct test_key gcm = test_key_named("aes256gcm16", NULL, false);
	const size_t library = sizeof(struct gcm_key_data); /* 1,008 bytes, and more from 2.0 on */

	(void)state;
	assert_in_range(64 * cbc.seal->cache_lines, 1, 400);
	assert_in_range(64 * gcm.seal->cache_lines, 1, 1024 + library);
	/* An engine reads one of its two schedules. */
	assert_in_range(gcm.seal->mac_offset, 1, 1200);
	assert_in_range(64 + 64 * gcm.seal->cache_lines - gcm.seal->mac_offset, 1, 176 + library);
	test_key_destroy(&cbc);
	test_key_destroy(&gcm);
}

static uint64_t iv_at(struct crypto_engine *engine, const struct test_key *key, uint64_t sequence)
{
	struct crypto_job job = guarded_job(0, key, esp_length(&key->suite, 16));
	uint64_t iv;

	job.sequence = sequence;
	crypto_seal(engine, &job, 1);
	memcpy(&iv, job.data + 8, sizeof(iv));
	return be64toh(iv);
}

static void counter_ivs_follow_the_sequence_from_a_new_base_at_each_install(void **state)
{
	const char *error;
	struct crypto_engine *engine = crypto_engine_create(CRYPTO_ENGINE_AUTO, &error);

	(void)state;
	for (size_t c = 0; c < cipher_algorithm_count; c++) {
		if (!cipher_algorithms[c].salt_length)
			continue;
		struct test_key key = test_key_named(cipher_algorithms[c].keyword, NULL, true);
		uint64_t first = iv_at(engine, &key, 1);

		assert_int_equal(iv_at(engine, &key, 1 + (5ULL << 32)) - first, 5ULL << 32);
		crypto_key_destroy(key.seal);
		key.seal = crypto_key_create(&key.suite, CRYPTO_SEAL, key.cipher_key, NULL);
		assert_int_not_equal(iv_at(engine, &key, 1), first);
		test_key_destroy(&key);
	}
	crypto_engine_destroy(engine);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(aliases_are_found_in_any_letter_case),
		cmocka_unit_test(keys_are_small),
		cmocka_unit_test(counter_ivs_follow_the_sequence_from_a_new_base_at_each_install),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
