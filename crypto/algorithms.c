#include "crypto/algorithms.h"

#include <string.h>
#include <strings.h>

/* Each family's rows differ only in the sizes of key and ICV. */
#define AES_CBC(bits, other_names)                                                           \
	{                                                                                    \
		.keyword = "aes" #bits, .aliases = (other_names), .mode = CIPHER_AES_CBC,    \
		.ike_id = 12, .key_length = (bits) / 8, .iv_length = 16, .block_length = 16, \
		.linux_name = "cbc(aes)", .wireshark_name = "AES-CBC [RFC3602]"              \
	}
#define AES_CTR(bits)                                                                          \
	{                                                                                      \
		.keyword = "aes" #bits "ctr", .mode = CIPHER_AES_CTR, .ike_id = 13,            \
		.key_length = (bits) / 8, .salt_length = 4, .iv_length = 8, .block_length = 4, \
		.linux_name = "rfc3686(ctr(aes))", .wireshark_name = "AES-CTR [RFC3686]"       \
	}
#define AES_CCM(bits, icv, other_names)                                                     \
	{                                                                                   \
		.keyword = "aes" #bits "ccm" #icv, .aliases = (other_names),                \
		.mode = CIPHER_AES_CCM, .ike_id = 12 + (icv) / 4, .key_length = (bits) / 8, \
		.salt_length = 3, .iv_length = 8, .block_length = 4, .icv_length = (icv),   \
		.linux_name = "rfc4309(ccm(aes))"                                           \
	}
#define AES_GCM(bits, icv, other_names)                                                     \
	{                                                                                   \
		.keyword = "aes" #bits "gcm" #icv, .aliases = (other_names),                \
		.mode = CIPHER_AES_GCM, .ike_id = 16 + (icv) / 4, .key_length = (bits) / 8, \
		.salt_length = 4, .iv_length = 8, .block_length = 4, .icv_length = (icv),   \
		.linux_name = "rfc4106(gcm(aes))",                                          \
		.wireshark_name = "AES-GCM with " #icv " octet ICV [RFC4106]"               \
	}
#define AES_GMAC(bits)                                                                         \
	{                                                                                      \
		.keyword = "aes" #bits "gmac", .mode = CIPHER_AES_GMAC, .ike_id = 21,          \
		.key_length = (bits) / 8, .salt_length = 4, .iv_length = 8, .block_length = 4, \
		.icv_length = 16, .linux_name = "rfc4543(gcm(aes))"                            \
	}

const struct cipher_algorithm cipher_algorithms[] = {
	AES_CBC(128, "aes"),
	AES_CBC(192, NULL),
	AES_CBC(256, NULL),
	AES_CTR(128),
	AES_CTR(192),
	AES_CTR(256),
	AES_GCM(128, 16, "aes128gcm128 aes128gcm"),
	AES_GCM(192, 16, "aes192gcm128 aes192gcm"),
	AES_GCM(256, 16, "aes256gcm128 aes256gcm"),
	AES_GCM(128, 12, "aes128gcm96"),
	AES_GCM(192, 12, "aes192gcm96"),
	AES_GCM(256, 12, "aes256gcm96"),
	AES_GCM(128, 8, "aes128gcm64"),
	AES_GCM(192, 8, "aes192gcm64"),
	AES_GCM(256, 8, "aes256gcm64"),
	AES_CCM(128, 16, "aes128ccm128 aes128ccm"),
	AES_CCM(256, 16, "aes256ccm128 aes256ccm"),
	AES_CCM(128, 12, "aes128ccm96"),
	AES_CCM(256, 12, "aes256ccm96"),
	AES_CCM(128, 8, "aes128ccm64"),
	AES_CCM(256, 8, "aes256ccm64"),
	AES_GMAC(128),
	AES_GMAC(192),
	AES_GMAC(256),
	{.keyword = "chacha20poly1305",
	 .mode = CIPHER_CHACHA20_POLY1305,
	 .ike_id = 28,
	 .key_length = 32,
	 .salt_length = 4,
	 .iv_length = 8,
	 .block_length = 4,
	 .icv_length = 16,
	 .linux_name = "rfc7539esp(chacha20,poly1305)"},
	{.keyword = "null",
	 .mode = CIPHER_NULL,
	 .ike_id = 11,
	 .block_length = 4,
	 .linux_name = "ecb(cipher_null)",
	 .wireshark_name = "NULL"},
	{.keyword = "3des",
	 .mode = CIPHER_3DES_CBC,
	 .ike_id = 3,
	 .key_length = 24,
	 .iv_length = 8,
	 .block_length = 8,
	 .legacy = true,
	 .linux_name = "cbc(des3_ede)",
	 .wireshark_name = "TripleDES-CBC [RFC2451]"},
	{.keyword = "des",
	 .mode = CIPHER_DES_CBC,
	 .ike_id = 2,
	 .key_length = 8,
	 .iv_length = 8,
	 .block_length = 8,
	 .legacy = true,
	 .linux_name = "cbc(des)",
	 .wireshark_name = "DES-CBC [RFC2405]"},
};
const size_t cipher_algorithm_count = sizeof(cipher_algorithms) / sizeof(cipher_algorithms[0]);

/* keyword, IKE, key, ICV, legacy, mode, aliases, Linux, Wireshark */
const struct integrity_algorithm integrity_algorithms[] = {
	{"sha1", 2, 20, 12, false, INTEGRITY_HMAC_SHA1, "sha", "hmac(sha1)",
	 "HMAC-SHA-1-96 [RFC2404]"},
	{"sha256", 12, 32, 16, false, INTEGRITY_HMAC_SHA256, "sha2_256", "hmac(sha256)",
	 "HMAC-SHA-256-128 [RFC4868]"},
	/* IANA has no number for this draft's truncation: 1026 is strongSwan's private one. */
	{"sha256_96", 1026, 32, 12, false, INTEGRITY_HMAC_SHA256, "sha2_256_96", "hmac(sha256)",
	 "HMAC-SHA-256-96 [draft-ietf-ipsec-ciph-sha-256-00]"},
	{"sha384", 13, 48, 24, false, INTEGRITY_HMAC_SHA384, "sha2_384", "hmac(sha384)",
	 "HMAC-SHA-384-192 [RFC4868]"},
	{"sha512", 14, 64, 32, false, INTEGRITY_HMAC_SHA512, "sha2_512", "hmac(sha512)",
	 "HMAC-SHA-512-256 [RFC4868]"},
	{"aesxcbc", 5, 16, 12, false, INTEGRITY_AES_XCBC, NULL, "xcbc(aes)", NULL},
	{"aes128gmac", 9, 20, 24, false, INTEGRITY_AES_GMAC, .iv_length = 8},
	{"aes192gmac", 10, 28, 24, false, INTEGRITY_AES_GMAC, .iv_length = 8},
	{"aes256gmac", 11, 36, 24, false, INTEGRITY_AES_GMAC, .iv_length = 8},
	{"md5", 1, 16, 12, true, INTEGRITY_HMAC_MD5, NULL, "hmac(md5)", "HMAC-MD5-96 [RFC2403]"},
};
const size_t integrity_algorithm_count =
	sizeof(integrity_algorithms) / sizeof(integrity_algorithms[0]);

_Static_assert(sizeof(cipher_algorithms) <= ALGORITHMS_MAX * sizeof(cipher_algorithms[0]) &&
		       sizeof(integrity_algorithms) <=
			       ALGORITHMS_MAX * sizeof(integrity_algorithms[0]),
	       "raise ALGORITHMS_MAX");

static bool is_among(const char *word, const char *list)
{
	size_t length = strlen(word);

	while (list && *list) {
		size_t span = strcspn(list, " ");

		if (span == length && strncasecmp(word, list, span) == 0)
			return true;
		list += span + strspn(list + span, " ");
	}
	return false;
}

const struct cipher_algorithm *cipher_algorithm_find(const char *keyword)
{
	for (size_t i = 0; i < cipher_algorithm_count; i++) {
		const struct cipher_algorithm *row = &cipher_algorithms[i];

		if (is_among(keyword, row->keyword) || is_among(keyword, row->aliases))
			return row;
	}
	return NULL;
}

const struct integrity_algorithm *integrity_algorithm_find(const char *keyword)
{
	for (size_t i = 0; i < integrity_algorithm_count; i++) {
		const struct integrity_algorithm *row = &integrity_algorithms[i];

		if (is_among(keyword, row->keyword) || is_among(keyword, row->aliases))
			return row;
	}
	return NULL;
}
