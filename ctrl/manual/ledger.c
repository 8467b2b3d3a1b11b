#include "ctrl/manual/ledger.h"

#include <endian.h>
#include <rte_common.h>
#include <search.h>
#include <stdlib.h>

#include "ctrl/util/log.h"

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
	TAILQ_INIT(&ledger->dirty);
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

struct ledger_entry *ledger_find(const struct ledger *ledger,
				 const uint8_t fingerprint[FINGERPRINT_LENGTH])
{
	struct ledger_entry **found = tfind(fingerprint, &ledger->tree, compare_fingerprints);

	return found ? *found : NULL;
}

static struct ledger_entry *hold(struct ledger *ledger,
				 const uint8_t fingerprint[FINGERPRINT_LENGTH])
{
	struct ledger_entry *entry = ledger_find(ledger, fingerprint);

	if (!entry) {
		entry = must(calloc(1, sizeof(*entry)));
		memcpy(entry->record.fingerprint, fingerprint, FINGERPRINT_LENGTH);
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
	struct ledger_entry *entry = hold(ledger, identity.fingerprint);

	explicit_bzero(&identity, sizeof(identity));
	return entry;
}

void ledger_touch(struct ledger *ledger, struct ledger_entry *entry)
{
	if (!entry->dirty)
		TAILQ_INSERT_TAIL(&ledger->dirty, entry, dirty_link);
	entry->dirty = entry->ours = true;
}

static void forget(struct ledger *ledger, struct ledger_entry *entry)
{
	TAILQ_REMOVE(&ledger->idle, entry, link);
	ledger->idle_count--;
	if (entry->dirty)
		TAILQ_REMOVE(&ledger->dirty, entry, dirty_link);
	if (entry->tally)
		tally_give_back(&ledger->tallies, entry->tally);
	ledger->has_forgotten = true;
	tdelete(entry, &ledger->tree, compare_fingerprints);
	free(entry);
}

void ledger_release(struct ledger *ledger, struct ledger_entry *entry)
{
	if (!entry || --entry->holders)
		return;
	/* No number is taken from now on, so the rest of the block goes back. */
	if (entry->record.number != entry->last) {
		entry->record.number = entry->last;
		ledger_touch(ledger, entry);
	}
	entry->saved = RTE_MIN(entry->saved, entry->last);
	TAILQ_REMOVE(&ledger->held, entry, link);
	TAILQ_INSERT_TAIL(&ledger->idle, entry, link);
	if (++ledger->idle_count > IDLE_ENTRIES_MAX)
		forget(ledger, TAILQ_FIRST(&ledger->idle));
}

struct ledger_entry *ledger_merge(struct ledger *ledger, const struct ledger_record *record)
{
	struct ledger_entry *entry = hold(ledger, record->fingerprint);
	struct ledger_record *known = &entry->record;

	if (record->iv_offset && (!known->iv_offset || record->number > known->number))
		known->iv_offset = record->iv_offset;
	if (record->born && (!known->born || record->born < known->born))
		known->born = record->born;
	known->packets = RTE_MAX(known->packets, record->packets);
	known->bytes = RTE_MAX(known->bytes, record->bytes);
	entry->last = known->number = RTE_MAX(known->number, record->number);
	ledger_release(ledger, entry);
	return entry;
}
