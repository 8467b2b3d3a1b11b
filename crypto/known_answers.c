/*
 * A library's version does not tell whether it is right: Debian 13's ipsec-mb 2.0 gives the packets
 * of a DES batch each other's output on AVX-512, and upstream's 2.0 does not. So each algorithm is
 * tried on this very CPU before its first key is made.
 */
#include "crypto/known_answers.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "crypto/mb.h"

struct answer {
	const char *keyword;
	uint64_t checksum;
};

/* From OpenSSL. tests/crypto/test_known_answers.c computes them, and prints any that differ. */
static const struct answer ciphers[] = {
	{"aes128", 0x7fdcce2de0d2f383},
	{"aes192", 0x2a5e9dbe6767638d},
	{"aes256", 0x4fdbba7cb5733db1},
	{"aes128ctr", 0xde87b6f4b25e16a0},
	{"aes192ctr", 0xc050d4a27d0338ee},
	{"aes256ctr", 0x26cda8ab6c2c4b2f},
	{"aes128gcm16", 0x7ff51fcda9b1c09a},
	{"aes192gcm16", 0xa06d0dcc58bd56fa},
	{"aes256gcm16", 0x05afd614d90de340},
	{"aes128gcm12", 0xc27773d700027687},
	{"aes192gcm12", 0x9e344076b3a49778},
	{"aes256gcm12", 0xba80447eb460de35},
	{"aes128gcm8", 0xf8f4e6d3d6878f15},
	{"aes192gcm8", 0x0dd9437cb7c58a17},
	{"aes256gcm8", 0xb7e84e5667a462e3},
	{"aes128ccm16", 0x762b70ed3f45575c},
	{"aes256ccm16", 0x0b7f31f4730d9953},
	{"aes128ccm12", 0x259f86c9497e53c5},
	{"aes256ccm12", 0x21fa82fc3478dd18},
	{"aes128ccm8", 0x146f8c5cfb8970e4},
	{"aes256ccm8", 0x3431708a33886400},
	{"aes128gmac", 0x01b86ee06f1f5c1d},
	{"aes192gmac", 0xa0c96789ffc0ce48},
	{"aes256gmac", 0x3e2e857cdc37c819},
	{"chacha20poly1305", 0x7a0d9f2644e9b4e4},
	{"null", 0x876c7e489eabb7a1},
	{"3des", 0xcac19a62fb7ca067},
	{"des", 0x68c94a181143e04a},
	{},
};
static const struct answer integrities[] = {
	{"sha1", 0xd134a19bee187443},
	{"sha256", 0x5eec41d52726c33c},
	{"sha256_96", 0x4080e4f5af9c59a5},
	{"sha384", 0x306a53b392b2ceb1},
	{"sha512", 0x9abb04c2616e8d6b},
	{"aesxcbc", 0x592ff20a7602e166},
	{"aes128gmac", 0xb0261e1ba71423d7},
	{"aes192gmac", 0x7fc3c7009aae9423},
	{"aes256gmac", 0xaf08bc6ca96cf876},
	{"md5", 0xefa162167b39debf},
	{},
};

enum outcome {
	UNTRIED,
	PASSED,
	FAILED,
};

struct trial {
	struct mb_engine mb;
	struct trial_keys keys;
	struct trial_packets packets;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* By the algorithm's row, and then by sse_only. */
static uint8_t cipher_outcomes[ALGORITHMS_MAX][2], integrity_outcomes[ALGORITHMS_MAX][2];

uint64_t known_answer(const struct crypto_suite *suite)
{
	const char *keyword = suite->integrity ? suite->integrity->keyword : suite->cipher->keyword;
	const struct answer *row = suite->integrity ? integrities : ciphers;

	while (row->keyword && strcmp(row->keyword, keyword) != 0)
		row++;
	return row->checksum;
}

static bool gives_answer(struct trial *trial, uint64_t answer)
{
	static const unsigned counts[] = KNOWN_ANSWER_COUNTS;
	struct trial_packets *packets = &trial->packets;
	uint64_t sum = 0;

	for (unsigned i = 0; i < sizeof(counts) / sizeof(*counts); i++) {
		trial_make(packets, &trial->keys, TRIAL_KEYS, counts[i]);
		mb_seal(&trial->mb, packets->sorted, counts[i]);
		sum = trial_checksum(packets, sum);
		trial_receive(packets, &trial->keys);
		mb_open(&trial->mb, packets->sorted, counts[i]);
		if (!trial_is_opened(packets))
			return false;
	}
	return sum == answer;
}

/* UNTRIED if memory is short, or the CPU cannot run ipsec-mb at all. */
static enum outcome try_alone(const struct crypto_suite *suite, bool sse_only)
{
	struct trial *trial = calloc(1, sizeof(*trial));
	enum outcome outcome = UNTRIED;

	if (!trial)
		return UNTRIED;
	if (mb_engine_init(&trial->mb) &&
	    trial_keys_create(&trial->keys, *suite, KNOWN_ANSWER_ESN, sse_only))
		outcome = gives_answer(trial, known_answer(suite)) ? PASSED : FAILED;
	trial_keys_destroy(&trial->keys);
	mb_engine_free(&trial->mb);
	free(trial);
	return outcome;
}

static bool fails(uint8_t *outcome, const struct cipher_algorithm *cipher,
		  const struct integrity_algorithm *integrity, bool sse_only)
{
	if (*outcome == UNTRIED)
		*outcome = try_alone(
			&(struct crypto_suite){cipher ?: cipher_algorithm_find("null"), integrity},
			sse_only);
	return *outcome == FAILED;
}

/* ipsec-mb runs a suite's cipher and its integrity algorithm in separate bursts. */
static bool suite_fails(const struct crypto_suite *suite, bool sse_only)
{
	if (fails(&cipher_outcomes[suite->cipher - cipher_algorithms][sse_only], suite->cipher,
		  NULL, sse_only))
		return true;
	return suite->integrity &&
	       fails(&integrity_outcomes[suite->integrity - integrity_algorithms][sse_only], NULL,
		     suite->integrity, sse_only);
}

enum crypto_verdict crypto_check(const struct crypto_suite *suite)
{
	enum crypto_verdict verdict = CRYPTO_RIGHT;

	pthread_mutex_lock(&lock);
	if (suite_fails(suite, false))
		verdict = suite_fails(suite, true) ? CRYPTO_WRONG : CRYPTO_RIGHT_ON_SSE;
	pthread_mutex_unlock(&lock);
	return verdict;
}
