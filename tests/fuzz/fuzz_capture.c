/* A capture file, gzipped or not. Each record gives a whole Ethernet frame or a named drop. */
#include <sys/mman.h>
#include <unistd.h>

#include "dataplane/net/ethernet.h"
#include "dataplane/ports/capture_reader.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/pool.h"

#define RECORDS_MAX 256 /* gzip can fit many thousands in an input */

static void check_record(const struct capture_reader *reader)
{
	struct rte_mbuf *frame;

	if (capture_reader_frame(reader, watched_buffers(), &frame))
		return;
	CHECK(frame->pkt_len >= RTE_ETHER_HDR_LEN);
	CHECK(frame->pkt_len - RTE_ETHER_HDR_LEN <= reader->header->caplen);
	rte_pktmbuf_free(frame);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
	int fd = memfd_create("capture", MFD_CLOEXEC);
	char path[32], error[CAPTURE_MESSAGE_MAX] = "";
	struct capture_reader reader = {path};

	CHECK(write(fd, data, length) == (ssize_t)length);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	CHECK(capture_reader_open(&reader, error, sizeof(error)) || *error);
	for (; reader.header && reader.records < RECORDS_MAX; capture_reader_advance(&reader))
		check_record(&reader);
	capture_reader_close(&reader);
	close(fd);
	CHECK(!buffers_in_use(watched_buffers()));
	return 0;
}
