/* Brings Linux's firewall, routes and rules in line with a configuration, off the control thread.
 */
#pragma once

#include "ctrl/host/host.h"

enum {
	SYNC_ROUTES = 1,
	SYNC_FIREWALL = 2,
	SYNC_MACHINE = 4, /* with `ports: linux`: its addresses or routes have changed */
};

/* The twins and the policy link exist. It does the first sync itself, and returns NULL on a fault.
 */
struct sync *sync_create(struct host *host, char error[CONFIG_ERROR_MAX]);
/* Whatever holds protected traffic stays in Linux. Takes NULL. */
void sync_destroy(struct sync *sync);
/* For a reload's prepare, which it pauses and resumes. Linux has all of next or none of it. */
void sync_prepare(struct sync *sync, const struct config *next);
/* The reload has ended, either way. */
void sync_settle(struct sync *sync);
/* That of a reload, from its prepare on. Otherwise the running one. */
const struct config *sync_config(const struct sync *sync);
/* Whether Linux has let go of the configuration before. */
bool sync_is_settled(const struct sync *sync);
/* Linux has lost some of these. */
void sync_mend(struct sync *sync, unsigned what);
/* The netlink port that its own changes to routes come from. */
uint32_t sync_port(const struct sync *sync);
