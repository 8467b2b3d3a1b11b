#include "tests/crypto/packets.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "crypto/wide/gcm.h"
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

const struct wide_kernel *kernel_or_skip(const char *name)
{
	const struct wide_kernel *kernel = &wide_kernel_256;
	IMB_MGR *manager = mb_manager_create(false);
	bool lacks_gcm = strcmp(name, "GCM") == 0 && !(manager && wide_gcm_runs(manager));

	mb_manager_destroy(manager);
	if (strcmp(name, wide_kernel_128.name) == 0)
		kernel = &wide_kernel_128;
	else if (strcmp(name, wide_kernel_512.name) == 0)
		kernel = &wide_kernel_512;
	else if (strcmp(name, "GCM") != 0)
		assert_string_equal(name, kernel->name);
	if (lacks_gcm || !wide_kernel_runs(kernel)) {
		printf("This CPU cannot run the %s kernel.\n", name);
		exit(SKIPPED);
	}
	return kernel;
}
