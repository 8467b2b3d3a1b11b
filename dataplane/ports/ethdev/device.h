/* What a device string names, and whether this machine can open it. */
#pragma once

#include <net/if.h>
#include <stdbool.h>
#include <stddef.h>

#define DEVICE_NAME_MAX 64

enum device_kind {
	DEVICE_PCI,
	DEVICE_VMBUS, /* Hyper-V's synthetic NIC */
	DEVICE_AF_PACKET,
	DEVICE_AF_XDP,
	DEVICE_TAP,
	DEVICE_VIRTUAL, /* memif, pcap, null or ring, which copy or free a frame at once */
	DEVICE_OTHER,	/* any other vdev, which may well stand for a NIC */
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

/* Whether DPDK finds it on a bus as it starts, and it needs hugepages. */
static inline bool device_is_hardware(const struct device *device)
{
	return device->kind == DEVICE_PCI || device->kind == DEVICE_VMBUS;
}

/* Whether it may have a NIC's ways: descriptor rings, filters and resets. */
static inline bool device_is_nic(const struct device *device)
{
	return device_is_hardware(device) || device->kind == DEVICE_OTHER;
}

/* Writes the message, and returns false. */
__attribute__((format(printf, 3, 4))) bool device_fault(char *error, size_t error_size,
							const char *format, ...);
