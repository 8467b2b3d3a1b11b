/* In place of the parts of the product that the fuzz build leaves out. */
#include "tests/fuzz/stand_ins.h"

#include <limits.h>
#include <sys/socket.h>
#include <unistd.h>

#include "ctrl/charon/spawn.h"
#include "ctrl/config/arena.h"
#include "ctrl/gateway/service.h"
#include "dataplane/core/clock.h"
#include "dataplane/ports/linux/sockets.h"
#include "tests/fuzz/fuzz.h"

const struct service host_service, linux_service;

uint64_t clock_scale;
_Atomic uint64_t clock_offset;
_Thread_local struct clock_window clock_window;

uint64_t clock_check(void)
{
	return fuzz_time;
}

void clock_init(void)
{
	clock_scale = 1ull << 32;
	fuzz_time = SECOND;
}

/* Each allocation is a heap block, so that AddressSanitizer sees an overrun of any. */
struct arena_block {
	struct arena_block *older;
	char bytes[];
};

void *arena_allocate(struct arena *arena, size_t size)
{
	struct arena_block *block = calloc(1, sizeof(*block) + size);

	if (!block)
		return NULL;
	block->older = arena->newest;
	arena->newest = block;
	return block->bytes;
}

void arena_release(struct arena *arena)
{
	while (arena->newest) {
		struct arena_block *block = arena->newest;

		arena->newest = block->older;
		free(block);
	}
}

int plugin_calls = -1;

/* No process is started, and nobody listens to the notices. */
bool charon_spawn(struct charon_process *process, const char *vici_path __rte_unused,
		  char error[CONFIG_ERROR_MAX] __rte_unused)
{
	int calls[2], notices[2];

	CHECK(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, calls));
	CHECK(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, notices));
	close(plugin_calls);
	close(notices[1]);
	plugin_calls = calls[1];
	process->call_fd = calls[0];
	process->notice_fd = notices[0];
	process->pid = INT_MAX;
	return true;
}

int sockets_port_ike_fd(__rte_unused const struct port *port)
{
	return 0;
}
