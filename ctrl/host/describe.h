/* The answer to the "routes" command. */
#pragma once

#include "ctrl/host/best_path.h"

json_t *describe_routes(const struct gateway *gateway, const route_list *routes,
			const struct neighbours *neighbours);
