/* Starts, calls and stops a gateway's services, of which it knows only the hooks. */
#include "ctrl/gateway/private.h"
#include "ctrl/util/timer.h"

#define POLL_PERIOD_A_TUNNEL (50 * MICROSECOND) /* so that an idle hub stays idle */
#define POLLED_A_TURN 1024u

/* A reload in the middle of a round may move a tunnel past the cursor, until the next round. */
static void poll_tunnels(TIMER_PARAMETERS, void *argument)
{
	struct running_service *running = argument;
	uint32_t count = running->gateway->config->tunnel_count;
	uint32_t end = RTE_MIN(count, running->polled + POLLED_A_TURN);
	uint64_t now = clock_now();

	for (uint32_t i = running->polled; i < end; i++)
		running->service->poll_tunnel(running->state, running->gateway->tunnels[i], now);
	running->polled = end < count ? end : 0;
	timer_set(running->poll_timer,
		  running->polled ? MICROSECOND
				  : running->service->poll_period + count * POLL_PERIOD_A_TUNNEL);
}

bool services_start(struct gateway *gateway, const struct service *const *services,
		    char error[CONFIG_ERROR_MAX])
{
	for (const struct service *service; (service = *services); services++) {
		struct running_service *running =
			&gateway->priv->services[gateway->priv->service_count];

		if (service->live_only && !gateway->live)
			continue;
		*running = (struct running_service){service, gateway, gateway};
		if (service->start && !service->start(gateway, &running->state, error))
			return false;
		if (service->poll_tunnel)
			running->poll_timer = timer_every(gateway->events, service->poll_period,
							  poll_tunnels, running);
		gateway->priv->service_count++;
	}
	return true;
}

void services_stop(struct gateway *gateway)
{
	while (gateway->priv->service_count) {
		const struct running_service *last =
			&gateway->priv->services[--gateway->priv->service_count];

		if (last->poll_timer)
			event_free(last->poll_timer);
		if (last->service->stop)
			last->service->stop(last->state);
	}
}

void gateway_emit(const struct gateway *gateway, const char *event,
		  const struct gateway_tunnel *tunnel, json_t *details)
{
	TELL_SERVICES(gateway, emitted, event, tunnel, details);
	json_decref(details);
}

bool services_are_settled(const struct gateway *gateway, char fault[CONFIG_ERROR_MAX])
{
	*fault = '\0';
	FOR_EACH_SERVICE(gateway, is_settled)
		if (!each->service->is_settled(each->state, fault))
			return false;
	return true;
}

void services_renegotiate(const struct gateway *gateway, struct gateway_tunnel *tunnel)
{
	TELL_SERVICES(gateway, renegotiate, tunnel);
}

void services_address_appeared(const struct gateway *gateway, struct gateway_tunnel *tunnel)
{
	TELL_SERVICES(gateway, address_appeared, tunnel);
}

void services_call_now(const struct gateway *gateway, struct gateway_tunnel *tunnel)
{
	TELL_SERVICES(gateway, call_now, tunnel);
}

/* Once one service has removed the SA, it is no business of the others. */
void services_lifetime_reached(const struct gateway *gateway, struct gateway_sa *sa, bool hard)
{
	FOR_EACH_SERVICE(gateway, lifetime_reached)
		if (!sa->removed)
			each->service->lifetime_reached(each->state, sa, hard);
}

void services_describe_tunnel(const struct gateway *gateway, const struct gateway_tunnel *tunnel,
			      json_t *object)
{
	TELL_SERVICES(gateway, describe_tunnel, tunnel, object);
}

void services_describe_stats(const struct gateway *gateway, const struct dataplane_stats *stats,
			     json_t *object)
{
	TELL_SERVICES(gateway, describe_stats, stats, object);
}

bool services_run_command(const struct gateway *gateway, const char *name, const json_t *request,
			  struct control_client *client)
{
	FOR_EACH_SERVICE(gateway, commands)
		for (const struct control_command *command = each->service->commands; command->name;
		     command++)
			if (!strcmp(command->name, name)) {
				command->run(each->state, request, client);
				return true;
			}
	return false;
}
