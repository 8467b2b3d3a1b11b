#include "ctrl/charon/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "ctrl/charon/wire.h"
#include "ctrl/config/config.h"
#include "ctrl/util/log.h"
#include "ctrl/util/log_queue.h"
#include "ctrl/util/programs.h"

#define IKE_MESSAGE_MAX 65535 /* room for 255 networks a side, and our certificates */
#define PLUGIN_NAME "libstrongswan-esplane.so"
/* Unlike plain charon, it has no pid file, so that several can run. It needs no systemd. */
#define SYSTEM_CHARON "/usr/sbin/charon-systemd"

/* What charon inherits, from WIRE_CALL_FD up. The environment names two of them by number. */
enum {
	CALLS,
	NOTICES,
	SETTINGS,
	PLUGIN,
	RELAY,
	INHERITED
};

/* wire.h has the times of retransmission. They go on for an hour, unless we end the IKE SA. */
static const char settings[] =
	"load = random nonce x509! openssl! pem pkcs1 pkcs8 pubkey revocation! curl! kdf hmac xcbc "
	"ml esplane! kernel-netlink socket-default! vici!\n"
	"journal {\n default = -1\n }\n"
	"install_routes = no\n"
	"install_virtual_ip = no\n"
	"accept_private_algs = yes\n"
	"retransmit_timeout = 0.4\n"
	"retransmit_base = 1.5\n"
	"retransmit_limit = 2\n"
	"retransmit_tries = 1800\n"
	"make_before_break = yes\n"
	"half_open_timeout = 15\n"
	"block_threshold = 100\n"
	"ikesa_table_size = 1024\n"
	"plugins {\n"
	"kernel-netlink {\n roam_events = no\n process_route = no\n }\n"
	"revocation {\n timeout = 3\n }\n"
	"vici {\n socket = \"" WIRE_VICI_SCHEME;

static bool write_settings(int fd, const char *vici_path)
{
	char quoted[2 * PATH_MAX], *end = quoted;

	for (const char *c = vici_path; *c; c++) {
		if (*c == '"' || *c == '\\')
			*end++ = '\\';
		*end++ = *c;
	}
	return dprintf(fd, "charon-systemd {\nmax_packet = %d\n%s%.*s\"\n}\n}\n}\n",
		       IKE_MESSAGE_MAX, settings, (int)(end - quoted), quoted) > 0;
}

/* charon would go on without its sockets, and hear nothing. */
static bool check_port(uint16_t port, char error[CONFIG_ERROR_MAX])
{
	const struct sockaddr_in any = {AF_INET, htons(port)};
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	bool usable = !bind(fd, (const struct sockaddr *)&any, sizeof(any)) ||
		      fail(error, "IKE cannot use UDP port %u: %m%s", port,
			   errno == EADDRINUSE ? "; stop the other IKE daemon" : "");

	close(fd);
	return usable;
}

static int launch(pid_t *pid, const char *program, const int inherited[INHERITED])
{
	char *const arguments[] = {(char *)program, NULL};
	char *const environment[] = {"STRONGSWAN_CONF=/proc/self/fd/5",
				     "LD_PRELOAD=/proc/self/fd/6", NULL};
	posix_spawn_file_actions_t actions;
	int spare = WIRE_CALL_FD + INHERITED;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, log_queue_child_fd(), STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, log_queue_child_fd(), STDERR_FILENO);
	/* In two steps, since one's number may be another's place. */
	for (int i = 0; i < INHERITED; i++)
		spare = inherited[i] >= spare ? inherited[i] + 1 : spare;
	for (int i = 0; i < INHERITED; i++)
		posix_spawn_file_actions_adddup2(&actions, inherited[i], spare + i);
	for (int i = 0; i < INHERITED; i++)
		posix_spawn_file_actions_adddup2(&actions, spare + i, WIRE_CALL_FD + i);
	posix_spawn_file_actions_addclosefrom_np(&actions, WIRE_CALL_FD + INHERITED);
	int error = spawn_child(pid, program, &actions, arguments, environment);

	posix_spawn_file_actions_destroy(&actions);
	return error;
}

static bool start(struct charon_process *process, const char *program, const char *plugin,
		  const char *vici_path, char error[CONFIG_ERROR_MAX])
{
	int calls[2] = {-1, -1}, notices[2] = {-1, -1};
	bool paired = !socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, calls) &&
		      !socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, notices);
	const int inherited[INHERITED] = {
		calls[1], notices[1], memfd_create("strongswan.conf", MFD_CLOEXEC),
		open(plugin, O_RDONLY | O_CLOEXEC),
		process->relay_fd ? fcntl(process->relay_fd, F_DUPFD_CLOEXEC, 0)
				  : open("/dev/null", O_RDONLY | O_CLOEXEC)};
	bool prepared =
		paired && inherited[PLUGIN] >= 0 && write_settings(inherited[SETTINGS], vici_path);
	int cause = prepared ? launch(&process->pid, program, inherited) : errno;

	for (int i = 0; i < INHERITED; i++)
		close(inherited[i]);
	if (cause) {
		close(calls[0]);
		close(notices[0]);
		process->pid = 0;
		return fail(error, "cannot start %s: %s", program, strerror(cause));
	}
	process->call_fd = calls[0];
	process->notice_fd = notices[0];
	return true;
}

bool charon_spawn(struct charon_process *process, const char *vici_path,
		  char error[CONFIG_ERROR_MAX])
{
	char plugin[PATH_MAX], own[PATH_MAX];
	const char *program = access(beside_daemon("charon", own), X_OK) ? SYSTEM_CHARON : own;
	size_t room = sizeof(((struct sockaddr_un *)0)->sun_path) - 1;

	if (access(beside_daemon(PLUGIN_NAME, plugin), R_OK))
		return fail(error,
			    "%s is missing: IKE needs strongSwan and this plugin, which pip does "
			    "not install; in a clone, `make` builds it and `make deb` packages it",
			    plugin);
	if (access(program, X_OK))
		return fail(error,
			    "%s is missing: IKE needs strongSwan; run `apt install charon-systemd "
			    "libstrongswan-standard-plugins libstrongswan-extra-plugins`",
			    program);
	if (strlen(vici_path) > room)
		return fail(error, "%s is too long for a socket; shorten control_socket",
			    vici_path);
	return (process->relay_fd ||
		(check_port(IKE_PORT, error) && check_port(NAT_T_PORT, error))) &&
	       start(process, program, plugin, vici_path, error);
}
