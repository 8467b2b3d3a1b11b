#include "bench/frames.h"

#include <pcap/pcap.h>
#include <stdlib.h>
#include <string.h>

#include "bench/request.h"
#include "ctrl/util/list.h"

#define SNAP_LENGTH 262144

void frames_append(struct frames *frames, const void *data, uint32_t length)
{
	*list_add(frames) = (struct frame){memcpy(allocate(length), data, length), length};
}

void frames_thin(struct frames *frames)
{
	for (uint32_t i = 0; i < frames->count; i++) {
		if (i % 2)
			free(frames->items[i].data);
		else
			frames->items[i / 2] = frames->items[i];
	}
	frames->count = (frames->count + 1) / 2;
}

void frames_clear(struct frames *frames)
{
	while (frames->count)
		free(frames->items[--frames->count].data);
	free(frames->items);
	*frames = (struct frames){};
}

void frames_read(struct frames *frames, const char *path, uint32_t length_max)
{
	char error[PCAP_ERRBUF_SIZE];
	pcap_t *file = pcap_open_offline(path, error);
	struct pcap_pkthdr *header;
	const uint8_t *data;

	if (!file)
		quit(EXIT_FAILURE, "%s", error);
	frames_clear(frames);
	while (pcap_next_ex(file, &header, &data) == 1) {
		if (header->caplen > length_max)
			quit(EXIT_BAD_INPUT, "%s: a frame is longer than %u bytes", path,
			     length_max);
		frames_append(frames, data, header->caplen);
	}
	pcap_close(file);
	if (!frames->count)
		quit(EXIT_BAD_INPUT, "%s: no frames", path);
}

void frames_write(const struct frames *frames, const char *path)
{
	pcap_t *format = pcap_open_dead(DLT_EN10MB, SNAP_LENGTH);
	pcap_dumper_t *file = format ? pcap_dump_open(format, path) : NULL;

	for (uint32_t i = 0; file && i < frames->count; i++) {
		const struct frame *frame = &frames->items[i];
		struct pcap_pkthdr header = {.caplen = frame->length, .len = frame->length};

		pcap_dump((u_char *)file, &header, frame->data);
	}
	if (!file || pcap_dump_flush(file))
		quit(EXIT_FAILURE, "%s: cannot write", path);
	pcap_dump_close(file);
	pcap_close(format);
}
