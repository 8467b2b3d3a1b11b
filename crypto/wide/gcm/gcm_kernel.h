/*
 * The GCM kernel for any width: include a vector's header, and define GROUP_VECTORS, first.
 *
 * A vector holds neighbouring blocks of one packet. The ESP header and the IV count as its first
 * block: that one's key stream masks the tag, and the associated data is hashed in its place.
 *
 *	| head: one vector | groups of GROUP_VECTORS | tail: up to a group, the last vector cut |
 *
 * In a group, GHASH is stitched between the rounds of AES, which keeps both units busy. Head and
 * tail, which are all of a short packet, get their key stream together. The tags are finished for
 * several packets at once, one in each block of a vector.
 */
#pragma once

#include "crypto/iv.h"
#include "crypto/wide/gcm/gcm.h"
#include "crypto/wide/gcm/ghash.h"

#define VECTOR_SIZE (VECTOR_BLOCKS * AES_BLOCK)
#define GROUP_BLOCKS (GROUP_VECTORS * VECTOR_BLOCKS)
#define GROUP_SIZE (GROUP_VECTORS * VECTOR_SIZE)
#define JOBS_A_PASS 8
#define KEYS_AHEAD 2

struct cipher {
	vector nonce; /* with the first round key added */
	const __m128i *counters;
	const __m128i *keys, *last_key;
};

/* Each block is multiplied by its own power of H, so that a span's products simply add up. */
struct hash {
	struct products sum;
	vector earlier;		    /* the spans before, until they join the next block */
	const __m128i *power, *end; /* the next block's, and where the table ends */
	unsigned blocks_after_span;
};

/* All of each job's tag but the block of the lengths and the last reduction. */
struct unfinished_tags {
	vector low[JOBS_A_PASS], high[JOBS_A_PASS], mixed[JOBS_A_PASS];
	__m128i masks[JOBS_A_PASS]; /* when opening, with the received ICV added */
	__m128i lengths[JOBS_A_PASS], hash_keys[JOBS_A_PASS];
};

INLINE void start_span(struct hash *hash, unsigned blocks_left, unsigned whole_span)
{
	unsigned blocks = blocks_left > GHASH_POWERS ? whole_span : blocks_left;

	hash->sum = (struct products){0};
	hash->power = hash->end - blocks;
	hash->blocks_after_span = blocks_left - blocks;
}

/* The last span ends in the block of the lengths, so only the others end with a group. */
INLINE void end_group(struct hash *hash)
{
	if (hash->power != hash->end)
		return;
	hash->earlier = vector_extend(vector_sum(reduce(hash->sum)));
	start_span(hash, hash->blocks_after_span, GHASH_SPAN);
}

INLINE void absorb(struct hash *hash, vector text)
{
	vector powers = vector_load(hash->power, VECTOR_BLOCKS), halves;

	IN_ORDER(powers);
	/* A second load brings the high halves down, which spares the key a table of their sums. */
	halves = powers ^ vector_load((const uint8_t *)hash->power + 8, VECTOR_BLOCKS);
	add_products(&hash->sum, reverse_blocks(text) ^ hash->earlier, powers, halves);
	hash->earlier = (vector){0};
	hash->power += VECTOR_BLOCKS;
}

/* Vector v of a group. AVX-512 can add two products to a sum at once. */
INLINE void absorb_from_group(struct hash *hash, const uint8_t *text, unsigned v)
{
	absorb(hash, vector_load(text + v * VECTOR_SIZE, VECTOR_BLOCKS));
	if (VECTOR_BLOCKS < 4 || v % 2) {
		COMPUTED(hash->sum.low);
		COMPUTED(hash->sum.high);
		COMPUTED(hash->sum.mixed);
	}
}

/* Or GCC loads them all ahead, and has no registers left for the blocks. */
INLINE void forget_round_keys(struct cipher *cipher)
{
	__asm__ volatile("" : "+r"(cipher->keys));
}

INLINE vector next_counter_blocks(struct cipher *cipher)
{
	vector blocks = cipher->nonce ^ vector_load(cipher->counters, VECTOR_BLOCKS);

	cipher->counters += VECTOR_BLOCKS;
	return blocks;
}

INLINE void encrypt_round(unsigned vectors, vector *blocks, const __m128i *round_key)
{
	vector key = vector_broadcast(round_key);

	UNROLLED
	for (unsigned v = 0; v < vectors; v++) {
		blocks[v] = aes_encrypt_round(blocks[v], key);
		IN_ORDER(blocks[v]);
	}
}

/* Runs all rounds but the first. Unless hash is NULL, it takes in a group of text meanwhile. */
INLINE void encrypt(unsigned vectors, vector *blocks, const struct cipher *cipher,
		    struct hash *hash, const uint8_t *text)
{
	const unsigned spacing = 8 / GROUP_VECTORS;

	UNROLLED
	for (unsigned i = 0; i < 9; i++) {
		encrypt_round(vectors, blocks, cipher->keys + 1 + i);
		if (hash && i < 8 && i % spacing == 0)
			absorb_from_group(hash, text, i / spacing);
	}
	for (const __m128i *key = cipher->keys + 10; key != cipher->last_key; key += 2) {
		encrypt_round(vectors, blocks, key);
		encrypt_round(vectors, blocks, key + 1);
	}
	vector last_key = vector_broadcast(cipher->last_key);

	UNROLLED
	for (unsigned v = 0; v < vectors; v++)
		blocks[v] = aes_encrypt_last_round(blocks[v], last_key);
}

INLINE void run_group(struct cipher *cipher, uint8_t *text, struct hash *hash,
		      const uint8_t *hashed)
{
	vector blocks[GROUP_VECTORS];

	forget_round_keys(cipher);
	UNROLLED
	for (unsigned v = 0; v < GROUP_VECTORS; v++)
		blocks[v] = next_counter_blocks(cipher);
	encrypt(GROUP_VECTORS, blocks, cipher, hash, hashed);
	/* Or GCC keeps the hashed text for this, on the stack. */
	__asm__("" : "+r"(text));
	UNROLLED
	for (unsigned v = 0; v < GROUP_VECTORS; v++)
		blocks[v] ^= vector_load(text + v * VECTOR_SIZE, VECTOR_BLOCKS);
	UNROLLED
	for (unsigned v = 0; v < GROUP_VECTORS; v++)
		vector_store(text + v * VECTOR_SIZE, VECTOR_BLOCKS, blocks[v]);
	if (hash)
		end_group(hash);
}

/* It is cipher text that is hashed, so sealing hashes one group behind. */
INLINE void run_groups(bool sealing, struct cipher *cipher, struct hash *hash, uint8_t *text,
		       const uint8_t *end)
{
	size_t behind = sealing ? GROUP_SIZE : 0;

	if (sealing)
		run_group(cipher, text, NULL, NULL);
	for (text += behind; text < end; text += GROUP_SIZE)
		run_group(cipher, text, hash, text - behind);
	if (sealing) {
		UNROLLED
		for (unsigned v = 0; v < GROUP_VECTORS; v++)
			absorb_from_group(hash, text - behind, v);
		end_group(hash);
	}
}

INLINE void make_key_stream(unsigned vectors, struct cipher cipher, unsigned groups, vector *stream)
{
	vector blocks[1 + GROUP_VECTORS];

	forget_round_keys(&cipher);
	blocks[0] = next_counter_blocks(&cipher);
	cipher.counters += groups * GROUP_BLOCKS;
	UNROLLED
	for (unsigned v = 1; v < vectors; v++)
		blocks[v] = next_counter_blocks(&cipher);
	encrypt(vectors, blocks, &cipher, NULL, NULL);
	UNROLLED
	for (unsigned v = 0; v < vectors; v++)
		stream[v] = blocks[v];
}

#define KEY_STREAM_CASE(vectors)                                  \
	case vectors:                                             \
		make_key_stream(vectors, cipher, groups, stream); \
		break

/* The head's, and then the tail's. Each count has its own code, to keep its blocks in registers. */
INLINE void make_outer_key_stream(unsigned vectors, struct cipher cipher, unsigned groups,
				  vector *stream)
{
	switch (vectors) {
		KEY_STREAM_CASE(1);
		KEY_STREAM_CASE(2);
		KEY_STREAM_CASE(3);
		KEY_STREAM_CASE(4);
#if GROUP_VECTORS == 8
		KEY_STREAM_CASE(5);
		KEY_STREAM_CASE(6);
		KEY_STREAM_CASE(7);
		KEY_STREAM_CASE(8);
#endif
	default:
		make_key_stream(1 + GROUP_VECTORS, cipher, groups, stream);
	}
}

/* Each of these two returns the cipher text. */
INLINE vector apply_whole(bool sealing, uint8_t *text, vector stream)
{
	vector before = vector_load(text, VECTOR_BLOCKS), after = before ^ stream;

	vector_store(text, VECTOR_BLOCKS, after);
	return sealing ? after : before;
}

INLINE vector apply_cut(bool sealing, uint8_t *text, unsigned bytes, vector stream)
{
	vector before = vector_load_bytes(text, bytes);
	vector after = before ^ vector_keep_bytes(stream, bytes);

	vector_store_bytes(text, bytes, after);
	return sealing ? after : before;
}

/* RFC 4106 5: the SPI, an extended sequence number's high half, and the low half. */
INLINE __m128i associated_data(const struct crypto_job *job)
{
	__m128i header = _mm_loadl_epi64((const __m128i *)job->data);

	if (!job->key->esn)
		return header;
	return _mm_unpacklo_epi32(header, _mm_cvtsi32_si128(htobe32(job->sequence >> 32)));
}

/* Returns what is hashed for it. The header and the IV stay as they are. */
INLINE vector run_head(bool sealing, const struct crypto_job *job, vector stream)
{
	vector associated = vector_extend(associated_data(job)), text;

	if (VECTOR_BLOCKS == 1)
		return associated;
	vector payload = ~vector_extend(_mm_set1_epi32(-1));

	if (job->length < VECTOR_SIZE)
		text = apply_cut(sealing, job->data, job->length, stream & payload);
	else
		text = apply_whole(sealing, job->data, stream & payload);
	return (text & payload) | associated;
}

/* RFC 4106 4: the salt, the IV and a counter from 1. */
INLINE struct cipher start_cipher(const struct crypto_key *key, const __m128i *round_keys,
				  __m128i iv)
{
	__m128i nonce = _mm_blend_epi16(_mm_slli_si128(iv, 4),
					_mm_loadu_si128((const __m128i *)key->salt), 0x03);

	return (struct cipher){vector_repeat(nonce ^ round_keys[0]), gcm_counters, round_keys,
			       round_keys + aes_rounds(key)};
}

INLINE void run_job(bool sealing, const struct crypto_job *job, struct unfinished_tags *tags,
		    unsigned i)
{
	const struct crypto_key *key = job->key;
	const struct gcm_schedule *schedule = (const struct gcm_schedule *)key->schedule;
	unsigned length = job->length, after_head = (length - 1) / VECTOR_SIZE;
	unsigned groups = after_head ? (after_head - 1) / GROUP_VECTORS : 0;
	unsigned tail = after_head - groups * GROUP_VECTORS;
	uint8_t *data = job->data, *text = data + VECTOR_SIZE + groups * GROUP_SIZE;
	__m128i iv = sealing ? _mm_cvtsi64_si128(iv_counted(job))
			     : _mm_loadl_epi64((const __m128i *)job_iv(job));
	__m128i received = sealing ? _mm_setzero_si128() : _mm_loadu_si128((__m128i *)job->icv);
	struct cipher cipher = start_cipher(key, schedule->round_keys, iv);
	struct hash hash = {.end = schedule->powers + GHASH_POWERS};
	vector stream[1 + GROUP_VECTORS];

	make_outer_key_stream(1 + tail, cipher, groups, stream);
	tags->masks[i] = vector_first(stream[0]) ^ received;
	tags->lengths[i] =
		_mm_set_epi64x(8 * (ESP_HEADER_LENGTH + 4 * key->esn), 8 * (length - AES_BLOCK));
	tags->hash_keys[i] = hash.end[-1];
	start_span(&hash, (length + AES_BLOCK - 1) / AES_BLOCK + 1, VECTOR_BLOCKS + GHASH_SPAN);
	absorb(&hash, run_head(sealing, job, stream[0]));
	/* Only now, because the head's wider load would have had to wait for it. */
	if (sealing)
		_mm_storel_epi64((__m128i *)(data + ESP_HEADER_LENGTH), iv);
	if (groups) {
		cipher.counters += VECTOR_BLOCKS;
		run_groups(sealing, &cipher, &hash, data + VECTOR_SIZE, text);
	}
	for (unsigned v = 1; v < tail; v++, text += VECTOR_SIZE)
		absorb(&hash, apply_whole(sealing, text, stream[v]));
	if (tail)
		absorb(&hash, apply_cut(sealing, text, data + length - text, stream[tail]));
	tags->low[i] = hash.sum.low;
	tags->high[i] = hash.sum.high;
	tags->mixed[i] = hash.sum.mixed;
}

/* Turns a vector's worth of masks into tags. When opening, those of authentic jobs become 0. */
INLINE void finish_tags(struct unfinished_tags *tags, unsigned first)
{
	struct products sum = {vector_sum_each(tags->low + first),
			       vector_sum_each(tags->high + first),
			       vector_sum_each(tags->mixed + first)};
	vector h = vector_load(tags->hash_keys + first, VECTOR_BLOCKS);

	add_products(&sum, vector_load(tags->lengths + first, VECTOR_BLOCKS), h,
		     h ^ vector_swap_halves(h));
	vector_store(tags->masks + first, VECTOR_BLOCKS,
		     reverse_blocks(reduce(sum)) ^ vector_load(tags->masks + first, VECTOR_BLOCKS));
}

/* Among thousands of tunnels, a key's misses are hidden behind the jobs before it. */
INLINE void prefetch_key(const struct crypto_job *job)
{
	unsigned blocks = job->length / AES_BLOCK + 2;
	unsigned powers = blocks < GHASH_POWERS ? blocks : GHASH_POWERS;

	for (unsigned offset = (GHASH_POWERS - powers) * AES_BLOCK / 64 * 64;
	     offset < sizeof(struct gcm_schedule); offset += 64)
		__builtin_prefetch(job->key->schedule + offset);
}

INLINE void run_jobs(bool sealing, struct crypto_job *const *jobs, unsigned count)
{
	__m128i icv_bytes = icv_mask(jobs[0]->key);
	struct unfinished_tags tags;

	/* Where the jobs do not fill the last vector, any bytes will do. */
	__asm__("" : "=m"(tags));
	for (unsigned taken; count; jobs += taken, count -= taken) {
		taken = at_most(count, JOBS_A_PASS);
		for (unsigned i = 0; i < taken; i++) {
			if (i + KEYS_AHEAD < count && jobs[i + KEYS_AHEAD]->key != jobs[i]->key)
				prefetch_key(jobs[i + KEYS_AHEAD]);
			run_job(sealing, jobs[i], &tags, i);
		}
		for (unsigned i = 0; i < taken; i += VECTOR_BLOCKS)
			finish_tags(&tags, i);
		for (unsigned i = 0; i < taken; i++) {
			struct crypto_job *job = jobs[i];

			if (sealing) {
				_mm_storeu_si128((__m128i *)job->icv, tags.masks[i] & icv_bytes);
				continue;
			}
			job->authentic = _mm_testz_si128(tags.masks[i], icv_bytes);
			if (!job->authentic)
				memset(job->data + AES_BLOCK, 0, job->length - AES_BLOCK);
		}
	}
}

static void gcm_seal(struct crypto_job *const *jobs, unsigned count)
{
	run_jobs(true, jobs, count);
}

static void gcm_open(struct crypto_job *const *jobs, unsigned count)
{
	run_jobs(false, jobs, count);
}
