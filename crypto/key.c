#include "crypto/key.h"

#include <pthread.h>
#include <string.h>

#include "crypto/mb.h"
#include "crypto/wide/gcm/gcm.h"
#include "memory/lines.h"

/* ipsec-mb wants a table of pointers to the three schedules of 3DES. */
struct des_schedule {
	const void *each[4];
	uint64_t rounds[3][IMB_DES_KEY_SCHED_SIZE / 8];
};

/* They lend their stateless functions, which lay out a key as every engine on this CPU reads it. */
static IMB_MGR *expanders[2]; /* by sse_only */

static void create_expanders(void)
{
	expanders[false] = mb_manager_create(false);
	expanders[true] = mb_manager_create(true);
}

static size_t cipher_schedule_size(const struct cipher_algorithm *cipher)
{
	switch (cipher->mode) {
	case CIPHER_NULL:
	case CIPHER_AES_GMAC:
		return 0;
	case CIPHER_AES_GCM:
		return sizeof(struct gcm_schedule);
	case CIPHER_CHACHA20_POLY1305:
		return cipher->key_length;
	case CIPHER_DES_CBC:
	case CIPHER_3DES_CBC:
		return sizeof(struct des_schedule);
	default:
		return 16 * (cipher->key_length / 4 + 7);
	}
}

static size_t mac_schedule_size(const struct crypto_suite *suite)
{
	if (suite->cipher->mode == CIPHER_AES_GCM || suite->cipher->mode == CIPHER_AES_GMAC)
		return sizeof(struct gcm_key_data);
	if (!suite->integrity)
		return 0;
	if (suite->integrity->mode == INTEGRITY_AES_XCBC)
		return sizeof(struct xcbc_schedule);
	if (suite->integrity->mode == INTEGRITY_AES_GMAC)
		return sizeof(struct gcm_key_data);
	return 2 * hmac_state_size(suite->integrity->mode);
}

static void expand_aes(struct crypto_key *key, void *schedule, const uint8_t *secret, bool inverse)
{
	alignas(16) uint8_t unused[15 * 16];
	keyexp_t expand = FOR_AES_KEY(key->key_length, expanders[key->sse_only]->keyexp_, );

	expand(secret, inverse ? unused : schedule, inverse ? schedule : unused);
	explicit_bzero(unused, sizeof(unused));
}

static void expand_gmac(struct crypto_key *key, const uint8_t *secret)
{
	void *schedule = (uint8_t *)key + key->mac_offset;

	FOR_AES_KEY(key->key_length, expanders[key->sse_only]->gcm, _pre)(secret, schedule);
}

/* A key does not know which engine will use it, so it has a schedule for each. */
static void expand_gcm(struct crypto_key *key, const uint8_t *secret)
{
	struct gcm_schedule *schedule = (struct gcm_schedule *)key->schedule;

	expand_aes(key, schedule->round_keys, secret, false);
	gcm_derive_powers(schedule, aes_rounds(key));
	expand_gmac(key, secret);
}

static void expand_des(struct crypto_key *key, const uint8_t *secret)
{
	struct des_schedule *schedule = (struct des_schedule *)key->schedule;

	for (size_t i = 0; i < key->key_length / 8; i++) {
		IMB_DES_KEYSCHED(expanders[key->sse_only], schedule->rounds[i], secret + 8 * i);
		schedule->each[i] = schedule->rounds[i];
	}
}

static void expand_cipher(struct crypto_key *key, const struct cipher_algorithm *cipher,
			  enum crypto_direction direction, const uint8_t *secret)
{
	switch (cipher->mode) {
	case CIPHER_NULL:
		return;
	case CIPHER_AES_GCM:
		expand_gcm(key, secret);
		break;
	case CIPHER_AES_GMAC:
		expand_gmac(key, secret);
		break;
	case CIPHER_CHACHA20_POLY1305:
		memcpy(key->schedule, secret, cipher->key_length);
		break;
	case CIPHER_DES_CBC:
	case CIPHER_3DES_CBC:
		expand_des(key, secret);
		break;
	default:
		expand_aes(key, key->schedule, secret,
			   cipher->mode == CIPHER_AES_CBC && direction == CRYPTO_OPEN);
	}
	memcpy(key->salt, secret + cipher->key_length, cipher->salt_length);
}

/* RFC 2104 4: the hash's states after the key's two padded blocks. No key exceeds a block. */
static void expand_hmac(const IMB_MGR *expander, uint8_t *states,
			const struct integrity_algorithm *integrity, const uint8_t *secret)
{
	const hash_one_block_t hash_block[] = {
		[INTEGRITY_HMAC_MD5] = expander->md5_one_block,
		[INTEGRITY_HMAC_SHA1] = expander->sha1_one_block,
		[INTEGRITY_HMAC_SHA256] = expander->sha256_one_block,
		[INTEGRITY_HMAC_SHA384] = expander->sha384_one_block,
		[INTEGRITY_HMAC_SHA512] = expander->sha512_one_block,
	};
	static const uint8_t pads[] = {0x36, 0x5c};
	uint8_t block[IMB_SHA_512_BLOCK_SIZE];

	for (unsigned pad = 0; pad < 2; pad++) {
		memset(block, pads[pad], sizeof(block));
		for (unsigned i = 0; i < integrity->key_length; i++)
			block[i] ^= secret[i];
		hash_block[integrity->mode](block, states + pad * hmac_state_size(integrity->mode));
	}
	explicit_bzero(block, sizeof(block));
}

static void expand_mac(struct crypto_key *key, const struct integrity_algorithm *integrity,
		       const uint8_t *secret)
{
	void *schedule = (uint8_t *)key + key->mac_offset;

	key->has_integrity = true;
	key->integrity_mode = integrity->mode;
	if (integrity->mode == INTEGRITY_AES_XCBC) {
		struct xcbc_schedule *xcbc = schedule;

		IMB_AES_XCBC_KEYEXP(expanders[key->sse_only], secret, xcbc->k1, xcbc->k2, xcbc->k3);
	} else if (integrity->mode == INTEGRITY_AES_GMAC) {
		key->key_length = integrity->key_length - sizeof(key->salt);
		expand_gmac(key, secret);
		memcpy(key->salt, secret + key->key_length, sizeof(key->salt));
	} else {
		expand_hmac(expanders[key->sse_only], schedule, integrity, secret);
	}
}

static struct crypto_key *allocate(const struct crypto_suite *suite)
{
	size_t size = sizeof(struct crypto_key) + cipher_schedule_size(suite->cipher);
	size_t mac_size = mac_schedule_size(suite);
	size_t mac_offset = offsetof(struct crypto_key, short_mac);
	struct crypto_key *key;

	if (mac_size > sizeof(key->short_mac)) {
		mac_offset = size;
		size += mac_size;
	}
	size = (size + 63) / 64 * 64;
	key = lines_take(size);
	if (!key)
		return NULL;
	key->cache_lines = size / 64;
	key->mac_offset = mac_offset;
	return key;
}

struct crypto_key *key_expand(const struct crypto_suite *suite, enum crypto_direction direction,
			      const uint8_t *cipher_key, const uint8_t *integrity_key,
			      bool sse_only)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const struct cipher_algorithm *cipher = suite->cipher;
	const struct integrity_algorithm *integrity = suite->integrity;
	struct crypto_key *key;

	pthread_once(&once, create_expanders);
	key = expanders[sse_only] ? allocate(suite) : NULL;
	if (!key)
		return NULL;
	key->group = (cipher - cipher_algorithms) << 8 |
		     (integrity ? integrity - integrity_algorithms : 0xff);
	key->cipher_mode = cipher->mode;
	key->sse_only = sse_only;
	key->esn = suite->esn;
	key->key_length = cipher->key_length;
	key->iv_length = cipher->iv_length;
	key->icv_length = crypto_suite_icv_length(suite);
	expand_cipher(key, cipher, direction, cipher_key);
	if (integrity)
		expand_mac(key, integrity, integrity_key);
	return key;
}

void crypto_key_set_iv_offset(struct crypto_key *key, uint32_t offset)
{
	key->iv_base = key->iv_base >> 32 << 32 | offset;
}

void crypto_key_destroy(struct crypto_key *key)
{
	size_t size;

	if (!key)
		return;
	size = key->cache_lines * 64;
	explicit_bzero(key, size);
	lines_give_back(key, size);
}
