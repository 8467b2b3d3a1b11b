/* A suite and its keys in DPDK's terms. batch.c lays out each operation to match. */
#include <stdlib.h>

#include "crypto/cryptodev/private.h"

static const enum rte_crypto_cipher_algorithm ciphers[] = {
	[CIPHER_AES_CBC] = RTE_CRYPTO_CIPHER_AES_CBC,
	[CIPHER_AES_CTR] = RTE_CRYPTO_CIPHER_AES_CTR,
	[CIPHER_DES_CBC] = RTE_CRYPTO_CIPHER_DES_CBC,
	[CIPHER_3DES_CBC] = RTE_CRYPTO_CIPHER_3DES_CBC,
};

static const enum rte_crypto_aead_algorithm combined_modes[] = {
	[CIPHER_AES_GCM] = RTE_CRYPTO_AEAD_AES_GCM,
	[CIPHER_AES_CCM] = RTE_CRYPTO_AEAD_AES_CCM,
	[CIPHER_CHACHA20_POLY1305] = RTE_CRYPTO_AEAD_CHACHA20_POLY1305,
};

static const enum rte_crypto_auth_algorithm macs[] = {
	[INTEGRITY_HMAC_MD5] = RTE_CRYPTO_AUTH_MD5_HMAC,
	[INTEGRITY_HMAC_SHA1] = RTE_CRYPTO_AUTH_SHA1_HMAC,
	[INTEGRITY_HMAC_SHA256] = RTE_CRYPTO_AUTH_SHA256_HMAC,
	[INTEGRITY_HMAC_SHA384] = RTE_CRYPTO_AUTH_SHA384_HMAC,
	[INTEGRITY_HMAC_SHA512] = RTE_CRYPTO_AUTH_SHA512_HMAC,
	[INTEGRITY_AES_XCBC] = RTE_CRYPTO_AUTH_AES_XCBC_MAC,
	[INTEGRITY_AES_GMAC] = RTE_CRYPTO_AUTH_AES_GMAC,
};

static struct rte_crypto_sym_xform describe_mac(struct keying keying)
{
	const struct cipher_algorithm *cipher = keying.suite->cipher;
	const struct integrity_algorithm *integrity = keying.suite->integrity;
	struct rte_crypto_auth_xform auth = {
		.op = keying.direction == CRYPTO_SEAL ? RTE_CRYPTO_AUTH_OP_GENERATE
						      : RTE_CRYPTO_AUTH_OP_VERIFY,
		.algo = macs[integrity ? integrity->mode : INTEGRITY_AES_GMAC],
		.key.data = integrity ? keying.integrity_key : keying.cipher_key,
		.key.length = integrity ? integrity->key_length : cipher->key_length,
		.iv = {IV_OFFSET, integrity ? 0 : cipher->salt_length + cipher->iv_length},
		.digest_length = crypto_suite_icv_length(keying.suite),
	};

	return (struct rte_crypto_sym_xform){.type = RTE_CRYPTO_SYM_XFORM_AUTH, .auth = auth};
}

static struct rte_crypto_sym_xform describe_cipher(struct keying keying)
{
	const struct cipher_algorithm *cipher = keying.suite->cipher;
	bool sealing = keying.direction == CRYPTO_SEAL;

	if (cipher->mode == CIPHER_AES_GMAC)
		return describe_mac(keying);
	if (cipher->icv_length)
		return (struct rte_crypto_sym_xform){
			.type = RTE_CRYPTO_SYM_XFORM_AEAD,
			.aead.op =
				sealing ? RTE_CRYPTO_AEAD_OP_ENCRYPT : RTE_CRYPTO_AEAD_OP_DECRYPT,
			.aead.algo = combined_modes[cipher->mode],
			.aead.key = {keying.cipher_key, cipher->key_length},
			.aead.iv = {IV_OFFSET, cipher->salt_length + cipher->iv_length},
			.aead.digest_length = cipher->icv_length,
			.aead.aad_length = ESP_HEADER_LENGTH + 4 * keying.suite->esn,
		};
	return (struct rte_crypto_sym_xform){
		.type = RTE_CRYPTO_SYM_XFORM_CIPHER,
		.cipher.op = sealing ? RTE_CRYPTO_CIPHER_OP_ENCRYPT : RTE_CRYPTO_CIPHER_OP_DECRYPT,
		.cipher.algo = ciphers[cipher->mode],
		.cipher.key = {keying.cipher_key, cipher->key_length},
		.cipher.iv = {IV_OFFSET, cipher->mode == CIPHER_AES_CTR ? 16 : cipher->iv_length},
	};
}

/* Returns the first of a chain. RFC 4303 3.3.2 and 3.4.4: the ICV covers the cipher text. */
static struct rte_crypto_sym_xform *describe(struct keying keying,
					     struct rte_crypto_sym_xform steps[2])
{
	bool has_cipher = keying.suite->cipher->mode != CIPHER_NULL;

	steps[0] = has_cipher ? describe_cipher(keying) : describe_mac(keying);
	if (!has_cipher || !keying.suite->integrity)
		return steps;
	steps[1] = describe_mac(keying);
	unsigned first = keying.direction == CRYPTO_OPEN;

	steps[first].next = &steps[!first];
	return &steps[first];
}

static bool offers_step(const struct device *device, const struct rte_crypto_sym_xform *step)
{
	struct rte_cryptodev_sym_capability_idx index = {step->type};

	if (step->type == RTE_CRYPTO_SYM_XFORM_AEAD)
		index.algo.aead = step->aead.algo;
	else if (step->type == RTE_CRYPTO_SYM_XFORM_AUTH)
		index.algo.auth = step->auth.algo;
	else
		index.algo.cipher = step->cipher.algo;
	const struct rte_cryptodev_symmetric_capability *offer =
		rte_cryptodev_sym_capability_get(device->id, &index);

	if (!offer)
		return false;
	if (step->type == RTE_CRYPTO_SYM_XFORM_AEAD)
		return !rte_cryptodev_sym_capability_check_aead(
			offer, step->aead.key.length, step->aead.digest_length,
			step->aead.aad_length, step->aead.iv.length);
	if (step->type == RTE_CRYPTO_SYM_XFORM_AUTH)
		return !rte_cryptodev_sym_capability_check_auth(offer, step->auth.key.length,
								step->auth.digest_length,
								step->auth.iv.length);
	return !rte_cryptodev_sym_capability_check_cipher(offer, step->cipher.key.length,
							  step->cipher.iv.length);
}

bool device_offers(const struct device *device, const struct crypto_suite *suite)
{
	struct rte_crypto_sym_xform steps[2];
	const struct rte_crypto_sym_xform *step = describe((struct keying){suite}, steps);

	/* RFC 4543 3.3 puts the number's high half inside the bytes that GMAC reads in one piece.
	 */
	if (suite->cipher->mode == CIPHER_AES_GMAC && suite->esn)
		return false;
	return offers_step(device, step) && (!step->next || offers_step(device, step->next));
}

struct cryptodev_session *session_open(struct cryptodev *cryptodev, struct keying keying)
{
	struct cryptodev_session *session =
		calloc(1, sizeof(*session) + cryptodev->device_count * sizeof(void *));
	struct rte_crypto_sym_xform steps[2];

	if (!session)
		return NULL;
	session->owner = cryptodev;
	for (unsigned i = 0; i < cryptodev->device_count; i++) {
		session->on_device[i] = rte_cryptodev_sym_session_create(
			cryptodev->devices[i].id, describe(keying, steps), cryptodev->sessions);
		if (!session->on_device[i]) {
			cryptodev_session_destroy(session);
			return NULL;
		}
	}
	return session;
}

void cryptodev_session_destroy(struct cryptodev_session *session)
{
	if (!session)
		return;
	const struct cryptodev *cryptodev = session->owner;

	for (unsigned i = 0; i < cryptodev->device_count && !cryptodev->given_up; i++)
		if (session->on_device[i])
			rte_cryptodev_sym_session_free(cryptodev->devices[i].id,
						       session->on_device[i]);
	free(session);
}
