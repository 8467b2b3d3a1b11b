/* The one table of algorithms. The parser, IKE's offers, exports and the docs all read it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CRYPTO_KEY_MAX 64
#define CRYPTO_IV_MAX 16
#define CRYPTO_ICV_MAX 32
#define ALGORITHMS_MAX 32 /* rows in either table */

enum cipher_mode {
	CIPHER_NULL,
	CIPHER_AES_CBC,
	CIPHER_AES_CTR,
	CIPHER_AES_GCM,
	CIPHER_AES_GMAC,
	CIPHER_AES_CCM,
	CIPHER_CHACHA20_POLY1305,
	CIPHER_DES_CBC,
	CIPHER_3DES_CBC,
};

enum integrity_mode {
	INTEGRITY_HMAC_MD5,
	INTEGRITY_HMAC_SHA1,
	INTEGRITY_HMAC_SHA256,
	INTEGRITY_HMAC_SHA384,
	INTEGRITY_HMAC_SHA512,
	INTEGRITY_AES_XCBC,
	INTEGRITY_AES_GMAC,
};

struct cipher_algorithm {
	const char *keyword;  /* strongSwan's, in lower case */
	uint16_t ike_id;      /* IANA, IKEv2 transform type 1 */
	uint8_t key_length;   /* bytes, without the salt */
	uint8_t salt_length;  /* appended to the key */
	uint8_t iv_length;    /* bytes on the wire */
	uint8_t block_length; /* the payload is padded to this: a power of two, at least 4 */
	uint8_t icv_length;   /* not 0 for a combined mode, which takes no integrity algorithm */
	bool legacy;
	enum cipher_mode mode;
	const char *aliases;	    /* separated by spaces, or NULL */
	const char *linux_name;	    /* XFRM's, or NULL; lengths tell apart rows that share one */
	const char *wireshark_name; /* in its ESP SA table; NULL if it has none */
};

struct integrity_algorithm {
	const char *keyword;
	uint16_t ike_id; /* IANA, IKEv2 transform type 3 */
	uint8_t key_length;
	uint8_t icv_length;
	bool legacy;
	enum integrity_mode mode;
	const char *aliases;	    /* separated by spaces, or NULL */
	const char *linux_name;	    /* XFRM's, or NULL; lengths tell apart rows that share one */
	const char *wireshark_name; /* in its ESP SA table; NULL if it has none */
	/*
	 * Not 0 only for AES-GMAC, which is for AH alone (RFC 4543 4; in ESP it is a cipher). So
	 * many bytes at the start of the ICV field are an IV: icv_length counts them, and they are
	 * not zeroed when opening. key_length counts the salt.
	 */
	uint8_t iv_length;
};

struct crypto_suite {
	const struct cipher_algorithm *cipher;	     /* never NULL: AH has the "null" cipher */
	const struct integrity_algorithm *integrity; /* NULL with a combined mode, or for none */
	bool esn;
};

extern const struct cipher_algorithm cipher_algorithms[];
extern const size_t cipher_algorithm_count;
extern const struct integrity_algorithm integrity_algorithms[];
extern const size_t integrity_algorithm_count;

/* By keyword or one of strongSwan's aliases for it, in any letter case. NULL if unknown. */
const struct cipher_algorithm *cipher_algorithm_find(const char *keyword);
const struct integrity_algorithm *integrity_algorithm_find(const char *keyword);

static inline unsigned crypto_suite_icv_length(const struct crypto_suite *suite)
{
	return suite->integrity ? suite->integrity->icv_length : suite->cipher->icv_length;
}
