/* What a device string names, and whether this machine can open it. */
#pragma once

#include <net/if.h>
#include <stdbool.h>
#include <stddef.h>

#define DEVICE_NAME_MAX 64

enum device_kind {
	DEVICE_PCI,
	DEVICE_AF_PACKET,
	DEVICE_AF_XDP,
	DEVICE_TAP,
	DEVICE_VIRTUAL, /* any other vdev */
};

struct device {
	enum device_kind kind;
	const char *text;
	char name[DEVICE_NAME_MAX]; /* as DPDK spells it, without the arguments */
	char interface[IFNAMSIZ];   /* its iface= argument, or empty */
};

/* Keeps a pointer to text. */
struct device device_parse(const char *text);
/* False, with the cause and the cure in error, if the device is missing or is not ours to use. */
bool device_check(const struct device *device, char *error, size_t error_size);
/* Whether Linux goes on seeing the wire that the port is on. */
bool device_is_shared_with_linux(const struct device *device);

/* Writes the message, and returns false. */
__attribute__((format(printf, 3, 4))) bool device_fault(char *error, size_t error_size,
							const char *format, ...);
