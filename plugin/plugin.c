/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The plugin's life, and its two sockets. */
#include "plugin/plugin.h"

#include <errno.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <threading/thread.h>
#include <unistd.h>

static pthread_mutex_t one_call = PTHREAD_MUTEX_INITIALIZER;

struct wire_host address_to_wire(chunk_t address, uint16_t port)
{
	struct wire_host wire = {.port = port, .version = address.len == 4 ? 4 : 6};

	memcpy(wire.address, address.ptr, address.len);
	return wire;
}

struct wire_host host_to_wire(host_t *host)
{
	return address_to_wire(host->get_address(host), host->get_port(host));
}

host_t *host_from_wire(struct wire_host *wire)
{
	chunk_t address = chunk_create(wire->address, wire->version == 4 ? 4 : 16);

	return host_create_from_chunk(AF_UNSPEC, address, wire->port);
}

bool call_daemon(struct wire_call *call, struct wire_reply *reply)
{
	ike_sa_t *current = charon->bus->get_sa(charon->bus);
	struct wire_reply ignored;

	if (current && !call->session)
		call->session = current->get_unique_id(current);
	if (!reply)
		reply = &ignored;
	bool cancellable = thread_cancelability(FALSE);

	pthread_mutex_lock(&one_call);
	bool answered =
		TEMP_FAILURE_RETRY(send(WIRE_CALL_FD, call, sizeof(*call), MSG_NOSIGNAL)) > 0 &&
		TEMP_FAILURE_RETRY(recv(WIRE_CALL_FD, reply, sizeof(*reply), 0)) == sizeof(*reply);
	pthread_mutex_unlock(&one_call);
	thread_cancelability(cancellable);
	return answered && reply->done;
}

static bool take_notice(void *unused, int fd, watcher_event_t event)
{
	struct wire_notice notice;

	if (TEMP_FAILURE_RETRY(recv(fd, &notice, sizeof(notice), 0)) != sizeof(notice))
		_exit(EXIT_FAILURE); /* esplaned has gone */
	if (notice.kind == WIRE_OPEN)
		open_ike_sockets();
	else if (notice.kind == WIRE_RECHECK)
		recheck_certificates();
	else
		control_session(&notice);
	return TRUE;
}

static bool attach(plugin_t *plugin, plugin_feature_t *feature, bool loading, void *unused)
{
	attach_certificates(loading);
	if (loading) {
		charon->bus->add_listener(charon->bus, &session_listener);
		charon->bus->add_listener(charon->bus, &refusal_listener);
		lib->credmgr->add_set(lib->credmgr, &shared_keys);
		lib->watcher->add(lib->watcher, WIRE_NOTICE_FD, WATCHER_READ, take_notice, NULL);
	} else {
		lib->watcher->remove(lib->watcher, WIRE_NOTICE_FD);
		lib->credmgr->remove_set(lib->credmgr, &shared_keys);
		charon->bus->remove_listener(charon->bus, &refusal_listener);
		charon->bus->remove_listener(charon->bus, &session_listener);
	}
	return TRUE;
}

/* For vici. charon's own kind of socket is open to the group, whatever the umask. */
static stream_service_t *listen_privately(char *uri, int backlog)
{
	struct sockaddr_un address = {AF_UNIX};
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", uri + strlen(WIRE_VICI_SCHEME));
	unlink(address.sun_path);
	/* The file gets the mode that the socket has when it is bound. */
	if (!fchmod(fd, S_IRUSR | S_IWUSR) &&
	    !bind(fd, (struct sockaddr *)&address, sizeof(address)) && !listen(fd, backlog))
		return stream_service_create_from_fd(fd);
	close(fd);
	return NULL;
}

static int get_features(plugin_t *plugin, plugin_feature_t *features[])
{
	static plugin_feature_t provided[] = {
		PLUGIN_CALLBACK(kernel_ipsec_register, kernel_create),
		PLUGIN_PROVIDE(CUSTOM, "kernel-ipsec"),
		PLUGIN_CALLBACK(attach, NULL),
		PLUGIN_PROVIDE(CUSTOM, "esplane"),
	};

	*features = provided;
	return countof(provided);
}

static char *get_name(plugin_t *plugin)
{
	return "esplane";
}

static void destroy(plugin_t *plugin)
{
}

/* charon finds this by its name. */
__attribute__((visibility("default"))) plugin_t *esplane_plugin_create(void)
{
	static plugin_t plugin = {
		.get_name = get_name, .get_features = get_features, .destroy = destroy};
	struct wire_call hello = {WIRE_HELLO, WIRE_VERSION, STRONGSWAN_VERSION};
	struct wire_reply reply;

	guard_process();
	/* Not call_daemon(): in another version of strongSwan, its structures may differ. */
	if (send(WIRE_CALL_FD, &hello, sizeof(hello), MSG_NOSIGNAL) < 0 ||
	    recv(WIRE_CALL_FD, &reply, sizeof(reply), 0) != sizeof(reply) || !reply.done)
		return NULL;
	arrange_privileges();
	match_in_one_pass();
	lib->streams->add_service(lib->streams, WIRE_VICI_SCHEME, listen_privately);
	relay_attach();
	return &plugin;
}
