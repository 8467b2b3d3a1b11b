/* Inbound processing: AH, then ESP, then IPComp (RFC 4301 5.2). */
#include "ipsec/resync.h"
#include "ipsec/transform.h"

/* RFC 6040 4.2, figure 4. */
COLD static enum drop_reason merge_ecn(uint8_t *inner, uint8_t outer_ecn)
{
	uint8_t traffic_class = ip_traffic_class(inner);
	uint8_t ecn = traffic_class & ECN_MASK;

	if (ecn == ECN_NOT_ECT)
		return outer_ecn == ECN_CE ? DROP_CONGESTION : DROP_NONE;
	if (ecn != ECN_CE && ecn != outer_ecn)
		ip_set_traffic_class(inner, (traffic_class & ~ECN_MASK) | outer_ecn);
	return DROP_NONE;
}

/* What follows the inner packet's own length is TFC padding (RFC 4303 2.7). */
ALWAYS_INLINE enum drop_reason leave_tunnel(struct ipsec_packet *packet, struct payload payload)
{
	uint8_t outer_ecn = ip_traffic_class(packet->data) & ECN_MASK;
	uint8_t *inner = payload.data;
	uint32_t length;

	if (RARELY(ip_check(inner, payload.length, &length) ||
		   payload.protocol != (ip_version(inner) == 4 ? IPPROTO_IPIP : IPPROTO_IPV6)))
		return DROP_MALFORMED;
	packet->data = inner;
	packet->length = length;
	return RARELY(outer_ecn == ECN_CE || outer_ecn == ECN_ECT1) ? merge_ecn(inner, outer_ecn)
								    : DROP_NONE;
}

/* RFC 3948 3.1.2: a NAT has changed the addresses under a checksum that it could not see. */
static void redo_checksum(const uint8_t *ip, struct payload payload)
{
	unsigned field = payload.protocol == IPPROTO_TCP ? 16 : 6;

	if ((payload.protocol != IPPROTO_TCP && payload.protocol != IPPROTO_UDP) ||
	    payload.length < field + 2 ||
	    (payload.protocol == IPPROTO_UDP && !get16(payload.data + field)))
		return;
	put16(payload.data + field, 0);
	put16(payload.data + field,
	      ip_payload_checksum(ip, payload.protocol, payload.data, payload.length));
}

static enum drop_reason leave_transport(struct ipsec_packet *packet, struct ip_layout layout,
					struct payload payload)
{
	/* RFC 4303 2.7: UDP gives its own length, so it too may carry TFC padding. */
	if (payload.protocol == IPPROTO_UDP && payload.length >= UDP_HEADER &&
	    get16(payload.data + 4) >= UDP_HEADER && get16(payload.data + 4) < payload.length)
		payload.length = get16(payload.data + 4);
	uint8_t *ip = ip_move_headers(payload.data - layout.payload, packet->data, layout.payload);

	ip[layout.protocol_field] = payload.protocol;
	packet->data = ip;
	packet->length = layout.payload + payload.length;
	ip_finish_header(ip, packet->length);
	if (packet->flags & PACKET_IN_UDP)
		redo_checksum(ip, payload);
	return DROP_NONE;
}

/* Leaves the IP header with the inflated payload right behind it, in this buffer or another. */
static enum drop_reason inflate(struct transformer *transformer, struct ipsec_packet *packet,
				unsigned index, unsigned header_length, struct payload *payload)
{
	if (!packet->sa->cpi ||
	    !ipcomp_inflate(transformer->ipcomp, payload, IP_LENGTH_MAX - header_length))
		return DROP_BAD_COMPRESSION;
	uint8_t *room = transformer->make_room(transformer->context, index,
					       header_length + payload->length);

	if (!room)
		return DROP_NO_BUFFER;
	packet->data = memmove(room, packet->data, header_length);
	payload->data = memcpy(room + header_length, payload->data, payload->length);
	return DROP_NONE;
}

static enum drop_reason leave_general(struct transformer *transformer, struct ipsec_packet *packet,
				      unsigned index, struct payload payload)
{
	struct ip_layout layout;

	if (payload.protocol == IPPROTO_NONE && packet->sa->esp.key)
		return DROP_DUMMY;
	if (!ip_find_payload(packet->data, packet->length, &layout))
		return DROP_MALFORMED;
	/* Without IPComp on the SA, transport mode carries it like any other protocol. */
	if (payload.protocol == IPPROTO_COMP &&
	    (packet->sa->cpi || packet->sa->mode == MODE_TUNNEL)) {
		enum drop_reason reason =
			inflate(transformer, packet, index, layout.payload, &payload);

		if (reason)
			return reason;
	}
	return packet->sa->mode == MODE_TUNNEL ? leave_tunnel(packet, payload)
					       : leave_transport(packet, layout, payload);
}

/* In a bundle, moves offset on to the ESP header, or sets it to 0 if the packet ends here. */
static void finish_ah(struct transformer *transformer, struct ipsec_packet *packet, unsigned index,
		      const struct crypto_job *job)
{
	const struct sa *sa = packet->sa;
	struct payload payload = ah_payload(packet);

	packet->offset = 0;
	if (!job->authentic) {
		packet->verdict = DROP_BAD_ICV;
	} else if (!sa->esp.key) {
		packet->sequence = job->sequence;
		packet->flags |= PACKET_AUTHENTIC;
		packet->verdict = leave_general(transformer, packet, index, payload);
	} else {
		packet->bundle_sequence = job->sequence;
		packet->flags |= PACKET_BUNDLE_AUTHENTIC;
		if (payload.protocol != IPPROTO_ESP)
			packet->verdict = DROP_UNPROTECTED;
		else if (payload.length >= ESP_HEADER && get32(payload.data) != sa->esp.spi)
			packet->verdict = DROP_UNKNOWN_SPI;
		else
			packet->offset = payload.data - packet->data;
	}
}

static void open_ah(struct transformer *transformer, struct ipsec_packet *packets, unsigned count)
{
	bool suspect = false;
	unsigned jobs = 0;

	for (unsigned i = 0; i < count; i++) {
		if (!packets[i].sa || !packets[i].sa->ah.key)
			continue;
		packets[i].verdict = DROP_MALFORMED;
		if (ah_prepare_open(&packets[i], &transformer->saved[jobs],
				    &transformer->list.jobs[jobs])) {
			suspect |= resync_before(transformer, packets[i].sa, LAYER_AH,
						 &transformer->list.jobs[jobs]);
			transformer->list.owners[jobs++] = i;
		} else {
			packets[i].offset = 0;
		}
	}
	transformer_run_jobs(transformer, CRYPTO_OPEN, jobs);
	for (unsigned job = 0; job < jobs; job++) {
		unsigned i = transformer->list.owners[job];

		ah_restore(&packets[i], &transformer->saved[job]);
		finish_ah(transformer, &packets[i], i, &transformer->list.jobs[job]);
		suspect |= !transformer->list.jobs[job].authentic;
	}
	if (RARELY(suspect))
		resync_after(&transformer->list, packets, LAYER_AH, jobs);
}

ALWAYS_INLINE enum drop_reason finish_esp(struct transformer *transformer,
					  struct ipsec_packet *packet, unsigned index,
					  const struct crypto_job *job)
{
	struct payload payload;

	if (RARELY(!job->authentic))
		return DROP_BAD_ICV;
	packet->flags |= PACKET_AUTHENTIC;
	enum drop_reason reason = esp_unwrap(&packet->sa->esp, job, &payload);

	if (RARELY(reason))
		return reason;
	if (packet->sa->mode == MODE_TUNNEL &&
	    (payload.protocol == IPPROTO_IPIP || payload.protocol == IPPROTO_IPV6))
		return leave_tunnel(packet, payload);
	return leave_general(transformer, packet, index, payload);
}

ALWAYS_INLINE bool has_ah(const struct ipsec_packet *packets, unsigned count)
{
	for (const struct ipsec_packet *packet = packets; packet < packets + count; packet++)
		if (packet->sa && packet->sa->ah.key)
			return true;
	return false;
}

void ipsec_unprotect_begin(struct transformer *transformer, struct ipsec_packet *packets,
			   unsigned count, struct job_list *esp)
{
	struct crypto_job *job = esp->jobs;
	uint8_t *owner = esp->owners;

	if (has_ah(packets, count))
		open_ah(transformer, packets, count);
	esp->unusual = false;
	for (unsigned i = 0; i < count; i++) {
		if (!packets[i].sa || !packets[i].offset)
			continue;
		if (RARELY(!esp_prepare_open(&packets[i], job))) {
			packets[i].verdict = DROP_MALFORMED;
			continue;
		}
		if (resync_before(transformer, packets[i].sa, LAYER_ESP, job++))
			esp->unusual = true;
		*owner++ = i;
	}
	esp->count = owner - esp->owners;
}

/* Each half has the registers to itself. */
__attribute__((noinline)) void ipsec_unprotect_end(struct transformer *transformer,
						   struct ipsec_packet *packets,
						   struct job_list *esp)
{
	for (unsigned job = 0, jobs = esp->count; job < jobs; job++) {
		unsigned i = esp->owners[job];

		packets[i].verdict = finish_esp(transformer, &packets[i], i, &esp->jobs[job]);
		if (RARELY(packets[i].verdict))
			esp->unusual = true;
	}
	if (RARELY(esp->unusual))
		resync_after(esp, packets, LAYER_ESP, esp->count);
}

void ipsec_unprotect(struct transformer *transformer, struct ipsec_packet *packets, unsigned count)
{
	ipsec_unprotect_begin(transformer, packets, count, &transformer->list);
	transformer_run_jobs(transformer, CRYPTO_OPEN, transformer->list.count);
	ipsec_unprotect_end(transformer, packets, &transformer->list);
}
