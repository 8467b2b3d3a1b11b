#include "ctrl/ike/tunnel.h"

#include <search.h>

#include "ctrl/report/describe.h"
#include "ctrl/util/prefixes.h"

int compare_reqids(const void *a, const void *b)
{
	return ORDER(*(const uint32_t *)a, *(const uint32_t *)b);
}

int compare_texts(const void *a, const void *b)
{
	return strcmp(a ? a : "", b ? b : "");
}

int compare_ends(const void *one, const void *other)
{
	const struct config_tunnel *a = connection_config(one), *b = connection_config(other);

	return address_order(&a->remote, &b->remote) ?: address_order(&a->local, &b->local);
}

struct connection *connection_find(const struct ike *ike, const char *name)
{
	struct connection **found = tfind(name, &ike->by_name, compare_texts);

	return found ? *found : NULL;
}

struct ike_child *child_find(const struct ike *ike, uint32_t reqid)
{
	struct ike_child **found = tfind(&reqid, &ike->children, compare_reqids);

	return found ? *found : NULL;
}

void tunnel_set_reason(struct ike_tunnel *tunnel, const char *format, ...)
{
	char reason[REASON_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	if (tunnel->reason && !strcmp(tunnel->reason, reason))
		return;
	free(tunnel->reason);
	tunnel->reason = must(strdup(reason));
	/* A stranger can cause some of these at will. */
	if (clock_now() - tunnel->last_log < SECOND)
		return;
	tunnel->last_log = clock_now();
	log_warning("tunnel \"%s\": %s", tunnel->base->config->name, reason);
}

const char *connection_peer(const struct connection *connection, const struct ip_address *address,
			    char text[IP_ADDRESS_TEXT_MAX])
{
	const char *name = connection ? connection_config(connection)->remote_name : NULL;

	return name ?: ip_address_format(address, text);
}

const char *tunnel_path_reason(const struct ike_tunnel *tunnel)
{
	return describe_path_fault(tunnel->ike->gateway, tunnel->base, tunnel->ike->path_reason);
}

const char *tunnel_reason(const struct ike_tunnel *tunnel)
{
	if (tunnel->admin_down)
		return "`esplane down` keeps it down until `esplane up`";
	if (*tunnel->ike->charon.fault)
		return tunnel->ike->charon.fault;
	return tunnel_path_reason(tunnel) ?: tunnel->reason;
}
