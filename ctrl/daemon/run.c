/* esplaned run: a gateway on live ports. */
#include <errno.h>
#include <systemd/sd-daemon.h>

#include "ctrl/daemon/job.h"
#include "ctrl/daemon/telemetry.h"
#include "ctrl/host/isolate.h"
#include "ctrl/socket/control.h"
#include "ctrl/util/log.h"
#include "dataplane/ports/ethdev/ethdev.h"
#include "dataplane/ports/half.h"
#include "dataplane/ports/linux/sockets.h"
#include "dataplane/ports/linux/tun.h"

static_assert(sizeof(((struct port *)0)->name) >= CONFIG_PORT_NAME_MAX + sizeof(".lan"),
	      "no name is cut");
static_assert(CONFIG_QUEUES_MAX == QUEUES_MAX, "a port holds all its queues");

static struct port port_settings(const struct config_port *config)
{
	struct port settings = {
		.role = config->role == CONFIG_ROLE_LAN ? PORT_LAN : PORT_WAN,
		.mtu = config->mtu ? config->mtu : CONFIG_PORT_MTU,
		.vlan = config->vlan,
		.queues = config->queues,
		.addressed = config_port_has_twin(config),
		.dhcp = config->dhcp,
	};

	snprintf(settings.name, sizeof(settings.name), "%s", config->name);
	snprintf(settings.twin, sizeof(settings.twin), "%s", config->twin);
	memcpy(settings.peer_mac, config->peer_mac, sizeof(settings.peer_mac));
	for (uint32_t i = 0; i < config->addresses.count; i++) {
		const struct ip_address *address = &config->addresses.items[i].address;

		if (!settings.addresses[address->version == 6].version)
			settings.addresses[address->version == 6] = *address;
	}
	return settings;
}

/* Before a port brings its interface up, so that a start that fails leaves none open to Linux. */
static bool take_interfaces(struct job *job)
{
	return (isolate_claim(job->plan.config, job->error) &&
		isolate_ports(job->plan.config, job->error)) ||
	       job_fail(job, EXIT_FAILURE);
}

/* Each has its role as its index. */
static bool open_linux_ports(struct job *job)
{
	struct gateway_plan *plan = &job->plan;

	for (enum port_role role = 0; role < PORT_ROLES; role++) {
		plan->ports[role] =
			(role == PORT_LAN ? tun_port_open : sockets_port_open)(&plan->buffers);
		if (!plan->ports[role]) {
			fail(job->error, "cannot open the sockets of ports: linux: %m%s",
			     errno == EPERM ? "; run as root, or with CAP_NET_ADMIN and CAP_NET_RAW"
					    : "");
			return job_fail(job, EXIT_FAILURE);
		}
		plan->port_count++;
	}
	return true;
}

static bool open_ports(struct job *job)
{
	struct gateway_plan *plan = &job->plan;

	if (plan->config->linux_ports)
		return open_linux_ports(job);
	for (unsigned i = 0; i < plan->config->written_port_count; i++) {
		const struct config_port *config = &plan->config->ports[i];
		struct port settings = port_settings(config);

		plan->ports[i] = ethdev_open(config->device, &settings, &plan->buffers, job->error,
					     sizeof(job->error));
		if (!plan->ports[i])
			return job_fail(job, EXIT_FAILURE);
		plan->port_count++;
		log_info("port %s: %s, MTU %u", config->name, config->device, plan->ports[i]->mtu);
	}
	if (config_one_arm(plan->config)) {
		struct port *whole =
			plan->ports[config_one_arm(plan->config) - plan->config->ports];
		unsigned index = plan->port_count++;

		plan->ports[index] = must(half_open(whole, plan->config->ports[index].name));
		whole->lan_half = index;
	}
	return true;
}

static void serve(struct job *job, struct control *control)
{
	struct event *telemetry = telemetry_start(job->gateway);

	control_serve(control, job->gateway);
	log_info("ready: %u tunnel%s, control socket %s", job->gateway->config->tunnel_count,
		 job->gateway->config->tunnel_count == 1 ? "" : "s",
		 job->gateway->config->control_socket);
	sd_notify(false, "READY=1");
	event_base_dispatch(job->plan.events);
	log_info("stopping");
	if (*job->gateway->failure) {
		fail(job->error, "%s", job->gateway->failure);
		job_fail(job, EXIT_FAILURE);
	}
	event_free(telemetry);
}

int run_gateway(const struct options *options)
{
	struct job job;

	if (!job_begin(&job, options))
		return job_end(&job);
	/* First, so that a second start leaves the running gateway's devices and state alone. */
	struct control *control = control_open(job.plan.config->control_socket, job.error);

	if (!control) {
		job_fail(&job, EXIT_FAILURE);
		return job_end(&job);
	}
	if (take_interfaces(&job) && job_start_dpdk(&job) && open_ports(&job) &&
	    job_start_gateway(&job))
		serve(&job, control);
	job_stop_gateway(&job);
	for (unsigned i = 0; i < job.plan.port_count; i++)
		job.plan.ports[i]->ops->close(job.plan.ports[i]);
	control_close(control);
	return job_end(&job);
}
