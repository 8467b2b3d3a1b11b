#include "ctrl/ike/calls/recall.h"

#include <search.h>

#include "ctrl/ike/ike_sas.h"
#include "ctrl/ike/initiate.h"

#define RECALL_PERIOD (10 * SECOND)

static void call(struct connection *connection)
{
	struct ike_tunnel *tunnel;

	if (trusted_ike_sa(connection))
		return;
	LIST_FOREACH(tunnel, &connection->tunnels, link)
		FOR_EACH_CHILD(child, tunnel)
			if (tunnel->base->config->ike->start != START_NEVER && !tunnel->admin_down)
				child_want(child);
}

void recall_peer(struct ike *ike, const struct flow *flow)
{
	struct config_tunnel config = {.local = {flow->local, flow->version},
				       .remote = {flow->remote, flow->version}};
	const struct connection ends = {.pinned = &config};
	struct connection **known = tfind(&ends, &ike->by_settings, compare_ends), *each;

	if (!known) { /* it may be any of the peers that go by a host name */
		config.remote = (struct ip_address){};
		known = tfind(&ends, &ike->by_settings, compare_ends);
	}
	if (!known || clock_now() < (*known)->next_recall)
		return;
	(*known)->next_recall = clock_now() + RECALL_PERIOD;
	LIST_FOREACH(each, &ike->connections, link)
		if (!compare_ends(each, &ends) && can_initiate(connection_config(each)))
			call(each);
}
