/* The Linux interfaces under AF_PACKET and AF_XDP ports, before any of them is opened. */
#pragma once

#include "ctrl/config/config.h"
#include "ctrl/host/netlink.h"

/* Claims them for as long as the process lives. False if another gateway has one. */
bool isolate_claim(const struct config *config, char error[CONFIG_ERROR_MAX]);
/* Cuts Linux off from them, for good. If one has somebody else's address, it changes none. */
bool isolate_ports(const struct config *config, char error[CONFIG_ERROR_MAX]);
/* Gives the interfaces back to Linux. */
bool isolate_undo(struct netlink *netlink, const struct config *config,
		  char error[CONFIG_ERROR_MAX]);
/* Whether Linux's announcement is of a filter's removal from a port's interface. */
bool isolate_was_undone(const struct config *config, const struct nlmsghdr *message);
