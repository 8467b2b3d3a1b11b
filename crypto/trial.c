#include "crypto/trial.h"

#include <string.h>

#define FNV_PRIME 0x100000001b3

static void fill(uint8_t *bytes, size_t length, uint32_t seed)
{
	for (size_t i = 0; i < length; i++) {
		seed = seed * 1664525 + 1013904223;
		bytes[i] = seed >> 24;
	}
}

bool trial_keys_create(struct trial_keys *keys, struct crypto_suite suite, unsigned esn,
		       bool sse_only)
{
	bool created = true;

	for (unsigned i = 0; i < TRIAL_KEYS; i++) {
		fill((uint8_t *)keys->secrets[i], sizeof(keys->secrets[i]), ~i);
		suite.esn = esn >> i & 1;
		for (unsigned way = CRYPTO_SEAL; way <= CRYPTO_OPEN; way++) {
			keys->each[way][i] = key_expand(&suite, way, keys->secrets[i][0],
							keys->secrets[i][1], sse_only);
			created = created && keys->each[way][i];
		}
	}
	return created;
}

void trial_keys_destroy(struct trial_keys *keys)
{
	for (unsigned i = 0; i < TRIAL_KEYS; i++) {
		crypto_key_destroy(keys->each[CRYPTO_SEAL][i]);
		crypto_key_destroy(keys->each[CRYPTO_OPEN][i]);
	}
}

void trial_make(struct trial_packets *packets, const struct trial_keys *keys, unsigned key_count,
		unsigned count)
{
	packets->count = count;
	packets->key_count = key_count;
	for (unsigned i = 0; i < count; i++) {
		const struct crypto_key *key = keys->each[CRYPTO_SEAL][i % key_count];
		unsigned block = key_is_cbc(key) ? key->iv_length : 1;
		unsigned length = ESP_HEADER_LENGTH + key->iv_length + (TRIAL_JOBS + 2 - i) * 16 -
				  i % 16 / block * block;
		uint8_t *data = packets->bytes[i];
		/* AH's GMAC needs its ICV clear of the sequence number's high half. */
		unsigned gap = key->has_integrity && key_is_combined(key) ? 4 : 0;

		fill(data, length, i);
		packets->jobs[i] = (struct crypto_job){key, data, data + length + gap,
						       0x0102030405060708 + i, length};
		packets->sorted[i] = &packets->jobs[i];
	}
}

static uint64_t add_bytes(uint64_t sum, const uint8_t *bytes, unsigned length)
{
	for (unsigned i = 0; i < length; i++)
		sum = (sum ^ bytes[i]) * FNV_PRIME;
	return sum;
}

uint64_t trial_checksum(const struct trial_packets *packets, uint64_t sum)
{
	for (unsigned i = 0; i < packets->count; i++) {
		const struct crypto_job *job = &packets->jobs[i];

		sum = add_bytes(add_bytes(sum, job->data, job->length), job->icv,
				job->key->icv_length);
	}
	return sum;
}

static bool is_forged(const struct trial_packets *packets, unsigned i)
{
	return TRIAL_JOBS - 1 - i < packets->jobs[i].key->icv_length;
}

void trial_receive(struct trial_packets *packets, const struct trial_keys *keys)
{
	for (unsigned i = 0; i < packets->count; i++) {
		packets->jobs[i].key = keys->each[CRYPTO_OPEN][i % packets->key_count];
		/* Each in another byte of its ICV. */
		if (is_forged(packets, i))
			packets->jobs[i].icv[TRIAL_JOBS - 1 - i] ^= 1;
	}
}

bool trial_is_opened(const struct trial_packets *packets)
{
	uint8_t made[TRIAL_PACKET_SIZE];

	for (unsigned i = 0; i < packets->count; i++) {
		const struct crypto_job *job = &packets->jobs[i];
		unsigned offset = job_payload_offset(job);

		fill(made, job->length, i);
		if (job->authentic == is_forged(packets, i) ||
		    (job->authentic &&
		     memcmp(job->data + offset, made + offset, job->length - offset) != 0))
			return false;
	}
	return true;
}
