#include "ctrl/services/all.h"

#include "ctrl/gateway/service.h"

extern const struct service manual_service, commands_service, reload_service, trace_service,
	watchdog_service, lifetime_service, nat_keepalive_service, path_mtu_service, qos_service,
	linux_service, host_service, ike_service, metrics_service, accelerator_service;
extern const struct service events_service, flows_service, multipath_service, health_service,
	usable_service;

/*
 * Manual keys come first, so that a reload waits for the disk before Linux is touched. The
 * metrics come after the host, since they may listen on a port's address.
 */
const struct service *const all_services[] = {
	&manual_service,   &events_service,	   &flows_service,    &commands_service,
	&reload_service,   &trace_service,	   &watchdog_service, &accelerator_service,
	&lifetime_service, &nat_keepalive_service, &path_mtu_service, &qos_service,
	&linux_service,	   &host_service,	   &ike_service,      &multipath_service,
	&health_service,   &usable_service,	   &metrics_service,  NULL,
};

static_assert(RTE_DIM(all_services) - 1 <= SERVICES_MAX, "raise SERVICES_MAX");
