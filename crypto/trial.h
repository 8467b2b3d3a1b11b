/* A batch of unlike packets, always the same, on which code is tried before it touches traffic. */
#pragma once

#include "crypto/key.h"

#define TRIAL_KEYS 3
#define TRIAL_JOBS 43 /* fills the widest lanes once, and leaves some for a narrower pass */
#define TRIAL_PACKET_SIZE \
	(ESP_HEADER_LENGTH + CRYPTO_IV_MAX + (TRIAL_JOBS + 2) * 16 + CRYPTO_TAILROOM)

struct trial_keys {
	struct crypto_key *each[2][TRIAL_KEYS];		/* by direction */
	uint8_t secrets[TRIAL_KEYS][2][CRYPTO_KEY_MAX]; /* the cipher's, then the MAC's */
};

struct trial_packets {
	struct crypto_job jobs[TRIAL_JOBS], *sorted[TRIAL_JOBS]; /* longest first */
	unsigned count, key_count;
	uint8_t bytes[TRIAL_JOBS][TRIAL_PACKET_SIZE];
};

/* Key i has extended sequence numbers if bit i of esn is set. Destroy them even if it fails. */
bool trial_keys_create(struct trial_keys *keys, struct crypto_suite suite, unsigned esn,
		       bool sse_only);
void trial_keys_destroy(struct trial_keys *keys);

/* Jobs for sealing, which take turns at the first key_count keys. */
void trial_make(struct trial_packets *packets, const struct trial_keys *keys, unsigned key_count,
		unsigned count);
/* Of the sealed packets and their ICVs, added to an earlier sum or to 0. */
uint64_t trial_checksum(const struct trial_packets *packets, uint64_t sum);
/* Makes them jobs for opening, and forges the last few of a full batch. */
void trial_receive(struct trial_packets *packets, const struct trial_keys *keys);
/* Whether just the forgeries were refused, and each of the others is as it was made. */
bool trial_is_opened(const struct trial_packets *packets);
