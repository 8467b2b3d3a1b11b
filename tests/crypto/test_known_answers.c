/* The answers that the gateway carries are OpenSSL's, and this machine's ipsec-mb gives them. */
#include <inttypes.h>
#include <stdio.h>

#include "tests/crypto/oracle.h"

#include "crypto/iv.h"
#include "crypto/known_answers.h"

static void seal_with_openssl(struct crypto_job *job, struct crypto_suite suite,
			      const uint8_t secrets[2][CRYPTO_KEY_MAX])
{
	struct test_key key = {.suite = suite};
	uint64_t iv = htobe64(job->sequence);
	uint8_t mac[64];

	key.suite.esn = job->key->esn;
	memcpy(key.cipher_key, secrets[0], CRYPTO_KEY_MAX);
	memcpy(key.integrity_key, secrets[1], CRYPTO_KEY_MAX);
	if (suite.integrity) {
		oracle_mac(&key, job->data, job->length, job->sequence, (uint8_t *)&iv, mac);
		memcpy(job->icv, mac, suite.integrity->icv_length);
		return;
	}
	if (suite.cipher->salt_length)
		memcpy(job_iv(job), &iv, sizeof(iv));
	oracle_seal(&key, job->data, job->length, job->sequence);
}

static bool is_openssls_answer(struct crypto_suite suite)
{
	static const unsigned counts[] = KNOWN_ANSWER_COUNTS;
	static struct trial_packets packets;
	struct trial_keys keys;
	uint64_t sum = 0;

	assert_true(trial_keys_create(&keys, suite, KNOWN_ANSWER_ESN, false));
	for (unsigned run = 0; run < sizeof(counts) / sizeof(*counts); run++) {
		trial_make(&packets, &keys, TRIAL_KEYS, counts[run]);
		for (unsigned i = 0; i < packets.count; i++)
			seal_with_openssl(&packets.jobs[i], suite, keys.secrets[i % TRIAL_KEYS]);
		sum = trial_checksum(&packets, sum);
	}
	trial_keys_destroy(&keys);
	if (sum != known_answer(&suite))
		printf("%s: {\"%s\", 0x%016" PRIx64 "},\n",
		       suite.integrity ? "integrities" : "ciphers",
		       suite.integrity ? suite.integrity->keyword : suite.cipher->keyword, sum);
	return sum == known_answer(&suite);
}

static bool is_not_refused(struct crypto_suite suite)
{
	return crypto_check(&suite) != CRYPTO_WRONG;
}

static unsigned count_failing(bool (*holds)(struct crypto_suite))
{
	unsigned count = 0;

	for (size_t i = 0; i < cipher_algorithm_count; i++)
		count += !holds((struct crypto_suite){&cipher_algorithms[i]});
	for (size_t i = 0; i < integrity_algorithm_count; i++)
		count += !holds((struct crypto_suite){cipher_algorithm_find("null"),
						      &integrity_algorithms[i]});
	return count;
}

static void each_algorithm_has_openssls_answer(void **state)
{
	(void)state;
	assert_int_equal(count_failing(is_openssls_answer), 0);
}

static void ipsec_mb_gives_each_answer(void **state)
{
	(void)state;
	assert_int_equal(count_failing(is_not_refused), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_algorithm_has_openssls_answer),
		cmocka_unit_test(ipsec_mb_gives_each_answer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
