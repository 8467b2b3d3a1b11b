/* Compares two configurations. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "ctrl/config/config.h"
#include "ctrl/util/prefixes.h"

static bool same_text(const char *a, const char *b)
{
	return a && b ? !strcmp(a, b) : a == b;
}

/* Its folder resolved, since the path itself need not exist yet. Returns text. */
static const char *resolve(const char *path, char text[2 * PATH_MAX])
{
	const char *slash = strrchr(path, '/');
	char folder[PATH_MAX];

	snprintf(folder, sizeof(folder), "%.*s.", slash ? (int)(slash + 1 - path) : 0, path);
	if (!realpath(folder, text))
		return path;
	snprintf(text + strlen(text), PATH_MAX, "/%s", slash ? slash + 1 : path);
	return text;
}

/* Relative paths start from the configuration, which a reload may name in another way. */
static bool same_path(const char *a, const char *b)
{
	char first[2 * PATH_MAX], second[2 * PATH_MAX];

	return !strcmp(resolve(a, first), resolve(b, second));
}

static bool same_prefixes(const struct config_prefixes *a, const struct config_prefixes *b)
{
	if (a->count != b->count)
		return false;
	for (uint32_t i = 0; i < a->count; i++)
		if (prefix_order(&a->items[i], &b->items[i]))
			return false;
	return true;
}

static bool same_port(const struct config_port *a, const struct config_port *b)
{
	return same_text(a->device, b->device) && a->role == b->role &&
	       same_prefixes(&a->addresses, &b->addresses) &&
	       ip_address_equal(&a->gateways[0], &b->gateways[0]) &&
	       ip_address_equal(&a->gateways[1], &b->gateways[1]) && same_text(a->twin, b->twin) &&
	       a->has_peer_mac == b->has_peer_mac &&
	       !memcmp(a->peer_mac, b->peer_mac, sizeof(a->peer_mac)) && a->vlan == b->vlan &&
	       a->mtu == b->mtu;
}

static bool same_cores(const struct config *a, const struct config *b)
{
	return a->core_count == b->core_count &&
	       (!a->core_count || !memcmp(a->cores, b->cores, a->core_count * sizeof(*a->cores)));
}

/* The first key that differs among those that are read only at the start, or NULL. */
static const char *changed_fixed_key(const struct config *old, const struct config *next)
{
	if (!same_cores(old, next))
		return "cores";
	if (old->workers != next->workers)
		return "workers";
	if (old->busy_poll != next->busy_poll)
		return "busy_poll";
	if (old->crypto_engine != next->crypto_engine)
		return "crypto_engine";
	if (!same_path(old->control_socket, next->control_socket))
		return "control_socket";
	if (!same_path(old->state_directory, next->state_directory))
		return "state_directory";
	if (old->metrics_port != next->metrics_port ||
	    !ip_address_equal(&old->metrics_address, &next->metrics_address))
		return "metrics";
	return old->port_count != next->port_count ? "ports" : NULL;
}

bool config_needs_no_restart(const struct config *old, const struct config *next,
			     char error[CONFIG_ERROR_MAX])
{
	const char *key = changed_fixed_key(old, next);

	if (key)
		return !snprintf(error, CONFIG_ERROR_MAX, "%s: a change to %s needs a restart",
				 next->path, key);
	for (unsigned i = 0; i < next->port_count; i++) {
		const struct config_port *port = &next->ports[i];

		if (!same_text(old->ports[i].name, port->name) || !same_port(&old->ports[i], port))
			return !snprintf(error, CONFIG_ERROR_MAX,
					 "%s:%u: port \"%s\": a change to a port needs a restart",
					 next->path, port->line, port->name);
	}
	return true;
}
