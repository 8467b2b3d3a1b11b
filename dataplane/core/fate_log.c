#include "dataplane/core/fate_log.h"

#include <rte_ether.h>

#include "dataplane/core/batch.h"

#define RTP_VERSION 2
#define RTP_PORT_MIN 1024
#define NAT_TRAVERSAL_PORT 4500 /* where an SPI can pass for RTP's first bytes */

_Static_assert(sizeof(struct fate_mark) <= RTE_SIZEOF_FIELD(struct rte_mbuf, dynfield1), "no room");
_Static_assert(FATE_NO_CLASS == NO_CLASS, "a batch's classes are copied");

struct fate_log fate_log;

void fate_note_mtu(struct rte_mbuf *mbuf, uint32_t mtu, bool tcp)
{
	struct fate_mark *mark = fate_mark_of(mbuf);

	if (!mark)
		return;
	mark->mtu = mtu;
	mark->flags |= tcp ? FATE_TCP : 0;
}

void fate_note_joined(struct rte_mbuf *last, struct rte_mbuf *fragment)
{
	struct fate_mark *whole = fate_mark_of(last), *part = fate_mark_of(fragment);

	if (!whole || !part || whole == part)
		return;
	whole->length += part->length;
	part->length = 0;
}

void fate_note_batch(const struct batch *batch, bool inbound)
{
	for (unsigned i = 0; i < batch->count; i++) {
		const struct ipsec_packet *packet = &batch->packets[i];
		struct fate_mark *mark = fate_mark_of(batch->mbufs[i]);

		if (!mark)
			continue;
		mark->traffic_class = batch->metadata[i].traffic_class;
		if (!packet->sa || packet->verdict)
			continue;
		mark->flags |= FATE_PROTECTED;
		if (inbound) {
			mark->opened_length = packet->length;
			fate_note_if_rtp(mark->number, packet->data, packet->length);
		}
	}
}

static bool may_be_rtp_port(const uint8_t *port)
{
	return get16(port) >= RTP_PORT_MIN && get16(port) != NAT_TRAVERSAL_PORT;
}

void fate_note_if_rtp(uint64_t number, const uint8_t *ip, uint32_t room)
{
	struct rtp_sighting sighting = {number};
	struct ip_layout layout;
	uint32_t length;

	if (!fate_log.rtp || ip_check(ip, room, &length) || !ip_find_payload(ip, length, &layout) ||
	    layout.later_fragment || ip[layout.protocol_field] != IPPROTO_UDP ||
	    length < layout.payload + sizeof(sighting.headers))
		return;
	const uint8_t *udp = ip + layout.payload;

	if (!may_be_rtp_port(udp) || !may_be_rtp_port(udp + 2) || udp[8] >> 6 != RTP_VERSION)
		return;
	sighting.version = ip_version(ip);
	union ip_bits source = ip_source(ip, sighting.version);
	union ip_bits destination = ip_destination(ip, sighting.version);

	memcpy(sighting.source, &source, sizeof(sighting.source));
	memcpy(sighting.destination, &destination, sizeof(sighting.destination));
	memcpy(sighting.headers, udp, sizeof(sighting.headers));
	fwrite(&sighting, sizeof(sighting), 1, fate_log.rtp);
}

void fate_write_drop(struct fate_mark mark, enum drop_reason reason)
{
	fwrite(&(struct fate){mark, reason}, sizeof(struct fate), 1, fate_log.fates);
}

void fate_write_sent(struct rte_mbuf **frames, unsigned count, bool to_wan, uint64_t departure)
{
	const struct fate_mark own = {FATE_OWN, .traffic_class = FATE_NO_CLASS};
	struct fate fates[count];

	for (unsigned i = 0; i < count; i++) {
		const struct fate_mark *mark = fate_mark_of(frames[i]);

		fates[i].mark = mark ? *mark : own;
		fates[i].mark.flags |= to_wan ? FATE_TO_WAN : 0;
		fates[i].drop = DROP_NONE;
		fates[i].sent_length = frames[i]->pkt_len - RTE_ETHER_HDR_LEN;
		fates[i].departure = departure;
	}
	fwrite(fates, sizeof(*fates), count, fate_log.fates);
}
