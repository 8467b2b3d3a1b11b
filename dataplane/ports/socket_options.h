/* What the ports that stand on Linux's sockets have in common. */
#pragma once

#include <errno.h>
#include <sys/socket.h>

#include "ipsec/drop.h"

#define SOCKET_BYTES (8 << 20)

static inline bool set_option(int handle, int level, int option, int value)
{
	return setsockopt(handle, level, option, &value, sizeof(value)) == 0;
}

/* A user namespace may not go past the system's limit, and then makes do with that. */
static inline void enlarge(int handle, int forced_option, int option)
{
	if (!set_option(handle, SOL_SOCKET, forced_option, SOCKET_BYTES))
		set_option(handle, SOL_SOCKET, option, SOCKET_BYTES);
}

/* Only a full socket is worth waiting for. With any other fault Linux has dropped the frame. */
static inline enum drop_reason refusal_for(int fault)
{
	switch (fault) {
	case EAGAIN:
	case EINTR:
		return DROP_NONE;
	case EMSGSIZE:
		return DROP_TOO_BIG;
	case ENETUNREACH:
	case EHOSTUNREACH:
	case EADDRNOTAVAIL:
		return DROP_NO_ROUTE;
	default:
		return DROP_TX_FULL;
	}
}
