#include "tests/crypto/packets.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "crypto/wide/gcm/gcm.h"
#include "crypto/wide/wide.h"

#define PAGE 4096
#define BUFFER_SIZE (17 * PAGE)

static uint64_t random_next(void)
{
	static uint64_t state = 1;

	state ^= state << 13;
	state ^= state >> 7;
	state ^= state << 17;
	return state;
}

unsigned random_below(unsigned limit)
{
	return (random_next() >> 16) % limit;
}

void random_fill(uint8_t *bytes, size_t length)
{
	for (size_t i = 0; i < length; i += 8) {
		uint64_t word = random_next();

		if (length - i >= 8)
			memcpy(bytes + i, &word, 8);
		else
			memcpy(bytes + i, &word, length - i);
	}
}

struct test_key test_key_create(struct crypto_suite suite)
{
	struct test_key key = {.suite = suite};

	random_fill(key.cipher_key, sizeof(key.cipher_key));
	random_fill(key.integrity_key, sizeof(key.integrity_key));
	key.seal = crypto_key_create(&suite, CRYPTO_SEAL, key.cipher_key, key.integrity_key);
	key.open = crypto_key_create(&suite, CRYPTO_OPEN, key.cipher_key, key.integrity_key);
	assert_true(key.seal && key.open);
	return key;
}

struct test_key test_key_named(const char *cipher, const char *integrity, bool esn)
{
	return test_key_create(
		(struct crypto_suite){cipher_algorithm_find(cipher),
				      integrity ? integrity_algorithm_find(integrity) : NULL, esn});
}

void test_key_destroy(struct test_key *key)
{
	crypto_key_destroy(key->seal);
	crypto_key_destroy(key->open);
}

unsigned esp_length(const struct crypto_suite *suite, unsigned payload)
{
	unsigned block = suite->cipher->block_length;

	return 8 + suite->cipher->iv_length + (payload + block - 1) / block * block;
}

static uint8_t *guarded_buffer(unsigned number)
{
	static uint8_t *buffers[CRYPTO_BATCH_MAX];

	if (!buffers[number]) {
		uint8_t *pages = mmap(NULL, BUFFER_SIZE + 2 * PAGE, PROT_NONE,
				      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		assert_true(pages != MAP_FAILED);
		assert_int_equal(mprotect(pages + PAGE, BUFFER_SIZE, PROT_READ | PROT_WRITE), 0);
		buffers[number] = pages + PAGE;
	}
	return buffers[number];
}

struct crypto_job guarded_job(unsigned buffer, const struct test_key *key, unsigned length)
{
	uint8_t *data = guarded_buffer(buffer);
	unsigned places[] = {0, BUFFER_SIZE - length - CRYPTO_TAILROOM, random_below(64)};

	data += places[random_below(3)];
	random_fill(data, length + CRYPTO_TAILROOM);
	return (struct crypto_job){.key = key->seal,
				   .data = data,
				   .icv = data + length,
				   .sequence = random_next(),
				   .length = length};
}

struct tested_kernel kernel_or_skip(int argc, char **argv)
{
	struct tested_kernel found = {0};

	assert_int_equal(argc, 3);
	for (unsigned i = 0; wide_kernels[i] && strcmp(argv[1], "CBC") == 0; i++)
		if (strcmp(argv[2], wide_kernels[i]->name) == 0)
			found.cbc = wide_kernels[i];
	for (unsigned i = 0; gcm_kernels[i] && strcmp(argv[1], "GCM") == 0; i++)
		if (strcmp(argv[2], gcm_kernels[i]->name) == 0)
			found.gcm = gcm_kernels[i];
	if (!found.cbc && !found.gcm) {
		printf("There is no %s %s kernel.\n", argv[2], argv[1]);
		exit(EXIT_FAILURE);
	}
	if (!cpu_has(found.cbc ? found.cbc->needs : found.gcm->needs)) {
		printf("This CPU cannot run the %s %s kernel.\n", argv[2], argv[1]);
		exit(SKIPPED);
	}
	return found;
}
