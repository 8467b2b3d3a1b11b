/* The Linux interface under an AF_PACKET, AF_XDP or TAP port. */
#pragma once

#include <rte_ether.h>

#include "dataplane/core/port.h"
#include "dataplane/ports/ethdev/device.h"

/* Brings it up, raises its MTU to the port's, and reads its MAC into the port. */
bool linux_interface_prepare(const char *name, struct port *port, char *error, size_t error_size);
/* What a port knows of its interface. */
struct linux_interface {
	char name[IFNAMSIZ];
	unsigned index; /* 0 once it has gone */
	bool mtu_is_stuck;
};

struct linux_interface linux_interface_find(const char *name);
/* Brings the port's link_up, link_mbps and replaced up to date, and puts a lowered MTU back. */
void linux_interface_refresh(struct linux_interface *interface, struct port *port);
bool linux_interface_is_veth(const char *name);
unsigned linux_interface_queues(const char *name);
/* The groups that any of these interfaces has joined, each once. Returns how many it wrote. */
unsigned linux_multicast_groups(const char *const *names, unsigned name_count,
				struct rte_ether_addr *groups, unsigned room);
