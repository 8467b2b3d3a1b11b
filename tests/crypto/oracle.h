/* The RFCs' transforms on OpenSSL, one packet at a time, to judge the engines by. */
#pragma once

#include "tests/crypto/packets.h"

/* All batches use the same buffers, so only one may hold packets at a time. */
struct batch {
	unsigned count;
	struct crypto_job jobs[CRYPTO_BATCH_MAX];
	const struct test_key *keys[CRYPTO_BATCH_MAX];
	uint8_t *plain[CRYPTO_BATCH_MAX];
};

void batch_add(struct batch *batch, const struct test_key *key, unsigned payload);
/* Seals, compares with OpenSSL, forges one packet in eight, and opens. It empties the batch. */
void check_round_trip(struct crypto_engine *engine, struct batch *batch);
/* Likewise, from one engine to another. */
void check_exchange(struct crypto_engine *sealer, struct crypto_engine *opener,
		    struct batch *batch);

/* Seals an ESP packet in place, under the IV that it already holds, and appends the ICV. */
void oracle_seal(const struct test_key *key, uint8_t *packet, unsigned length, uint64_t sequence);
/* The whole output of the key's integrity algorithm. iv is for AES-GMAC. */
void oracle_mac(const struct test_key *key, const uint8_t *packet, unsigned length,
		uint64_t sequence, const uint8_t *iv, uint8_t mac[64]);
