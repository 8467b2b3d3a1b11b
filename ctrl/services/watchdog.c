/* Watches the ports' links and the dataplane's threads. */
#include "ctrl/gateway/service.h"
#include "ctrl/report/stats.h"
#include "ctrl/util/timer.h"

#define PERIOD (250 * MILLISECOND)
/* Looks and not seconds, so that a process that was suspended as a whole raises no alarm. */
#define STILL_LOOKS_MAX 8
#define STALL_FORMAT "the thread that runs %s on CPU %u has stalled, and packets wait behind it"

struct thread_watch {
	uint64_t heartbeat;
	unsigned still_looks;
};

struct watch {
	struct gateway *gateway;
	struct event *timer;
	struct thread_watch threads[THREADS_MAX];
	bool link_was_up[PORTS_MAX];
};

static void refresh_ports(struct gateway *gateway)
{
	for (unsigned i = 0; i < gateway->port_count; i++)
		if (gateway->ports[i]->ops->refresh)
			gateway->ports[i]->ops->refresh(gateway->ports[i]);
}

static void log_links(struct watch *watch)
{
	for (unsigned i = 0; i < watch->gateway->port_count; i++) {
		const struct port *port = watch->gateway->ports[i];

		if (port->link_up == watch->link_was_up[i])
			continue;
		watch->link_was_up[i] = port->link_up;
		if (port->link_up)
			log_info("port %s: the link is up", port->name);
		else
			log_warning("port %s: the link is down", port->name);
	}
}

static void check_interface(struct gateway *gateway, struct port *port)
{
	if (*port->notice)
		log_warning("port %s: %s", port->name, port->notice);
	*port->notice = '\0';
	if (!port->replaced)
		return;
	fail(gateway->failure,
	     "port %s: its interface was made again; start the gateway to take it", port->name);
	event_base_loopbreak(gateway->events);
}

static bool is_stalled(const struct thread_watch *thread)
{
	return thread->still_looks >= STILL_LOOKS_MAX;
}

static void check_thread(struct watch *watch, unsigned index)
{
	const struct thread_place *place = &watch->gateway->placement.threads[index];
	struct thread_watch *thread = &watch->threads[index];
	uint64_t heartbeat = dataplane_heartbeat(watch->gateway->dataplane, index);
	char stages[STAGES_TEXT_MAX];

	if (heartbeat != thread->heartbeat) {
		if (is_stalled(thread))
			log_info("the thread that runs %s is running again",
				 stages_format(place, stages));
		*thread = (struct thread_watch){heartbeat};
	} else if (++thread->still_looks == STILL_LOOKS_MAX) {
		log_warning(STALL_FORMAT, stages_format(place, stages), place->cpu);
	}
}

static void look(TIMER_PARAMETERS, void *argument)
{
	struct watch *watch = argument;

	if (!watch->gateway->running)
		return;
	refresh_ports(watch->gateway);
	for (unsigned i = 0; i < watch->gateway->port_count && !*watch->gateway->failure; i++)
		check_interface(watch->gateway, watch->gateway->ports[i]);
	log_links(watch);
	for (unsigned i = 0; i < watch->gateway->placement.thread_count; i++)
		check_thread(watch, i);
}

static void describe_stalls(void *state, __rte_unused const struct dataplane_stats *stats,
			    json_t *object)
{
	const struct watch *watch = state;
	const struct placement *placement = &watch->gateway->placement;
	char stages[STAGES_TEXT_MAX];

	for (unsigned i = 0; i < placement->thread_count; i++) {
		bool stalled = is_stalled(&watch->threads[i]);

		json_object_set_new(json_array_get(json_object_get(object, "placement"), i),
				    "stalled", json_boolean(stalled));
		if (stalled)
			json_array_append_new(
				json_object_get(object, "warnings"),
				json_sprintf(STALL_FORMAT,
					     stages_format(&placement->threads[i], stages),
					     placement->threads[i].cpu));
	}
}

static bool start(struct gateway *gateway, void **state, __rte_unused char error[CONFIG_ERROR_MAX])
{
	struct watch *watch = *state = must(calloc(1, sizeof(*watch)));

	watch->gateway = gateway;
	watch->timer = timer_every(gateway->events, PERIOD, look, watch);
	memset(watch->link_was_up, true, sizeof(watch->link_was_up));
	refresh_ports(gateway);
	return true;
}

static void take_last_counts(void *state)
{
	refresh_ports(((struct watch *)state)->gateway);
}

static void stop(void *state)
{
	event_free(((struct watch *)state)->timer);
	free(state);
}

const struct service watchdog_service = {.live_only = true,
					 .start = start,
					 .describe_stats = describe_stalls,
					 .shutdown = take_last_counts,
					 .stop = stop};
