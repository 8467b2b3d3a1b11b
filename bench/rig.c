#include "bench/rig.h"

#include "bench/request.h"
#include "ctrl/gateway/sas.h"
#include "ctrl/services/all.h"
#include "ctrl/util/list.h"
#include "ctrl/util/log.h"
#include "dataplane/ports/eal.h"
#include "dataplane/ports/ethdev/ethdev.h"

#define FRAME_OVERHEAD 26
#define FRAME_MIN 2048u
#define LARGE_BUFFERS 64

static struct rig rig;
static int mtus[PORT_ROLES]; /* the LAN's is never the smaller */
static char error[CONFIG_ERROR_MAX];

/* A flat list, since walking 10,000 tunnels between laps would cost as much as a lap. */
static LIST_OF(struct sa *) sas[DIRECTIONS];

struct rig *the_rig(void)
{
	if (!rig.tester.buffers)
		quit(EXIT_BAD_INPUT, "esplane-bench: nothing is open");
	return &rig;
}

/* Sliding clears the other words as it comes to them. */
static void rewind_window(struct replay_window *window)
{
	shared_store(window->highest, 0);
	if (window->words)
		window->words[0] = 1;
}

void rig_rewind(enum direction direction)
{
	for (uint32_t i = 0; i < sas[direction].count; i++) {
		struct sa *sa = sas[direction].items[i];

		shared_store(sa->sequence, 0);
		rewind_window(&sa->window);
		if (sa->ah.key && sa->esp.key)
			rewind_window(&sa->bundle_window);
	}
}

static void list_sas(const struct gateway *gateway, enum direction direction)
{
	const struct gateway_sa *entry;

	for (uint32_t i = 0; i < gateway->config->tunnel_count; i++)
		LIST_FOREACH(entry, &gateway->tunnels[i]->sas, link)
			if (entry->sa->direction == direction)
				*list_add(&sas[direction]) = entry->sa;
}

static void start_dpdk(struct buffer_plan plan, const char *const *devices, unsigned device_count)
{
	plan.frame_max = RTE_MAX(FRAME_MIN, mtus[PORT_LAN] + FRAME_OVERHEAD);
	plan.large_count = LARGE_BUFFERS;
	struct eal_plan eal = {devices, device_count, buffer_plan_bytes(&plan)};

	if (!eal_start(&eal, error, sizeof(error)))
		quit(EXIT_FAILURE, "%s", error);
	if (!buffers_create(&rig.buffers, &plan))
		quit(EXIT_FAILURE, "esplane-bench: not enough memory for packet buffers");
	rig.tester.buffers = &rig.buffers;
}

static struct gateway_plan plan_gateway(const char *path, bool profile)
{
	struct config *config = path ? config_load(path, CONFIG_FOR_REPLAY, error) : NULL;
	struct gateway_plan plan = {.config = config,
				    .events = rig.events,
				    .services = all_services,
				    .port_count = 2,
				    .profile = profile};

	/* The user did not write this file, so its name and line would only puzzle. */
	if (!config)
		quit(EXIT_BAD_INPUT, "%s", strchr(error, ' ') ? strchr(error, ' ') + 1 : error);
	if (!placement_plan(&plan.placement, config->cores, config->core_count, config->workers,
			    error, sizeof(error)))
		quit(EXIT_BAD_INPUT, "%s", error);
	return plan;
}

static void open_gateways(const json_t *configs, bool profile)
{
	struct gateway_plan plans[GATEWAYS_MAX];
	struct buffer_plan buffers = {};
	unsigned count = RTE_MIN(json_array_size(configs), (size_t)GATEWAYS_MAX);

	rig.events = event_base_new();
	for (unsigned i = 0; i < count; i++) {
		plans[i] = plan_gateway(json_string_value(json_array_get(configs, i)), profile);
		buffers.common_count +=
			gateway_buffer_plan(plans[i].config, &plans[i].placement, false)
				.common_count;
	}
	start_dpdk(buffers, NULL, 0);
	plans[0].ports[0] = &rig.tester.source;
	plans[count - 1].ports[1] = &rig.tester.sink;
	if (count == 2) {
		rig.tester.sink.role = PORT_LAN;
		rig.tester.sink.mtu = mtus[PORT_LAN];
		cable_create(&plans[0].ports[1], &plans[1].ports[0], mtus[PORT_WAN]);
	}
	for (unsigned i = 0; i < count; i++) {
		plans[i].buffers = rig.buffers;
		rig.gateways[i] = gateway_create(&plans[i], error);
		if (!rig.gateways[i] || !gateway_start(rig.gateways[i], error))
			quit(EXIT_FAILURE, "%s", error);
	}
	rig.gateway_count = count;
	list_sas(rig.gateways[0], OUTBOUND);
	list_sas(rig.gateways[count - 1], INBOUND);
}

/* What IKE makes of a tunnel with "remote: any" once a spoke has called for each of the SAs. */
static void make_hub(const struct gateway *gateway)
{
	const struct ip_prefix anywhere = {.address.version = 4};
	const struct policy_rule rule = {selector_between(&anywhere, &anywhere),
					 gateway->tunnels[0]->tunnel, .action = POLICY_PROTECT};

	for (uint32_t i = 0; i < sas[OUTBOUND].count; i++)
		dataplane_remove_sa(gateway->dataplane, sas[OUTBOUND].items[i]);
	for (uint32_t i = 0; i < sas[OUTBOUND].count; i++) {
		sas[OUTBOUND].items[i]->tunnel = rule.tunnel;
		sas[OUTBOUND].items[i]->negotiated = true;
		dataplane_add_sa(gateway->dataplane, sas[OUTBOUND].items[i]);
	}
	dataplane_set_policy(gateway->dataplane, must(policy_create(&rule, 1, POLICY_DISCARD)));
}

static void open_wire(json_t *names)
{
	const char *devices[WIRE_ENDS];
	const struct port *ends[WIRE_ENDS] = {&rig.tester.source, &rig.tester.sink};

	unpack(names, "[ss!]", &devices[0], &devices[1]);
	start_dpdk((struct buffer_plan){.common_count = (WIRE_ENDS + 1) * ETHDEV_BUFFERS}, devices,
		   WIRE_ENDS);
	for (unsigned i = 0; i < WIRE_ENDS; i++) {
		struct port settings = plain_port(NULL, ends[i]->role, ends[i]->mtu);

		settings.link_up = false; /* so that the port asks for the link's speed */
		rig.wire[i] =
			ethdev_open(devices[i], &settings, &rig.buffers, error, sizeof(error));
		if (!rig.wire[i])
			quit(EXIT_BAD_INPUT, "%s", error);
	}
}

/* With "configs", one gateway or a pair. With "devices", a wire. */
json_t *answer_open(json_t *request)
{
	json_t *configs = NULL, *devices = NULL;
	int from_wan, profile = false, lossless = true, hub = false, turns_back = false;

	unpack(request, "{s?o s?o sb s?b s?b s?b s?b s[ii]}", "configs", &configs, "devices",
	       &devices, "from_wan", &from_wan, "profile", &profile, "lossless", &lossless, "hub",
	       &hub, "turns_back", &turns_back, "mtus", &mtus[PORT_LAN], &mtus[PORT_WAN]);
	if (rig.tester.buffers || !json_array_size(configs) == !devices)
		quit(EXIT_BAD_INPUT, "esplane-bench: open either gateways or devices, once");
	tester_init(&rig.tester, from_wan ? PORT_WAN : PORT_LAN, mtus);
	rig.tester.source.lossless = lossless;
	if (turns_back)
		tester_turn_back(&rig.tester);
	if (devices) {
		open_wire(devices);
		return json_object();
	}
	open_gateways(configs, profile);
	if (hub)
		make_hub(rig.gateways[0]);
	return json_pack("{ss si si}", "crypto_engine",
			 dataplane_crypto_engine(rig.gateways[0]->dataplane), "workers",
			 rig.gateways[0]->placement.worker_count, "threads",
			 rig.gateways[0]->placement.thread_count);
}

void close_rig(void)
{
	for (unsigned i = 0; i < rig.gateway_count; i++)
		gateway_stop(rig.gateways[i]);
	for (unsigned i = 0; i < WIRE_ENDS && rig.wire[i]; i++)
		rig.wire[i]->ops->close(rig.wire[i]);
	if (rig.wire[0])
		eal_stop();
}
