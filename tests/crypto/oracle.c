#include "tests/crypto/oracle.h"

#include <endian.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/provider.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint8_t message[LENGTH_MAX + 32];

/* name has a %u for the key's bits, or none. */
static EVP_CIPHER_CTX *start(const char *name, unsigned key_length)
{
	EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
	char full_name[32];

	if (!OSSL_PROVIDER_available(NULL, "legacy"))
		assert_non_null(OSSL_PROVIDER_try_load(NULL, "legacy", 1));
	snprintf(full_name, sizeof(full_name), name, 8 * key_length);
	assert_true(EVP_EncryptInit(context, EVP_get_cipherbyname(full_name), NULL, NULL));
	return context;
}

static void encrypt_in_place(const char *name, const uint8_t *key, unsigned key_length,
			     const uint8_t *iv, uint8_t *bytes, int length)
{
	EVP_CIPHER_CTX *context = start(name, key_length);

	assert_true(EVP_EncryptInit(context, NULL, key, iv));
	assert_true(EVP_EncryptUpdate(context, bytes, &length, bytes, length));
	EVP_CIPHER_CTX_free(context);
}

struct combined_input {
	const char *name;
	const uint8_t *key; /* the salt follows it */
	unsigned key_length, salt_length;
	const uint8_t *iv;
	unsigned associated_length; /* of message */
	unsigned tag_length;
};

static void seal_combined(struct combined_input in, uint8_t *payload, int length, uint8_t *tag)
{
	EVP_CIPHER_CTX *context = start(in.name, in.key_length);
	bool ccm = in.salt_length == 3;
	uint8_t nonce[12];
	int done;

	memcpy(nonce, in.key + in.key_length, in.salt_length);
	memcpy(nonce + in.salt_length, in.iv, 8);
	assert_true(
		EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_IVLEN, in.salt_length + 8, NULL));
	if (ccm)
		EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, in.tag_length, NULL);
	assert_true(EVP_EncryptInit(context, NULL, in.key, nonce));
	if (ccm)
		assert_true(EVP_EncryptUpdate(context, NULL, &done, NULL, length));
	assert_true(EVP_EncryptUpdate(context, NULL, &done, message, in.associated_length));
	assert_true(EVP_EncryptUpdate(context, payload, &done, payload, length));
	assert_true(EVP_EncryptFinal(context, tag, &done));
	assert_true(EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, in.tag_length, tag));
	EVP_CIPHER_CTX_free(context);
}

/* RFC 3566 4, on message. */
static void xcbc(const uint8_t *key, unsigned length, uint8_t *mac)
{
	static const uint8_t zero_iv[16];
	unsigned padded = (length + 15) / 16 * 16;
	uint8_t derived[3][16];

	for (unsigned i = 0; i < 3; i++)
		memset(derived[i], i + 1, 16);
	encrypt_in_place("aes-128-ecb", key, 16, NULL, (uint8_t *)derived, sizeof(derived));
	memset(message + length, 0, 16);
	message[length] = 0x80;
	for (unsigned i = 0; i < 16; i++)
		message[padded - 16 + i] ^= derived[padded == length ? 1 : 2][i];
	encrypt_in_place("aes-128-cbc", derived[0], 16, zero_iv, message, padded);
	memcpy(mac, message + padded - 16, 16);
}

void oracle_mac(const struct test_key *key, const uint8_t *packet, unsigned length,
		uint64_t sequence, const uint8_t *iv, uint8_t mac[64])
{
	static const char *const digests[] = {
		[INTEGRITY_HMAC_MD5] = "md5",	    [INTEGRITY_HMAC_SHA1] = "sha1",
		[INTEGRITY_HMAC_SHA256] = "sha256", [INTEGRITY_HMAC_SHA384] = "sha384",
		[INTEGRITY_HMAC_SHA512] = "sha512",
	};
	const struct integrity_algorithm *integrity = key->suite.integrity;
	uint32_t high = htobe32(sequence >> 32);

	memcpy(message, packet, length);
	memcpy(message + length, &high, 4);
	length += key->suite.esn ? 4 : 0;
	if (integrity->mode == INTEGRITY_AES_XCBC) {
		xcbc(key->integrity_key, length, mac);
	} else if (integrity->mode == INTEGRITY_AES_GMAC) {
		memcpy(mac, iv, 8);
		seal_combined((struct combined_input){"aes-%u-gcm", key->integrity_key,
						      integrity->key_length - 4, 4, iv, length, 16},
			      message, 0, mac + 8);
	} else {
		assert_non_null(HMAC(EVP_get_digestbyname(digests[integrity->mode]),
				     key->integrity_key, integrity->key_length, message, length,
				     mac, NULL));
	}
}

static const char *const cipher_names[] = {
	[CIPHER_AES_CBC] = "aes-%u-cbc", [CIPHER_AES_CTR] = "aes-%u-ctr",
	[CIPHER_AES_GCM] = "aes-%u-gcm", [CIPHER_AES_GMAC] = "aes-%u-gcm",
	[CIPHER_AES_CCM] = "aes-%u-ccm", [CIPHER_CHACHA20_POLY1305] = "chacha20-poly1305",
	[CIPHER_DES_CBC] = "des-cbc",	 [CIPHER_3DES_CBC] = "des-ede3-cbc",
};

static void seal_esp_combined(const struct test_key *key, uint8_t *packet, unsigned length,
			      uint64_t sequence)
{
	const struct cipher_algorithm *cipher = key->suite.cipher;
	unsigned clear = cipher->mode == CIPHER_AES_GMAC ? length : 8;
	unsigned extra = key->suite.esn ? 4 : 0;
	uint32_t high = htobe32(sequence >> 32);

	memcpy(message, packet, 4);
	memcpy(message + 4, &high, 4);
	memcpy(message + 4 + extra, packet + 4, clear - 4);
	seal_combined((struct combined_input){cipher_names[cipher->mode], key->cipher_key,
					      cipher->key_length, cipher->salt_length, packet + 8,
					      clear + extra, cipher->icv_length},
		      packet + 16, cipher->mode == CIPHER_AES_GMAC ? 0 : length - 16,
		      packet + length);
}

void oracle_seal(const struct test_key *key, uint8_t *packet, unsigned length, uint64_t sequence)
{
	const struct cipher_algorithm *cipher = key->suite.cipher;
	unsigned offset = 8 + cipher->iv_length;
	uint8_t iv[16] = {[15] = 1}, mac[64];

	if (cipher->icv_length) {
		seal_esp_combined(key, packet, length, sequence);
		return;
	}
	memcpy(iv, key->cipher_key + cipher->key_length, cipher->salt_length);
	memcpy(iv + cipher->salt_length, packet + 8, cipher->iv_length);
	if (cipher->mode != CIPHER_NULL)
		encrypt_in_place(cipher_names[cipher->mode], key->cipher_key, cipher->key_length,
				 iv, packet + offset, length - offset);
	if (key->suite.integrity) {
		oracle_mac(key, packet, length, sequence, iv, mac);
		memcpy(packet + length, mac, key->suite.integrity->icv_length);
	}
}

void batch_add(struct batch *batch, const struct test_key *key, unsigned payload)
{
	const struct cipher_algorithm *cipher = key->suite.cipher;
	/* Without a block cipher, a peer may fail to pad to four bytes. */
	unsigned length = cipher->block_length > 4 ? esp_length(&key->suite, payload)
						   : 8 + cipher->iv_length + payload;
	unsigned i = batch->count++;

	batch->keys[i] = key;
	batch->jobs[i] = guarded_job(i, key, length);
	batch->plain[i] = memcpy(malloc(length), batch->jobs[i].data, length);
}

static void check_sealed(const struct crypto_job *job, const struct test_key *key, uint8_t *plain)
{
	static uint8_t expected[LENGTH_MAX + CRYPTO_ICV_MAX];
	const struct crypto_suite *suite = &key->suite;

	memcpy(plain + 8, job->data + 8, suite->cipher->iv_length);
	memcpy(expected, plain, job->length);
	oracle_seal(key, expected, job->length, job->sequence);
	if (memcmp(job->data, expected, job->length + crypto_suite_icv_length(suite)) != 0)
		fail_msg("%s-%s, ESN %d, %u bytes", suite->cipher->keyword,
			 suite->integrity ? suite->integrity->keyword : "", suite->esn,
			 job->length);
}

/* Changes one bit that the ICV covers, or one of the ICV itself. */
static void forge(struct crypto_job *job, const struct crypto_suite *suite)
{
	if (suite->esn && random_below(4) == 0)
		job->sequence ^= 1ULL << (32 + random_below(32));
	else
		job->data[random_below(job->length + crypto_suite_icv_length(suite))] ^=
			1 << random_below(8);
}

/* Combined modes decrypt in the same pass that finds a forgery. Others leave it as it came. */
static bool is_wiped(const struct cipher_algorithm *cipher)
{
	return cipher->icv_length && cipher->mode != CIPHER_AES_GMAC;
}

void check_round_trip(struct crypto_engine *engine, struct batch *batch)
{
	check_exchange(engine, engine, batch);
}

void check_exchange(struct crypto_engine *sealer, struct crypto_engine *opener, struct batch *batch)
{
	bool forged[CRYPTO_BATCH_MAX] = {false};

	crypto_seal(sealer, batch->jobs, batch->count);
	for (unsigned i = 0; i < batch->count; i++) {
		const struct test_key *key = batch->keys[i];
		struct crypto_job *job = &batch->jobs[i];

		check_sealed(job, key, batch->plain[i]);
		forged[i] = crypto_suite_icv_length(&key->suite) && random_below(8) == 0;
		if (forged[i]) {
			forge(job, &key->suite);
			memcpy(batch->plain[i], job->data, job->length);
			if (is_wiped(key->suite.cipher))
				memset(batch->plain[i] + 16, 0, job->length - 16);
		}
		job->key = key->open;
		job->authentic = forged[i];
	}
	crypto_open(opener, batch->jobs, batch->count);
	for (unsigned i = 0; i < batch->count; i++) {
		assert_int_equal(batch->jobs[i].authentic, !forged[i]);
		assert_memory_equal(batch->jobs[i].data, batch->plain[i], batch->jobs[i].length);
		free(batch->plain[i]);
	}
	batch->count = 0;
}
