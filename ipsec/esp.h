/* The ESP format (RFC 4303 2): SPI, sequence number, IV, payload, padding, trailer, ICV. */
#pragma once

#include <emmintrin.h>

#include "ipsec/ip.h"
#include "ipsec/packet.h"

#define ESP_HEADER 8
#define ESP_TRAILER 2

/* A payload, and the protocol that it holds. */
struct payload {
	uint8_t *data;
	uint32_t length;
	uint8_t protocol;
};

ALWAYS_INLINE uint32_t esp_padded_length(const struct sa_protocol *esp, uint32_t length)
{
	return (length + ESP_TRAILER + esp->block_length - 1) & -(uint32_t)esp->block_length;
}

/* Writes the header before the payload and the trailer after it. */
ALWAYS_INLINE void esp_wrap(const struct sa_protocol *esp, struct payload payload,
			    uint64_t sequence, struct crypto_job *job)
{
	/* RFC 4303 2.4. All sixteen bytes are written, since that is one store. */
	static const uint8_t padding[16] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16};
	uint32_t padded = esp_padded_length(esp, payload.length);
	uint8_t *header = payload.data - esp->iv_length - ESP_HEADER;
	uint8_t *end = payload.data + padded;

	put32(header, esp->spi);
	put32(header + 4, sequence);
	memcpy(payload.data + payload.length, padding, sizeof(padding));
	put16(end - ESP_TRAILER, (padded - ESP_TRAILER - payload.length) << 8 | payload.protocol);
	*job = (struct crypto_job){.key = esp->key,
				   .data = header,
				   .icv = end,
				   .sequence = sequence,
				   .length = end - header};
}

ALWAYS_INLINE uint64_t sequence_extend(const struct sa_protocol *protocol,
				       const struct replay_window *window, const uint8_t *field)
{
	return protocol->esn ? replay_window_extend(window, get32(field)) : get32(field);
}

/* False if no sender could have made a packet of this length. */
ALWAYS_INLINE bool esp_prepare_open(struct ipsec_packet *packet, struct crypto_job *job)
{
	const struct sa_protocol *esp = &packet->sa->esp;
	uint8_t *header = packet->data + packet->offset;
	int length = packet->length - packet->offset - esp->icv_length;
	int padded = length - ESP_HEADER - esp->iv_length;

	/* Four-byte alignment is the sender's duty alone; a block cipher's length is ours. */
	if (RARELY(padded < ESP_TRAILER ||
		   (esp->block_length > 4 && (padded & (esp->block_length - 1)))))
		return false;
	packet->sequence = sequence_extend(esp, &packet->sa->window, header + 4);
	*job = (struct crypto_job){.key = esp->key,
				   .data = header,
				   .icv = header + length,
				   .sequence = packet->sequence,
				   .length = length};
	return true;
}

/* After decryption. RFC 4303 2.4: the padding counts up from 1. */
ALWAYS_INLINE enum drop_reason esp_unwrap(const struct sa_protocol *esp,
					  const struct crypto_job *job, struct payload *payload)
{
	uint8_t *start = job->data + ESP_HEADER + esp->iv_length;
	const uint8_t *trailer = job->data + job->length - ESP_TRAILER;
	unsigned padding = trailer[0];

	if (RARELY(padding > trailer - start))
		return DROP_BAD_PADDING;
	*payload = (struct payload){start, trailer - start - padding, trailer[1]};
	const uint8_t *pad = start + payload->length;

	if (RARELY(padding > 16)) {
		for (unsigned i = 0; i < padding; i++)
			if (pad[i] != i + 1)
				return DROP_BAD_PADDING;
		return DROP_NONE;
	}
	/* One comparison, where a loop would mispredict on mixed sizes. It reads into the tailroom.
	 */
	unsigned equal = _mm_movemask_epi8(_mm_cmpeq_epi8(
		_mm_loadu_si128((const void *)pad),
		_mm_setr_epi8(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16)));

	return ~equal & ((1u << padding) - 1) ? DROP_BAD_PADDING : DROP_NONE;
}
