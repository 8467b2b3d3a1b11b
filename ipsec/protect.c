/* Outbound processing: IPComp, then ESP, then AH (RFC 4301 5.1). */
#include "ipsec/transform.h"

/* RFC 4301 5.1.2.1 and RFC 6040 4.1: DSCP and ECN are copied. */
ALWAYS_INLINE uint8_t outer_traffic_class(const struct ipsec_packet *packet)
{
	uint8_t inner = ip_traffic_class(packet->data);

	return packet->dscp == DSCP_COPY ? inner : packet->dscp << 2 | (inner & ECN_MASK);
}

/* IPv6 has no DF to copy, but may count on 1280 bytes getting through (RFC 8200 5). */
ALWAYS_INLINE uint16_t outer_df(const struct ipsec_packet *packet)
{
	enum outer_df df = shared_load(packet->sa->df);

	if (RARELY(packet->flags & PACKET_MAY_FRAGMENT))
		return 0;
	if (RARELY(df != DF_COPY))
		return df == DF_SET ? IPV4_DF : 0;
	if (ip_version(packet->data) == 4)
		return get16(packet->data + IPV4_FRAGMENT) & IPV4_DF;
	return packet->length > IPV6_MIN_MTU ? IPV4_DF : 0;
}

/* Writes the outer IP header at outer, for a packet whose data is still the inner one. */
ALWAYS_INLINE void write_outer_header(uint8_t *outer, const struct sa_path *path,
				      const struct ipsec_packet *packet, uint32_t length)
{
	uint8_t traffic_class = outer_traffic_class(packet);

	if (path->header[0] != 0x45) {
		memcpy(outer, path->header, IPV6_HEADER);
		put16(outer, 0x6000 | traffic_class << 4);
		put16(outer + IPV6_LENGTH, length - IPV6_HEADER);
		return;
	}
	/* With the SPI in it, so that two SAs between the same peers seldom share an id. */
	uint16_t id = packet->sequence + packet->sa->esp.spi * 0x9e37;
	uint16_t df = outer_df(packet);

	memcpy(outer + IPV4_SOURCE, path->header + IPV4_SOURCE, 8);
	put32(outer, 0x45000000 | traffic_class << 16 | length);
	put32(outer + IPV4_ID, (uint32_t)id << 16 | df);
	put32(outer + IPV4_TTL, get32(path->header + IPV4_TTL) |
					(uint16_t)~checksum_fold(path->header_sum + traffic_class +
								 length + id + df));
}

/* RFC 3948 2.1. The checksum stays zero in IPv4; finish_udp() fills it in for IPv6. */
ALWAYS_INLINE void write_udp_header(uint8_t *udp, const struct sa_path *path, uint32_t esp_length)
{
	memcpy(udp, path->header + path->header_length - UDP_HEADER, UDP_HEADER);
	put16(udp + 4, UDP_HEADER + esp_length);
}

ALWAYS_INLINE uint8_t tunnel_protocol(const uint8_t *inner)
{
	return ip_version(inner) == 4 ? IPPROTO_IPIP : IPPROTO_IPV6;
}

/* Returns whether anything is left to do once the cipher has run. */
ALWAYS_INLINE bool wrap_esp_tunnel(struct ipsec_packet *packet, struct crypto_job *job)
{
	const struct sa *sa = packet->sa;
	const struct sa_path *path = shared_acquire(sa->path);
	unsigned header_length = path->header_length;

	esp_wrap(&sa->esp,
		 (struct payload){packet->data, packet->length, tunnel_protocol(packet->data)},
		 packet->sequence, job);
	uint32_t esp_length = job->length + sa->esp.icv_length;
	uint8_t *outer = job->data - header_length;

	write_outer_header(outer, path, packet, header_length + esp_length);
	if (header_length % IPV4_HEADER)
		write_udp_header(job->data - UDP_HEADER, path, esp_length);
	packet->data = outer;
	packet->length = header_length + esp_length;
	packet->verdict = header_length + esp_length > IP_LENGTH_MAX ? DROP_TOO_BIG : DROP_NONE;
	return header_length == IPV6_HEADER + UDP_HEADER;
}

/* Makes tunnel mode into transport mode over IP in IP. Returns where the next header goes. */
ALWAYS_INLINE struct ip_layout begin_general(struct ipsec_packet *packet,
					     const struct sa_path *path, struct payload *payload)
{
	if (packet->sa->mode == MODE_TRANSPORT) {
		struct ip_layout point = ip_insertion_point(packet->data);

		*payload = (struct payload){packet->data + point.payload,
					    packet->length - point.payload,
					    packet->data[point.protocol_field]};
		return point;
	}
	unsigned header_length = ip_base_header_length(path->ends.local.version);
	uint8_t *outer = packet->data - header_length;

	*payload = (struct payload){packet->data, packet->length, tunnel_protocol(packet->data)};
	write_outer_header(outer, path, packet, header_length);
	packet->data = outer;
	return (struct ip_layout){header_length,
				  header_length == IPV4_HEADER ? IPV4_PROTOCOL : IPV6_NEXT};
}

/* Everything but AH, for any SA. Returns whether it made a job. */
ALWAYS_INLINE bool wrap_general(struct transformer *transformer, struct ipsec_packet *packet,
				struct crypto_job *job)
{
	struct sa *sa = packet->sa;
	const struct sa_path *path = shared_acquire(sa->path);
	struct payload payload;
	struct ip_layout point = begin_general(packet, path, &payload);

	if (sa->cpi)
		ipcomp_compress(transformer->ipcomp, sa, packet->sequence, &payload);
	if (sa->esp.key) {
		unsigned udp = path->ends.local_port ? UDP_HEADER : 0;
		unsigned gap = udp + ESP_HEADER + sa->esp.iv_length;

		packet->data = ip_move_headers(packet->data - gap, packet->data, point.payload);
		esp_wrap(&sa->esp, payload, packet->sequence, job);
		if (udp)
			write_udp_header(job->data - udp, path, job->length + sa->esp.icv_length);
		payload.length = udp + job->length + sa->esp.icv_length;
		payload.protocol = udp ? IPPROTO_UDP : IPPROTO_ESP;
	}
	if (point.payload + payload.length > IP_LENGTH_MAX) {
		packet->verdict = DROP_TOO_BIG;
		return false;
	}
	packet->length = point.payload + payload.length;
	packet->data[point.protocol_field] = payload.protocol;
	if (!sa->ah.key)
		ip_finish_header(packet->data, packet->length);
	packet->verdict = DROP_NONE;
	return sa->esp.key;
}

/* IPv6 demands a UDP checksum (RFC 8200 8.1), which covers the ciphertext. */
static void finish_udp(struct ipsec_packet *packet)
{
	struct ip_layout point = ip_insertion_point(packet->data);
	uint8_t *udp = packet->data + point.payload;

	if (ip_version(packet->data) == 6 && packet->data[point.protocol_field] == IPPROTO_UDP)
		put16(udp + 6, ip_payload_checksum(packet->data, IPPROTO_UDP, udp,
						   packet->length - point.payload));
}

static void finish_general(struct transformer *transformer, struct ipsec_packet *packets,
			   unsigned count)
{
	unsigned jobs = 0;

	for (unsigned i = 0; i < count; i++) {
		struct ipsec_packet *packet = &packets[i];

		if (!packet->sa || packet->verdict)
			continue;
		if (!packet->sa->ah.key) {
			finish_udp(packet);
			continue;
		}
		packet->verdict =
			ah_prepare_seal(packet, ip_insertion_point(packet->data),
					&transformer->saved[jobs], &transformer->list.jobs[jobs]);
		if (!packet->verdict)
			transformer->list.owners[jobs++] = i;
	}
	transformer_run_jobs(transformer, CRYPTO_SEAL, jobs);
	for (unsigned job = 0; job < jobs; job++)
		ah_restore(&packets[transformer->list.owners[job]], &transformer->saved[job]);
}

/* Returns how many jobs it made. */
ALWAYS_INLINE unsigned wrap_all(struct transformer *transformer, struct ipsec_packet *packets,
				unsigned count, struct crypto_job *jobs, bool *unfinished)
{
	struct crypto_job *job = jobs;

	for (struct ipsec_packet *packet = packets; packet < packets + count; packet++) {
		if (!packet->sa)
			continue;
		if (packet->sa->plain_esp_tunnel) {
			*unfinished |= wrap_esp_tunnel(packet, job);
			if (!RARELY(packet->verdict))
				job++;
		} else {
			job += wrap_general(transformer, packet, job);
			*unfinished = true;
		}
	}
	return job - jobs;
}

void ipsec_protect(struct transformer *transformer, struct ipsec_packet *packets, unsigned count)
{
	bool unfinished = false;
	unsigned jobs = wrap_all(transformer, packets, count, transformer->list.jobs, &unfinished);

	transformer_run_jobs(transformer, CRYPTO_SEAL, jobs);
	if (unfinished)
		finish_general(transformer, packets, count);
}

void ipsec_protect_begin(struct transformer *transformer, struct ipsec_packet *packets,
			 unsigned count, struct job_list *esp)
{
	bool unfinished = false;

	esp->count = wrap_all(transformer, packets, count, esp->jobs, &unfinished);
	esp->unusual = unfinished;
	for (unsigned i = 0, job = 0; i < count; i++)
		if (packets[i].sa && packets[i].sa->esp.key && !packets[i].verdict)
			esp->owners[job++] = i;
}

void ipsec_protect_end(struct transformer *transformer, struct ipsec_packet *packets,
		       unsigned count, const struct job_list *esp)
{
	if (esp->unusual)
		finish_general(transformer, packets, count);
}
