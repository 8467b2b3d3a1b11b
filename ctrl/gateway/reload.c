/*
 * Takes a running gateway to a new configuration, or leaves it as it was. One reload runs at a
 * time, and its steps alternate between a background thread and the control thread:
 *
 *   background  read the file, and compare it with what is in force
 *   control     create the new tunnels, which nothing can find yet
 *   background  build the policy, and check that it leaks nothing
 *   control     ask and prepare the services, and apply it
 *   background  free the old configuration
 *
 * The background steps read only what nothing but a reload changes, so they take no lock.
 */
#include "ctrl/gateway/private.h"

#include <sys/stat.h>

#include "ctrl/util/background.h"

#define ASKERS_MAX 256

struct asker {
	reload_callback *callback;
	void *argument;
};

struct reload {
	struct gateway *gateway;
	struct reload *later;
	char *path;
	enum reload_kind kind;
	struct config_uplink uplinks[CONFIG_PORTS_MAX];
	LIST_OF(struct asker) askers;
	struct transition transition;
	struct background *task;
	unsigned prepared; /* services */
	bool paused;
	char error[CONFIG_ERROR_MAX];
};

static void begin(struct reload *reload);

static void free_transition(void *reload)
{
	transition_free(&((struct reload *)reload)->transition);
}

static void begin_next(void *argument)
{
	struct reload *reload = argument;
	struct gateway_private *priv = reload->gateway->priv;

	priv->reloads = reload->later;
	free(reload->askers.items);
	free(reload->path);
	free(reload);
	if (priv->reloads)
		begin(priv->reloads);
}

static void end(struct reload *reload, enum reload_result result)
{
	struct gateway *gateway = reload->gateway;

	gateway->transition = NULL;
	if (reload->kind == RELOAD_FILE) {
		TELL_SERVICES(gateway, reload_ended, result, &reload->transition.summary,
			      reload->error);
	}
	for (uint32_t i = 0; i < reload->askers.count; i++)
		reload->askers.items[i].callback(reload->askers.items[i].argument, result,
						 &reload->transition.summary, reload->error);
	gateway->priv->reload_askers -= reload->askers.count;
	reload->task = background_start(gateway->events, free_transition, begin_next, reload);
}

static void give_up(struct reload *reload, enum reload_result result)
{
	while (reload->prepared) {
		const struct running_service *last =
			&reload->gateway->priv->services[--reload->prepared];

		if (last->service->abandon)
			last->service->abandon(last->state);
	}
	transition_abandon(reload->gateway, &reload->transition);
	if (reload->kind != RELOAD_DRY_RUN)
		log_warning("%s; the running configuration stays", reload->error);
	end(reload, result);
}

/* After a step that the reload has waited for. False if that was its last. */
static bool goes_on(struct reload *reload, enum reload_result result_of_error)
{
	reload->task = NULL;
	if (*reload->error) {
		give_up(reload, result_of_error);
	} else if (reload->gateway->priv->stopping) {
		fail(reload->error, "the gateway is stopping");
		give_up(reload, RELOAD_FAILED);
	}
	return !reload->task;
}

static void apply(struct reload *reload)
{
	const struct config *next = reload->transition.next;
	const struct reload_summary *summary = &reload->transition.summary;

	transition_apply(reload->gateway, &reload->transition);
	for (unsigned i = 0; reload->kind == RELOAD_FILE && i < next->warning_count; i++)
		log_warning("%s", next->warnings[i]);
	for (size_t i = 0; i < json_array_size(summary->changes); i++)
		log_info("changed: %s", json_string_value(json_array_get(summary->changes, i)));
	if (reload->kind == RELOAD_FILE)
		log_info("reloaded %s: tunnels added %u, removed %u, changed %u%s", next->path,
			 summary->added, summary->removed, summary->changed,
			 json_array_size(summary->changes) ? "; the changes are above" : "");
	end(reload, RELOAD_DONE);
}

static void prepare_and_apply(struct reload *reload)
{
	const struct gateway_private *priv = reload->gateway->priv;

	for (; !reload->paused && reload->prepared < priv->service_count; reload->prepared++) {
		const struct running_service *each = &priv->services[reload->prepared];

		if (each->service->prepare &&
		    !each->service->prepare(each->state, reload->transition.next, reload->error)) {
			give_up(reload, RELOAD_FAILED);
			return;
		}
	}
	if (!reload->paused)
		apply(reload);
}

void gateway_reload_pause(struct gateway *gateway)
{
	gateway->priv->reloads->paused = true;
}

void gateway_reload_resume(struct gateway *gateway, const char *error)
{
	struct reload *reload = gateway->priv->reloads;

	if (!reload || !reload->paused)
		return;
	reload->paused = false;
	fail(reload->error, "%s", error ? error : "");
	if (goes_on(reload, RELOAD_FAILED))
		prepare_and_apply(reload);
}

static void ask_services(void *argument)
{
	struct reload *reload = argument;

	if (!goes_on(reload, RELOAD_REFUSED))
		return;
	FOR_EACH_SERVICE(reload->gateway, accepts)
		if (!each->service->accepts(each->state, reload->transition.next, reload->error)) {
			give_up(reload, RELOAD_REFUSED);
			return;
		}
	if (reload->kind == RELOAD_DRY_RUN)
		give_up(reload, RELOAD_DONE);
	else
		prepare_and_apply(reload);
}

static void build_rules(void *argument)
{
	struct reload *reload = argument;

	rules_build(reload->gateway, &reload->transition);
	reload_cannot_leak(reload->gateway, &reload->transition, reload->error);
}

static void create_tunnels(void *argument)
{
	struct reload *reload = argument;

	if (!goes_on(reload, RELOAD_REFUSED))
		return;
	transition_create_tunnels(reload->gateway, &reload->transition);
	reload->task = background_start(reload->gateway->events, build_rules, ask_services, reload);
}

static struct config *load(struct reload *reload)
{
	bool live = reload->gateway->live;
	struct stat status;

	/* A pipe or a terminal could hold up every later reload for ever. */
	if (!stat(reload->path, &status) && !S_ISREG(status.st_mode)) {
		fail(reload->error, "%s: a reload needs an ordinary file", reload->path);
		return NULL;
	}
	struct config *config =
		config_load(reload->path, live ? CONFIG_FOR_RUN : CONFIG_FOR_REPLAY, reload->error);

	if (config && live && reload->kind != RELOAD_DRY_RUN)
		guard_key_files(config);
	return config;
}

static void read_file(void *argument)
{
	struct reload *reload = argument;
	const struct gateway *gateway = reload->gateway;
	struct transition *transition = &reload->transition;

	if (gateway->priv->stopping)
		return;
	transition->next =
		reload->kind == RELOAD_UPLINKS ? config_copy(gateway->config) : load(reload);
	if (!transition->next ||
	    !config_needs_no_restart(gateway->config, transition->next, reload->error))
		return;
	config_bind(transition->next, reload->uplinks);
	transition_compare(gateway, transition);
}

static void begin(struct reload *reload)
{
	memcpy(reload->uplinks, reload->gateway->uplinks, sizeof(reload->uplinks));
	if (!reload->path)
		reload->path = must(strdup(reload->gateway->config->path));
	reload->task = background_start(reload->gateway->events, read_file, create_tunnels, reload);
}

static bool same_path(const char *a, const char *b)
{
	return a && b ? !strcmp(a, b) : a == b;
}

/* The one under way may have read the file already, so only the last of the others is shared. */
static struct reload *enqueue(struct gateway *gateway, const char *path, enum reload_kind kind)
{
	struct reload **place = &gateway->priv->reloads, *last = NULL;

	for (; *place; place = &last->later)
		last = *place;
	if (last != gateway->priv->reloads && same_path(last->path, path) && last->kind == kind)
		return last;
	*place = must(malloc(sizeof(**place)));
	**place = (struct reload){gateway, .path = path ? must(strdup(path)) : NULL, kind};
	if (!last)
		begin(*place);
	return *place;
}

void gateway_reload(struct gateway *gateway, const char *path, enum reload_kind kind,
		    reload_callback *callback, void *argument)
{
	struct gateway_private *priv = gateway->priv;

	if (priv->stopping || (callback && priv->reload_askers == ASKERS_MAX)) {
		if (callback)
			callback(argument, RELOAD_FAILED, NULL,
				 priv->stopping ? "the gateway is stopping"
						: "too many requests wait for a reload");
		return;
	}
	struct reload *reload = enqueue(gateway, path, kind);

	if (callback) {
		*list_add(&reload->askers) = (struct asker){callback, argument};
		priv->reload_askers++;
	}
}

void reloads_stop(struct gateway *gateway)
{
	gateway->priv->stopping = true;
	for (struct reload *reload; (reload = gateway->priv->reloads);)
		if (reload->paused)
			gateway_reload_resume(gateway, NULL);
		else
			background_finish(reload->task);
}
