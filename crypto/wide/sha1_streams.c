/*
 * HMAC-SHA-1 on the SHA instructions.
 *
 * Four rounds take six cycles but can start every second one, so four streams are interleaved. They
 * are a quarter of a block
 * apart, so that three run on while one changes blocks. Sixteen registers cannot also hold four
 * message schedules, so each is written to memory in the quarter before its block starts.
 */
#include "crypto/wide/hmac_streams.h"
#include "crypto/wide/sha1_instructions.h"

#define STREAMS_MAX 4
#define STEPS 20 /* of four rounds */

/* The places in a message's digest. */
enum {
	ABCD,
	E
};

struct stream {
	struct position at;
	__m128i abcd;
	__m128i earlier; /* abcd four rounds ago; before a block's first round, e */
};

INLINE __m128i schedule(__m128i ring[4], const uint8_t *block, unsigned step)
{
	if (step < 4)
		ring[step] = reverse_bytes(_mm_loadu_si128((const __m128i *)block + step));
	else
		ring[step % 4] = sha1_next_words(ring[step % 4], ring[(step + 1) % 4],
						 ring[(step + 2) % 4], ring[(step + 3) % 4]);
	return ring[step % 4];
}

INLINE void run_step(struct stream *stream, const __m128i words[STEPS], unsigned step)
{
	__m128i with_e = step ? sha1_add_e(stream->earlier, &words[step])
			      : _mm_add_epi32(stream->earlier, words[0]);

	stream->earlier = stream->abcd;
	stream->abcd = sha1_four_rounds(stream->abcd, with_e, step);
}

/*
 * Runs twenty steps, shared among the streams. They end one stream's block, whose schedule is
 * meanwhile replaced by the next block's: each word is read before it is written.
 */
INLINE void run_phase(unsigned count, unsigned ending, struct stream *streams,
		      __m128i words[][STEPS], struct queue *queue)
{
	struct stream *stream = &streams[ending];
	__m128i *digest = stream->at.message->digest;
	__m128i ring[4];

	move_to_next_block(&stream->at, queue);
	UNROLLED
	for (unsigned turn = 0; turn < STEPS; turn++) {
		unsigned behind = turn % count, s = (ending + behind) % count;

		run_step(&streams[s], words[s],
			 STEPS - (behind + 1) * STEPS / count + turn / count);
		words[ending][turn] = schedule(ring, stream->at.block, turn);
	}
	digest[ABCD] = _mm_add_epi32(stream->abcd, digest[ABCD]);
	digest[E] = sha1_add_e(stream->earlier, &digest[E]);
	stream->abcd = stream->at.message->digest[ABCD];
	stream->earlier = stream->at.message->digest[E];
}

INLINE void hash_in_streams(unsigned count, struct message *messages, unsigned message_count)
{
	struct message idle;
	struct queue queue = queue_of(messages, message_count, &idle);
	struct stream streams[STREAMS_MAX];
	__m128i words[STREAMS_MAX][STEPS];

	/* The streams start idle, so any words will do. */
	__asm__("" : "=m"(words));
	UNROLLED
	for (unsigned s = 0; s < count; s++)
		streams[s] = (struct stream){idle_position(&queue)};
	/* Spelled out, since GCC 12 will not unroll this one. */
	while (queue.unfinished) {
		run_phase(count, 0, streams, words, &queue);
		if (!queue.unfinished)
			break;
		run_phase(count, 1, streams, words, &queue);
		if (count == 4) {
			run_phase(count, 2, streams, words, &queue);
			run_phase(count, 3, streams, words, &queue);
		}
	}
}

INLINE size_t blocks_of(const struct message *message)
{
	return (size_t)(message->end - message->data) / SHA_BLOCK + 1;
}

static __attribute__((noinline)) void hash(struct message *messages, unsigned count)
{
	/* A block in four streams takes one and a half times as long as a block in two. */
	size_t enough = 3 * blocks_of(messages), blocks = 0;

	for (unsigned i = 0; i < count && blocks < enough; i++)
		blocks += blocks_of(&messages[i]);
	if (blocks < enough)
		hash_in_streams(2, messages, count);
	else
		hash_in_streams(4, messages, count);
}

INLINE void load_digest(__m128i digest[2], const uint32_t words[SHA1_WORDS])
{
	digest[ABCD] = _mm_shuffle_epi32(_mm_loadu_si128((const __m128i *)words), 0x1b);
	digest[E] = _mm_loadu_si128((const __m128i *)(words + 1)) & _mm_set_epi32(-1, 0, 0, 0);
}

INLINE void write_padded_digest(__m128i bytes[3], const __m128i digest[2])
{
	bytes[0] = reverse_bytes(digest[ABCD]);
	bytes[1] = reverse_bytes(digest[E] | _mm_set_epi32(0, SHA_FIRST_PADDING_WORD, 0, 0));
	bytes[2] = _mm_setzero_si128();
}

void hmac_sha1_streams(struct crypto_job *const *jobs, unsigned count, __m128i *macs)
{
	hmac_in_streams((struct stream_hash){SHA1_WORDS, load_digest, write_padded_digest, hash},
			jobs, count, macs);
}
