/* A gateway's life, from its buffers to its services. */
#include "ctrl/gateway/private.h"

#include <sys/eventfd.h>

#include "ctrl/util/timer.h"
#include "dataplane/ports/ethdev/ethdev.h"

#define FRAME_OVERHEAD 26 /* Ethernet's header, two tags and the FCS */
#define COMMON_FRAME_MIN 2048u
#define COMMON_FRAME_MAX 16384u
#define LARGE_BUFFERS_LIVE 256
#define LARGE_BUFFERS_REPLAY 5120
#define LOOPED_CAPTURE_BUFFERS 8192 /* net_pcap's infinite_rx keeps its file in buffers */
#define QOS_BUFFERS 16384
#define SESSIONS_A_TUNNEL 3 /* one each way, and room for those being replaced */
#define SPARE_SESSIONS 4096 /* for spokes, and for what a reload adds */
#define RECLAIM_BUSY_PERIOD MILLISECOND
#define RECLAIM_IDLE_PERIOD (50 * MILLISECOND)
#define EVENTS_A_TURN 256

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
			plan.common_count += ETHDEV_BUFFERS * port->queues;
		if (live && port->device && strstr(port->device, "infinite_rx"))
			plan.common_count += LOOPED_CAPTURE_BUFFERS * port->queues;
	}
	if (config->qos)
		plan.common_count += QOS_BUFFERS;
	return plan;
}

struct cryptodev_plan gateway_cryptodev_plan(const struct config *config,
					     const struct placement *placement)
{
	return (struct cryptodev_plan){config->crypto_devices, config->crypto_device_count,
				       placement->worker_count,
				       SESSIONS_A_TUNNEL * config->tunnel_count + SPARE_SESSIONS};
}

static void reclaim(TIMER_PARAMETERS, void *argument)
{
	struct gateway *gateway = argument;
	bool more = dataplane_reclaim(gateway->dataplane);

	timer_set(gateway->priv->reclaim_timer, more ? RECLAIM_BUSY_PERIOD : RECLAIM_IDLE_PERIOD);
}

static void take_events(evutil_socket_t fd, __rte_unused short what, void *argument)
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
	struct gateway_private *priv = gateway->priv;
	struct dataplane_plan stages = {
		.port_count = plan->port_count,
		.buffers = &gateway->buffers,
		.placement = plan->placement,
		.crypto_engine = plan->config->crypto_engine,
		.cryptodev = plan->cryptodev,
		.busy_poll = plan->config->busy_poll,
		.profile = plan->profile,
		.stall_seed = plan->stall_seed,
	};

	memcpy(stages.ports, plan->ports, sizeof(stages.ports));
	gateway->dataplane = dataplane_create(&stages, error, CONFIG_ERROR_MAX);
	if (!gateway->dataplane)
		return false;
	priv->reclaim_timer = timer_every(plan->events, RECLAIM_IDLE_PERIOD, reclaim, gateway);
	priv->dataplane_events =
		must(event_new(plan->events, dataplane_event_fd(gateway->dataplane),
			       EV_READ | EV_PERSIST, take_events, gateway));
	event_add(priv->dataplane_events, NULL);
	return true;
}

static bool set_up(struct gateway *gateway, const struct gateway_plan *plan,
		   char error[CONFIG_ERROR_MAX])
{
	struct transition transition = {plan->config};

	if (gateway->live)
		guard_key_files(transition.next);
	transition_compare(gateway, &transition);
	transition_create_tunnels(gateway, &transition);
	rules_build(gateway, &transition);
	transition_apply(gateway, &transition);
	bool started = services_start(gateway, plan->services, error);

	gateway->transition = NULL;
	transition_free(&transition);
	return started;
}

struct gateway *gateway_create(const struct gateway_plan *plan, char error[CONFIG_ERROR_MAX])
{
	struct gateway *gateway = must(malloc(sizeof(*gateway)));

	*gateway = (struct gateway){
		.events = plan->events,
		.buffers = plan->buffers,
		.cryptodev = plan->cryptodev,
		.port_count = plan->port_count,
		.live = plan->live,
		.placement = plan->placement,
		.profile = plan->profile,
		.priv = must(calloc(1, sizeof(*gateway->priv))),
	};
	memcpy(gateway->ports, plan->ports, sizeof(gateway->ports));
	gateway->priv->by_slot = must(calloc(1u << TUNNEL_SLOT_BITS, sizeof(void *)));
	if (!create_dataplane(gateway, plan, error))
		config_free(plan->config);
	else if (set_up(gateway, plan, error))
		return gateway;
	gateway_destroy(gateway);
	return NULL;
}

bool gateway_start(struct gateway *gateway, char error[CONFIG_ERROR_MAX])
{
	gateway->running = dataplane_start(gateway->dataplane, error, CONFIG_ERROR_MAX);
	return gateway->running;
}

void gateway_stop(struct gateway *gateway)
{
	reloads_stop(gateway);
	if (!gateway->running)
		return;
	TELL_SERVICES(gateway, shutdown);
	dataplane_stop(gateway->dataplane);
	gateway->running = false;
}

void gateway_destroy(struct gateway *gateway)
{
	if (!gateway)
		return;
	struct gateway_private *priv = gateway->priv;

	gateway_stop(gateway);
	services_stop(gateway);
	if (gateway->dataplane) {
		gateway_remove_tunnels(gateway);
		event_free(priv->dataplane_events);
		event_free(priv->reclaim_timer);
		dataplane_destroy(gateway->dataplane);
	}
	config_free(gateway->config);
	free(priv->by_slot);
	free(priv);
	free(gateway);
}
