#include "ctrl/ike/calls/callers.h"

#include <limits.h>
#include <stdio.h>

#include "ctrl/ike/child_sas.h"
#include "ctrl/ike/initiate.h"
#include "ctrl/ike/requests.h"
#include "ctrl/ike/secrets.h"
#include "ctrl/report/values.h"
#include "ctrl/util/background.h"
#include "ctrl/util/list.h"
#include "ctrl/util/state_files.h"

#define SAVE_PERIOD (250 * MILLISECOND)
#define SAVE_PERIOD_A_TUNNEL MILLISECOND
#define KEEP_TIME (3600 * SECOND) /* by then the address may be somebody else's */

struct caller {
	uint32_t reqid;
	struct ip_address address;
	uint16_t port;
	bool with_second_psk;
};

struct callers {
	struct ike *ike;
	LIST_OF(struct caller) lost;		    /* that have not been called back */
	LIST_OF(struct ip_address) with_second_psk; /* of those that have been */
	uint64_t lost_at;
	struct event *timer;
	char *folder, path[PATH_MAX];
	struct background *task;
	json_t *saved;
};

static bool is_called_back(const struct ike_tunnel *tunnel)
{
	const struct config_tunnel *config = tunnel->base->config;

	return !can_initiate(config) && config->ike->start != START_NEVER && !tunnel->admin_down;
}

/* One child for each IKE SA. Our INITIAL_CONTACT makes the peer ask for the others again. */
static json_t *list_present(const struct ike *ike)
{
	const struct connection *connection;
	const struct ike_sa *ike_sa;
	json_t *list = json_array();

	LIST_FOREACH(connection, &ike->connections, link)
		LIST_FOREACH(ike_sa, &connection->ike_sas, link) {
			const struct child_sa *sa = LIST_FIRST(&ike_sa->sas);

			if (sa && is_called_back(sa->child->tunnel))
				json_array_append_new(
					list,
					json_pack("[ooib]",
						  text_json(sa->child->tunnel->base->config->name),
						  address_json(&ike_sa->remote), ike_sa->port,
						  secrets_is_second(ike_sa)));
		}
	return list;
}

/* Takes the list. What makes no sense in it is left out, since it is only a hint. */
static void add_lost(struct callers *callers, json_t *list)
{
	const char *name, *address;
	json_t *item;
	size_t i;
	int port, second;

	callers->lost_at = clock_now();
	callers->with_second_psk.count = 0;
	json_array_foreach(list, i, item) {
		const struct gateway_tunnel *base;
		struct ip_address parsed;

		if (!json_unpack(item, "[ssib]", &name, &address, &port, &second) &&
		    ip_address_parse(address, &parsed) &&
		    (base = gateway_find_tunnel(callers->ike->gateway, name)) && base->ike)
			*list_add(&callers->lost) =
				(struct caller){base->ike->children->reqid, parsed, port, second};
	}
	json_decref(list);
}

static void write_file(void *argument)
{
	struct callers *callers = argument;
	char fresh[PATH_MAX + sizeof(FRESH_SUFFIX)];

	snprintf(fresh, sizeof(fresh), "%s" FRESH_SUFFIX, callers->path);
	if (!make_folders(callers->folder) || json_dump_file(callers->saved, fresh, 0) ||
	    rename(fresh, callers->path))
		log_warning("%s cannot be written: %m; a restart will call no peer back",
			    callers->path);
}

static void written(void *argument)
{
	((struct callers *)argument)->task = NULL;
}

static void save(TIMER_PARAMETERS, void *argument)
{
	struct callers *callers = argument;
	struct ike *ike = callers->ike;

	timer_set(callers->timer,
		  SAVE_PERIOD + ike->gateway->config->tunnel_count * SAVE_PERIOD_A_TUNNEL);
	if (!ike->callers_changed || callers->task || !ike->charon.open)
		return;
	json_t *list = list_present(ike);

	ike->callers_changed = false;
	if (!json_equal(list, callers->saved)) {
		json_decref(callers->saved);
		callers->saved = json_incref(list);
		callers->task =
			background_start(ike->gateway->events, write_file, written, callers);
	}
	json_decref(list);
}

void callers_open(struct ike *ike)
{
	const struct config *config = ike->gateway->config;
	struct callers *callers = ike->callers = must(calloc(1, sizeof(*callers)));
	char *name = state_file_name("callers", config->control_socket);

	callers->ike = ike;
	callers->folder = must(strdup(config->state_directory));
	snprintf(callers->path, sizeof(callers->path), "%s/%s", callers->folder, name);
	free(name);
	callers->saved = json_load_file(callers->path, 0, NULL) ?: json_array();
	add_lost(callers, json_incref(callers->saved));
	callers->timer = timer_every(ike->gateway->events, SAVE_PERIOD, save, callers);
}

void callers_close(struct ike *ike)
{
	struct callers *callers = ike->callers;

	if (callers->task)
		background_finish(callers->task);
	event_free(callers->timer);
	json_decref(callers->saved);
	free(callers->lost.items);
	free(callers->with_second_psk.items);
	free(callers->folder);
	free(callers);
}

void callers_keep(struct ike *ike)
{
	add_lost(ike->callers, list_present(ike));
}

static bool has_returned(const struct connection *connection, const struct caller *caller)
{
	const struct ike_sa *ike_sa;

	LIST_FOREACH(ike_sa, &connection->ike_sas, link)
		if (ip_address_equal(&ike_sa->remote, &caller->address))
			return true;
	return false;
}

/* True once there is no more to do for this caller. */
static bool call_back(struct ike *ike, const struct caller *caller, const struct ike_tunnel *tunnel,
		      const struct ip_address *address)
{
	if (address && !ip_address_equal(address, &caller->address))
		return false;
	const struct ike_child *child = child_find(ike, caller->reqid);

	if (!child || !is_called_back(child->tunnel))
		return true;
	struct connection *connection = child->tunnel->connection;

	if (tunnel ? child->tunnel != tunnel
		   : !address && child->tunnel->base->config->ike->start != START_ALWAYS)
		return false;
	if (caller->with_second_psk)
		*list_add(&ike->callers->with_second_psk) = caller->address;
	if (!has_returned(connection, caller))
		request_initiate(child, &(struct ike_sa){connection, .remote = caller->address,
							 .port = caller->port});
	return true;
}

void callers_call(struct ike *ike, const struct ike_tunnel *tunnel,
		  const struct ip_address *address)
{
	struct callers *callers = ike->callers;

	if (clock_now() > callers->lost_at + KEEP_TIME)
		callers->lost.count = 0;
	for (uint32_t i = callers->lost.count; ike->charon.open && i--;)
		if (call_back(ike, &callers->lost.items[i], tunnel, address))
			callers->lost.items[i] = callers->lost.items[--callers->lost.count];
}

bool callers_had_second_psk(const struct ike *ike, const struct ip_address *address)
{
	for (uint32_t i = 0; i < ike->callers->with_second_psk.count; i++)
		if (ip_address_equal(&ike->callers->with_second_psk.items[i], address))
			return true;
	return false;
}
