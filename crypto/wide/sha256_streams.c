/*
 * HMAC-SHA-256 on the SHA instructions. Two rounds wait for the two before, and two streams fill
 * that wait. Their states and message schedules just fit the registers.
 *
 * The instructions are assembly for the reasons in sha1_instructions.h.
 */
#include "crypto/wide/hmac_streams.h"

#define STREAMS 2
#define STEPS 16 /* of four rounds */

/* FIPS 180-4 6.2.2, step 1: the four words that follow these sixteen. */
INLINE __m128i next_words(__m128i oldest, __m128i older, __m128i newer, __m128i newest)
{
	__asm__ volatile("sha256msg1 %1, %0" : "+x"(oldest) : "x"(older));
	oldest = _mm_add_epi32(oldest, _mm_alignr_epi8(newest, newer, 4));
	__asm__ volatile("sha256msg2 %1, %0" : "+x"(oldest) : "x"(newest));
	return oldest;
}

/* Step 3. The state's halves are a, b, e, f and c, d, g, h, each from the highest place down. */
INLINE void four_rounds(__m128i state[2], __m128i words, unsigned step)
{
	__asm__ volatile("vpaddd %3, %2, %%xmm0\n\tsha256rnds2 %0, %1\n\t"
			 "vpshufd $0x0e, %%xmm0, %%xmm0\n\tsha256rnds2 %1, %0"
			 : "+x"(state[0]), "+x"(state[1])
			 : "x"(words), "m"(((const __m128i *)sha256_constants)[step])
			 : "xmm0");
}

INLINE __m128i swap_bytes(__m128i words)
{
	return _mm_shuffle_epi8(words, _mm_set_epi64x(0x0c0d0e0f08090a0b, 0x0405060700010203));
}

INLINE void compress(const struct position *streams)
{
	__m128i states[STREAMS][2], rings[STREAMS][4];

	UNROLLED
	for (unsigned s = 0; s < STREAMS; s++) {
		states[s][0] = streams[s].message->digest[0];
		states[s][1] = streams[s].message->digest[1];
	}
	UNROLLED
	for (unsigned turn = 0; turn < STEPS * STREAMS; turn++) {
		unsigned s = turn % STREAMS, step = turn / STREAMS;
		__m128i *ring = rings[s];

		if (step < 4)
			ring[step] = swap_bytes(
				_mm_loadu_si128((const __m128i *)streams[s].block + step));
		four_rounds(states[s], ring[step % 4], step);
		/* One step early, which hides its latency. */
		if (step >= 3 && step < STEPS - 1)
			ring[(step + 1) % 4] =
				next_words(ring[(step + 1) % 4], ring[(step + 2) % 4],
					   ring[(step + 3) % 4], ring[step % 4]);
	}
	/* Or GCC keeps the old digests, on the stack. */
	__asm__("" ::: "memory");
	UNROLLED
	for (unsigned s = 0; s < STREAMS; s++) {
		__m128i *digest = streams[s].message->digest;

		digest[0] = _mm_add_epi32(digest[0], states[s][0]);
		digest[1] = _mm_add_epi32(digest[1], states[s][1]);
	}
}

static __attribute__((noinline)) void hash(struct message *messages, unsigned count)
{
	struct message idle;
	struct queue queue = queue_of(messages, count, &idle);
	struct position streams[STREAMS] = {idle_position(&queue), idle_position(&queue)};

	for (;;) {
		move_to_next_block(&streams[0], &queue);
		move_to_next_block(&streams[1], &queue);
		if (!queue.unfinished)
			return;
		compress(streams);
	}
}

INLINE void load_digest(__m128i digest[2], const uint32_t words[SHA256_WORDS])
{
	__m128i dcba = _mm_shuffle_epi32(_mm_loadu_si128((const __m128i *)words), 0x1b);
	__m128i hgfe = _mm_shuffle_epi32(_mm_loadu_si128((const __m128i *)words + 1), 0x1b);

	digest[0] = _mm_unpackhi_epi64(hgfe, dcba);
	digest[1] = _mm_unpacklo_epi64(hgfe, dcba);
}

INLINE void write_padded_digest(__m128i bytes[3], const __m128i digest[2])
{
	bytes[0] = reverse_bytes(_mm_unpackhi_epi64(digest[1], digest[0]));
	bytes[1] = reverse_bytes(_mm_unpacklo_epi64(digest[1], digest[0]));
	bytes[2] = reverse_bytes(_mm_set_epi32(SHA_FIRST_PADDING_WORD, 0, 0, 0));
}

void hmac_sha256_streams(struct crypto_job *const *jobs, unsigned count, __m128i *macs)
{
	hmac_in_streams((struct stream_hash){SHA256_WORDS, load_digest, write_padded_digest, hash},
			jobs, count, macs);
}
