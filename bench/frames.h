/* A list of Ethernet frames in ordinary memory, read from or written to a pcap file. */
#pragma once

#include <stdint.h>

struct frame {
	uint8_t *data;
	uint32_t length;
};

struct frames {
	struct frame *items;
	uint32_t count;
};

void frames_append(struct frames *frames, const void *data, uint32_t length);
/* Keeps every second frame. */
void frames_thin(struct frames *frames);
void frames_clear(struct frames *frames);
void frames_read(struct frames *frames, const char *path, uint32_t length_max);
void frames_write(const struct frames *frames, const char *path);
