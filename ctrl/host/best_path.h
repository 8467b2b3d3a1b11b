/* Works out the dataplane's routes from Linux's routes, its neighbours and the links' carriers. */
#pragma once

#include "ctrl/host/linux_routes.h"
#include "ctrl/host/neighbours.h"

typedef LIST_OF(struct route) route_list;

route_list choose_routes(const struct host *host, const struct linux_routes *routes,
			 const struct neighbours *neighbours);
