/*
 * A stand-in key comes from the tunnel's pre-shared key, so that a second replay, with the peer's
 * configuration, opens what the first one sent. Without one it is random.
 */
#include "ctrl/daemon/stand_in_keys.h"

#include <sys/random.h>

#include "ctrl/util/log.h"

#define ICV_LENGTH 32 /* of HMAC-SHA-512-256 */

static void derive(struct crypto_engine *engine, struct crypto_key *label, struct config_ike *ike)
{
	struct {
		uint8_t icv[ICV_LENGTH];
		uint32_t offset, length;
		uint8_t psk[CONFIG_PSK_MAX], scratch[CRYPTO_TAILROOM];
	} message;

	for (unsigned offset = 0; offset < sizeof(ike->stand_in_key); offset += ICV_LENGTH) {
		message = (typeof(message)){.offset = offset, .length = ike->psk.length};
		memcpy(message.psk, ike->psk.data, ike->psk.length);
		struct crypto_job job = {
			.key = label,
			.data = (uint8_t *)&message,
			.icv = message.icv,
			.length = offsetof(typeof(message), psk) + (ike->psk.length + 3) / 4 * 4,
		};

		crypto_seal(engine, &job, 1);
		memcpy(ike->stand_in_key + offset, message.icv, ICV_LENGTH);
	}
	explicit_bzero(&message, sizeof(message));
}

bool make_stand_in_keys(struct config *config, char error[CONFIG_ERROR_MAX])
{
	static const uint8_t text[CRYPTO_KEY_MAX] = "esplane stand-in for the keys of IKE";
	const struct crypto_suite hmac = {cipher_algorithm_find("null"),
					  integrity_algorithm_find("sha512")};
	const char *cause;
	struct crypto_engine *engine = crypto_engine_create(CRYPTO_ENGINE_IPSEC_MB, &cause);

	if (!engine)
		return fail(error, "%s", cause);
	struct crypto_key *label = must(crypto_key_create(&hmac, CRYPTO_SEAL, text, text));
	bool made = true;

	for (uint32_t i = 0; made && i < config->tunnel_count; i++) {
		struct config_ike *ike = (struct config_ike *)config->tunnels[i].ike;

		if (ike && ike->psk.data)
			derive(engine, label, ike);
		else if (ike && getrandom(ike->stand_in_key, CRYPTO_KEY_MAX, 0) != CRYPTO_KEY_MAX)
			made = fail(error, "cannot get random bytes: %m");
	}
	crypto_key_destroy(label);
	crypto_engine_destroy(engine);
	return made;
}
