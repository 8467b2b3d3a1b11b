/* Batches of cipher and hash work, in place. One batch may mix keys of any suites. */
#pragma once

#include "crypto/algorithms.h"

#define CRYPTO_BATCH_MAX 128

/* An engine may use this many bytes from data + length as scratch space, the ICV's included. */
#define CRYPTO_TAILROOM (CRYPTO_ICV_MAX + 4)

enum crypto_engine_choice {
	CRYPTO_ENGINE_AUTO,
	CRYPTO_ENGINE_IPSEC_MB,
	CRYPTO_ENGINE_CRYPTODEV, /* see cryptodev/. What stays on the CPU runs as with auto */
};

enum crypto_direction {
	CRYPTO_SEAL,
	CRYPTO_OPEN,
};

struct crypto_key;    /* immutable, so any number of threads may share it */
struct crypto_engine; /* belongs to one thread at a time */

/*
 * ESP:  data -> SPI, sequence number, IV, payload and trailer; icv is data + length.
 * AH:   data -> the packet with its mutable fields and ICV zeroed, under the null cipher. icv is
 *       the field inside it when sealing, and a copy of the field elsewhere when opening.
 * The engine makes the IV and brings an extended sequence number's high half into the ICV.
 */
struct crypto_job {
	const struct crypto_key *key;
	uint8_t *data;
	uint8_t *icv;
	uint64_t sequence;
	uint32_t length; /* at most 65,535; the payload is a whole number of blocks */
	bool authentic;	 /* set by crypto_open(); when false, the payload must not be used */
};

enum crypto_verdict {
	CRYPTO_RIGHT,
	CRYPTO_RIGHT_ON_SSE, /* ipsec-mb's widest code is wrong, so its keys will use the narrowest
			      */
	CRYPTO_WRONG,
};

/* Tries ipsec-mb against known answers, the first time that any thread asks about an algorithm. */
enum crypto_verdict crypto_check(const struct crypto_suite *suite);

/*
 * cipher_key ends in its salt. Draws the key's random IV base. NULL if memory is short, or
 * crypto_check() finds the suite wrong.
 */
struct crypto_key *crypto_key_create(const struct crypto_suite *suite,
				     enum crypto_direction direction, const uint8_t *cipher_key,
				     const uint8_t *integrity_key);
/*
 * Before first use, sets the low half of the IV base. Keys that share it give unlike IVs to numbers
 * that are less than 2^32 apart, whatever their random high halves.
 */
void crypto_key_set_iv_offset(struct crypto_key *key, uint32_t offset);
/* Wipes and frees. Takes NULL. */
void crypto_key_destroy(struct crypto_key *key);

/* NULL, with the cause in *error, if the CPU cannot run it or its self-test fails. */
struct crypto_engine *crypto_engine_create(enum crypto_engine_choice choice, const char **error);
void crypto_engine_destroy(struct crypto_engine *engine);
/* What it runs on this CPU, for the start-up log and result files. */
const char *crypto_engine_name(const struct crypto_engine *engine);

/* Both finish every job before they return, and leave the array in its order. */
void crypto_seal(struct crypto_engine *engine, struct crypto_job *jobs, unsigned count);
void crypto_open(struct crypto_engine *engine, struct crypto_job *jobs, unsigned count);
