/* Reads a capture of any usual link type, gzipped or not, as Ethernet frames. */
#pragma once

#include <pcap/pcap.h>
#include <zlib.h>

#include "dataplane/core/buffers.h"
#include "ipsec/drop.h"

#define CAPTURE_MESSAGE_MAX 1024

struct capture_reader {
	const char *path; /* NULL for a side with no input */
	pcap_t *pcap;
	gzFile file;
	int link_type;
	uint64_t size, position; /* of the file as stored; any thread may read position */
	uint64_t records;
	struct pcapng_blocks {
		bool started, absent, swapped; /* absent: it is a plain pcap */
		uint32_t left, interfaces;     /* bytes of this block, and those of this section */
		uint32_t reads;
	} blocks;

	/* The record in hand, if header is set. Good until the next advance. */
	struct pcap_pkthdr *header;
	const uint8_t *data;
	uint64_t time; /* nanoseconds since 1970 */

	char warning[CAPTURE_MESSAGE_MAX]; /* empty, or why the file ended early */
};

/* Also takes the first record in hand. Call it again to start over. */
bool capture_reader_open(struct capture_reader *reader, char *error, size_t error_size);
void capture_reader_close(struct capture_reader *reader);
void capture_reader_advance(struct capture_reader *reader);
/* The record in hand. DROP_NO_BUFFER means that it is worth asking again later. */
enum drop_reason capture_reader_frame(const struct capture_reader *reader,
				      const struct buffers *buffers, struct rte_mbuf **frame);
