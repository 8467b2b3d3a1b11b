#include "ctrl/ike/connections.h"

#include <ctype.h>
#include <search.h>

#include "ctrl/gateway/suspended.h"
#include "ctrl/gateway/transition.h"
#include "ctrl/ike/calls/pairs.h"
#include "ctrl/ike/certificates.h"
#include "ctrl/ike/child_sas.h"
#include "ctrl/ike/ike_sas.h"
#include "ctrl/ike/initiate.h"
#include "ctrl/ike/requests.h"
#include "ctrl/ike/secrets.h"
#include "ctrl/ike/waiters.h"
#include "ctrl/util/list.h"
#include "ctrl/util/prefixes.h"

/* Everything that goes into an IKE SA, but for its lifetime and the pre-shared keys. */
static int compare_terms(const void *one, const void *other)
{
	const struct config_tunnel *a = connection_config(one);
	const struct config_tunnel *b = connection_config(other);
	const struct config_ike *x = a->ike, *y = b->ike;
	const int orders[] = {
		compare_ends(one, other),
		compare_texts(a->remote_name, b->remote_name),
		compare_texts(x->local_id, y->local_id),
		compare_texts(x->remote_id, y->remote_id),
		compare_texts(x->proposals, y->proposals),
		secrets_compare_ppks(x, y),
		certificates_compare(x, y),
		ORDER(x->dpd_seconds, y->dpd_seconds),
		ORDER(a->udp_encap, b->udp_encap),
	};

	for (size_t i = 0; i < RTE_DIM(orders); i++)
		if (orders[i])
			return orders[i];
	return 0;
}

static int compare_settings(const void *one, const void *other)
{
	return compare_terms(one, other)
		       ?: secrets_compare_psks(connection_config(one)->ike,
					       connection_config(other)->ike);
}

static struct connection *pin(struct connection *connection)
{
	if (!connection->pinned)
		LIST_INSERT_HEAD(&connection->ike->pinned, connection, pinned_link);
	connection->pinned = connection_config(connection);
	return connection;
}

void connections_pin(struct ike *ike)
{
	const struct transition *transition = ike->gateway->transition;

	FOR_EACH_CHANGED_TUNNEL(ike->gateway, i)
		if (transition->tunnels[i]->ike)
			pin(transition->tunnels[i]->ike->connection);
	for (uint32_t i = 0; i < transition->removed.count; i++)
		if (transition->removed.items[i]->ike)
			pin(transition->removed.items[i]->ike->connection);
}

void connections_unpin(struct ike *ike)
{
	struct connection *connection;

	LIST_FOREACH(connection, &ike->pinned, pinned_link)
		connection->pinned = NULL;
	LIST_INIT(&ike->pinned);
}

static struct connection *connection_for(struct ike *ike, const struct ike_tunnel *tunnel)
{
	struct connection wanted = {.ike = ike, .pinned = tunnel->base->config};
	struct connection **found = tfind(&wanted, &ike->by_settings, compare_settings);

	if (found)
		return pin(*found);
	struct connection *connection = must(malloc(sizeof(*connection)));

	*connection = wanted;
	snprintf(connection->name, sizeof(connection->name),
		 connection_find(ike, tunnel->name) ? "%s#%u" : "%s", tunnel->name,
		 ++ike->last_serial);
	must(tsearch(connection, &ike->by_name, compare_texts));
	must(tsearch(connection, &ike->by_settings, compare_settings));
	LIST_INSERT_HEAD(&ike->connections, connection, link);
	LIST_INSERT_HEAD(&ike->pinned, connection, pinned_link);
	return connection;
}

static void connection_destroy(struct connection *connection)
{
	struct ike *ike = connection->ike;

	if (ike->charon.ready) {
		request_unload(connection);
		certificates_unload(connection);
	}
	if (connection->loading && ike->charon.vici)
		vici_forget(ike->charon.vici, connection);
	ike_sas_forget(connection);
	if (connection->key_timer)
		event_free(connection->key_timer);
	tdelete(connection, &ike->by_name, compare_texts);
	tdelete(connection, &ike->by_settings, compare_settings);
	LIST_REMOVE(connection, link);
	LIST_REMOVE(connection, pinned_link);
	free(connection);
}

/* charon takes only ASCII, and gives dots a meaning. A number keeps altered names apart. */
static void name_for_charon(struct ike_tunnel *tunnel)
{
	const char *name = tunnel->base->config->name;
	char *end = tunnel->name;

	for (const char *c = name; *c; c++)
		*end++ = isascii(*c) && (isalnum(*c) || *c == '-') ? *c : '_';
	if (strcmp(tunnel->name, name) != 0)
		sprintf(end, "#%u", ++tunnel->ike->last_serial);
}

static void tunnel_attach(struct ike *ike, struct gateway_tunnel *base, bool wanted)
{
	uint32_t count = base->config->ike->sa_per_pair ? base->config->selectors.count : 1;
	struct ike_tunnel *tunnel =
		must(calloc(1, sizeof(*tunnel) + count * sizeof(*tunnel->children)));

	*tunnel =
		(struct ike_tunnel){ike, base, .child_config = tunnel_child_config(base),
				    .admin_down = suspended_has(ike->suspended, base->config->name),
				    .child_count = count};
	base->ike = tunnel;
	name_for_charon(tunnel);
	FOR_EACH_CHILD(child, tunnel) {
		*child = (struct ike_child){++ike->last_serial, tunnel, .wanted = wanted};
		child_init(child);
		must(tsearch(child, &ike->children, compare_reqids));
	}
	tunnel->connection = connection_for(ike, tunnel);
	tunnel->connection->stale = true;
	LIST_INSERT_HEAD(&tunnel->connection->tunnels, tunnel, link);
}

void tunnel_terminate(struct ike_tunnel *tunnel)
{
	struct connection *connection = tunnel->connection;
	bool alone = LIST_FIRST(&connection->tunnels) == tunnel && !LIST_NEXT(tunnel, link);

	child_sa_remove_all(tunnel);
	FOR_EACH_CHILD(child, tunnel) {
		child_cancel(child);
		/* The end of the IKE SA will do for its last tunnel. */
		if (tunnel->ike->charon.ready && !alone)
			request_terminate_child(child);
	}
	connection->stale = true;
}

void tunnel_detach(struct ike_tunnel *tunnel)
{
	waiters_refuse(tunnel, "a reload changed it, or the gateway is stopping");
	tunnel_terminate(tunnel);
	FOR_EACH_CHILD(child, tunnel) {
		tdelete(child, &tunnel->ike->children, compare_reqids);
		event_free(child->timer);
	}
	LIST_REMOVE(tunnel, link);
	tunnel->base->ike = NULL;
	evbuffer_free(tunnel->child_config);
	free(tunnel->pairs);
	free(tunnel->reason);
	free(tunnel);
}

static bool is_unchanged(const struct ike_tunnel *tunnel)
{
	const struct connection now = {.pinned = tunnel->base->config};

	if (!now.pinned->ike || compare_settings(&now, tunnel->connection))
		return false;
	struct evbuffer *child_config = tunnel_child_config(tunnel->base);
	size_t length = evbuffer_get_length(child_config);
	bool same = length == evbuffer_get_length(tunnel->child_config) &&
		    !memcmp(evbuffer_pullup(child_config, -1),
			    evbuffer_pullup(tunnel->child_config, -1), length);

	evbuffer_free(child_config);
	return same;
}

/* A connection lives on if its tunnels all add or remove a key in the same way, and keep one. */
static void rotate_keys(struct connection *connection)
{
	const struct ike_tunnel *tunnel = LIST_FIRST(&connection->tunnels);
	const struct connection next = {.pinned = tunnel ? tunnel->base->config : NULL};
	void **tree = &connection->ike->by_settings;

	if (!tunnel || !next.pinned->ike || compare_terms(&next, connection) ||
	    !secrets_share_a_psk(next.pinned->ike, connection->pinned->ike) ||
	    tfind(&next, tree, compare_settings))
		return;
	while ((tunnel = LIST_NEXT(tunnel, link)))
		if (!tunnel->base->config->ike ||
		    compare_settings(&next, &(struct connection){.pinned = tunnel->base->config}))
			return;
	tdelete(connection, tree, compare_settings);
	connection->pinned = next.pinned;
	must(tsearch(connection, tree, compare_settings));
	secrets_review(connection);
}

static void remove_empty_connections(struct ike *ike)
{
	for (struct connection *each = LIST_FIRST(&ike->pinned), *next; each; each = next) {
		next = LIST_NEXT(each, pinned_link);
		if (LIST_EMPTY(&each->tunnels))
			connection_destroy(each);
	}
}

static void connection_load(struct connection *connection);

static void confirmed(void *ike, __rte_unused const struct vici_answer *answer)
{
	((struct ike *)ike)->unconfirmed--;
}

/* charon answers in order, so the last request's answer confirms them all. */
static void load_pinned(struct ike *ike)
{
	struct connection *connection;

	LIST_FOREACH(connection, &ike->pinned, pinned_link)
		connection_load(connection);
	ike->unconfirmed +=
		vici_request(ike->charon.vici, "version", must(evbuffer_new()), confirmed, ike);
}

void connections_apply(struct ike *ike)
{
	struct gateway *gateway = ike->gateway;
	uint32_t count = gateway->config->tunnel_count;
	bool *was_up = must(calloc(count + 1, sizeof(*was_up)));
	bool touches_charon = !LIST_EMPTY(&ike->pinned);

	*ike->refusal = '\0';
	for (struct connection *each = LIST_FIRST(&ike->pinned); each;
	     each = LIST_NEXT(each, pinned_link))
		rotate_keys(each);
	FOR_EACH_CHANGED_TUNNEL(gateway, i) {
		struct ike_tunnel *tunnel = gateway->tunnels[i]->ike;

		if (tunnel) { /* what spares its SAs may still matter to the next ones */
			tunnel->connection->stale = true;
			pairs_forget(tunnel);
		}
		if (!tunnel || is_unchanged(tunnel))
			continue;
		was_up[i] = gateway_tunnel_is_up(tunnel->base);
		tunnel_detach(tunnel);
	}
	remove_empty_connections(ike);
	FOR_EACH_CHANGED_TUNNEL(gateway, i) {
		struct gateway_tunnel *base = gateway->tunnels[i];

		if (base->config->ike && !base->ike)
			tunnel_attach(ike, base,
				      was_up[i] && base->config->ike->start != START_NEVER);
	}
	free(was_up);
	if (!LIST_EMPTY(&ike->connections))
		charon_start(&ike->charon);
	if (ike->charon.ready && (touches_charon || !LIST_EMPTY(&ike->pinned)))
		load_pinned(ike);
	connections_unpin(ike);
}

static void consider_all(struct connection *connection)
{
	struct ike_tunnel *tunnel;

	LIST_FOREACH(tunnel, &connection->tunnels, link)
		FOR_EACH_CHILD(child, tunnel)
			child_consider(child);
}

static void note_refusal(struct connection *connection, const char *cause)
{
	struct ike_tunnel *tunnel;

	connection->refused = true;
	fail(connection->ike->refusal, "strongSwan refused the settings of \"%s\": %s",
	     connection_config(connection)->name, cause);
	LIST_FOREACH(tunnel, &connection->tunnels, link) {
		tunnel_set_reason(tunnel, "strongSwan refused the settings: %s", cause);
		waiters_refuse(tunnel, tunnel->reason);
	}
}

static void loaded(void *context, const struct vici_answer *answer)
{
	struct connection *connection = context;

	connection->loading--;
	if (*answer->errmsg && !connection->refused)
		note_refusal(connection, strstr(answer->errmsg, "proposals") &&
							 *connection->ike->charon.built_for == '5'
						 ? "a proposal is beyond its version 5; additional "
						   "key exchanges, such as ke1_, need version 6"
						 : answer->errmsg);
	consider_all(connection);
}

static bool is_admin_down(const struct connection *connection)
{
	const struct ike_tunnel *tunnel;

	LIST_FOREACH(tunnel, &connection->tunnels, link)
		if (!tunnel->admin_down)
			return false;
	return true;
}

static void connection_load(struct connection *connection)
{
	if (connection->stale && is_admin_down(connection)) {
		request_unload(connection);
	} else if (connection->stale) {
		connection->refused = false;
		if (!request_load(connection, loaded))
			note_refusal(connection, "too many tunnels or networks share this "
						 "peer and key; split them by local_id");
	}
	connection->stale = false;
	consider_all(connection);
}

void connections_load(struct ike *ike)
{
	struct connection *connection;

	if (ike->charon.ready)
		LIST_FOREACH(connection, &ike->connections, link)
			connection_load(connection);
}

void connections_reset(struct ike *ike)
{
	struct connection *connection;
	struct ike_tunnel *tunnel;

	ike->unconfirmed = 0;
	LIST_FOREACH(connection, &ike->connections, link) {
		connection->loading = 0;
		LIST_FOREACH(tunnel, &connection->tunnels, link) {
			/* The peer still holds the old SAs, and learns otherwise only if we
			 * initiate. */
			FOR_EACH_CHILD(child, tunnel)
				child->wanted |= (child->sending || child_is_initiating(child)) &&
						 tunnel->base->config->ike->start != START_NEVER;
			tunnel_terminate(tunnel);
		}
		ike_sas_forget(connection);
	}
}

void connections_destroy(struct ike *ike)
{
	struct connection *connection;

	LIST_FOREACH(connection, &ike->connections, link)
		pin(connection);
	for (uint32_t i = 0; i < ike->gateway->config->tunnel_count; i++)
		if (ike->gateway->tunnels[i]->ike)
			tunnel_detach(ike->gateway->tunnels[i]->ike);
	remove_empty_connections(ike);
}
