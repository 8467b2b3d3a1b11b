/* Random keys and packets for the tests, each packet between two pages that fault when touched. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "crypto/crypto.h"

#define LENGTH_MAX 65535

struct test_key {
	struct crypto_suite suite;
	uint8_t cipher_key[CRYPTO_KEY_MAX];
	uint8_t integrity_key[CRYPTO_KEY_MAX];
	struct crypto_key *seal, *open;
};

/* Seeded, so that a failure repeats. */
unsigned random_below(unsigned limit);
void random_fill(uint8_t *bytes, size_t length);

struct test_key test_key_create(struct crypto_suite suite);
struct test_key test_key_named(const char *cipher, const char *integrity, bool esn);
void test_key_destroy(struct test_key *key);

/* The length of a job for ESP with at least so many bytes of payload. */
unsigned esp_length(const struct crypto_suite *suite, unsigned payload);

/*
 * A job for sealing random bytes, in the buffer of that number (below CRYPTO_BATCH_MAX). By chance
 * its first byte borders on a guard page, or the last of its tailroom does, or it lies at any
 * alignment.
 */
struct crypto_job guarded_job(unsigned buffer, const struct test_key *key, unsigned length);

/* The exit status that meson counts as a skipped test. */
#define SKIPPED 77

/* One of the two. */
struct tested_kernel {
	const struct wide_kernel *cbc;
	const struct gcm_kernel *gcm;
};

/* The arguments are CBC or GCM, and the kernel's name. Exits if this CPU cannot run it. */
struct tested_kernel kernel_or_skip(int argc, char **argv);
