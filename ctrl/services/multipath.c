/* Follows Linux's choice of what a multipath route hashes. Linux announces no change to it. */
#include "ctrl/gateway/service.h"
#include "ctrl/util/timer.h"

#define PERIOD (500 * MILLISECOND)

/* The values of fib_multipath_hash_policy, and the bits of fib_multipath_hash_fields. */
#define HASH_LAYER_4 1
#define HASH_CUSTOM 3
#define FIELD_SOURCE_PORT 0x10
#define FIELD_DESTINATION_PORT 0x20

/* -1 if it cannot be read, as in a kernel without multipath. */
static long read_setting(unsigned version, const char *name)
{
	char path[64], text[32] = "-1";

	snprintf(path, sizeof(path), "/proc/sys/net/ipv%u/fib_multipath_hash_%s", version, name);
	FILE *file = fopen(path, "re");

	if (file) {
		(void)!fgets(text, sizeof(text), file);
		fclose(file);
	}
	return strtol(text, NULL, 0);
}

static void follow(TIMER_PARAMETERS, void *dataplane)
{
	for (unsigned version = 4; version <= 6; version += 2) {
		long policy = read_setting(version, "policy");
		long fields = policy == HASH_CUSTOM    ? read_setting(version, "fields")
			      : policy == HASH_LAYER_4 ? FIELD_SOURCE_PORT | FIELD_DESTINATION_PORT
						       : 0;

		if (policy >= 0 && fields >= 0)
			dataplane_hash_ports(
				dataplane, version,
				(fields & FIELD_SOURCE_PORT ? 0xffff0000 : 0) |
					(fields & FIELD_DESTINATION_PORT ? 0xffff : 0));
	}
}

static bool start(struct gateway *gateway, void **state, __rte_unused char error[CONFIG_ERROR_MAX])
{
	follow(-1, 0, gateway->dataplane);
	*state = timer_every(gateway->events, PERIOD, follow, gateway->dataplane);
	return true;
}

static void stop(void *timer)
{
	event_free(timer);
}

const struct service multipath_service = {.live_only = true, .start = start, .stop = stop};
