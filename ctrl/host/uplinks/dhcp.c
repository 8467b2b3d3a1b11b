#include "ctrl/host/uplinks/dhcp.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ctrl/util/programs.h"
#include "ctrl/util/timer.h"

#define BUSYBOX "/bin/busybox"
#define RESTART_AFTER (2 * SECOND)

struct dhcp {
	struct event_base *events;
	const char *interface;
	bool broadcast;
	dhcp_callback *callback;
	void *argument;
	pid_t pid;			/* 0 while it does not run */
	struct event *readable, *timer; /* which renews, or starts it again */
};

static void end_client(struct dhcp *dhcp)
{
	if (!dhcp->pid)
		return;
	kill(dhcp->pid, SIGKILL);
	waitpid(dhcp->pid, NULL, 0);
	close(event_get_fd(dhcp->readable));
	event_free(dhcp->readable);
	dhcp->pid = 0;
}

/* udhcpc renews at half the lease, so the server's own time (RFC 2131 4.4.5) is kept here. */
static void take_line(struct dhcp *dhcp, const char *line)
{
	char event[16], address[16], length[3], renewal[9], router[16] = "";
	struct config_uplink lease = {};

	if (sscanf(line, "%15s %15s %2s %8s %15s", event, address, length, renewal, router) < 4)
		return;
	if (!strcmp(event, "bound") || !strcmp(event, "renew")) {
		uint64_t seconds = strtoul(renewal, NULL, 16);

		ip_address_parse(address, &lease.lease.address);
		lease.lease.length = RTE_MIN(strtoul(length, NULL, 10), 32ul);
		if (!ip_address_parse(router, &lease.router))
			lease.router = (struct ip_address){};
		if (seconds)
			timer_set(dhcp->timer, seconds * SECOND);
	} else if (strcmp(event, "deconfig") != 0) {
		return;
	}
	dhcp->callback(dhcp->argument, &lease);
}

/* The pipe keeps each of the script's writes apart. */
static void read_line(evutil_socket_t fd, __rte_unused short what, void *argument)
{
	struct dhcp *dhcp = argument;
	char line[128] = "";

	if (read(fd, line, sizeof(line) - 1)) {
		take_line(dhcp, line);
		return;
	}
	log_warning("the DHCP client of %s has ended: starting it again", dhcp->interface);
	end_client(dhcp);
	timer_set(dhcp->timer, RESTART_AFTER);
}

/* 0 or an errno. setpriv has it die with the daemon. */
static int start_client(struct dhcp *dhcp)
{
	char script[PATH_MAX];
	const char *const arguments[] = {"setpriv",
					 "--pdeathsig=KILL",
					 BUSYBOX,
					 "udhcpc",
					 "-f",
					 "-T2",
					 "-A2",
					 "-O58",
					 "-i",
					 dhcp->interface,
					 "-s",
					 beside_daemon("dhcp-script", script),
					 dhcp->broadcast ? "-B" : NULL,
					 NULL};
	posix_spawn_file_actions_t actions;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC | O_DIRECT))
		return errno;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
	int fault = spawn_child(&dhcp->pid, "/usr/bin/setpriv", &actions, (char *const *)arguments,
				(char *const[]){NULL});

	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	if (fault) {
		dhcp->pid = 0;
		close(ends[0]);
		return fault;
	}
	dhcp->readable =
		must(event_new(dhcp->events, ends[0], EV_READ | EV_PERSIST, read_line, dhcp));
	event_add(dhcp->readable, NULL);
	return 0;
}

void dhcp_renew(const struct dhcp *dhcp)
{
	if (dhcp->pid)
		kill(dhcp->pid, SIGUSR1);
}

static void renew_or_restart(TIMER_PARAMETERS, void *argument)
{
	struct dhcp *dhcp = argument;

	dhcp_renew(dhcp);
	if (!dhcp->pid && start_client(dhcp))
		timer_set(dhcp->timer, RESTART_AFTER);
}

struct dhcp *dhcp_start(struct event_base *events, const char *interface, bool broadcast,
			dhcp_callback *callback, void *argument, char error[CONFIG_ERROR_MAX])
{
	struct dhcp *dhcp = must(malloc(sizeof(*dhcp)));

	*dhcp = (struct dhcp){events, interface, broadcast, callback, argument};
	dhcp->timer = must(evtimer_new(events, renew_or_restart, dhcp));
	int fault = access(BUSYBOX, X_OK) ? errno : start_client(dhcp);

	if (!fault)
		return dhcp;
	fail(error, "address: dhcp cannot run " BUSYBOX " (%s): run `apt install busybox`",
	     strerror(fault));
	dhcp_stop(dhcp);
	return NULL;
}

void dhcp_stop(struct dhcp *dhcp)
{
	if (!dhcp)
		return;
	end_client(dhcp);
	event_free(dhcp->timer);
	free(dhcp);
}
