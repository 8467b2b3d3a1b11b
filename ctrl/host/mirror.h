/* Keeps the dataplane's routes in step with Linux's. */
#pragma once

#include "ctrl/gateway/service.h"
#include "ctrl/host/host.h"

/* Listens from now on. NULL on a fault. */
struct mirror *mirror_create(struct host *host, char error[CONFIG_ERROR_MAX]);

/* All of these take NULL. */

void mirror_destroy(struct mirror *mirror);
/* For the start: returns once Linux's tables have been read. */
void mirror_catch_up(struct mirror *mirror);
/* Resumes a paused reload once every route added so far is in force. */
void mirror_resume_reload(struct mirror *mirror);
/* Goes back to the running configuration's LAN. */
void mirror_abandon_reload(struct mirror *mirror);
/* Its carrier changed, which Linux may take a second to announce. */
void mirror_link_changed(struct mirror *mirror, const struct link *link);
/* The dataplane has a packet waiting for this neighbour. */
void mirror_resolve(struct mirror *mirror, unsigned port, const struct ip_address *address);
/* Answers the "routes" command, once all that Linux has done so far is in force. */
void mirror_show(struct mirror *mirror, struct control_client *client);
