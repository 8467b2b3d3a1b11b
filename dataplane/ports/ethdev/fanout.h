/* The queues of an AF_PACKET port: sockets among which Linux shares out an interface's frames. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct fanout {
	bool has_id;
	uint16_t id;
};

/* Each takes NULL for a port with one queue, and sets errno if it fails. */

/* Before the socket is bound. Until it has joined, it would get a copy of every frame. */
bool fanout_mute(const struct fanout *group, int socket);
/* After it is bound. The first socket makes the group. */
bool fanout_join(struct fanout *group, int socket);
