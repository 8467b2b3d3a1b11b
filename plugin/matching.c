/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * For each caller, charon sorts every connection that fits its addresses, by insertion, and takes
 * the first. With a thousand `remote: any` tunnels that is half a million steps. One pass finds the
 * same.
 */
#include "plugin/plugin.h"

/* As in charon, the peer's address counts twice as much as ours. */
static ike_cfg_t *best_match(backend_manager_t *backends, host_t *ours, host_t *peer,
			     ike_version_t version)
{
	enumerator_t *each =
		backends->create_peer_cfg_enumerator(backends, NULL, NULL, NULL, NULL, IKE_ANY);
	ike_cfg_t *best = NULL;
	unsigned best_score = 0;
	peer_cfg_t *connection;

	while (version == IKEV2 && each->enumerate(each, &connection)) {
		ike_cfg_t *config = connection->get_ike_cfg(connection);

		if (best && streq(config->get_my_addr(config), best->get_my_addr(best)) &&
		    streq(config->get_other_addr(config), best->get_other_addr(best)))
			continue;
		unsigned far = config->match_other(config, peer);
		unsigned near = far ? config->match_me(config, ours) : 0;

		if (!near || near + 2 * far <= best_score)
			continue;
		DESTROY_IF(best);
		best = config->get_ref(config);
		best_score = near + 2 * far;
	}
	each->destroy(each);
	return best;
}

void match_in_one_pass(void)
{
	charon->backends->get_ike_cfg = best_match;
}
