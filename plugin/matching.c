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

static typeof(charon->backends->add_backend) add_backend;
static enumerator_t *(*list_all)(backend_t *, identification_t *, identification_t *);

static bool next_with_identity(void *data, enumerator_t *all, va_list arguments)
{
	identification_t *peer = data;
	peer_cfg_t **found;

	VA_ARGS_VGET(arguments, found);
	while (all->enumerate(all, found)) {
		auth_cfg_t *expected = authentication_of(*found, FALSE);
		identification_t *wanted =
			expected ? expected->get(expected, AUTH_RULE_IDENTITY) : NULL;

		if (!wanted || peer->matches(peer, wanted) || wanted->matches(wanted, peer))
			return TRUE;
	}
	return FALSE;
}

/* charon would parse and resolve every connection's addresses before it looked at the identity. */
static enumerator_t *list_with_identity(backend_t *vici, identification_t *ours,
					identification_t *peer)
{
	enumerator_t *all = list_all(vici, ours, peer);

	return peer ? enumerator_create_filter(all, next_with_identity, peer, NULL) : all;
}

/* vici's is the only one. */
static void add_filtered_backend(backend_manager_t *backends, backend_t *vici)
{
	list_all = vici->create_peer_cfg_enumerator;
	vici->create_peer_cfg_enumerator = list_with_identity;
	add_backend(backends, vici);
}

void match_in_one_pass(void)
{
	charon->backends->get_ike_cfg = best_match;
	add_backend = charon->backends->add_backend;
	charon->backends->add_backend = add_filtered_backend;
}
