/*
 * How an ESP packet under AES-CBC falls into the blocks of SHA-1 or SHA-256 (FIPS 180-4 5.1.1).
 *
 * Its length is 8 more than a multiple of 16. Eight bytes written behind it round that up: an
 * extended sequence number's high half, if there is one, and the padding's first bit. What follows
 * is whole blocks, read in place, and a last block of 0, 16, 32 or 48 bytes, zeros and the length.
 */
#pragma once

#include <endian.h>
#include <string.h>

#include "crypto/wide/wide.h"

#define SHA_BLOCK 64
#define SHA_FIRST_PADDING_WORD 0x80000000U
#define SHA1_WORDS 5 /* of a digest */
#define SHA256_WORDS 8

/* FIPS 180-4 4.2.2. */
static alignas(64) const uint32_t sha256_constants[64] = {
	0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4,
	0xab1c5ed5, 0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe,
	0x9bdc06a7, 0xc19bf174, 0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f,
	0x4a7484aa, 0x5cb0a9dc, 0x76f988da, 0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7,
	0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967, 0x27b70a85, 0x2e1b2138, 0x4d2c6dfc,
	0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85, 0xa2bfe8a1, 0xa81a664b,
	0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070, 0x19a4c116,
	0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
	0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7,
	0xc67178f2};

/* The inner state, and then the outer one. */
static inline const uint32_t *hmac_states(const struct crypto_key *key, unsigned words)
{
	return words == SHA1_WORDS ? (const uint32_t *)key->short_mac : key_mac(key);
}

/* Overwrites the start of the ICV. */
static inline void hmac_begin_padding(const struct crypto_job *job)
{
	uint64_t extended = job->sequence >> 32 << 32 | SHA_FIRST_PADDING_WORD;
	uint64_t bytes = htobe64(job->key->esn ? extended : (uint64_t)SHA_FIRST_PADDING_WORD << 32);

	memcpy(job->data + job->length, &bytes, sizeof(bytes));
}

static inline unsigned hmac_whole_blocks(const struct crypto_job *job)
{
	return (job->length + 8) / SHA_BLOCK;
}

static inline unsigned hmac_last_bytes(const struct crypto_job *job)
{
	return (job->length + 8) % SHA_BLOCK;
}

static inline unsigned hmac_inner_bits(const struct crypto_job *job)
{
	return 8 * (SHA_BLOCK + job->length + 4 * job->key->esn);
}

/* The outer hash is of the key's block and a digest. */
static inline unsigned hmac_outer_bits(unsigned words)
{
	return 8 * (SHA_BLOCK + 4 * words);
}

/* What the job costs: with the last block and the outer one. */
static inline unsigned hmac_all_blocks(const struct crypto_job *job)
{
	return hmac_whole_blocks(job) + 2;
}

/* For struct wide_kernel, on the SHA instructions. */
hmac_function hmac_sha1_streams, hmac_sha256_streams;
