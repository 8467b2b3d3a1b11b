/*
 * HMAC on the SHA instructions, for either hash. A few streams are interleaved, and each takes the
 * next message as soon as it has finished one. All inner hashes run first, and then all outer ones.
 */
#pragma once

#include <immintrin.h>

#include "crypto/wide/hmac.h"
#include "crypto/wide/unroll.h"

struct message {
	__m128i last_block[4];
	__m128i digest[2];	   /* as the hash's instructions lay it out */
	const uint8_t *data, *end; /* the whole blocks before the last */
};

struct queue {
	struct message *next, *end;
	struct message *idle; /* what a stream hashes once no other is left */
	unsigned unfinished;
};

struct position {
	struct message *message;
	const uint8_t *block;
};

/* Constant, so that its functions are inlined. */
struct stream_hash {
	unsigned words; /* of a digest */
	void (*load_digest)(__m128i *digest, const uint32_t *words);
	/* Three quarters of the outer hash's block. */
	void (*write_padded_digest)(__m128i *bytes, const __m128i *digest);
	/* One copy serves both of HMAC's hashes: a second would crowd a shared op cache. */
	void (*run)(struct message *messages, unsigned count);
};

INLINE __m128i reverse_bytes(__m128i bytes)
{
	return _mm_shuffle_epi8(bytes, _mm_set_epi64x(0x0001020304050607, 0x08090a0b0c0d0e0f));
}

INLINE struct queue queue_of(struct message *messages, unsigned count, struct message *idle)
{
	/* What is hashed for the idle message is dropped, so any bytes will do. */
	__asm__("" : "=m"(*idle));
	idle->data = idle->end = NULL;
	return (struct queue){messages, messages + count, idle, count};
}

/* Where a stream starts. */
INLINE struct position idle_position(const struct queue *queue)
{
	return (struct position){queue->idle, (const uint8_t *)queue->idle->last_block};
}

INLINE void move_to_next_block(struct position *at, struct queue *queue)
{
	if (at->block == (const uint8_t *)at->message->last_block) {
		queue->unfinished -= at->message != queue->idle;
		at->message = queue->next < queue->end ? queue->next++ : queue->idle;
		at->block = at->message->data;
	} else {
		at->block += SHA_BLOCK;
	}
	if (at->block == at->message->end)
		at->block = (const uint8_t *)at->message->last_block;
}

INLINE __m128i length_words(unsigned bits)
{
	return reverse_bytes(_mm_cvtsi32_si128(bits));
}

INLINE void start_inner_hash(struct stream_hash hash, struct message *message,
			     const struct crypto_job *job)
{
	static const uint8_t zeros[SHA_BLOCK];
	const uint8_t *rest = job->data + SHA_BLOCK * hmac_whole_blocks(job);
	unsigned present = hmac_last_bytes(job);

	message->last_block[3] = length_words(hmac_inner_bits(job));
	hash.load_digest(message->digest, hmac_states(job->key, hash.words));
	message->data = job->data;
	message->end = rest;
	UNROLLED
	for (unsigned i = 0; i < 3; i++)
		message->last_block[i] =
			_mm_loadu_si128((const __m128i *)(16 * i < present ? rest : zeros) + i);
}

INLINE void start_outer_hash(struct stream_hash hash, struct message *message,
			     const struct crypto_job *job)
{
	hash.write_padded_digest(message->last_block, message->digest);
	message->last_block[3] = length_words(hmac_outer_bits(hash.words));
	hash.load_digest(message->digest, hmac_states(job->key, hash.words) + hash.words);
	message->end = message->data;
}

INLINE void hmac_in_streams(struct stream_hash hash, struct crypto_job *const *jobs, unsigned count,
			    __m128i *macs)
{
	struct message messages[WIDE_PASS_MAX];

	if (!count)
		return;
	_mm256_zeroupper();
	for (unsigned i = 0; i < count; i++)
		start_inner_hash(hash, &messages[i], jobs[i]);
	hash.run(messages, count);
	for (unsigned i = 0; i < count; i++)
		start_outer_hash(hash, &messages[i], jobs[i]);
	hash.run(messages, count);
	for (unsigned i = 0; i < count; i++) {
		__m128i bytes[3];

		hash.write_padded_digest(bytes, messages[i].digest);
		macs[i] = bytes[0];
	}
}
