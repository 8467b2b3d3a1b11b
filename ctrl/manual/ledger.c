#include "ctrl/manual/ledger.h"

#include <endian.h>
#include <search.h>
#include <stdlib.h>

#include "ctrl/util/log.h"

/* Enough to remove every tunnel of the largest configuration and put it back. */
#define IDLE_ENTRIES_MAX (4 * CONFIG_TUNNELS_MAX)

/* What is hashed. The file depends on this layout. */
struct identity {
	uint8_t fingerprint[FINGERPRINT_LENGTH];
	uint8_t cipher_key[CRYPTO_KEY_MAX], integrity_key[CRYPTO_KEY_MAX];
	uint32_t spi, direction; /* big-endian */
	uint8_t scratch[CRYPTO_TAILROOM];
};

bool ledger_init(struct ledger *ledger, char error[CONFIG_ERROR_MAX])
{
	static const uint8_t label[CRYPTO_KEY_MAX] = "esplane SA fingerprint";
	const struct crypto_suite hmac = {cipher_algorithm_find("null"),
					  integrity_algorithm_find("sha256")};
	const char *cause;

	TAILQ_INIT(&ledger->held);
	TAILQ_INIT(&ledger->idle);
	ledger->engine = crypto_engine_create(CRYPTO_ENGINE_IPSEC_MB, &cause);
	if (!ledger->engine)
		return fail(error, "%s", cause);
	ledger->hash_key = must(crypto_key_create(&hmac, CRYPTO_SEAL, label, label));
	return true;
}

void ledger_free(struct ledger *ledger)
{
	tdestroy(ledger->tree, free);
	crypto_key_destroy(ledger->hash_key);
	if (ledger->engine)
		crypto_engine_destroy(ledger->engine);
}

/* An entry starts with its fingerprint. */
static int compare_fingerprints(const void *a, const void *b)
{
	return memcmp(a, b, FINGERPRINT_LENGTH);
}

struct ledger_entry *ledger_hold_fingerprint(struct ledger *ledger,
					     const uint8_t fingerprint[FINGERPRINT_LENGTH])
{
	struct ledger_entry **found = tfind(fingerprint, &ledger->tree, compare_fingerprints);
	struct ledger_entry *entry = found ? *found : must(calloc(1, sizeof(*entry)));

	if (!found) {
		memcpy(entry->fingerprint, fingerprint, FINGERPRINT_LENGTH);
		must(tsearch(entry, &ledger->tree, compare_fingerprints));
	} else if (!entry->holders) {
		TAILQ_REMOVE(&ledger->idle, entry, link);
		ledger->idle_count--;
	}
	if (!entry->holders++)
		TAILQ_INSERT_TAIL(&ledger->held, entry, link);
	return entry;
}

struct ledger_entry *ledger_hold(struct ledger *ledger, enum direction direction,
				 const struct sa_protocol_spec *protocol)
{
	const struct crypto_suite *suite = &protocol->suite;
	struct identity identity = {.spi = htobe32(protocol->spi), .direction = htobe32(direction)};
	struct crypto_job job = {
		.key = ledger->hash_key,
		.data = (uint8_t *)&identity,
		.icv = identity.fingerprint,
		.length = offsetof(struct identity, scratch),
	};

	if (suite->cipher->key_length)
		memcpy(identity.cipher_key, protocol->cipher_key,
		       suite->cipher->key_length + suite->cipher->salt_length);
	if (suite->integrity)
		memcpy(identity.integrity_key, protocol->integrity_key,
		       suite->integrity->key_length);
	crypto_seal(ledger->engine, &job, 1);
	struct ledger_entry *entry = ledger_hold_fingerprint(ledger, identity.fingerprint);

	explicit_bzero(&identity, sizeof(identity));
	return entry;
}

static void forget(struct ledger *ledger, struct ledger_entry *entry)
{
	TAILQ_REMOVE(&ledger->idle, entry, link);
	ledger->idle_count--;
	tdelete(entry, &ledger->tree, compare_fingerprints);
	free(entry);
}

void ledger_release(struct ledger *ledger, struct ledger_entry *entry)
{
	if (!entry || --entry->holders)
		return;
	/* No number is taken from now on, so the rest of the block goes back. */
	if (entry->planned > entry->last)
		entry->planned = entry->last;
	if (entry->saved > entry->planned)
		entry->saved = entry->planned;
	TAILQ_REMOVE(&ledger->held, entry, link);
	TAILQ_INSERT_TAIL(&ledger->idle, entry, link);
	ledger->idle_count++;
	if (!entry->last)
		forget(ledger, entry);
	else if (ledger->idle_count > IDLE_ENTRIES_MAX)
		forget(ledger, TAILQ_FIRST(&ledger->idle));
}
