#include "ctrl/services/sweep.h"

#include "ctrl/util/timer.h"

#define PERIOD_A_TUNNEL (50 * MICROSECOND)

static void run(TIMER_PARAMETERS, void *argument)
{
	struct sweep *sweep = argument;
	struct gateway *gateway = sweep->gateway;
	uint32_t count = gateway->config->tunnel_count;
	uint64_t now = clock_now();

	for (uint32_t i = 0; i < count; i++)
		sweep->visit(gateway, gateway->tunnels[i], now);
	timer_set(sweep->timer, sweep->period + count * PERIOD_A_TUNNEL);
}

struct sweep *sweep_start(struct gateway *gateway, uint64_t period, tunnel_visitor *visit)
{
	struct sweep *sweep = must(malloc(sizeof(*sweep)));

	*sweep = (struct sweep){gateway, timer_every(gateway->events, period, run, sweep), visit,
				period};
	return sweep;
}

void sweep_stop(void *state)
{
	event_free(((struct sweep *)state)->timer);
	free(state);
}
