/* A gateway's life, from its buffers to its services. */
#include "ctrl/gateway/private.h"

#include <sys/eventfd.h>

#include "ctrl/manual/manual.h"
#include "ctrl/util/timer.h"
#include "dataplane/ports/ethdev.h"

#define FRAME_OVERHEAD 26 /* Ethernet's header, two tags and the FCS */
#define COMMON_FRAME_MIN 2048u
#define COMMON_FRAME_MAX 16384u
#define LARGE_BUFFERS_LIVE 256
#define LARGE_BUFFERS_REPLAY 5120
#define LOOPED_CAPTURE_BUFFERS 8192 /* net_pcap's infinite_rx keeps its file in buffers */
#define QOS_BUFFERS 16384
#define RECLAIM_BUSY_PERIOD MILLISECOND
#define RECLAIM_IDLE_PERIOD (50 * MILLISECOND)
#define EVENTS_A_TURN 256

/* In starting order. The metrics come after the host, since they may listen on a port's address. */
static const struct service *const services[] = {
	&commands_service, &trace_service, &watch_service, &lifetime_service, &nat_service,
	&path_mtu_service, &qos_service,   &host_service,  &ike_service,      &metrics_service,
};

static_assert(RTE_DIM(services) <= SERVICES_MAX, "raise SERVICES_MAX");

struct buffer_plan gateway_buffer_plan(const struct config *config,
				       const struct placement *placement, bool live)
{
	struct buffer_plan plan = {
		.frame_max = COMMON_FRAME_MIN,
		.common_count = DATAPLANE_BUFFERS(placement->thread_count),
		.large_count = live ? LARGE_BUFFERS_LIVE : LARGE_BUFFERS_REPLAY,
	};

	for (unsigned i = 0; i < config->port_count; i++) {
		const struct config_port *port = &config->ports[i];
		uint32_t frame = port->mtu + FRAME_OVERHEAD;

		if (frame > plan.frame_max && frame <= COMMON_FRAME_MAX)
			plan.frame_max = frame;
		if (live)
			plan.common_count += ETHDEV_BUFFERS;
		if (live && port->device && strstr(port->device, "infinite_rx"))
			plan.common_count += LOOPED_CAPTURE_BUFFERS;
	}
	if (config->qos)
		plan.common_count += QOS_BUFFERS;
	return plan;
}

bool gateway_routes_choose(const struct gateway *gateway, const struct config_tunnel *tunnel)
{
	for (unsigned i = 0; tunnel->interface && i < gateway->port_count; i++)
		if (gateway->ports[i]->addressed)
			return true;
	return false;
}

static void reclaim(TIMER_PARAMETERS, void *argument)
{
	struct gateway *gateway = argument;
	bool more = dataplane_reclaim(gateway->dataplane);

	manual_resume(gateway);
	timer_set(gateway->core->reclaim_timer, more ? RECLAIM_BUSY_PERIOD : RECLAIM_IDLE_PERIOD);
}

void gateway_reclaim_soon(struct gateway *gateway)
{
	event_active(gateway->core->reclaim_timer, EV_TIMEOUT, 0);
}

static void take_events(evutil_socket_t fd, __attribute__((unused)) short what, void *argument)
{
	struct gateway *gateway = argument;
	struct dataplane_event event;
	eventfd_t count;

	eventfd_read(fd, &count);
	for (unsigned i = 0; i < EVENTS_A_TURN; i++) {
		if (!dataplane_take_event(gateway->dataplane, &event))
			return;
		TELL_SERVICES(gateway, event, &event);
	}
	eventfd_write(fd, 1); /* the rest waits for the loop's next turn */
}

static bool create_dataplane(struct gateway *gateway, const struct gateway_plan *plan,
			     char error[CONFIG_ERROR_MAX])
{
	struct gateway_core *core = gateway->core;
	struct dataplane_plan stages = {
		.port_count = plan->port_count,
		.buffers = &gateway->buffers,
		.placement = plan->placement,
		.crypto_engine = plan->config->crypto_engine,
		.busy_poll = plan->config->busy_poll,
		.profile = plan->profile,
		.stall_seed = plan->stall_seed,
	};

	memcpy(stages.ports, plan->ports, sizeof(stages.ports));
	gateway->dataplane = dataplane_create(&stages, error, CONFIG_ERROR_MAX);
	if (!gateway->dataplane)
		return false;
	core->reclaim_timer = timer_every(plan->events, RECLAIM_IDLE_PERIOD, reclaim, gateway);
	core->dataplane_events =
		must(event_new(plan->events, dataplane_event_fd(gateway->dataplane),
			       EV_READ | EV_PERSIST, take_events, gateway));
	event_add(core->dataplane_events, NULL);
	return true;
}

static bool start_services(struct gateway *gateway, char error[CONFIG_ERROR_MAX])
{
	struct gateway_core *core = gateway->core;

	for (unsigned i = 0; i < RTE_DIM(services); i++) {
		struct running_service running = {services[i], gateway};

		if (services[i]->live_only && !gateway->live)
			continue;
		if (services[i]->start && !services[i]->start(gateway, &running.state, error))
			return false;
		core->services[core->service_count++] = running;
	}
	return true;
}

struct gateway *gateway_create(const struct gateway_plan *plan, char error[CONFIG_ERROR_MAX])
{
	struct gateway *gateway = must(malloc(sizeof(*gateway)));
	struct reload_summary summary;

	*gateway = (struct gateway){
		.events = plan->events,
		.buffers = plan->buffers,
		.port_count = plan->port_count,
		.live = plan->live,
		.placement = plan->placement,
		.profile = plan->profile,
		.core = must(calloc(1, sizeof(*gateway->core))),
	};
	memcpy(gateway->ports, plan->ports, sizeof(gateway->ports));
	gateway->core->by_slot = must(calloc(1u << TUNNEL_SLOT_BITS, sizeof(void *)));
	if (!create_dataplane(gateway, plan, error) ||
	    !manual_start(gateway, plan->config, error) ||
	    !gateway_apply(gateway, plan->config, &summary, error))
		config_free(plan->config);
	else if (start_services(gateway, error))
		return gateway;
	gateway_destroy(gateway);
	return NULL;
}

bool gateway_start(struct gateway *gateway, char error[CONFIG_ERROR_MAX])
{
	gateway->core->running = dataplane_start(gateway->dataplane, error, CONFIG_ERROR_MAX);
	return gateway->core->running;
}

void gateway_stop(struct gateway *gateway)
{
	if (!gateway->core->running)
		return;
	TELL_SERVICES(gateway, leaving);
	dataplane_stop(gateway->dataplane);
	gateway->core->running = false;
}

void gateway_destroy(struct gateway *gateway)
{
	if (!gateway)
		return;
	struct gateway_core *core = gateway->core;

	gateway_stop(gateway);
	while (core->service_count) {
		const struct running_service *last = &core->services[--core->service_count];

		if (last->service->stop)
			last->service->stop(last->state);
	}
	if (gateway->dataplane) {
		gateway_remove_tunnels(gateway);
		event_free(core->dataplane_events);
		event_free(core->reclaim_timer);
		dataplane_destroy(gateway->dataplane);
	}
	manual_stop(gateway);
	config_free(gateway->config);
	free(core->by_slot);
	free(core);
	free(gateway);
}
