/*
 * How an ESP packet under AES-CBC falls into SHA-1's blocks (FIPS 180-4 5.1.1).
 *
 * Its length is 8 more than a multiple of 16. Eight bytes written behind it round that up: an
 * extended sequence number's high half, if there is one, and the padding's first bit. What follows
 * is whole blocks, read in place, and a last block of 0, 16, 32 or 48 bytes, zeros and the length.
 */
#pragma once

#include <endian.h>
#include <string.h>

#include "crypto/wide/wide.h"

#define SHA1_BLOCK 64
#define SHA1_FIRST_PADDING_WORD 0x80000000U
/* HMAC's outer hash is of the key's block and a digest. */
#define SHA1_OUTER_BITS (8 * (SHA1_BLOCK + 20))

/* Overwrites the start of the ICV. */
static inline void sha1_begin_padding(const struct crypto_job *job)
{
	uint64_t extended = job->sequence >> 32 << 32 | SHA1_FIRST_PADDING_WORD;
	uint64_t bytes =
		htobe64(job->key->esn ? extended : (uint64_t)SHA1_FIRST_PADDING_WORD << 32);

	memcpy(job->data + job->length, &bytes, sizeof(bytes));
}

static inline unsigned sha1_whole_blocks(const struct crypto_job *job)
{
	return (job->length + 8) / SHA1_BLOCK;
}

static inline unsigned sha1_last_bytes(const struct crypto_job *job)
{
	return (job->length + 8) % SHA1_BLOCK;
}

static inline unsigned sha1_inner_bits(const struct crypto_job *job)
{
	return 8 * (SHA1_BLOCK + job->length + 4 * job->key->esn);
}

/* What the job costs: with the last block and the outer one. */
static inline unsigned sha1_all_blocks(const struct crypto_job *job)
{
	return sha1_whole_blocks(job) + 2;
}

/* The hmac() of struct wide_kernel, on the SHA instructions. */
void hmac_sha1_streams(struct crypto_job *const *jobs, unsigned count, __m128i *macs);
