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
	struct config_tunnel config = {.local.version = flow->version};
	const struct connection ends = {.pinned = &config};
	struct connection **known = NULL, *each;

	/* It may be any of the peers that go by a host name, and `local` may have been left out. */
	for (unsigned i = 0; i < 4 && !known; i++) {
		config.local.bits = i & 1 ? (union ip_bits){} : flow->local;
		config.remote = i & 2 ? (struct ip_address){}
				      : (struct ip_address){flow->remote, flow->version};
		known = tfind(&ends, &ike->by_settings, compare_ends);
	}
	if (!known || clock_now() < (*known)->next_recall)
		return;
	(*known)->next_recall = clock_now() + RECALL_PERIOD;
	LIST_FOREACH(each, &ike->connections, link)
		if (!compare_ends(each, &ends) && can_initiate(connection_config(each)))
			call(each);
}
