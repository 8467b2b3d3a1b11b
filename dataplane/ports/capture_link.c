/* The layouts are those of tcpdump.org's list of link types. */
#include "dataplane/ports/capture_link.h"

#include <pcap/pcap.h>
#include <pcap/sll.h>

#include "dataplane/net/ethernet.h"

/* OpenBSD writes its own numbers into files. */
#define LINK_TYPE_ENC_OPENBSD 13
#define LINK_TYPE_RAW_OPENBSD 14
#define LOOPBACK_HEADER 4
#define ENC_HEADER 12
#define NFLOG_HEADER 4
#define NFLOG_PAYLOAD 9
#define PPPOE_HEADER 6
#define MPLS_LABEL 4
#define TRAILER_MAX 64	       /* Ethernet's padding, the FCS and a tap's time stamp */
#define ETHER_TYPE_PPP 0x880b  /* RFC 7042 */
#define ETHER_TYPE_NONE 0x88b5 /* IEEE 802's, for local experiments */

static bool skip(struct capture_record *record, uint32_t count)
{
	if (count > record->length)
		return false;
	record->bytes += count;
	record->length -= count;
	record->wire_length -= count;
	return true;
}

/* Takes a header of `length` bytes that has an EtherType at `at`. */
static bool take_type(struct capture_record *record, unsigned at, unsigned length, uint16_t *type)
{
	if (record->length >= length)
		*type = get16(record->bytes + at);
	return skip(record, length);
}

static uint16_t type_by_version(const struct capture_record *record)
{
	unsigned version = record->length ? ip_version(record->bytes) : 0;

	return version == 4   ? RTE_ETHER_TYPE_IPV4
	       : version == 6 ? RTE_ETHER_TYPE_IPV6
			      : ETHER_TYPE_NONE;
}

/* The fields are in the byte order of the machine that logged them. The first has a small type. */
static bool skip_nflog(struct capture_record *record)
{
	if (!skip(record, NFLOG_HEADER) || record->length < 4)
		return false;
	bool little_endian = record->bytes[2];

	while (record->length >= 4) {
		uint16_t length = get16(record->bytes), field = get16(record->bytes + 2);

		length = little_endian ? __builtin_bswap16(length) : length;
		if ((little_endian ? __builtin_bswap16(field) : field) == NFLOG_PAYLOAD)
			return skip(record, 4);
		if (length < 4 || !skip(record, RTE_ALIGN_CEIL(length + 0u, 4)))
			break;
	}
	return skip(record, record->length);
}

/* How many bytes come before IP where no EtherType is given, or -1 for other link types. */
static int plain_header_length(int link_type)
{
	switch (link_type) {
	case DLT_NULL:
	case DLT_LOOP:
		return LOOPBACK_HEADER;
	case DLT_ENC:
	case LINK_TYPE_ENC_OPENBSD:
		return ENC_HEADER;
	case DLT_RAW:
	case LINK_TYPE_RAW_OPENBSD:
	case DLT_IPV4:
	case DLT_IPV6:
		return 0;
	default:
		return -1;
	}
}

bool capture_link_known(int link_type)
{
	return plain_header_length(link_type) >= 0 || link_type == DLT_EN10MB ||
	       link_type == DLT_LINUX_SLL || link_type == DLT_LINUX_SLL2 || link_type == DLT_PPP ||
	       link_type == DLT_PPP_SERIAL || link_type == DLT_PPP_ETHER ||
	       link_type == DLT_PFLOG || link_type == DLT_NFLOG;
}

static bool take_link_header(int link_type, struct capture_record *record, uint16_t *type)
{
	bool whole;

	switch (link_type) {
	case DLT_EN10MB:
		return take_type(record, LINK_MACS, RTE_ETHER_HDR_LEN, type);
	case DLT_LINUX_SLL:
		return take_type(record, SLL_HDR_LEN - 2, SLL_HDR_LEN, type);
	case DLT_LINUX_SLL2:
		return take_type(record, 0, SLL2_HDR_LEN, type);
	case DLT_PPP_ETHER:
		*type = RTE_ETHER_TYPE_PPPOE_SESSION;
		return true;
	case DLT_PPP:
	case DLT_PPP_SERIAL: /* with or without HDLC's address and control (RFC 1662 3.2) */
		*type = ETHER_TYPE_PPP;
		return record->length < 2 || get16(record->bytes) != 0xff03 || skip(record, 2);
	case DLT_PFLOG:
		whole = record->length && skip(record, RTE_ALIGN_CEIL(record->bytes[0] + 0u, 4));
		break;
	case DLT_NFLOG:
		whole = skip_nflog(record);
		break;
	default:
		whole = skip(record, plain_header_length(link_type));
	}
	*type = type_by_version(record);
	return whole;
}

/* From after a tag's own EtherType to the end of the next one, or 0 if this is no tag. */
static unsigned tag_length(uint16_t type)
{
	switch (type) {
	case RTE_ETHER_TYPE_VLAN:
	case RTE_ETHER_TYPE_QINQ:
	case RTE_ETHER_TYPE_QINQ1:
	case RTE_ETHER_TYPE_QINQ2:
	case RTE_ETHER_TYPE_QINQ3:
		return 4;
	case 0x8926: /* VN-Tag */
		return 6;
	case RTE_ETHER_TYPE_ETAG:
		return 8;
	case 0x88e7: /* 802.1ah, with the customer's addresses */
		return 18;
	default:
		return 0;
	}
}

/* PPP's own frames keep their type. A protocol may be cut to one byte (RFC 1661 6.5). */
static uint16_t take_ppp(struct capture_record *record, uint16_t type)
{
	unsigned start = type == ETHER_TYPE_PPP ? 0 : PPPOE_HEADER;

	if (record->length < start + 2)
		return type;
	bool compressed = record->bytes[start] & 1;
	uint16_t protocol = compressed ? record->bytes[start] : get16(record->bytes + start);
	uint16_t inner = protocol == 0x21    ? RTE_ETHER_TYPE_IPV4
			 : protocol == 0x57  ? RTE_ETHER_TYPE_IPV6
			 : protocol == 0x281 ? RTE_ETHER_TYPE_MPLS
					     : 0;

	return inner && skip(record, start + 2 - compressed) ? inner : type;
}

/* No label says what follows. A pseudowire's MAC address may begin as IP does (RFC 4928 2). */
static uint16_t take_mpls(struct capture_record *record, uint16_t type)
{
	struct capture_record rest = *record;
	bool bottom = false;

	for (; !bottom && rest.length >= MPLS_LABEL; skip(&rest, MPLS_LABEL))
		bottom = rest.bytes[2] & 1;
	uint16_t inner = type_by_version(&rest);

	if (!bottom || rest.length < IPV6_LENGTH + 2 || inner == ETHER_TYPE_NONE)
		return type;
	uint32_t stated = inner == RTE_ETHER_TYPE_IPV4
				  ? get16(rest.bytes + IPV4_LENGTH)
				  : get16(rest.bytes + IPV6_LENGTH) + IPV6_HEADER;

	if (stated > rest.wire_length || rest.wire_length - stated > TRAILER_MAX)
		return type;
	*record = rest;
	return inner;
}

bool capture_link_strip(int link_type, struct capture_record *record, uint16_t *type)
{
	if (!take_link_header(link_type, record, type))
		return false;
	for (unsigned length; (length = tag_length(*type));)
		if (!take_type(record, length - 2, length, type))
			return true;
	if (*type == RTE_ETHER_TYPE_PPPOE_SESSION || *type == ETHER_TYPE_PPP)
		*type = take_ppp(record, *type);
	if (*type == RTE_ETHER_TYPE_MPLS || *type == RTE_ETHER_TYPE_MPLSM)
		*type = take_mpls(record, *type);
	return true;
}
