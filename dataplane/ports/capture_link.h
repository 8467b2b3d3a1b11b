/* The link headers of a captured record. esplane/captures/links.py reads the same ones. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct capture_record {
	const uint8_t *bytes;
	uint32_t length, wire_length; /* what was captured, and what was sent */
};

bool capture_link_known(int link_type);
/* Moves the record on to its network layer, and gives its EtherType. False if it ends first. */
bool capture_link_strip(int link_type, struct capture_record *record, uint16_t *type);
