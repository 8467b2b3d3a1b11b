/* What a key holds. For the files of crypto/ only. */
#pragma once

#include <stdalign.h>

#include "crypto/crypto.h"

#define ESP_HEADER_LENGTH 8

/* Schedules of AES-XCBC (RFC 3566 4). */
struct xcbc_schedule {
	alignas(16) uint32_t k1[44];
	uint8_t k2[16];
	uint8_t k3[16];
};

/* One cache line, and then only as much as the suite needs. */
struct crypto_key {
	uint16_t group; /* equal for keys whose jobs can share a burst */
	uint16_t mac_offset;
	uint8_t cipher_mode;	/* enum cipher_mode */
	uint8_t integrity_mode; /* enum integrity_mode, if has_integrity */
	bool has_integrity : 1;
	bool sse_only : 1; /* see crypto_check() */
	bool esn;
	uint8_t key_length; /* of the cipher's key, or of AES-GMAC's in AH */
	uint8_t iv_length;
	uint8_t icv_length;
	uint8_t cache_lines;
	uint8_t salt[4];
	uint64_t iv_base;
	uint32_t short_mac[2][5]; /* HMAC's inner and outer states, where they fit */
	alignas(64) uint8_t schedule[];
};

/* As crypto_key_create(), but with no check, and an IV base of 0. */
struct crypto_key *key_expand(const struct crypto_suite *suite, enum crypto_direction direction,
			      const uint8_t *cipher_key, const uint8_t *integrity_key,
			      bool sse_only);

/* Whether one pass makes the ICV, under a nonce. */
static inline bool key_is_combined(const struct crypto_key *key)
{
	return key->has_integrity ? key->integrity_mode == INTEGRITY_AES_GMAC : key->icv_length > 0;
}

static inline bool key_is_cbc(const struct crypto_key *key)
{
	return key->cipher_mode == CIPHER_AES_CBC || key->cipher_mode == CIPHER_DES_CBC ||
	       key->cipher_mode == CIPHER_3DES_CBC;
}

/*
 * The integrity algorithm's schedule. For HMAC: the inner state, then the outer one. For GCM and
 * GMAC: ipsec-mb's, which the GCM kernel never reads.
 */
static inline const void *key_mac(const struct crypto_key *key)
{
	return (const uint8_t *)key + key->mac_offset;
}

static inline unsigned hmac_state_size(enum integrity_mode mode)
{
	if (mode == INTEGRITY_HMAC_MD5 || mode == INTEGRITY_HMAC_SHA1)
		return 20;
	return mode == INTEGRITY_HMAC_SHA256 ? 32 : 64;
}

static inline uint8_t *job_iv(const struct crypto_job *job)
{
	return job->data + ESP_HEADER_LENGTH;
}

static inline unsigned job_payload_offset(const struct crypto_job *job)
{
	return ESP_HEADER_LENGTH + job->key->iv_length;
}
