#include "dataplane/ports/capture_reader.h"

#include <sys/stat.h>

#include "dataplane/core/clock.h"
#include "dataplane/net/ethernet.h"
#include "dataplane/ports/capture_link.h"

#define READ_BUFFER (128 * 1024)
#define LARGE_BUFFERS_RESERVED 4352 /* a full ring of inflated packets, and reassembly */
#define BLOCK_START 12 /* pcapng's type, length, and in a section's block the byte order */
#define SECTION_BLOCK 0x0a0d0d0a
#define INTERFACE_BLOCK 1
#define BYTE_ORDER_MAGIC 0x1a2b3c4d
#define INTERFACES_MAX 65536
#define READS_A_POSITION 16 /* since gzoffset() is a system call */

/* libpcap limits a block's length, but keeps every interface. False past a limit on those. */
static bool follow_blocks(struct pcapng_blocks *blocks, const char *bytes, uint32_t count)
{
	uint32_t words[BLOCK_START / 4] = {0};

	if (blocks->left) {
		blocks->left -= count;
		return true;
	}
	memcpy(words, bytes, count);
	if (words[0] == SECTION_BLOCK)
		*blocks = (struct pcapng_blocks){true, .swapped = words[2] != BYTE_ORDER_MAGIC};
	uint32_t type = blocks->swapped ? __builtin_bswap32(words[0]) : words[0];
	uint32_t length = blocks->swapped ? __builtin_bswap32(words[1]) : words[1];

	blocks->absent = !blocks->started;
	blocks->left = length - count;
	return type != INTERFACE_BLOCK || ++blocks->interfaces <= INTERFACES_MAX;
}

static ssize_t read_file(void *cookie, char *bytes, size_t size)
{
	struct capture_reader *reader = cookie;
	struct pcapng_blocks *blocks = &reader->blocks;
	size_t wanted = blocks->absent ? size : RTE_MIN(size, blocks->left ?: BLOCK_START);
	int count = gzread(reader->file, bytes, wanted);
	int fault;

	if (count > 0 && !blocks->absent && !follow_blocks(blocks, bytes, count)) {
		errno = E2BIG;
		return -1;
	}
	/* The offset counts what zlib has read ahead, which may be minutes of a timed replay. */
	if (blocks->absent || ++blocks->reads % READS_A_POSITION == 0 || count <= 0)
		shared_store(reader->position, gzdirect(reader->file) ? gztell(reader->file)
								      : gzoffset(reader->file));
	gzerror(reader->file, &fault);
	if (count > 0 || fault == Z_OK)
		return count;
	errno = fault == Z_ERRNO ? errno : EBADMSG;
	return -1;
}

static int close_file(void *cookie)
{
	return gzclose(((struct capture_reader *)cookie)->file);
}

static bool open_pcap(struct capture_reader *reader, char cause[PCAP_ERRBUF_SIZE])
{
	reader->file = gzopen(reader->path, "rbe");
	if (!reader->file) {
		snprintf(cause, PCAP_ERRBUF_SIZE, "%s", strerror(errno));
		return false;
	}
	reader->blocks = (struct pcapng_blocks){};
	gzbuffer(reader->file, READ_BUFFER);
	FILE *stream = fopencookie(reader, "r",
				   (cookie_io_functions_t){.read = read_file, .close = close_file});
	char message[PCAP_ERRBUF_SIZE] = "out of memory";

	reader->pcap = stream ? pcap_fopen_offline_with_tstamp_precision(
					stream, PCAP_TSTAMP_PRECISION_NANO, message)
			      : NULL;
	if (reader->pcap)
		return true;
	snprintf(cause, PCAP_ERRBUF_SIZE, "not a pcap or pcapng capture, plain or gzipped (%.200s)",
		 message);
	if (stream)
		fclose(stream);
	else
		gzclose(reader->file);
	return false;
}

bool capture_reader_open(struct capture_reader *reader, char *error, size_t error_size)
{
	char cause[PCAP_ERRBUF_SIZE];
	struct stat status;

	capture_reader_close(reader);
	if (!open_pcap(reader, cause)) {
		snprintf(error, error_size, "%s: %s", reader->path, cause);
		return false;
	}
	reader->link_type = pcap_datalink(reader->pcap);
	if (!capture_link_known(reader->link_type)) {
		snprintf(error, error_size,
			 "%s: its link type is %s; capture on Ethernet, PPP, Linux's any, "
			 "raw IP, loopback, enc0, pflog or NFLOG",
			 reader->path, pcap_datalink_val_to_description_or_dlt(reader->link_type));
		return false;
	}
	if (!reader->size && !stat(reader->path, &status))
		reader->size = status.st_size;
	reader->records = 0;
	capture_reader_advance(reader);
	return true;
}

void capture_reader_close(struct capture_reader *reader)
{
	if (reader->pcap)
		pcap_close(reader->pcap);
	reader->pcap = NULL;
	reader->header = NULL;
}

/* Space that was set aside and never written, which gzip hides well. */
static bool is_blank(const struct pcap_pkthdr *header)
{
	return !header->caplen && !header->len && !timerisset(&header->ts);
}

void capture_reader_advance(struct capture_reader *reader)
{
	int result = pcap_next_ex(reader->pcap, &reader->header, &reader->data);
	bool blank = result == 1 && reader->blocks.absent && is_blank(reader->header);

	if (result == 1 && !blank) {
		reader->time = (uint32_t)reader->header->ts.tv_sec * SECOND +
			       (uint32_t)reader->header->ts.tv_usec;
		reader->records++;
		return;
	}
	reader->header = NULL;
	if (result == PCAP_ERROR || blank)
		snprintf(reader->warning, sizeof(reader->warning),
			 "%s is cut off or damaged after packet %" PRIu64
			 ", and was replayed up to there (%s)",
			 reader->path, reader->records,
			 blank ? "zeros follow" : pcap_geterr(reader->pcap));
}

/*
 * A capture taken on the sender, above its offloads, leaves the length or the header checksum for
 * the NIC to fill in. length is what was captured, and wire_length what the sender had.
 */
static enum drop_reason finish_offloaded(uint8_t *ip, uint16_t type, uint32_t length,
					 uint32_t wire_length)
{
	if (type == RTE_ETHER_TYPE_IPV4 && length >= IPV4_HEADER && ip_version(ip) == 4 &&
	    ipv4_header_length(ip) >= IPV4_HEADER && ipv4_header_length(ip) <= length) {
		uint32_t stated = get16(ip + IPV4_LENGTH);

		if (!stated && wire_length > IP_LENGTH_MAX)
			return DROP_TOO_BIG;
		if (!stated || !get16(ip + IPV4_CHECKSUM))
			ip_finish_header(ip, stated ? stated : wire_length);
	}
	if (type == RTE_ETHER_TYPE_IPV6 && length >= IPV6_HEADER && ip_version(ip) == 6 &&
	    !get16(ip + IPV6_LENGTH) && ip[IPV6_NEXT] != IPPROTO_NONE) {
		if (wire_length > IP_LENGTH_MAX)
			return DROP_TOO_BIG;
		ip_finish_header(ip, wire_length);
	}
	return DROP_NONE;
}

enum drop_reason capture_reader_frame(const struct capture_reader *reader,
				      const struct buffers *buffers, struct rte_mbuf **frame)
{
	struct capture_record record = {reader->data, reader->header->caplen,
					RTE_MAX(reader->header->len, reader->header->caplen)};
	uint16_t type;

	if (!capture_link_strip(reader->link_type, &record, &type))
		return DROP_TRUNCATED;
	uint32_t length = RTE_MIN(record.length, (uint32_t)IP_LENGTH_MAX);

	if (RTE_ETHER_HDR_LEN + length > buffers->common_frame_max &&
	    rte_mempool_avail_count(buffers->large) <=
		    RTE_MIN((unsigned)LARGE_BUFFERS_RESERVED, buffers->large->size * 7 / 8))
		return DROP_NO_BUFFER;
	*frame = buffer_take(buffers, RTE_ETHER_HDR_LEN + length);
	if (!*frame)
		return DROP_NO_BUFFER;
	uint8_t *bytes = memset(buffer_data(*frame), 0, LINK_MACS);

	put16(bytes + LINK_MACS, type);
	memcpy(bytes + RTE_ETHER_HDR_LEN, record.bytes, length);
	enum drop_reason reason =
		finish_offloaded(bytes + RTE_ETHER_HDR_LEN, type, length, record.wire_length);

	if (reason)
		rte_pktmbuf_free(*frame);
	return reason;
}
