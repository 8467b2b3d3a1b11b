/* Decides whether a running gateway can take a new configuration. */
#include "ctrl/gateway/private.h"

#include <sys/stat.h>

static bool services_accept(const struct gateway *gateway, const struct config *next,
			    char error[CONFIG_ERROR_MAX])
{
	FOR_EACH_SERVICE(gateway, accepts)
		if (!each->service->accepts(each->state, next, error))
			return false;
	return true;
}

static bool services_prepare(const struct gateway *gateway, const struct config *next,
			     char error[CONFIG_ERROR_MAX])
{
	FOR_EACH_SERVICE(gateway, prepare)
		if (!each->service->prepare(each->state, next, error))
			return false;
	return true;
}

static struct config *load(const struct gateway *gateway, const char *path,
			   char error[CONFIG_ERROR_MAX])
{
	struct stat status;

	/* Reading a pipe or a terminal could hold up the control thread for ever. */
	if (!stat(path, &status) && !S_ISREG(status.st_mode)) {
		fail(error, "%s: a reload needs an ordinary file", path);
		return NULL;
	}
	return config_load(path, gateway->live ? CONFIG_FOR_RUN : CONFIG_FOR_REPLAY, error);
}

enum reload_result gateway_reload(struct gateway *gateway, const char *path,
				  struct reload_summary *summary, char error[CONFIG_ERROR_MAX])
{
	struct config *next = load(gateway, path, error);
	enum reload_result result = RELOAD_REFUSED;

	if (next && config_needs_no_restart(gateway->config, next, error) &&
	    reload_cannot_leak(gateway, next, error) && services_accept(gateway, next, error))
		result = services_prepare(gateway, next, error) ? RELOAD_DONE : RELOAD_FAILED;
	if (result != RELOAD_DONE) {
		log_warning("%s; the running configuration stays", error);
		config_free(next);
		return result;
	}
	*summary = gateway_apply(gateway, next);
	for (unsigned i = 0; i < next->warning_count; i++)
		log_warning("%s", next->warnings[i]);
	log_info("reloaded %s: tunnels added %u, removed %u, changed %u", next->path,
		 summary->added, summary->removed, summary->changed);
	return RELOAD_DONE;
}
